"""Estimates, their intervals, and the table of effects."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from riverside.estimators.inputs.linear import Floats, effective_size
from riverside.estimators.inputs.settings import require_share


class Limits(NamedTuple):
    """The effect if the unseen outcomes were all the highest seen, or all the lowest (Manski 1990);
    and the distance between those outcomes, which no effect can exceed."""

    least: Any = -np.inf
    most: Any = np.inf
    span: Any = np.inf


NO_LIMITS = Limits()


@dataclass(frozen=True)
class Estimate:
    """Each outcome's effect and standard error, the method behind that, and the allowances.

    ``bias`` is what imbalance is estimated to add to the effect. ``overlap`` is how far the
    effect could be off either way, for want of comparable people, within the ``limits``. ``curve``
    is what a linear adjustment would have added to it.
    """

    effect: Floats
    std_error: Floats
    method: str
    bias: Floats | float = 0.0
    overlap: Floats | float = 0.0
    limits: Limits = NO_LIMITS
    curve: Floats | float = 0.0


def degrees_of_freedom(signed: Floats) -> float:
    """Satterthwaite's degrees of freedom for the variance of a weighted sum; infinite from 30.

    When a few comparison people carry most of the weight, the variance is estimated from those
    few, however large the sample.
    """
    freedom = max(effective_size(signed**2), 2)
    return freedom if freedom < 30 else math.inf


def interval(
    effect: Any,
    std_error: Any,
    bias: Any,
    overlap: Any,
    freedom: Any,
    level: float = 0.95,
    limits: Limits = NO_LIMITS,
) -> tuple:
    """The ends of the interval, stretched to hold also that of the effect less its bias, and then
    by the overlap allowance as far as the ``limits``."""
    require_share("level", level)
    margin = stdtrit(freedom, (1 + level) / 2) * std_error
    lower, upper = effect - np.maximum(bias, 0) - margin, effect - np.minimum(bias, 0) + margin
    lower = np.maximum(lower - overlap, np.minimum(limits.least - margin, lower))
    upper = np.minimum(upper + overlap, np.maximum(limits.most + margin, upper))
    span = np.where(np.asarray(overlap) > 0, np.maximum(limits.span, np.abs(effect)), np.inf)
    return np.maximum(lower, -span), np.minimum(upper, span)


def effect_table(names: pd.Index, found: Estimate, freedom: float) -> pd.DataFrame:
    """A row for each outcome, with its 95% interval and the p-value that agrees with it."""
    effect, error, stretch = found.effect, found.std_error, (found.bias, found.overlap, freedom)
    lower, upper = interval(effect, error, *stretch, limits=found.limits)
    plain = np.clip(interval(effect, error, found.bias, 0.0, freedom), lower, upper)
    nearest_zero = np.clip(0, *interval(effect, 0.0, *stretch))
    with np.errstate(divide="ignore", invalid="ignore"):
        p_value = 2 * stdtr(freedom, -np.abs(nearest_zero / found.std_error))
    columns = {
        "effect": found.effect,
        "std_error": found.std_error,
        "lower": lower,
        "upper": upper,
        "p_value": p_value,
        "bias_allowance": found.bias,
        "overlap_allowance": found.overlap,
        "inference": found.method,
        "plain_lower": plain[0],
        "plain_upper": plain[1],
        "curve_correction": 0.0 - found.curve,
    }
    return pd.DataFrame(columns, index=names.to_flat_index().rename("outcome"))
