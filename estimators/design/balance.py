"""How alike the groups are, before and after weighting."""

import numpy as np
import pandas as pd

from riverside.estimators.design.estimands import Design
from riverside.estimators.inputs.encoding import encode, find_levels
from riverside.estimators.inputs.linear import Bools, Floats, effective_size
from riverside.estimators.inputs.sample import Sample


def balance_table(design: Design, covariates: pd.DataFrame | None = None) -> pd.DataFrame:
    """Means, standardised differences and variance ratios of every term, before and after."""
    return weighted_balance(design.sample, design.estimand, design.weights, covariates)


def every_term(sample: Sample, covariates: pd.DataFrame | None = None) -> tuple[list[str], Floats]:
    """`encode` with a dummy for every level: of some ``covariates``, or of the sample's own."""
    table = sample.table if covariates is None else covariates
    return encode(table, find_levels(table), every_level=True)


def weighted_balance(
    sample: Sample, estimand: str, after: Floats, covariates: pd.DataFrame | None = None
) -> pd.DataFrame:
    """`balance_table` for any weights."""
    (terms, columns), treated = every_term(sample, covariates), sample.treated
    groups = columns.compress(treated, axis=1), columns.compress(~treated, axis=1)
    table: dict[str, Floats] = {}

    def moments(weights: Floats) -> list[tuple[Floats, Floats]]:
        return [_moments(groups[0], weights[treated]), _moments(groups[1], weights[~treated])]

    def unmatched() -> tuple[Floats, list[tuple[Floats, Floats]]]:
        return yardstick(columns, treated, sample.mass, estimand), moments(sample.mass)

    own = covariates is None
    scale, before = sample.shared(("balance", estimand), unmatched) if own else unmatched()
    for stage, weights, found in (
        ("before", sample.mass, before),
        ("after", after, moments(after)),
    ):
        (mean, variance), (other_mean, other_variance) = found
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


def differences(columns: Floats, design: Design, among: Bools | slice = slice(None)) -> Floats:
    """The standardised differences that weighting leaves in ``columns`` (terms, people)."""
    columns, treated = columns[:, among], design.sample.treated[among]
    scale = yardstick(columns, treated, design.sample.mass[among], design.estimand)
    return columns @ design.signed[among] / scale


def yardstick(columns: Floats, treated: Bools, mass: Floats, estimand: str) -> Floats:
    """The SD by which to judge differences in ``columns`` (terms, people).

    It is that of the group that the estimand covers, with the two variances averaged for the
    average effect. Where that is 0 it is everyone's SD, and where nobody varies it is infinite.
    """
    groups = {"att": [treated], "atu": [~treated]}.get(estimand, [treated, ~treated])
    variance = np.mean([_variance(columns[:, group], mass[group]) for group in groups], axis=0)
    if (flat := variance == 0).any():
        variance[flat] = _variance(columns[flat], mass)
    return np.where(variance > 0, np.sqrt(variance), np.inf)


def _variance(columns: Floats, weights: Floats) -> Floats:
    return _moments(columns, weights)[1] if len(weights) > 1 else np.zeros(len(columns))


def _moments(columns: Floats, weights: Floats) -> tuple[Floats, Floats]:
    shares = weights / weights.sum()
    origin = columns[:, np.argmax(weights), None]  # so that a constant has a variance of exactly 0
    centred = columns - origin
    shift = centred @ shares
    centred -= shift[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = np.square(centred, out=centred) @ shares / (1 - shares @ shares)
    return origin[:, 0] + shift, variance
