"""Whether the program pays, from its effect in each period, losses during training included."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtr

from riverside.reports.impacts.estimate import Estimate, Joint, quantile

if TYPE_CHECKING:
    from riverside.models import CostBenefit

RATES = np.expm1(np.linspace(np.log(0.05), np.log(1000), 100))  # among which a return is sought


def horizon(costs: "CostBenefit", per_year: float) -> int:
    """How many periods count."""
    return max(round(costs.years * per_year), 1)


def worth(costs: "CostBenefit", per_year: float, observed: int, rate: float) -> np.ndarray:
    """(observed,) what one unit of each period's effect is worth when the cost is paid.

    A period's effect comes at its end. The last observed year's mean then goes on, and decays.
    """
    periods, last = horizon(costs, per_year), math.ceil(per_year)
    number = np.arange(1, periods + 1)
    value = (1 + rate) ** -(costs.start - 1 + number / per_year)
    value *= (1 - costs.decay) ** ((number - observed).clip(0) / per_year)
    weights = np.zeros(observed)
    weights[:periods] = value[:observed]
    weights[-last:] += value[observed:].sum() / min(last, observed)
    return weights


def path_value(costs: "CostBenefit", per_year: float, path: Joint) -> dict[str, float]:
    """The columns of `CostBenefit.evaluate`. The benefits are a weighted sum of the periods."""

    def benefits(rate: float) -> Estimate:
        with np.errstate(over="ignore", invalid="ignore"):
            return path.figures_of_sum(worth(costs, per_year, len(path.estimates), rate))

    found, row = benefits(costs.discount), {}
    ends = {"": "effect", "_lower": "lower", "_upper": "upper"}
    for end, name in ends.items():
        row[f"npv{end}"] = getattr(found, name) - costs.cost
    on_grid = [benefits(rate) for rate in RATES]
    for end, name in ends.items():
        pays = np.array([getattr(each, name) >= costs.cost for each in on_grid])
        row[f"irr{end}"] = _last_rate(
            pays, lambda rate, name=name: getattr(benefits(rate), name) - costs.cost
        )
    error = (found.upper - found.lower) / 2 / quantile(found.freedom)
    return row | {"prob_pays": float(stdtr(found.freedom, row["npv"] / error))}


def _last_rate(pays: np.ndarray, npv: Callable[..., float]) -> float:
    """The highest rate at which the program ``pays``, or -1 if it does at none of the `RATES`."""
    from scipy.optimize import brentq

    if not pays.any():
        return -1.0
    last = np.flatnonzero(pays)[-1]
    return float(RATES[-1] if pays[-1] else brentq(npv, RATES[last], RATES[last + 1]))
