"""Putting earnings in constant money."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.checks import as_numbers
from riverside.data.wages.quarters import describe_quarters, quarters_of


def price_factors(prices: pd.Series | Mapping[Any, float], base: object) -> pd.Series:
    """By quarter number, what turns its money into that of ``base``, by default the latest."""
    if not isinstance(prices, pd.Series | Mapping) or not len(prices):
        raise ValueError("prices must be a Series or a dict, by year, quarter or month.")
    given = pd.Series(prices).rename("prices")
    values = as_numbers(given)
    if (values <= 0).any():
        raise ValueError("prices must be levels of a price index, all above zero.")
    periods = quarters_of(given.index, "prices")
    index = pd.Series(np.repeat(values, [len(p) for p in periods]), np.concatenate(periods))
    index = index.groupby(level=0).mean()
    wanted = index.index[-1:] if base is None else quarters_of([base], "price_base")[0]
    return _require_prices(index, np.array(wanted)).mean() / index


def deflate(
    earnings: NDArray[np.float64], calendar: NDArray[np.int16], factors: pd.Series
) -> NDArray[np.float64]:
    """Earnings in constant money. ``calendar`` holds the quarter number of each."""
    real = earnings.copy()
    paid = np.abs(real) > 0
    real[paid] *= _require_prices(factors, calendar[paid])
    return real


def _require_prices(index: pd.Series, quarters: NDArray[np.integer]) -> NDArray[np.float64]:
    found = index.reindex(quarters).to_numpy()
    if np.isnan(found).any():
        raise ValueError(f"prices has no value for {describe_quarters(quarters[np.isnan(found)])}.")
    return found
