"""Means and variances among the comparison people who are most like each other."""

import numpy as np
from scipy.sparse import csr_array

from riverside.estimators.inputs.linear import Bools, Floats, Ints, totals
from riverside.estimators.search.links import make_space
from riverside.estimators.search.nearest import Space, nearest_sets
from riverside.estimators.search.shortlist import shortlist


class Neighbourhoods:
    """Each ``needed`` control, with its ``k`` nearest fellow controls and all who tie with them."""

    def __init__(self, space: Space, controls: Ints, needed: Bools, k: int) -> None:
        self.point, self.k = space.point[controls], k
        n_points = len(space.points)
        count = np.bincount(self.point, minlength=n_points)
        queries = np.unique(self.point[needed])
        alone = np.bincount(space.start, count)[space.start[queries]] < 2
        source, target = self._search(space, count, queries[~alone])
        if alone.any():  # the only control in its cell has to look in other cells
            order = np.argsort(space.points[:, 0], kind="stable")
            merged = make_space(space.points[order], space.point)
            outside = self._search(merged, count[order], np.sort(np.argsort(order)[queries[alone]]))
            source = np.append(source, order[outside[0]])
            target = np.append(target, order[outside[1]])
        self.sets = csr_array((np.ones(len(source)), (source, target)), shape=(n_points, n_points))
        self.size = np.maximum(self.sets @ count, 2)[:, None]

    def _search(self, space: Space, count: Ints, queries: Ints) -> tuple[Ints, Ints]:
        likely = shortlist(space, count, queries, self.k + 5)
        return nearest_sets(space, count, likely, queries, self.k + 1)[:2]

    def mean(self, values: Floats) -> Floats:
        """The mean of ``values`` (controls, outcomes) around each point."""
        return self.sets @ totals(self.point, values, len(self.size)) / self.size

    def variance(self, values: Floats) -> Floats:
        """The sample variance of ``values`` (controls, outcomes) around each control."""
        variance = np.maximum(self.mean(values**2) - self.mean(values) ** 2, 0)
        return (variance * self.size / (self.size - 1))[self.point]

    def covariance_weights(self, values: Floats, weights: Floats) -> Floats:
        """The r for which X'r is the weighted sum of the sample covariances of X and ``values``."""
        given = totals(self.point, weights[:, None], len(self.size)) / (self.size - 1)
        centres = self.sets.T @ (given * self.mean(values))
        return values * (self.sets.T @ given)[self.point] - centres[self.point]
