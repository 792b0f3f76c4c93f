"""How strong something unmeasured would have to be to remove an effect.

An effect is a weighted sum of outcomes. Say that a hidden covariate would explain a share y of the
outcome's residual variance, and a share d of the variation in those weights. Leaving it out then
biases the effect by at most

    S sqrt(y d / (1 - d)),   where S^2 = residual variance x people x sum of squared weights

(Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis 2022). For a regression with common slopes, y
and d are Cinelli and Hazlett's (2020) partial R^2.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from riverside.data.checks import require_columns
from riverside.estimators.design.effects import influence, regress
from riverside.estimators.design.estimands import Design
from riverside.estimators.inputs.linear import Floats, gram
from riverside.estimators.inputs.sample import Sample
from riverside.runtime.display import card, decimals_for
from riverside.runtime.parallel import map_threads

type Benchmarks = Sequence[Hashable] | Mapping[str, Sequence[Hashable]] | None
type Measure = Callable[[Sample], tuple[float, float]]  # the two variances, in any sample

STRONGEST = 4  # covariates that are benchmarked unless some are named
MOST = 0.99  # a benchmark's share is cut here, since at 1 the bound is infinite
SHARES = ["outcome_share", "treatment_share"]


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity:
    """How fragile an estimate is to hidden bias. Print it, or read its fields.

    Attributes
    ----------
    effect, lower, upper : float
        The estimate and its 95% interval, if nothing is hidden.
    scale : float
        The bias that `bias` is a multiple of.
    strengths : DataFrame
        By covariate, the ``outcome_share`` and ``treatment_share`` that it explains.
    """

    effect: float
    lower: float
    upper: float
    scale: float
    strengths: pd.DataFrame

    def bias(self, outcome_share: Any, treatment_share: Any) -> Any:
        """The most that something could move the effect, if it explained these shares of what the
        covariates leave unexplained in the outcome and in who takes part."""
        y, d = np.asarray(outcome_share), np.asarray(treatment_share)
        if not (((y >= 0) & (y <= 1)).all() and ((d >= 0) & (d < 1)).all()):
            raise ValueError("outcome_share must be from 0 to 1, and treatment_share below 1.")
        return self.scale * np.sqrt(y * d / (1 - d))

    @property
    def robustness(self) -> float:
        """The robustness value: the share of both that could bring the effect to zero."""
        return float(self._times(self.effect, 1.0, 1.0))

    @property
    def robustness_of_interval(self) -> float:
        """The share of both that could bring the interval to zero; 0 if it is there already."""
        return float(self._times(np.clip(0, self.lower, self.upper), 1.0, 1.0))

    @property
    def benchmarks(self) -> pd.DataFrame:
        """By covariate, strongest first: its two shares; the ``bias`` that something as strong
        could cause, and the ``effect`` that would be left; and how many ``times`` as strong it
        would have to be to leave none."""
        y, d = self.strengths[SHARES].to_numpy().T
        bias = self.bias(y, d)
        table = self.strengths.assign(
            bias=bias,
            effect=self.effect - np.sign(self.effect) * bias,
            times=self._times(self.effect, y, d),
        )
        return table.sort_values("bias", ascending=False, kind="stable")

    def sentence(self) -> str:
        """The result, in plain words."""
        text = (
            f"To remove the effect, something unmeasured would have to explain "
            f"{_percent(self.robustness)} of what the covariates leave unexplained, both in the "
            "outcome and in who took part"
        )
        if len(table := self.benchmarks[self.benchmarks["bias"] > 0]):
            times, name = table["times"].min(), f"“{table['times'].idxmin()}”"
            if times <= 1:
                text += f"; something as strong as {name} would be enough"
            else:
                many = f"{times:.1f}" if times < 10 else f"{times:,.0f}"
                text += f", or be {many} times as strong as {name}"
        return f"{text}."

    def _times(self, bias: float, y: Any, d: Any) -> Any:
        """The k for which shares of k y and k d give this bias. It solves a quadratic."""
        with np.errstate(divide="ignore", invalid="ignore"):
            times = 2 / (d + np.sqrt(d**2 + 4 * y * d * np.divide(self.scale, bias) ** 2))
        return np.where(bias == 0, 0.0, times)

    def _facts(self) -> list[tuple[str, str]]:
        amount = f"{{:,.{decimals_for(abs(self.effect) / 100)}f}}".format
        facts = [("Effect", amount(self.effect)), ("Gone at", _percent(self.robustness))]
        if np.isfinite(self.lower):
            facts.append(("Could be zero at", _percent(self.robustness_of_interval)))
        for name, row in self.benchmarks.iterrows():
            shares = "{} of the outcome, {} of taking part".format(*map(_percent, row[SHARES]))
            facts.append((f"As strong as {name}", f"{shares}; leaves {amount(row['effect'])}"))
        return facts

    def __repr__(self) -> str:
        width = max(len(label) for label, _ in self._facts()) + 2
        return "\n".join([self.sentence(), *(f"  {a:<{width}}{b}" for a, b in self._facts())])

    def _repr_html_(self) -> str:
        return card("Hidden bias", [("Finding", self.sentence()), *self._facts()])


def variances(design: Design, net: Sequence[Floats], slopes: str | None) -> tuple[float, float]:
    """The outcome's residual variance, and the second moment of its weights in the effect.

    ``net`` holds for each side the outcome (people, 1), less any flexible model's prediction.
    """
    sample, residuals = design.sample, np.zeros(len(design.sample.treated))
    # Each group has slopes of its own, so that an effect that varies is not taken for noise.
    fits = [(sample, net[0]), (sample.swap(), net[0] if design.estimand != "ate" else net[1])]
    for view, outcome in fits:
        fit = regress(view, sample.mass, outcome, "common" if slopes == "common" else "separate")
        own = ~view.treated[fit.rows]
        left = (outcome[fit.rows] - fit.covariates @ fit.slopes)[own, 0]
        residuals[fit.rows[own]] = left - np.average(left, weights=sample.mass[fit.rows[own]])
    weights = design.combine([influence(s.sample, s.match.weights, slopes) for s in design.sides])
    moment = sample.mass.sum() * np.sum(weights**2 / sample.mass)
    return float(np.average(residuals**2, weights=sample.mass)), float(moment)


def sensitivity_of(
    figures: Sequence[float],
    whole: tuple[float, float],
    measure: Measure,
    sample: Sample,
    benchmarks: Mapping[Hashable, Sequence[Hashable]],
    n_jobs: int | None,
) -> Sensitivity:
    """From an effect with its interval, and the `variances` with all the covariates.

    A benchmark's shares are how much each variance changes when it is left out, as in DoubleML.
    """

    def shares(covariates: Sequence[Hashable]) -> tuple[float, float]:
        residual, moment = measure(sample.without(covariates))
        return residual / whole[0] - 1 if whole[0] else 0.0, whole[1] / moment - 1

    rows = map_threads(shares, list(benchmarks.values()), n_jobs or 1)
    index = pd.Index(list(benchmarks), name="covariate", dtype=object, tupleize_cols=False)
    strengths = pd.DataFrame(rows, index, SHARES, dtype=float).clip(0, MOST)
    effect, lower, upper = map(float, figures)
    return Sensitivity(effect, lower, upper, float(np.sqrt(whole[0] * whole[1])), strengths)


def read_benchmarks(
    benchmarks: Benchmarks, sample: Sample, outcome: Floats
) -> dict[Hashable, list[Hashable]]:
    """Each benchmark's covariates, by its name."""
    if benchmarks is None:
        return strongest({name: [name] for name in sample.table}, sample, outcome)
    groups: Mapping[Any, Any] = (
        benchmarks if isinstance(benchmarks, Mapping) else {n: n for n in _listed(benchmarks)}
    )
    found = {name: _listed(group) for name, group in groups.items()}
    require_columns(sample.table, [name for group in found.values() for name in group])
    return found


