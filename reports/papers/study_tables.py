"""The tables of Mueser, Troske and Gorislavsky (2004), for any `Study`.

Each is a tidy DataFrame of unrounded numbers. `side_by_side` lays one out as the paper does.
"""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from riverside.data.checks import as_numbers, examples, require_columns, require_complete
from riverside.estimators import PropensityMatching
from riverside.estimators.inference.bootstrap import resample
from riverside.estimators.inference.estimates import usable_draws
from riverside.estimators.inputs.encoding import encode, find_levels
from riverside.estimators.inputs.reading import determined_by, read_outcomes
from riverside.estimators.inputs.settings import require_count, require_share, require_size
from riverside.estimators.together import Estimators, effects_of, named
from riverside.reports.papers.paper_rows import paper_estimators
from riverside.reports.papers.study import CROSS_SECTION, DIFFERENCES, Study

# By whether the level test and the growth test find a difference.
_READINGS = {
    (False, False): ("both", "Neither test finds a difference before the program."),
    (True, False): (DIFFERENCES, "The groups differed in level before, but grew alike."),
    (False, True): (CROSS_SECTION, "The groups were level before, but grew differently."),
    (True, True): ("neither", "The groups differed before in both level and growth."),
    (False, None): ("both", "The level test finds no difference; growth was not tested."),
    (True, None): (f"{DIFFERENCES}, untested", "The groups differed in level before."),
}


def sample_table(study: Study) -> pd.DataFrame:
    """Table 1: the mean of each variable and of the score, and the number of people.

    Each group of the ``study`` is described before any matching.

    Returns
    -------
    DataFrame
        A row for each variable or category, and a column for each group's treated and comparison.
    """
    measures = [name for name in (study.baseline, study.growth, study.outcome) if name is not None]
    variables = study.table[list(dict.fromkeys([*study.covariates, *measures]))]
    levels = find_levels(variables)
    scores = study.match(PropensityMatching(support="treated"))

    def means(group: Hashable) -> pd.DataFrame:
        people = study.people(group)
        terms, columns = encode(people[variables.columns], levels, every_level=True)
        values = pd.DataFrame(columns.T, columns=terms)
        if study.baseline is not None:
            values[f"{study.outcome} - {study.baseline}"] = (
                values[study.outcome] - values[study.baseline]
            )
        values["propensity score"] = scores[group].scores_.to_numpy()
        arms = values.groupby(np.where(people[study.treatment], "treated", "comparison"))
        mass = pd.Series(study.sample(group).mass)
        table = arms.apply(lambda own: mass[own.index] @ own / mass[own.index].sum())
        table["number of people"] = arms.size()
        if study.clusters is not None:
            sample = study.sample(group)
            table = table.rename(columns={"number of people": "number of rows"})
            counts = {
                "treated": sample.count(sample.treated),
                "comparison": sample.count(~sample.treated),
            }
            table["number of clusters"] = pd.Series(counts)
        return table.loc[["treated", "comparison"]]

    return study.stack(means).rename_axis(["group", "arm"]).T.rename_axis("variable")


def specification_tests(study: Study, estimators: Estimators | None = None) -> pd.DataFrame:
    """Table 2: each estimator's "effect" on the outcome's level and growth before the program.

    The program cannot have caused one, so a difference means that the match has failed (Heckman
    and Hotz 1989). `read_tests` says what follows.

    ``study`` and ``estimators`` are as in `estimates_table`, but the default is Table 2's.

    Returns
    -------
    DataFrame
        By ``group``, ``estimator`` and ``test``, with the columns of `estimates_table`.
    """

    def table(group: Hashable) -> pd.DataFrame:
        before = placebos(study, group)
        return effects_of(study.matched(group, _chosen(estimators, 2)), before)

    return study.stack(table).rename_axis(index={"outcome": "test"})


def placebos(study: Study, group: Hashable) -> pd.DataFrame:
    """A group's outcomes from before the program: their ``level`` and any ``growth``."""
    if study.baseline is None:
        raise ValueError("The specification tests need a baseline, and the study has none.")
    tests = {"level": study.baseline} | ({} if study.growth is None else {"growth": study.growth})
    sample = study.sample(group)
    columns = read_outcomes(sample, study.people(group)[list(tests.values())])
    for name, column in columns.items():
        if sources := determined_by(sample, column.to_numpy()):
            raise ValueError(
                f"The placebo outcome {name!r} was matched on, through {examples(sources)}, so "
                "it would pass by construction. Take it out of the covariates."
            )
    return columns.set_axis(list(tests), axis=1)


