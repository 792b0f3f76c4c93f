"""Who is matched to whom: the spaces to search in, and the links that a search leaves."""

from dataclasses import dataclass, replace

import numpy as np

from riverside.data.checks import examples
from riverside.estimators.inputs.linear import Bools, Floats, Ints, gram, independent
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.search.nearest import (
    Space,
    closest_pairs,
    nearest_sets,
    pairs_in_turn,
    snap,
)
from riverside.estimators.search.optimal import optimal_pairs
from riverside.estimators.search.shortlist import shortlist


@dataclass(frozen=True, eq=False)
class Links:
    """Matches between nodes. A node is one person, or all of one group at one point.

    A thousand identical treated people who tie on ten thousand controls thus take one link.

    Attributes
    ----------
    node : ndarray (people,)
        Each person's node.
    size : ndarray (2, nodes)
        How many comparison people (row 0) and treated people (row 1) each node holds.
    treated, control, distance : ndarray (links,)
        The two ends and the length of each link.
    """

    node: Ints
    size: Ints
    treated: Ints
    control: Ints
    distance: Floats

    def where(self, keep: Bools) -> "Links":
        """Some of the links."""
        return replace(
            self,
            treated=self.treated[keep],
            control=self.control[keep],
            distance=self.distance[keep],
        )

    def shares(self) -> Floats:
        """For each link, the weight that one of its treated gives one of its controls."""
        return 1 / np.bincount(self.treated, self.size[0][self.control])[self.treated]

    def use(self, mass: Floats, power: int = 1) -> Floats:
        """For one control at each node, the sum of the weights given to it, or of their powers.

        ``mass`` (people,) is what each treated person has to give, and 0 for the others.
        """
        at_node = np.bincount(self.node, mass**power, self.size.shape[1])
        given = at_node[self.treated] * self.shares() ** power
        return np.bincount(self.control, given, self.size.shape[1]).astype(float, copy=False)

    def mean(self, totals: Floats) -> Floats:
        """For each treated node, its matches' mean of a value that is summed by link."""
        return np.bincount(self.treated, self.shares() * totals, self.size.shape[1]).astype(float)


def make_space(points: Floats, point: Ints, cell: Ints | None = None) -> Space:
    """A space from points sorted on their first coordinate, and each person's point and cell."""
    if cell is None:
        everywhere = np.full(len(points), len(points))
        return Space(points, np.zeros_like(everywhere), everywhere, point)
    keys, point = np.unique(cell * len(points) + point, return_inverse=True)
    cells, old = np.divmod(keys, len(points))
    start, stop = np.searchsorted(cells, [cells, cells + 1])
    return Space(points[old], start, stop, point)


def mahalanobis_points(sample: Sample) -> tuple[Floats, Ints]:
    """Sorted points whose plain distances are Mahalanobis distances, and each person's point.

    V is the covariance within groups, pooled (footnote 5 of the paper).
    """
    terms = sample.matrix[:, 1:]
    within = np.zeros((terms.shape[1],) * 2)
    gap = np.zeros(terms.shape[1])
    for sign, group in ((1, sample.treated), (-1, ~sample.treated)):
        count = sample.by_pattern(group)
        rows = np.flatnonzero(count)
        mean = count @ terms / count.sum()
        within += gram(terms[rows] - mean, count[rows])
        gap += sign * mean
    keep = independent(within)
    # A term that is redundant within the groups but not across them tells them apart.
    if (separating := independent(within + np.outer(gap, gap) * len(sample.pattern)) & ~keep).any():
        raise ValueError(
            f"Perfect separation: {examples(np.array(sample.terms)[separating])} tells the treated "
            "from the comparison group without error, so nobody has a match. Drop it."
        )
    if not keep.any():
        raise ValueError(f"No covariate varies ({examples(sample.table.columns)}).")
    root = np.linalg.cholesky(within[keep][:, keep] / max(len(sample.pattern) - 2, 1))
    points = terms[:, keep] @ np.linalg.inv(root).T
    order = np.argsort(points[:, 0], kind="stable")
    return np.ascontiguousarray(points[order]), np.argsort(order)[sample.pattern]


