"""From draws of effects to tables of means and intervals."""

import numpy as np
import pandas as pd

from riverside.data.checks import require_level

ALL = "all sites"  # the label of the row for the whole trial


def effect_table(means: np.ndarray, sites: pd.Index, level: float) -> pd.DataFrame:
    """Summarise draws of arm means, (D, J, 2), a row for each site."""
    control, treated = np.moveaxis(means, -1, 0)
    columns = {}
    for arm, draws in (("treated", treated), ("control", control)):
        columns[arm] = draws.mean(axis=0)
        columns[f"{arm}_lower"], columns[f"{arm}_upper"] = interval(draws, level)
    return summarise(treated - control, sites, level).assign(**columns)


def summarise(effect: np.ndarray, sites: pd.Index, level: float) -> pd.DataFrame:
    """Summarise draws of effects, (D, J), a row for each site."""
    columns = {"effect": effect.mean(axis=0)}
    columns["lower"], columns["upper"] = interval(effect, level)
    columns |= {"sd": effect.std(axis=0), "prob_positive": (effect > 0).mean(axis=0)}
    return pd.DataFrame(columns, index=sites)


def interval(draws: np.ndarray, level: float) -> np.ndarray:
    """The two ends of an equal-tailed interval, over the first axis."""
    require_level(level)
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
