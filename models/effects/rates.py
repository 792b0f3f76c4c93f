"""Effects on a rate: in percentage points, as a ratio, and as part of the effect on an amount."""

import numpy as np
import pandas as pd

from riverside.models.effects.summaries import interval


def rate_table(means: np.ndarray, sites: pd.Index, level: float) -> pd.DataFrame:
    """From draws of each arm's rate, (D, J, 2)."""
    control, treated = np.moveaxis(means, -1, 0)
    ratio = treated / control.clip(np.finfo(float).eps)
    return pd.DataFrame(
        {
            "control": control.mean(axis=0),
            "treated": treated.mean(axis=0),
            **_columns("points", 100 * (treated - control), level),
            **_columns("ratio", ratio, level),
            "ratio": np.median(ratio, axis=0),  # its mean follows the draws with the lowest rate
        },
        sites,
    )


def parts_table(
    effect: np.ndarray, rate: np.ndarray, through_rate: np.ndarray, sites: pd.Index, level: float
) -> pd.DataFrame:
    """From draws of a two-part model's effects, each (D, J)."""
    columns = {
        "effect": effect.mean(axis=0),
        **_columns("through_rate", through_rate, level),
        **_columns("through_amount", effect - through_rate, level),
        **_columns("points", 100 * rate, level),
    }
    return pd.DataFrame(columns, sites)


def _columns(name: str, draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    lower, upper = interval(draws, level)
    return {name: draws.mean(axis=0), f"{name}_lower": lower, f"{name}_upper": upper}
