"""Which figures rest on too few people to be shown, or would give such a figure away.

This is the threshold rule of statistical disclosure control, with secondary suppression (Hundepool
and others 2012). A cell with nobody in it is not small.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

MIN_CELL = 5
_GLANCE = 101  # rows; a value that nearly everyone has is the commonest among these too


def require_min_cell(min_cell: int) -> None:
    if not (isinstance(min_cell, int | np.integer) and min_cell >= 1):
        raise ValueError(f"min_cell must be a whole number of at least 1, not {min_cell!r}.")


def too_few(people: Any, min_cell: int) -> Any:
    return (people > 0) & (people < min_cell)


def to_withhold(people: np.ndarray, min_cell: int, also: np.ndarray | bool = False) -> np.ndarray:
    """(cells,) the small cells and those in ``also``, of cells whose total is shown.

    ``people`` is (cells, kinds): those behind each kind of figure, such as each arm's. The total
    less the shown cells gives the rest, so the smallest others join them until the rest is not
    small either.
    """
    withheld = too_few(people, min_cell).any(axis=1) | also
    while (short := too_few(people[withheld].sum(axis=0), min_cell)).any():
        helps = ~withheld & people[:, short].any(axis=1)
        if not helps.any():
            break
        withheld[np.where(helps, people.sum(axis=1), np.inf).argmin()] = True
    return withheld


def count_people(rows: np.ndarray, person: np.ndarray | None) -> int:
    """How many have a row in the (n,) mask. Without ``person`` codes, a row is a person."""
    return int(np.count_nonzero(rows if person is None else np.bincount(person[rows])))


def people_behind(
    values: np.ndarray, cell: np.ndarray, person: np.ndarray, cells: int
) -> np.ndarray:
    """(cells, 3) whom each cell's mean of ``values`` rests on. A person lies in one cell.

    They are everyone in it; those who differ from the commonest value, since a mean over one
    earner among zeros is that person's earnings; and, if the mean is a share, the others.
    """
    unusual, everyone = values != _commonest(values), np.ones(len(values), dtype=bool)
    is_share = unusual.any() and np.ptp(values[unusual].astype(float)) == 0
    home = np.zeros(person.max() + 1, dtype=int)
    home[person] = cell
    kinds = everyone, unusual, ~unusual if is_share else everyone
    return np.column_stack([np.bincount(home, np.bincount(person, k) > 0, cells) for k in kinds])


def behind_effect(people: np.ndarray) -> np.ndarray:
    """(cells, 4) from (cells, 2, 3) `people_behind` each arm's mean. An effect rests on each arm,
    and on those in either whose outcome stands out."""
    return np.column_stack([people[:, :, 0], people[:, :, 1:].sum(axis=1)])


def require_enough(people: np.ndarray, treatment: str, outcome: str, min_cell: int) -> None:
    """Refuse a study none of whose effects can be shown. ``people`` is as in `behind_effect`."""
    if too_few(behind_effect(people), min_cell).any(axis=1).all():
        raise ValueError(
            f"Fewer than {min_cell} people are in an arm of {treatment!r}, or differ from the rest "
            f"in {outcome!r}, so any result would give them away. If it is for your eyes only, "
            "pass min_cell=1."
        )


def levelled(heights: np.ndarray, bar: np.ndarray, person: np.ndarray, min_cell: int) -> np.ndarray:
    """A histogram in which each run of bars that holds enough people has one height.

    ``bar`` and ``person`` are those of the rows. A person counts in their first bar.
    """
    if min_cell == 1:
        return heights
    people = np.bincount(bar[np.unique(person, return_index=True)[1]], minlength=len(heights))
    run, number, gathered = np.zeros(len(heights), dtype=int), 0, 0
    for place, count in enumerate(people.tolist()):
        run[place], gathered = number, gathered + count
        if not too_few(gathered, min_cell) and not too_few(people[place + 1 :].sum(), min_cell):
            number, gathered = number + 1, 0
    return (np.bincount(run, heights) / np.bincount(run))[run]


def rare_terms(
    columns: np.ndarray, groups: np.ndarray, person: np.ndarray | None, min_cell: int
) -> np.ndarray:
    """(groups, terms) whether to withhold a group's mean of each of the ``columns`` (terms, n).

    ``groups`` is (groups, n), of masks. Dummies that exclude each other add up to a known total,
    as a category's do, so they are judged together with those who have none of them.
    """
    rare = np.zeros((len(groups), len(columns)), dtype=bool)
    for terms, kinds in _families(columns):
        for number, rows in enumerate(groups):
            if kinds is None:
                values = columns[terms[0]]
                people = count_people(rows & (values != _commonest(values[rows])), person)
                rare[number, terms] = 0 < people < min_cell
            else:
                counts = np.array([[count_people(rows & kind, person)] for kind in kinds])
                rare[number, terms] = to_withhold(counts, min_cell)[:-1]
    return rare


def _families(columns: np.ndarray) -> Iterator[tuple[list[int], list[np.ndarray] | None]]:
    """Each run of dummies that exclude each other, with who has each and who has none; and each
    other column by itself."""
    terms: list[int] = []
    kinds: list[np.ndarray] = []
    none = np.ones(columns.shape[1], dtype=bool)
    for term, values in enumerate(columns):
        has = values == 1
        if not (has | (values == 0)).all():
            yield [term], None
            continue
        if (has & ~none).any():
            yield terms, [*kinds, none]
            terms, kinds, none = [], [], np.ones_like(none)
        terms, kinds, none = [*terms, term], [*kinds, has], none & ~has
    if terms:
        yield terms, [*kinds, none]


def _commonest(values: np.ndarray) -> float:
    found, counts = np.unique(values[:: 1 + len(values) // _GLANCE], return_counts=True)
    return found[counts.argmax()] if len(found) else 0.0