def with_replacement(space: Space, size: Ints, k: int) -> Links:
    """Link the treated at each point to their ``k`` nearest controls and all who tie with them."""
    queries = np.flatnonzero(size[1])
    likely = shortlist(space, size[0], queries, k + 4)
    return Links(space.point, size, *nearest_sets(space, size[0], likely, queries, k))


def first_ties(links: Links, treated: Ints, controls: Ints, k: int) -> Links:
    """Keep exactly ``k`` matches for each treated person: of tied controls, the earliest rows."""
    link, control = members(links.node, controls, links.control, most=k)
    order = np.lexsort((control, links.distance[link], links.treated[link]))
    link, control = link[order], control[order]
    owner = links.treated[link]
    first = np.arange(len(link)) - np.searchsorted(owner, owner) < k
    kept, person = members(links.node, treated, owner[first])
    return _between(
        len(links.node), person, control[first][kept], links.distance[link[first]][kept]
    )


def without_replacement(
    space: Space, treated: Ints, controls: Ints, k: int, order: str, limit: float
) -> Links:
    """Pair people off in ``k`` rounds, so that nobody gets a second match before all have one."""
    people = len(space.point)
    if order == "optimal":
        if k > 1 and (_cell_counts(space, treated) * k > _cell_counts(space, controls)).any():
            raise ValueError(
                f"order='optimal' with n_neighbors={k} needs {k} comparison people for each "
                "treated person, in every exact-match cell."
            )
        one, other = optimal_pairs(space, np.tile(treated, k), controls)
        gaps = space.points[space.point[one]] - space.points[space.point[other]]
        return _between(people, one, other, snap.py_func(np.linalg.norm(gaps, axis=1)))

    if order in ("largest", "smallest"):
        score = space.points[space.point[treated], 0]
        treated = treated[np.argsort(-score if order == "largest" else score, kind="stable")]
    rounds = []
    for _ in range(k):
        count = np.bincount(space.point[controls], minlength=len(space.points))
        asking = np.bincount(space.point[treated], minlength=len(space.points))
        likely = shortlist(space, count, np.flatnonzero(asking), 32)
        if order == "closest":
            likely_treated = shortlist(space, asking, np.unique(likely.nearby[:, :3]), 16)
            lists = likely, likely_treated
            partner, distance = closest_pairs(space, treated, controls, lists, limit)
        else:
            partner, distance = pairs_in_turn(space, treated, controls, likely, limit)
        paired = partner >= 0
        treated = treated[paired]
        rounds.append((treated, controls[partner[paired]], distance[paired]))
        controls = np.delete(controls, partner[paired])
    return _between(people, *map(np.concatenate, zip(*rounds, strict=True)))


def without_worst(links: Links, share: float) -> Links:
    """Drop this share of the treated, those furthest from their matches. Ties at the cut stay."""
    apart = snap.py_func(links.mean(links.distance * links.size[0][links.control]))
    matched = np.unique(links.treated)
    ranked = np.sort(np.repeat(apart[matched], links.size[1][matched]))
    keep = max(len(ranked) - round(share * len(ranked)), 1)
    return links.where(apart[links.treated] <= ranked[keep - 1])


def members(node: Ints, people: Ints, wanted: Ints, most: int | None = None) -> tuple[Ints, Ints]:
    """List the ``people`` at each ``wanted`` node: the position in ``wanted``, and the person."""
    people = people[np.argsort(node[people], kind="stable")]
    first, stop = np.searchsorted(node[people], [wanted, wanted + 1])
    count = np.minimum(stop - first, most or len(people))
    position = np.repeat(np.arange(len(wanted)), count)
    return position, people[np.arange(len(position)) + (first - count.cumsum() + count)[position]]


def _between(people: int, treated: Ints, control: Ints, distance: Floats) -> Links:
    """Links whose nodes are single people."""
    size = np.broadcast_to(np.int64(1), (2, people))
    return Links(np.arange(people), size, treated, control, distance)


def _cell_counts(space: Space, people: Ints) -> Ints:
    return np.bincount(space.start[space.point[people]], minlength=len(space.points))