def read_tests(tests: pd.DataFrame, alpha: float = 0.05) -> pd.DataFrame:
    """Which design the `specification_tests` support, for each group and estimator.

    ``tests`` is that function's table, and a test rejects at a p-value below ``alpha``.

    Returns
    -------
    DataFrame
        ``supports``, a plain ``reading``, and the p-values. A test that passes is no proof: it
        may lack power, and it cannot see what changes after the baseline.
    """
    require_share("alpha", alpha)
    if tests["p_value"].isna().any():
        raise ValueError("Some tests have no p-value. Run them with standard errors.")
    p = tests["p_value"].unstack("test", sort=False)
    growth = p["growth"] < alpha if "growth" in p else [None] * len(p)
    rows = [_READINGS[failed] for failed in zip(p["level"] < alpha, growth, strict=True)]
    verdicts = pd.DataFrame(rows, index=p.index, columns=["supports", "reading"])
    return verdicts.join(p.add_suffix("_p_value"))


def estimates_table(study: Study, estimators: Estimators | None = None) -> pd.DataFrame:
    """Tables 3 to 5: the estimators side by side. The default is Table 5's.

    ``estimators`` is a list, or a dict by name, to run on the ``study``.

    Returns
    -------
    DataFrame
        By ``group``, ``estimator`` and ``design`` (cross-section or difference-in-differences),
        with the columns of `riverside.estimators.compare`.
    """
    return study.stack(lambda group: _estimates(study, group, _chosen(estimators, 5)))


def benchmark_table(
    estimates: pd.DataFrame, benchmark: float | tuple[float, float] | pd.DataFrame
) -> pd.DataFrame:
    """Table 6: an `estimates_table` beside a benchmark, such as an experiment's result.

    Parameters
    ----------
    estimates : DataFrame
        The result of `estimates_table`.
    benchmark : float, (effect, std_error) or DataFrame
        A DataFrame has a row for each benchmark, with ``effect`` and optionally ``std_error``,
        the ``group`` that it belongs to, and a ``name``.

    Returns
    -------
    DataFrame
        By the estimate's index and ``benchmark``: the estimate, ``benchmark_effect``, their
        ``difference`` and its ``p_value``, which takes the two to be independent.
    """
    if not isinstance(benchmark, pd.DataFrame):
        numbers = np.atleast_1d(benchmark)
        if numbers.shape not in ((1,), (2,)):
            raise ValueError("benchmark must be an effect, (effect, std_error) or a DataFrame.")
        benchmark = pd.DataFrame([numbers], columns=["effect", "std_error"][: len(numbers)])
    given = benchmark.reset_index() if "group" in benchmark.index.names else benchmark
    require_columns(given, ["effect"])
    marks = pd.DataFrame({"benchmark_effect": as_numbers(given["effect"])})
    marks["benchmark_std_error"] = as_numbers(given["std_error"]) if "std_error" in given else 0.0
    marks["benchmark"] = given["name"].to_numpy() if "name" in given else "benchmark"
    table = estimates.drop(columns="p_value").reset_index()
    if "group" in given:
        marks["group"] = given["group"].to_numpy()
        if odd := set(marks["group"]) ^ set(table["group"]):
            raise ValueError(
                f"The benchmark and the estimates differ in the group {examples(odd)}."
            )
        table = table.merge(marks, on="group")
    else:
        table = table.merge(marks, how="cross")
    table = table.set_index([*estimates.index.names, "benchmark"])
    if not table.index.is_unique:
        raise ValueError("The benchmark has several rows. Give each a 'group' or a 'name'.")
    table["difference"] = table["effect"] - table["benchmark_effect"]
    spread = np.hypot(table["std_error"], table["benchmark_std_error"])
    return table.assign(p_value=2 * ndtr(-np.abs(table["difference"] / spread)))


