"""Pairs with the least total distance."""

import heapq

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from riverside.estimators.inputs.linear import Bools, Floats, Ints
from riverside.estimators.search.nearest import Space
from riverside.estimators.search.shortlist import candidates
from riverside.runtime.compiled import compiled

MAX_CANDIDATE_PAIRS = 20_000_000


def optimal_pairs(space: Space, treated: Ints, controls: Ints) -> tuple[Ints, Ints]:
    """As many pairs as each cell allows, with the least total distance: who, and with whom.

    Among people at one point, those who come first in ``treated`` or ``controls`` are used first.
    """
    # Some best solution pairs off people who stand at the same point, which makes ties cheap.
    groups = [
        people[np.argsort(space.point[people], kind="stable")] for people in (treated, controls)
    ]
    places = [space.point[people] for people in groups]
    both = np.minimum(*[np.bincount(at, minlength=len(space.points)) for at in places])
    twin = [np.arange(len(at)) - np.searchsorted(at, at) < both[at] for at in places]
    pairs = [(groups[0][twin[0]], groups[1][twin[1]])]
    treated, controls = groups[0][~twin[0]], groups[1][~twin[1]]

    cells = [space.start[space.point[people]] for people in (treated, controls)]
    solve = _on_a_line if space.points.shape[1] == 1 else _in_space
    for cell in np.intersect1d(cells[0], cells[1]):
        one = treated[slice(*np.searchsorted(cells[0], [cell, cell + 1]))]
        other = controls[slice(*np.searchsorted(cells[1], [cell, cell + 1]))]
        here, there = space.points[space.point[one]], space.points[space.point[other]]
        if len(one) <= len(other):
            pairs.append((one, other[solve(here, there)]))
        else:
            pairs.append((one[solve(there, here)], other))
    return np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])


def _on_a_line(few: Floats, many: Floats) -> Ints:
    """Pairs on a line need never cross, so it is enough to know which of the many are used."""
    return np.flatnonzero(_used(few[:, 0].copy(), many[:, 0].copy()))


@compiled()
def _used(few: Floats, many: Floats) -> Bools:
    """Sweep both sorted sets from left to right, keeping the option to undo each choice.

    ``offers`` holds what it would cost, beyond one's own position, to bring one more of the many
    into use. ``regrets`` holds the same for releasing one in favour of a later one.
    """
    low, high = min(few[0], many[0]), max(few[-1], many[-1])
    nobody = len(many)  # a dummy partner, so far to the left that any real one is better
    used = np.zeros(len(many) + 1, dtype=np.bool_)
    offers = [(2 * (high - low) - low, nobody)] * len(few)
    regrets = [(np.inf, nobody)]
    i = 0
    for j in range(len(many) + 1):
        while i < len(few) and (j == len(many) or few[i] <= many[j]):
            cost, taken = heapq.heappop(offers)
            used[taken] = True
            heapq.heappush(regrets, (-2 * few[i] - cost, taken))
            i += 1
        if j == len(many):
            break
        if many[j] + regrets[0][0] < 0:
            cost, released = heapq.heappop(regrets)
            used[j], used[released] = True, False
            heapq.heappush(offers, (-2 * many[j] - cost, released))
        else:
            heapq.heappush(offers, (-many[j], j))
    return used[:-1]


def _in_space(few: Floats, many: Floats) -> Ints:
    """Solve the assignment on shortlists, and lengthen them until the answer is provably best.

    Each person also gets a stand-in partner at the radius of their list, which costs no more than
    anybody left off it. A solution that uses no stand-in is therefore the best among all pairs.
    """
    near: list[Ints] = [np.empty(0, dtype=np.int64)] * len(few)
    cost: list[Floats] = [np.empty(0)] * len(few)
    length = np.full(len(few), min(32, len(many)))
    pending = np.arange(len(few))
    stranded = 0
    while True:
        # People who compete for the same partners each need a list as long as they are many.
        if max(length.sum(), stranded**2) > MAX_CANDIDATE_PAIRS:
            raise ValueError(
                f"order='optimal' would have to weigh more than {MAX_CANDIDATE_PAIRS:,} candidate "
                "pairs, because so many people compete for the same matches. Use order='closest', "
                "or split the problem with exact=."
            )
        for size in np.unique(length[pending]):
            rows = pending[length[pending] == size]
            for i, found, radius in zip(rows, *candidates(few[rows], many, size), strict=True):
                near[i], cost[i] = found, np.linalg.norm(many[found] - few[i], axis=1)
                if size < len(many):
                    near[i], cost[i] = np.append(found, len(many) + i), np.append(cost[i], radius)
        bounds = np.cumsum([0] + [len(found) for found in near])
        listed, columns = np.unique(np.concatenate(near), return_inverse=True)
        graph = csr_array((np.concatenate(cost) + 1, columns, bounds))  # a cost of 0 is no edge
        partner = listed[min_weight_full_bipartite_matching(graph)[1]]
        stranded = int(np.count_nonzero(partner >= len(many)))
        if not stranded:
            return partner
        # Lengthen also the lists that are nearly used up, which would be the next to run out.
        taken = np.zeros(len(many) + len(few), dtype=bool)
        taken[partner] = True
        free = length - np.add.reduceat(taken[listed[columns]], bounds[:-1], dtype=np.int64)
        pending = np.flatnonzero(((partner >= len(many)) | (free < 2)) & (length < len(many)))
        length[pending] = np.minimum(4 * length[pending], len(many))
