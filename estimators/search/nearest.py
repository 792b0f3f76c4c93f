"""Exact nearest-neighbour searches, and the pair matching built on them.

People with the same covariates or score share a *point*. Points are sorted by exact-match cell
and then by their first coordinate. One search serves every method. It walks outward from a point
until the gap in the first coordinate alone exceeds the best distance found. On a score, that is a
few steps. In many dimensions it could be most of the points, so the search first tries a shortlist.
"""

from typing import Any, NamedTuple

import numpy as np

from riverside.estimators.inputs.linear import Floats, Ints
from riverside.runtime.compiled import compiled


class Space(NamedTuple):
    """The distinct ``points`` (points, dimensions), and each person's ``point`` among them.

    Point ``p`` lies in the exact-match cell that runs from ``start[p]`` up to ``stop[p]``.
    """

    points: Floats
    start: Ints
    stop: Ints
    point: Ints


class Shortlist(NamedTuple):
    """Likely neighbours. Point ``p`` has ``nearby[row[p]]``, unless ``row[p]`` is negative.

    Every candidate that is not on a list is at least that list's ``radius`` away.
    """

    row: Ints
    nearby: Ints
    radius: Floats


@compiled()
def snap(distance: Any) -> Any:
    """Round one distance or many to nine digits, so that rounding error cannot break a tie."""
    split = distance * (2.0**23 + 1)
    return split - (split - distance)


@compiled()
def nearest_sets(
    space: Space, count: Ints, shortlist: Shortlist, queries: Ints, k: int
) -> tuple[Ints, Ints, Floats]:
    """Link each query point to those of its ``k`` nearest people, and of all who tie with them.

    ``count`` holds the number of candidates at each point. Returns the query point, the point found
    and the distance of each link.
    """
    skip = _skips(count)
    found, distance = np.empty(len(count), np.int64), np.empty(len(count))
    ends, lengths = np.empty((len(queries), 2), np.int64), np.empty(len(queries))
    links = 0
    for query in queries:
        size = _nearest(space, count, skip, shortlist, query, k, np.inf, found, distance)
        while links + size > len(lengths):
            ends, lengths = np.concatenate((ends, ends)), np.concatenate((lengths, lengths))
        for j in range(size):
            ends[links, 0], ends[links, 1], lengths[links] = query, found[j], distance[j]
            links += 1
    return ends[:links, 0].copy(), ends[:links, 1].copy(), lengths[:links].copy()


@compiled()
def pairs_in_turn(
    space: Space, treated: Ints, controls: Ints, shortlist: Shortlist, limit: float
) -> tuple[Ints, Floats]:
    """The paper's standard method: each treated person in turn takes the nearest control left.

    Nobody goes further than ``limit``, and a tie goes to whoever comes first in ``controls``.
    Returns each treated person's partner, as a position in ``controls`` or -1, and the distance.
    """
    n_points = len(space.points)
    count, head, behind = _queues(space.point, controls, n_points)
    skip = _skips(count)
    found, distance = np.empty(n_points, np.int64), np.empty(n_points)
    partner, apart = np.full(len(treated), -1), np.zeros(len(treated))
    for i in range(len(treated)):
        point = space.point[treated[i]]
        size = _nearest(space, count, skip, shortlist, point, 1, limit, found, distance)
        if size:
            partner[i] = _leave(_first(found, size, head), count, head, behind, skip)
            apart[i] = distance[0]
    return partner, apart


@compiled()
def closest_pairs(
    space: Space, treated: Ints, controls: Ints, lists: tuple[Shortlist, Shortlist], limit: float
) -> tuple[Ints, Floats]:
    """The paper's modified method, which ends as if the closest remaining pair always went first.

    Two people who are each other's nearest are then paired, whatever happens elsewhere. So follow
    nearest neighbours from group to group until two point at each other. That takes at most three
    searches a pair, however hard the treated compete. ``lists`` are the shortlists of controls and
    of treated people; the rest is as in `pairs_in_turn`.
    """
    n_points = len(space.points)
    queues = _queues(space.point, controls, n_points), _queues(space.point, treated, n_points)
    skips = _skips(queues[0][0]), _skips(queues[1][0])
    found, distance = np.empty(n_points, np.int64), np.empty(n_points)
    partner, apart = np.full(len(treated), -1), np.zeros(len(treated))
    # The chain holds a treated point, a control point, a treated point, and so on.
    chain, link = np.empty(2 * len(treated) + 1, np.int64), np.empty(2 * len(treated) + 1)
    waiting = queues[1][0]
    for origin in range(n_points):
        top = -1
        while waiting[origin]:
            if top < 0:
                top, chain[0], link[0] = 0, origin, limit
            side, reach = top % 2, link[top]
            count, head, _ = queues[side]
            size = _nearest(
                space, count, skips[side], lists[side], chain[top], 1, reach, found, distance
            )
            best = _first(found, size, head)
            if size and (top == 0 or best != chain[top - 1]):
                top += 1
                chain[top], link[top] = best, distance[0]
            elif top == 0:
                _leave(origin, *queues[1], skips[1])
            else:
                i = _leave(chain[top - side], *queues[1], skips[1])
                partner[i], apart[i] = _leave(chain[top - 1 + side], *queues[0], skips[0]), reach
                top -= 2
    return partner, apart


