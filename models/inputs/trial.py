"""A trial's data as checked arrays, in the paper's notation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from riverside.data.checks import (
    as_numbers,
    as_treatment,
    examples,
    require_columns,
    require_complete,
)
from riverside.data.labels import natural
from riverside.models.inputs.formula import Terms, columns_in, split_formula, sum_of

MAX_SITES = 20_000


@dataclass(frozen=True)
class Roles:
    """Which column plays which part."""

    formula: str
    treatment: str
    site: str
    site_covariates: tuple[str, ...] = ()
    person: str | None = None

    def __post_init__(self) -> None:
        parts = {"outcome": self.outcome, "treatment": self.treatment, "site": self.site}
        if self.person is not None:
            parts["person"] = self.person
        covariates = [*columns_in(self.right), *self.site_covariates]
        for part, column in parts.items():
            if list(parts.values()).count(column) > 1:
                raise ValueError(f"Column {column!r} is the {part}, and cannot play a second part.")
            if column in covariates:
                raise ValueError(
                    f"Column {column!r} is the {part}, so it cannot also be a covariate. The model "
                    "itself interacts each term with the treatment and lets it vary by site."
                )

    @cached_property
    def outcome(self) -> str:
        return split_formula(self.formula)[0]

    @cached_property
    def right(self) -> str:
        return split_formula(self.formula)[1]

    @cached_property
    def columns(self) -> list[str]:
        """Every column that the model reads: the outcome, the treatment, then all the others."""
        names = [self.outcome, self.treatment, self.site, self.person]
        names += [*columns_in(self.right), *self.site_covariates]
        return [name for name in dict.fromkeys(names) if name is not None]


@dataclass(frozen=True)
class Encoding:
    """How columns became terms, kept so that new sites are coded in the same way."""

    terms: Terms
    site_terms: Terms


@dataclass(frozen=True)
class People:
    """The rows of some sites, without treatment or outcome: all that a prediction needs."""

    sites: pd.Index  # (J,) the user's labels
    site: np.ndarray  # (n,) each row's position in ``sites``
    person: np.ndarray  # (n,) 0, 1, ...; a row is its own person where there are no ids
    c: np.ndarray  # (n, K) terms, constant first
    z: np.ndarray  # (J, q) site covariates, constant first

    @cached_property
    def weight(self) -> np.ndarray:
        """(n,) row weights under which each person counts once."""
        return 1 / np.bincount(self.person)[self.person]

    @cached_property
    def size(self) -> np.ndarray:
        """(J,) people at each site."""
        return np.bincount(self.site, self.weight).round().astype(int)

    def rows_of(self, j: int) -> slice:
        return slice(*np.searchsorted(self.site, [j, j + 1]))


@dataclass(frozen=True)
class Trial(People):
    """Rows sorted by site, arm and person. A *cell* is one arm of one site: 2 j + T."""

    treated: np.ndarray  # (n,) bool
    y: np.ndarray  # (n,)
    position: np.ndarray  # (n,) where each row stood in the user's table

    @cached_property
    def cell(self) -> np.ndarray:
        return 2 * self.site + self.treated

    @cached_property
    def cell_size(self) -> np.ndarray:
        """(J, 2) people in the control and treated arms."""
        people = np.bincount(self.cell, self.weight, 2 * len(self.sites))
        return people.round().astype(int).reshape(-1, 2)

    def cells(self) -> Iterator[tuple[int, int, slice]]:
        """The site, arm and rows of each cell that has any."""
        edges = np.searchsorted(self.cell, np.arange(2 * len(self.sites) + 1))
        for cell in np.flatnonzero(np.diff(edges)):
            yield int(cell // 2), int(cell % 2), slice(edges[cell], edges[cell + 1])

    def select(self, chosen: np.ndarray) -> "Trial":
        """The trial at the sites where the (J,) mask is true."""
        rows = chosen[self.site]
        return Trial(
            sites=self.sites[chosen],
            site=np.cumsum(chosen)[self.site[rows]] - 1,
            person=runs(self.person[rows]),
            c=self.c[rows],
            z=self.z[chosen],
            treated=self.treated[rows],
            y=self.y[rows],
            position=self.position[rows],
        )


def read_trial(
    table: pd.DataFrame, roles: Roles, encoding: Encoding | None = None
) -> tuple[Trial, Encoding]:
    """Check a table and turn it into arrays, learning the encoding unless one is given."""
    _require_rows(table, roles.columns)
    y, treated = as_numbers(table[roles.outcome]), as_treatment(table[roles.treatment])
    if encoding is None:
        terms, c = Terms.learn(roles.right, table)
        site_terms, z_rows = Terms.learn(sum_of(roles.site_covariates), table)
        encoding = Encoding(terms, site_terms)
    else:
        c, z_rows = encoding.terms.matrix(table), encoding.site_terms.matrix(table)
    people, order = _sort(table, roles, c, z_rows, treated, y)
    return Trial(**vars(people), treated=treated[order], y=y[order], position=order), encoding


def read_people(table: pd.DataFrame, roles: Roles, encoding: Encoding) -> People:
    """The people of new sites. Any treatment or outcome column is left unread."""
    _require_rows(table, roles.columns[2:])
    c, z_rows = encoding.terms.matrix(table), encoding.site_terms.matrix(table)
    blank = np.zeros(len(table), dtype=bool)
    return _sort(table, roles, c, z_rows, treated=blank, y=blank)[0]


def _require_rows(table: pd.DataFrame, names: list[str]) -> None:
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"The data must be a pandas DataFrame, not {type(table).__name__}.")
    require_columns(table, names)
    if table.empty:
        raise ValueError("The data have no rows.")
    require_complete(table[names])


def _sort(
    table: pd.DataFrame,
    roles: Roles,
    c: np.ndarray,
    z_rows: np.ndarray,
    treated: np.ndarray,
    y: np.ndarray,
) -> tuple[People, np.ndarray]:
    """Put rows in an order that their contents fix, so that the user's order changes nothing."""
    site, sites = _label_codes(table[roles.site])
    content = pd.util.hash_pandas_object(pd.DataFrame(c), index=False).to_numpy()
    cell = 2 * site + treated
    if roles.person is None:
        order = np.lexsort((y, content, cell))
        person = np.arange(len(table))
    else:
        ids, labels = pd.factorize(table[roles.person], sort=True)
        for what, name, codes in (("site", roles.site, site), ("arm", roles.treatment, cell)):
            varies = pd.Series(codes).groupby(ids).nunique() > 1
            if varies.any():
                raise ValueError(
                    f"{name!r} changes within the people {examples(labels[varies])} of "
                    f"{roles.person!r}. An id must belong to one person, in one {what}."
                )
        order = np.lexsort((y, content, ids, cell))
        person = runs(ids[order])
    site = site[order]
    weight = 1 / np.bincount(person)[person]
    totals = np.column_stack([np.bincount(site, weight * column[order]) for column in z_rows.T])
    return People(sites, site, person, c[order], totals / totals[:, :1]), order


def _label_codes(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Codes and labels in natural order (2 before 10), whether the labels are numbers or text."""
    codes, found = pd.factorize(column)
    if len(found) > MAX_SITES:
        raise ValueError(
            f"Column {column.name!r} holds {len(found):,} sites, and the limit is {MAX_SITES:,}. "
            "Is it an id?"
        )
    labels = sorted(found.tolist(), key=natural)
    if len(set(map(str, labels))) < len(labels):
        raise ValueError(f"Column {column.name!r} holds the same label as a number and as text.")
    sites = pd.Index(labels, name="site", tupleize_cols=False)
    codes = sites.get_indexer(found.tolist())[codes]
    return codes, sites if sites.dtype.kind in "biuf" else sites.map(str)  # as netCDF can hold them


def runs(values: np.ndarray) -> np.ndarray:
    """Number the runs of equal neighbours 0, 1, ..."""
    return np.concatenate([[0], np.cumsum(values[1:] != values[:-1])])


def run_starts(numbers: np.ndarray) -> np.ndarray:
    """Where each of the `runs` begins, such as each person's first row."""
    return np.flatnonzero(np.diff(numbers, prepend=-1))