def strongest(
    groups: Mapping[Any, Sequence[Hashable]], sample: Sample, outcome: Floats
) -> dict[Hashable, list[Hashable]]:
    """The `STRONGEST` groups of covariates, without a refit for every one.

    They are ranked by what their terms, and the terms' absolute values, add to regressions of both
    the treatment and the outcome.
    """
    bent = np.flatnonzero([np.unique(term[:200]).size > 2 for term in sample.matrix.T[1:]])
    matrix = np.hstack([sample.matrix, np.abs(sample.matrix[:, 1 + bent])])
    owners = [None, *sample.owners, *(sample.owners[j] for j in bent)]
    bread = np.linalg.inv(gram(matrix, sample.by_pattern(sample.mass)) + 1e-3 * np.eye(len(owners)))
    slopes = [
        bread @ (sample.by_pattern(sample.mass * v) @ matrix) for v in (sample.treated, outcome)
    ]
    merit = {}
    for name, covariates in groups.items():
        if len(own := np.flatnonzero([j > 0 and o in covariates for j, o in enumerate(owners)])):
            precision = np.linalg.inv(bread[np.ix_(own, own)])
            merit[name] = np.prod([b[own] @ precision @ b[own] for b in slopes])
    return {name: list(groups[name]) for name in sorted(merit, key=lambda n: -merit[n])[:STRONGEST]}


def _listed(names: Any) -> list[Hashable]:
    return list(names) if pd.api.types.is_list_like(names) else [names]


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 or share == 0 else f"{share:.1%}"
