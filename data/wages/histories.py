"""Earnings histories around entry, and the variables of Mueser, Troske and Gorislavsky (2004).

Section III of the paper defines them. Quarter 0 is the quarter of entry, and NaN is a quarter whose
earnings are unknown.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

TRANSITIONS = (
    "not employed/not employed",
    "not employed/employed",
    "employed/not employed",
    "employed/employed",
)
_FARTHEST = 200  # quarters from entry; a working life is shorter


@dataclass(frozen=True)
class Windows:
    """Which quarters make which variable. The defaults are the paper's.

    Parameters
    ----------
    pre, post : (int, int)
        The first and last quarter of pre-program and of post-program earnings.
    lags : int
        The quarters just before entry that each give an earnings and an employment variable.
    transition : int
        The quarters before entry that the employment transition looks back over.
    after : {"entry", "exit"}
        What ``post`` counts from. Naming ``Columns(exit=...)`` makes it the exit.
    """

    pre: tuple[int, int] = (-8, -5)
    post: tuple[int, int] = (5, 8)
    lags: int = 4
    transition: int = 8
    after: Literal["entry", "exit"] = "entry"

    def __post_init__(self) -> None:
        for name, low, high in (("pre", -_FARTHEST, -1), ("post", 0, _FARTHEST)):
            window = getattr(self, name)
            pair = np.shape(window) == (2,) and np.array(window).dtype.kind == "i"
            if not (pair and low <= window[0] <= window[1] <= high):
                raise ValueError(
                    f"{name} must be a first and a last quarter, from {low} to {high}, "
                    f"not {window!r}."
                )
        for name, low in (("lags", 0), ("transition", 1)):
            count = getattr(self, name)
            if not (isinstance(count, int | np.integer) and low <= count <= _FARTHEST):
                raise ValueError(f"{name} must be from {low} to {_FARTHEST}, not {count!r}.")
        if self.after not in ("entry", "exit"):
            raise ValueError(f"after must be 'entry' or 'exit', not {self.after!r}.")
        if self.pre[1] >= -self.lags:
            raise ValueError(
                f"pre={self.pre} overlaps the {self.lags} quarters before entry, which are matched "
                f"on, so it could not test a match. End it earlier, or set lags={-self.pre[1] - 1}."
            )

    @property
    def quarters(self) -> range:
        """Every quarter from the earliest that is used to the latest."""
        return range(min(self.pre[0], -self.transition), self.post[1] + 1)

    @property
    def outcome_quarters(self) -> range:
        """The quarters of ``post``. An effect is a total over them."""
        return range(self.post[0], self.post[1] + 1)

    @property
    def per_year(self) -> float:
        """How many such periods make a year, as `CostBenefit` takes it."""
        return 4 / len(self.outcome_quarters)

    @property
    def period(self) -> str:
        """The period of the effect, in words."""
        first, last = self.post
        quarters = f"quarter {first}" if first == last else f"quarters {first} to {last}"
        return f"{quarters} after {self.after}"

    def calendar(self, entry: pd.Series, exit: pd.Series) -> np.ndarray:
        """Each person's `quarters` as quarter numbers: back from entry, and onward from exit."""
        since = np.array(self.quarters, np.int16)
        starts = (dates.to_numpy(np.int16)[:, None] for dates in (entry, exit))
        return np.where(since < 0, *starts) + since


def history_variables(paths: pd.DataFrame, employed: pd.Series, windows: Windows) -> pd.DataFrame:
    """The paper's variables, from earnings by quarter since entry and employment at entry."""
    lags = range(1, windows.lags + 1)
    worked = (paths > 0).astype(float).where(paths.notna())
    pre = paths.loc[:, windows.pre[0] : windows.pre[1]].sum(axis=1, skipna=False)
    # A lasting gap between the groups cancels from post - pre only if both are equally long.
    pre *= len(windows.outcome_quarters) / (windows.pre[1] - windows.pre[0] + 1)
    post = paths.loc[:, windows.post[0] : windows.post[1]].sum(axis=1, skipna=False)
    return pd.DataFrame(
        {
            **{f"earnings_lag{k}": paths[-k] for k in lags},
            **{f"employed_lag{k}": worked[-k] for k in lags},
            "transition": _transition(worked.loc[:, -windows.transition : -1], employed),
            "pre_earnings": pre,
            "pre_growth": paths[windows.pre[1]] - paths[windows.pre[0]],
            "post_earnings": post,
            "earnings_change": post - pre,
            "pre_employment": worked.loc[:, windows.pre[0] : windows.pre[1]].mean(
                axis=1, skipna=False
            ),
            "post_employment": worked.loc[:, windows.post[0] : windows.post[1]].mean(
                axis=1, skipna=False
            ),
        }
    )


def _transition(worked: pd.DataFrame, employed: pd.Series) -> pd.Categorical:
    """Past status over present: "the same" only if every past quarter agrees with the present."""
    past, now = worked.to_numpy(), employed.to_numpy(dtype=float)
    changed = (past == 1 - now[:, None]).any(axis=1)
    # One quarter that differs settles it, whatever the unknown ones were.
    known = changed | (past == now[:, None]).all(axis=1)
    before = np.where(changed, 1 - now, now)
    return pd.Categorical.from_codes(np.where(known, 2 * before + now, -1).astype(int), TRANSITIONS)
