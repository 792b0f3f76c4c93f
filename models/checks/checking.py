"""Holding a fit against the data: its effects against the experiment, its shape against the rows.

Every comparison gets one of three verdicts. *agrees*: within chance. *detectable*: beyond chance,
but the effects still stand. *fails*: the effects are off by enough to change the conclusion.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri, stdtrit

from riverside.data.checks import examples
from riverside.models.checks.diagnostics import Convergence
from riverside.models.design.experiment import FIRM, MATERIAL, noise_is_known
from riverside.models.effects.posterior import stored_average
from riverside.models.effects.summaries import ALL, interval
from riverside.models.family import BLOCK, Family
from riverside.models.inputs.trial import Trial
from riverside.models.samplers.site_draws import SiteDraws, flat
from riverside.runtime.display import card, readable

REPLICATES = 200
TAIL = 0.95


@dataclass(frozen=True, repr=False)
class Check:
    """Whether a fit can be trusted.

    Attributes
    ----------
    ok : bool
        The sampler converged, and no effect fails against the experimental estimate.
    advice : str
        What was found, and what to try.
    table : DataFrame
        By statistic, site and arm: the ``observed`` value, the ``fitted`` one, the ``lower`` and
        ``upper`` ends of its 95% range, their gap ``z`` in standard errors, and a ``verdict``.
    convergence : Convergence
    """

    ok: bool
    advice: str
    table: pd.DataFrame
    convergence: Convergence

    def __repr__(self) -> str:
        overall = self.table.xs(ALL, level="site").to_string(float_format=readable)
        return f"{'OK' if self.ok else 'NOT OK'}. {self.advice}\n\n{overall}"

    def _repr_html_(self) -> str:
        overall = self.table.xs(ALL, level="site")
        return card("OK" if self.ok else "NOT OK", table=overall, notes=[self.advice])


def effect_checks(idata: xr.DataTree) -> pd.DataFrame:
    """The model's effects beside the experiment's, overall and at each site with both arms."""
    facts = idata["constant_data"].to_dataset()
    average, both = stored_average(facts), facts["compared"].to_numpy() > 0
    effects, size = (
        flat(idata["posterior"].to_dataset()["site_effect"]),
        facts["compared"].to_numpy(),
    )
    overall, each = effects @ size / size.sum(), both & (not facts["assigned_sites"])
    facts, effects = facts.isel(site=each), effects[:, each]
    observed = np.append(average.effect, facts["experimental"])

    # A small site's own standard error can be zero, so it is never taken below the steadied one.
    site_error = np.fmax(*(facts[f"experimental_{x}"].to_numpy() for x in ("se", "steady_se")))
    error = np.append(average.std_error, site_error)

    # A fit shares its data with the experiment, so their gap varies less than the experiment does
    # (Hausman 1978). That holds at each site too, however unsure of the site the fit may be.
    noise = error.copy()
    noise[0] = np.sqrt(max(error[0] ** 2 - overall.var(), (error[0] / 2) ** 2))
    # As in a randomization test, a gap at a small site adds to the noise that it is judged by.
    freedom, tail = facts["experimental_freedom"].to_numpy(), 0.005 / max(len(site_error), 1)
    noise[1:] = np.sqrt(site_error**2 + (observed[1:] - effects.mean(axis=0)) ** 2 / freedom)
    limit = np.append(stdtrit(average.freedom, 0.975), np.full(len(site_error), -ndtri(tail)))
    keys = [("effect", site, "both") for site in [ALL, *facts.indexes["site"]]]
    table = _compare(keys, observed, np.column_stack([overall, effects]), noise, limit)

    gap = np.abs(table["fitted"] - observed)
    material = gap > np.maximum(MATERIAL * np.abs(observed), error)
    material &= np.append(True, noise_is_known(facts["experimental_se"].to_numpy(), freedom))
    table.loc[material & (table["verdict"] == "detectable"), "verdict"] = "fails"
    # A fit that is far less sure of a site than the site's own data are has misjudged its scale.
    too_wide = (effects.std(axis=0) > limit[1:] * site_error) & (site_error > 0) & (freedom >= FIRM)
    table.loc[np.append(False, too_wide), "verdict"] = "fails"
    return table


def failed(effects: pd.DataFrame) -> np.ndarray:
    """Which rows of `effect_checks` fail."""
    return (effects["verdict"] == "fails").to_numpy()


def effect_problems(effects: pd.DataFrame, remedy: str) -> list[str]:
    """What `effect_checks` found wrong, and what to try."""
    if not (wrong := failed(effects)).any():
        return []
    if wrong[0]:
        fitted, observed = effects.iloc[0][["fitted", "observed"]].map(readable)
        finding = f"The model's average effect is {fitted}, but the experiment's is {observed}."
    else:
        sites = examples(effects.index.get_level_values("site")[wrong])
        finding = f"The model's effects are far from the experiment's at the sites {sites}."
    return [f"{finding} {remedy}"]


def shape_checks(
    family: Family, trial: Trial, weight: np.ndarray, draws: SiteDraws, rng: np.random.Generator
) -> pd.DataFrame:
    """The share of zeros, the mean and the upper tail, beside data simulated from the fit.

    Rows count by their ``weight`` in the likelihood.
    """
    trial, weight = trial.take(weight > 0), weight[weight > 0]
    draws, measured = draws.thinned(REPLICATES), measures(family, trial)

    def totals(y: np.ndarray, own: slice) -> np.ndarray:
        return np.stack([measure(y) @ weight[own] for measure in measured.values()], -1)

    seen, replicated, rows, keys = [], [], [], []
    for j, arm, own in trial.cells():
        c, unit, site = trial.c[own], trial.unit[own], draws.at(j)
        step = max(20, BLOCK // len(c))
        blocks = (site[d : d + step] for d in range(0, len(site), step))
        outcomes = (family.simulate(c, unit, block, arm, rng) for block in blocks)
        replicated.append(np.vstack([totals(y, own) for y in outcomes]))
        seen.append(totals(trial.y[own], own))
        rows.append(weight[own].sum())
        keys.append((trial.sites[j], ("control", "treated")[arm]))
    # Each statistic is taken over each whole arm, and then over each cell.
    arms = np.array([[arm == name for _, arm in keys] for name in ("control", "treated")])
    counts = np.append(arms @ rows, rows)

    def shares(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values @ arms.T, values], axis=-1) / counts

    keys = [(ALL, "control"), (ALL, "treated"), *keys]
    observed, simulated = shares(np.transpose(seen)), shares(np.transpose(replicated))
    tables = []
    for i, name in enumerate(measured):
        noise = simulated[i].std(axis=0) + (0 if name == "mean" else 0.5 / counts)
        limit = np.append([_limit(6)] * 2, [_limit(3 * len(rows))] * len(rows))
        tables.append(
            _compare([(name, *key) for key in keys], observed[i], simulated[i], noise, limit)
        )
    return pd.concat(tables)


def measures(family: Family, trial: Trial) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """For each checked statistic, a function from outcomes to the values it is a mean of."""
    floor, cut = family.floor, np.quantile(trial.y, TAIL)
    if ((trial.y == floor) | (trial.y == family.ceiling)).all():  # the mean says all
        return {"mean": lambda y: y}
    if cut == family.ceiling:
        cut = np.nextafter(cut, -np.inf)
    zeros = {"zeros": lambda y: y <= floor} if (trial.y == floor).any() else {}
    return {**zeros, "mean": lambda y: y, "upper tail": lambda y: y > cut}


def stacked(effects: pd.DataFrame, shape: pd.DataFrame) -> pd.DataFrame:
    """One table, whose labels rank as they appear, so that pandas can slice it without warning."""
    table = pd.concat([effects, shape])
    codes, levels = zip(
        *(table.index.get_level_values(i).factorize() for i in range(3)), strict=True
    )
    return table.set_axis(pd.MultiIndex(levels, codes, names=table.index.names))


def shape_advice(table: pd.DataFrame, remedy: str) -> str:
    """A sentence on a fit that has no problems."""
    passed = "The sampler converged, and the effects are in line with the experiment."
    off = table[table["verdict"] == "detectable"].index.unique("statistic")
    if off.empty:
        return f"{passed} No misfit was detected."
    finding = f"{passed} Misfit is detectable ({', '.join(off)}), but does not change the effects."
    return f"{finding} {level_problem(table, remedy)}".strip()


def level_problem(table: pd.DataFrame, remedy: str) -> str:
    """A warning if an arm's fitted mean is well off, even though the effect may be right."""
    means = table.xs(("mean", ALL), level=("statistic", "site"))
    wrong = (means["fitted"] - means["observed"]).abs() > MATERIAL * means["observed"].abs()
    wrong &= means["verdict"] == "detectable"
    if not wrong.any():
        return ""
    arm = wrong.idxmax()
    fitted, observed = (readable(means.loc[arm, name]) for name in ("fitted", "observed"))
    return (
        f"Do not quote its levels: the model's {arm} mean is {fitted}, against {observed} in the "
        f"data. {remedy}"
    )


def _limit(comparisons: int) -> float:
    """The z that chance exceeds in 1 of 100 sets of this many comparisons."""
    return float(-ndtri(0.005 / comparisons))


def _compare(
    keys: list[tuple], observed: np.ndarray, draws: np.ndarray, noise: np.ndarray, limit: np.ndarray
) -> pd.DataFrame:
    fitted, (lower, upper) = draws.mean(axis=0), interval(draws, 0.95)
    with np.errstate(invalid="ignore", divide="ignore"):
        z = (observed - fitted) / noise
    columns = {"observed": observed, "fitted": fitted, "lower": lower, "upper": upper, "z": z}
    columns["verdict"] = np.where(np.abs(z) > limit, "detectable", "agrees")
    return pd.DataFrame(
        columns, pd.MultiIndex.from_tuples(keys, names=["statistic", "site", "arm"])
    )