def drop_covariates(
    study: Study,
    estimators: Estimators | None = None,
    groups: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    """Table 7: the estimates without each group of covariates, and without all of those groups.

    The score is fitted again each time. ``groups`` is some names from the study's
    ``covariate_groups`` (all of them by default), or a dict of lists of columns.

    ``study`` and ``estimators`` are as in `estimates_table`, but the default is Table 7's.

    Returns
    -------
    DataFrame
        An `estimates_table` with the further level ``covariates``.
    """
    if not isinstance(groups, Mapping):
        names = [groups] if isinstance(groups, str) else groups or list(study.covariate_groups)
        groups = {name: study.covariate_groups.get(name, [name]) for name in names}
    variants = {f"without {k}": [v] if isinstance(v, str) else list(v) for k, v in groups.items()}
    everything = [column for columns in variants.values() for column in columns]
    if unknown := [column for column in everything if column not in study.covariates]:
        raise ValueError(
            f"{examples(unknown)} is neither a covariate nor a group of them. The groups are "
            f"{examples(study.covariate_groups, 20)}."
        )
    if len(variants) > 1 and set(everything) != set(study.covariates):
        variants["without all of these"] = everything

    def table(group: Hashable) -> pd.DataFrame:
        parts = {
            name: _estimates(study, group, _chosen(estimators, 7), without)
            for name, without in {"all": [], **variants}.items()
        }
        return pd.concat(parts, names=["covariates"])

    return study.stack(table)


def shrink_samples(
    study: Study,
    estimators: Estimators | None = None,
    shares: Mapping[str, tuple[float, float]] | None = None,
    repetitions: int = 100,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Table 8: the estimates in smaller samples, drawn with replacement from the study's.

    ``shares`` names each sample and gives its sizes as shares of the treated and of the comparison
    group. The paper's three are the default.

    ``study`` and ``estimators`` are as in `estimates_table`, but the default is Table 8's. Each
    sample is drawn ``repetitions`` times, on ``n_jobs`` processes.

    Returns
    -------
    DataFrame
        By ``group``, ``sample``, ``estimator`` and ``design``. In a smaller sample ``effect`` and
        ``std_error`` are the mean and SD over the ``repetitions`` that succeeded. ``treated`` and
        ``comparison`` count the people drawn, before any caliper. Clusters are drawn whole, and
        these are then the rows expected.
    """
    require_count("repetitions", repetitions, least=2)
    chosen = _chosen(estimators, 8)
    statistics = [estimator.replicate for estimator in named(chosen).values()]

    def table(group: Hashable) -> pd.DataFrame:
        sample, outcomes = study.sample(group), study.outcomes(group).to_numpy()
        treated, comparison = int(sample.treated.sum()), int((~sample.treated).sum())
        full = _estimates(study, group, chosen)[["effect", "std_error"]]
        parts = {"full": full.assign(repetitions=1, treated=treated, comparison=comparison)}
        wanted = shares or {
            "comparison as large as treated": (1, treated / comparison),
            "a tenth of the treated": (0.1, 1),
            "a tenth of both": (0.1, 0.1),
        }
        for name, (one, other) in wanted.items():
            for share in (one, other):
                require_size(f"Each share of {name!r}", share)
            sizes = max(round(one * treated), 1), max(round(other * comparison), 1)
            draws, failures = resample(
                statistics, sample, outcomes, repetitions, study.seed, n_jobs, sizes
            )
            good = [usable_draws(values, failures.get(n)) for n, values in enumerate(draws)]
            parts[name] = full.assign(
                effect=np.concatenate([values.mean(axis=0) for values in good]),
                std_error=np.concatenate([values.std(axis=0, ddof=1) for values in good]),
                repetitions=np.repeat([len(values) for values in good], outcomes.shape[1]),
                treated=sizes[0],
                comparison=sizes[1],
            )
        return pd.concat(parts, names=["sample"])

    return study.stack(table)


def earnings_paths(study: Study, estimators: Estimators | None = None) -> pd.DataFrame:
    """Figures 1, 2, 4 and 5: mean earnings around entry, before and after each match.

    ``study`` and ``estimators`` are as in `estimates_table`, but the default is three kinds of
    pairs.

    Returns
    -------
    DataFrame
        By ``group``, ``estimator`` and ``period``: the ``treated`` and ``comparison`` means.
    """
    if (paths := study.paths) is None:
        raise ValueError("The study has no paths. Give it paths=, or use Study.from_sample.")
    if study.windows is None:  # a wage file may lack a quarter that no estimate needs
        require_complete(paths)
    if estimators is None:
        names = ["Mahalanobis pairs", "Score pairs", "Score pairs, caliper 0.10"]
        estimators = {name: paper_estimators(5)[name] for name in names}

    def table(group: Hashable) -> pd.DataFrame:
        values = paths.iloc[study.rows[group]].astype(float)
        treated = study.sample(group).treated
        weights = {"Before matching": study.sample(group).mass}
        weights |= {
            name: e.weights_.to_numpy() for name, e in study.matched(group, estimators).items()
        }
        arms = {"treated": treated, "comparison": ~treated}
        parts = {
            name: pd.DataFrame(
                {arm: _known_mean(values, w * rows) for arm, rows in arms.items()},
                index=paths.columns,
            )
            for name, w in weights.items()
        }
        return pd.concat(parts, names=["estimator", "period"])

    return study.stack(table)


def _known_mean(values: pd.DataFrame, weights: np.ndarray) -> pd.Series:
    return (weights @ values.fillna(0)) / (weights @ values.notna())


def _chosen(estimators: Estimators | None, table: int) -> Estimators:
    return paper_estimators(table) if estimators is None else estimators


def _estimates(
    study: Study, group: Hashable, estimators: Estimators, without: Sequence[str] = ()
) -> pd.DataFrame:
    outcomes = study.outcomes(group)
    table = effects_of(study.matched(group, estimators, without), outcomes)
    return table.rename_axis(index={"outcome": "design"})
