"""Tables of effects and balance, and the printed summary."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from riverside.estimators.linear import Bools, Floats
from riverside.estimators.match import Match
from riverside.estimators.sample import Sample, encode, find_levels
from riverside.estimators.settings import require_share


@dataclass(frozen=True)
class Uncertainty:
    """Each outcome's standard error, the method behind it, and any bias to allow for."""

    std_error: Floats
    method: str
    bias: Floats | float = 0.0


def degrees_of_freedom(signed: Floats) -> float:
    """Satterthwaite's degrees of freedom for the variance of a weighted sum; infinite from 30.

    When a few comparison people carry most of the weight, the variance is estimated from those
    few, however large the sample.
    """
    freedom = max(effective_size(signed**2), 2)
    return freedom if freedom < 30 else math.inf


def interval(effect: Any, std_error: Any, bias: Any, freedom: float, level: float) -> tuple:
    """The ends of the interval, stretched to hold also that of the effect less its bias."""
    require_share("level", level)
    margin = stdtrit(freedom, (1 + level) / 2) * std_error
    return effect - np.maximum(bias, 0) - margin, effect - np.minimum(bias, 0) + margin


def effect_table(
    names: pd.Index, effect: Floats, error: Uncertainty, freedom: float
) -> pd.DataFrame:
    """A row for each outcome, with its 95% interval and the p-value that agrees with it."""
    lower, upper = interval(effect, error.std_error, error.bias, freedom, 0.95)
    nearest_zero = np.clip(0, *interval(effect, 0.0, error.bias, freedom, 0.95))
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * stdtr(freedom, -np.abs(nearest_zero / error.std_error))
    columns = {"effect": effect, "std_error": error.std_error, "lower": lower, "upper": upper}
    return pd.DataFrame(
        {**columns, "p_value": p_value, "bias_allowance": error.bias, "inference": error.method},
        index=names.to_flat_index().rename("outcome"),
    )


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size: how many equally weighted people would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def balance_table(sample: Sample, match: Match) -> pd.DataFrame:
    """Means, standardised differences and variance ratios of every term, before and after."""
    terms, columns = encode(sample.table, find_levels(sample.table), every_level=True)
    treated = sample.treated
    everyone = np.ones(len(treated))
    table: dict[str, Floats] = {}
    scale = standard_deviations(columns, treated)
    for stage, weights in (("before", everyone), ("after", match.weights)):
        mean, variance = _moments(columns[:, treated], weights[treated])
        other_mean, other_variance = _moments(columns[:, ~treated], weights[~treated])
        with np.errstate(divide="ignore", invalid="ignore"):
            table |= {
                f"treated_{stage}": mean,
                f"control_{stage}": other_mean,
                f"smd_{stage}": (mean - other_mean) / scale,
                f"variance_ratio_{stage}": variance / other_variance,
            }
        table[f"ess_treated_{stage}"] = np.full(len(terms), effective_size(weights[treated]))
        table[f"ess_control_{stage}"] = np.full(len(terms), effective_size(weights[~treated]))
    first = [
        f"{name}_{stage}" for name in ("smd", "variance_ratio") for stage in ("before", "after")
    ]
    result = pd.DataFrame(table, index=pd.Index(terms, name="term"))
    return result[first + [name for name in table if name not in first]]


def standard_deviations(columns: Floats, treated: Bools) -> Floats:
    """The yardstick for differences in ``columns`` (terms, people): the treated group's SD.

    Where the treated do not vary it is everyone's SD, and where nobody does it is infinite.
    """
    scale = np.full(len(columns), np.inf)
    for values in (columns, columns[:, treated]):
        varies = np.ptp(values, axis=1) > 0
        if varies.any():
            scale[varies] = values[varies].std(axis=1, ddof=1)
    return scale


def _moments(columns: Floats, weights: Floats) -> tuple[Floats, Floats]:
    shares = weights / weights.sum()
    origin = columns[:, np.argmax(weights), None]  # so that a constant has a variance of exactly 0
    shift = (columns - origin) @ shares
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = (columns - origin - shift[:, None]) ** 2 @ shares / (1 - shares @ shares)
    return origin[:, 0] + shift, variance


@dataclass(frozen=True, repr=False)
class Summary:
    """An estimate and how it was reached. Print it, or read its fields."""

    method: str
    outcome: str | None
    score: str | None
    effect: float
    std_error: float
    lower: float
    upper: float
    bias_allowance: float
    degrees_of_freedom: float
    inference: str
    n_treated: int
    dropped: dict[str, int]
    n_controls: int
    n_controls_used: int
    effective_controls: float
    worst_term: str
    worst_difference: float
    cautions: tuple[str, ...]

    def __repr__(self) -> str:
        lines = [("Score", self.score)] if self.score else []
        if self.outcome is None:
            lines.append(("Effect", "no outcome was given"))
        else:
            size = self.std_error if self.std_error > 0 else abs(self.effect) / 10
            places = max(0, 2 - math.floor(math.log10(size))) if size > 0 else 2
            lines += [
                ("Outcome", self.outcome),
                ("Effect on treated", f"{self.effect:,.{places}f}"),
            ]
            if math.isnan(self.std_error):
                lines.append(("Standard error", self.inference))
            else:
                ends = f"{self.lower:,.{places}f} to {self.upper:,.{places}f}"
                if (freedom := self.degrees_of_freedom) < math.inf:
                    ends += f" (t with {freedom:.1f} degrees of freedom)"
                lines += [
                    ("95% interval", ends),
                    ("Standard error", f"{self.std_error:,.{places}f} ({self.inference})"),
                ]
            if self.bias_allowance:
                bias = f"{self.bias_allowance:+,.{places}f}"
                lines.append(
                    ("Bias allowed for", f"{bias}, from imbalance; adjust=True removes it")
                )
        lost = sum(self.dropped.values())
        lines.append(("Treated", f"{self.n_treated - lost:,} used, {lost:,} dropped"))
        lines += [("", f"{count:,}: {reason}") for reason, count in self.dropped.items()]
        used = f"{self.n_controls_used:,} used of {self.n_controls:,}"
        lines.append(("Comparison", f"{used}; effective size {self.effective_controls:,.1f}"))
        lines.append(("Worst imbalance", f"{self.worst_difference:+.2f} SD in {self.worst_term}"))
        lines += [("Caution", caution) for caution in self.cautions]
        return "\n".join([self.method, *(f"  {label:<19}{text}" for label, text in lines)])
