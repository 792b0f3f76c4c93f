"""Listed people's wage records, each in a cell of the grid of people by quarters."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from riverside.data.wages.wage_files import WageFile, locate


@dataclass(frozen=True)
class Panel:
    """The records that fall in people's windows.

    Attributes
    ----------
    records : DataFrame
        ``cell``, a position in the flattened grid; ``amount``; ``employer``, a code that is 0 if
        unknown; ``day``, which is 0 in a quarterly file; and the ``file`` and ``row`` of each.
    calendar : array (people, quarters)
        Each cell's quarter number.
    treated : array (people,)
    files : dict
        By name, in the order that ``file`` counts.
    """

    records: pd.DataFrame
    calendar: NDArray[np.int16]
    treated: NDArray[np.bool_]
    files: dict[str, WageFile]

    @cached_property
    def counts(self) -> NDArray[np.int32]:
        """The records in each cell."""
        return self.count(self.records["cell"].to_numpy())

    def count(self, cells: NDArray[np.integer]) -> NDArray[np.int32]:
        """How often each cell occurs, as a grid."""
        grid = np.zeros(self.calendar.shape, np.int32)
        np.add.at(grid.ravel(), cells, np.int32(1))
        return grid

    def earnings(self) -> NDArray[np.float64]:
        """Each cell's sum: zero without a record, and NaN if a record has no amount."""
        grid = np.zeros(self.calendar.shape)
        np.add.at(grid.ravel(), self.records["cell"].to_numpy(), self.records["amount"].to_numpy())
        # Sums come in no fixed order, and a corrected record must cancel to exactly zero.
        return grid.round(6, out=grid)

    @cached_property
    def quarters(self) -> pd.RangeIndex:
        """From the first quarter in anyone's window to the last."""
        return pd.RangeIndex(int(self.calendar.min()), int(self.calendar.max()) + 1)

    def by_quarter(self, cells: NDArray[np.bool_]) -> pd.Series:
        """How many of some cells lie in each quarter. ``cells`` may mark whole rows or columns."""
        chosen = self.calendar[np.broadcast_to(cells, self.calendar.shape)]
        counts = np.zeros(len(self.quarters), int)
        np.add.at(counts, chosen - self.quarters.start, 1)
        return pd.Series(counts, self.quarters)

    def described(self, records: pd.DataFrame) -> pd.DataFrame:
        """Some records, with their ``quarter`` and whether their person was ``treated``."""
        cells = records["cell"].to_numpy()
        treated = self.treated[cells // self.calendar.shape[1]]
        return records.assign(quarter=self.calendar.ravel()[cells], treated=treated)

    def without(self, labels: pd.Index) -> Self:
        """The panel, less some of its records."""
        return replace(self, records=self.records.drop(labels))

    def locate(self, cells: NDArray[np.bool_]) -> str:
        """Where the first of some cells has its largest amount, for a message."""
        inside = self.records[cells.ravel()[self.records["cell"].to_numpy()]]
        largest = inside.loc[inside["amount"].abs().groupby(inside["cell"]).idxmax()]
        number, row = min(zip(largest["file"], largest["row"], strict=True))
        name, file = list(self.files.items())[number]
        return f"{name}, {locate(file, row)}, column {file.earnings!r}"
