"""The arrays that every estimator works on."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

import numpy as np
import pandas as pd

from riverside.estimators.inputs.encoding import (
    standardise,
)
from riverside.estimators.inputs.linear import Bools, Floats, Ints
from riverside.runtime.parallel import map_threads


@dataclass(frozen=True, eq=False)
class Sample:
    """People, their covariates and their group; or a resample of them.

    Each distinct row of covariates, or *pattern*, is stored once, in an order that depends on its
    values alone. So people who look alike get the very same score, no score depends on the order
    of the rows, and a resample copies no matrix.

    Attributes
    ----------
    table : DataFrame
        The covariates as the caller gave them.
    terms, owners : list
        The names of the columns of ``matrix`` that follow its constant, and their covariates.
    matrix : ndarray (patterns, 1 + terms)
        The design matrix: a constant, then each term standardised by ``centre`` and ``sd``.
    example : ndarray (patterns,)
        A row of ``table`` that has each pattern.
    pattern, treated : ndarray (people,)
        Each person's row of ``matrix``, and group.
    supplied : ndarray (people,) or None
        The caller's own scores.
    cluster : ndarray (people,) or None
        Each row's cluster, from 0. With clusters, "people" here and elsewhere are rows.
    weight : ndarray (people,) or None
        Sampling weights.
    independent : bool
        Whether there is no need to look for clusters that were not stated.
    origin, person : Sample and ndarray (people,), or None
        For a resample, the sample it was drawn from and who was drawn.
    swapped : bool
        Whether the groups have swapped parts, so that ``treated`` marks the untreated.
    lenient : bool
        Whether people whom their covariates single out are dropped, and not an error. That suits
        a resample or one group of many, where it happens by chance.
    """

    table: pd.DataFrame
    terms: list[str]
    owners: list[Hashable]
    matrix: Floats
    centre: Floats
    sd: Floats
    example: Ints
    pattern: Ints
    treated: Bools
    supplied: Floats | None = None
    cluster: Ints | None = None
    weight: Floats | None = None
    independent: bool = False
    origin: "Sample | None" = None
    person: Ints | None = None
    swapped: bool = False
    lenient: bool = False
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def shared[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something once for all the estimators that work on this sample."""
        if key not in self.memo:
            self.memo[key] = compute()
        return self.memo[key]

    def by_outcome(
        self,
        key: Hashable,
        outcomes: Floats,
        compute: Callable[[Floats], Floats],
        n_jobs: int | None = None,
    ) -> Floats:
        """`shared`, for something that each column of ``outcomes`` (people, outcomes) has."""

        def one(outcome: Floats) -> Floats:
            return self.shared((key, sha256(outcome).digest()), partial(compute, outcome))

        columns = list(np.ascontiguousarray(outcomes.T))
        if n_jobs is None or self.lenient:  # resamples and groups are already run side by side
            return np.column_stack([one(outcome) for outcome in columns])
        return np.column_stack(map_threads(one, columns, n_jobs))

    def take(self, people: Ints) -> "Sample":
        """The sample of these people, who may repeat."""
        return replace(
            self,
            pattern=self.pattern[people],
            treated=self.treated[people],
            supplied=None if self.supplied is None else self.supplied[people],
            cluster=self._clusters_of(people),
            weight=None if self.weight is None else self.weight[people],
            origin=self,
            person=people,
            lenient=True,
            memo={},
        )

    def part(self, people: Ints) -> "Sample":
        """These people as a sample of their own, less the terms that are constant among them."""
        present, pattern = np.unique(self.pattern[people], return_inverse=True)
        rows = self.matrix[present]
        varies = np.flatnonzero(np.ptp(rows[:, 1:], axis=0))
        matrix = rows.take(np.append(0, varies + 1), axis=1)
        centre, sd = standardise(matrix)
        return Sample(
            self.table,
            [self.terms[j] for j in varies],
            [self.owners[j] for j in varies],
            matrix,
            self.centre[varies] + self.sd[varies] * centre,
            self.sd[varies] * sd,
            self.example[present],
            pattern,
            self.treated[people],
            None if self.supplied is None else self.supplied[people],
            self._clusters_of(people),
            None if self.weight is None else self.weight[people],
            lenient=True,
        )

    def without(self, covariates: Collection[Hashable]) -> "Sample":
        """The same people in the same folds, as if these covariates were the same for all."""
        kept = np.flatnonzero([name not in covariates for name in self.owners])
        table = self.table.copy(deep=False)
        for name in covariates:
            table[name] = self.table[name].iloc[self.example[0]]
        return replace(
            self,
            table=table,
            terms=[self.terms[j] for j in kept],
            owners=[self.owners[j] for j in kept],
            matrix=self.matrix.take(np.append(0, kept + 1), axis=1),
            centre=self.centre[kept],
            sd=self.sd[kept],
            memo={},
        )

    def _clusters_of(self, people: Ints) -> Ints | None:
        if self.cluster is None:
            return None
        return np.unique(self.cluster[people], return_inverse=True)[1]

    def swap(self) -> "Sample":
        """The same people with the groups' parts swapped. The two share what they compute."""
        return replace(self, treated=~self.treated, swapped=not self.swapped)

    @property
    def actual(self) -> "Sample":
        """The sample in which ``treated`` marks the treated."""
        return self.swap() if self.swapped else self

    @property
    def names(self) -> tuple[str, str]:
        """For messages: the group that seeks matches, and the group that supplies them."""
        return ("comparison", "treated") if self.swapped else ("treated", "comparison")

    @cached_property
    def mass(self) -> Floats:
        """How much each person counts: their sampling weight, or 1."""
        return np.ones(len(self.treated)) if self.weight is None else self.weight

    @property
    def units(self) -> Ints:
        """Number what is independent: the clusters, or else the rows."""
        return np.arange(len(self.treated)) if self.cluster is None else self.cluster

    @property
    def unit_name(self) -> str:
        """For messages: what `count` counts."""
        return "people" if self.cluster is None else "clusters"

    def count(self, among: Bools | Ints | slice) -> int:
        """How many people these rows are, or how many clusters they come from."""
        if self.cluster is None:
            return len(self.treated[among])
        return len(np.unique(self.cluster[among]))

    def by_pattern(self, values: Floats | Bools) -> Floats:
        """Sum a value over the people of each pattern."""
        return np.bincount(self.pattern, values, len(self.matrix)).astype(float, copy=False)

    def kinds(self) -> Ints:
        """Number the sets of people whom no estimator can tell apart, whatever the row order."""
        kind = self.treated * len(self.matrix) + self.pattern
        for values in (self.supplied, self.weight, self.cluster):
            if values is not None:
                kind, rank = (np.unique(v, return_inverse=True)[1] for v in (kind, values))
                kind = kind * len(kind) + rank
        return kind

    def cells(self, exact: Sequence[Hashable]) -> Ints:
        """Number the combinations of the ``exact`` columns; one number for each pattern."""
        if self.origin is not None:
            return self.origin.cells(exact)

        def number() -> Ints:
            rows = self.table[list(exact)].iloc[self.example].reset_index(drop=True)
            return np.array(rows.groupby(list(exact), sort=False).ngroup(), dtype=np.int64)

        return self.shared(("cells", *exact), number)