@compiled(inline="always")
def _nearest(
    space: Space,
    count: Ints,
    skip: Ints,
    shortlist: Shortlist,
    query: int,
    k: int,
    limit: float,
    found: Ints,
    distance: Floats,
) -> int:
    """Fill ``found`` and ``distance`` with the nearest points, in order, and return how many."""
    points = space.points
    row = shortlist.row[query]
    size, people, reach, tried = 0, 0, limit, 0
    below, above = query - 1, query
    while True:
        if row >= 0 and tried < shortlist.nearby.shape[1]:
            point = shortlist.nearby[row, tried]
            tried += 1
            if count[point] == 0:
                continue
        elif row >= 0:
            if reach * (1 + 1e-8) < shortlist.radius[row]:
                return size
            row, size, people = -1, 0, 0  # the list proves nothing: search all within reach
            continue
        else:
            below, above = _occupied(skip, 0, below), _occupied(skip, 1, above)
            gap_below = gap_above = np.inf
            if below >= space.start[query]:
                gap_below = points[query, 0] - points[below, 0]
            if above < space.stop[query]:
                gap_above = points[above, 0] - points[query, 0]
            gap = min(gap_below, gap_above)
            if gap == np.inf or gap > reach * (1 + 1e-8):
                return size
            if gap_below < gap_above:
                point, below = below, below - 1
            else:
                point, above = above, above + 1

        if points.shape[1] == 1:
            apart = snap(abs(points[point, 0] - points[query, 0]))
        else:
            squared = _squared(points, point, query)
            if squared > reach * reach * (1 + 1e-8):
                continue
            apart = snap(np.sqrt(squared))
        if apart > reach:
            continue

        slot = size
        while slot and distance[slot - 1] > apart:
            found[slot], distance[slot] = found[slot - 1], distance[slot - 1]
            slot -= 1
        found[slot], distance[slot] = point, apart
        size, people = size + 1, people + count[point]
        while people >= k:  # drop the furthest, with their ties, if k people remain
            reach = distance[size - 1]
            nearer, furthest = size, 0
            while nearer and distance[nearer - 1] == reach:
                nearer -= 1
                furthest += count[found[nearer]]
            if people - furthest < k:
                break
            size, people = nearer, people - furthest


@compiled(fastmath={"reassoc", "contract"})
def _squared(points: Floats, a: int, b: int) -> float:
    total = 0.0
    for j in range(points.shape[1]):
        total += (points[a, j] - points[b, j]) ** 2
    return total


@compiled()
def _skips(count: Ints) -> Ints:
    """Pointers past empty points: row 0 leads down and row 1 up. Point p is in column p + 1."""
    last = len(count) + 1
    skip = np.empty((2, last + 1), np.int64)
    skip[:, 0], skip[:, last] = 0, last
    for down in range(1, last):
        up = last - down
        skip[0, down] = down if count[down - 1] else skip[0, down - 1]
        skip[1, up] = up if count[up - 1] else skip[1, up + 1]
    return skip


@compiled()
def _occupied(skip: Ints, way: int, point: int) -> int:
    """The first point with somebody left, from this one on, shortening the path on the way."""
    at = point + 1
    while skip[way, at] != at:
        skip[way, at] = skip[way, skip[way, at]]
        at = skip[way, at]
    return at - 1


@compiled()
def _queues(point: Ints, people: Ints, n_points: int) -> tuple[Ints, Ints, Ints]:
    """A linked list of the people at each point: its length, its head, and each one's successor."""
    count, head = np.zeros(n_points, np.int64), np.full(n_points, -1)
    behind = np.empty(len(people), np.int64)
    for position in range(len(people) - 1, -1, -1):
        at = point[people[position]]
        behind[position], head[at] = head[at], position
        count[at] += 1
    return count, head, behind


@compiled()
def _first(found: Ints, size: int, head: Ints) -> int:
    """Of tied points, the one whose next person comes first."""
    best = found[0]
    for j in range(1, size):
        if head[found[j]] < head[best]:
            best = found[j]
    return best


@compiled()
def _leave(point: int, count: Ints, head: Ints, behind: Ints, skip: Ints) -> int:
    """Take the next person from a point's queue, and return their position."""
    position = head[point]
    head[point] = behind[position]
    count[point] -= 1
    if count[point] == 0:
        skip[0, point + 1], skip[1, point + 1] = point, point + 2
    return position
