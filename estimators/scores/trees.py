"""Gradient-boosted trees (Friedman 2001) that predict out of fold, and stop when that is no help.

The trees are *oblivious*: all the nodes of a level ask the same question (Prokhorenkova and others
2018), so a person's leaf is the binary number that their answers spell. They are grown here because
a report needs dozens of ensembles, and scikit-learn's take several times as long. The terms are
binned once for them all, and histograms skip each term's commonest bin, which in administrative
data holds most people.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from riverside.estimators.inputs.linear import Floats, Ints
from riverside.runtime.compiled import compiled

type Bytes = NDArray[np.uint8]
type Rows = NDArray[np.uint32]
type Sums = NDArray[np.complex128]  # of gradient + i hessian, so that one addition serves both

BINS, DEPTH, RATE = 255, 4, 0.3
PRIOR = 3.0  # a leaf's value is shrunk as if it also held this much weight at 0
MOST_TREES, PATIENCE, GAIN = 300, 8, 1e-4  # stop after so many trees fail to gain this share


class Binned(NamedTuple):
    """People's terms as bins. In the list of all bins, term j's start at ``first[j]``."""

    code: Bytes  # (terms, people)
    first: Ints  # (terms + 1,)
    commonest: Ints  # (terms,)
    others: Rows  # for the known, person by person, each bin that is not its term's commonest
    start: Rows  # (known + 1,): where each person's are


def bin_codes(columns: Floats) -> Bytes:
    """Bin ``columns`` (terms, people) at their quantiles, or by value if they have few."""
    code = np.zeros(columns.shape, dtype=np.uint8)
    for row, column in zip(code, columns, strict=True):
        ordered = np.sort(column)
        cuts = ordered[:-1][ordered[:-1] < ordered[1:]]
        if len(cuts) >= BINS:
            cuts = np.unique(ordered[np.arange(1, BINS) * len(column) // BINS])
        row[:] = column > cuts[0] if len(cuts) == 1 else cuts.searchsorted(column)
    return code


def binned(code: Bytes, known: int) -> Binned:
    """``code`` made ready for trees that learn from the first ``known`` people."""
    first = np.append(0, np.cumsum(code.max(axis=1) + 1, dtype=np.int64))
    commonest = np.array([np.bincount(row[:known]).argmax() for row in code], dtype=np.uint8)
    by_person = np.ascontiguousarray(code[:, :known].T)
    listed = by_person != commonest
    others = (by_person + first[:-1].astype(np.uint32)).ravel().compress(listed.ravel())
    start = np.append(0, listed.sum(axis=1).cumsum()).astype(np.uint32)
    return Binned(code, first, commonest.astype(np.int64), others, start)


def boost(
    bins: Binned,
    target: Floats,
    weights: Floats,
    fold: Ints,
    offset: Floats | None = None,
    line: Callable[[Floats], Floats] | None = None,
) -> Floats:
    """What the trees of the other folds predict for each person; zeros if no tree helps.

    The loss is the squared error of ``target``. With an ``offset`` it is the logit's, and the trees
    add to those log odds. These and the ``weights`` are for the first people, and the rest are only
    predicted.

    ``line`` gives the linear part of any values. It is fitted again as the trees grow, since trees
    would take long to undo a line that was drawn through a step.
    """
    folds, people, known = fold.max() + 1, len(fold), slice(len(target))
    training = [np.flatnonzero(fold[known] != k).astype(np.uint32) for k in range(folds)]
    fitted, held_out = np.zeros((folds, people)), fold * people + np.arange(people)
    leaf = np.empty(people, dtype=np.uint8)

    def loss(predicted: Floats) -> float:
        if offset is None:
            return float(weights @ (target - predicted) ** 2)
        index = offset + predicted
        return float(weights @ (np.log1p(np.exp(index)) - target * index))

    def slopes(values: Floats) -> tuple[Floats, Floats]:
        if offset is None:
            return weights * (target - values), weights
        chance = 1 / (1 + np.exp(-offset - values))
        return weights * (target - chance), weights * chance * (1 - chance)

    best, waited = np.zeros(people), 0
    least = loss(best[known])
    for tree in range(MOST_TREES):
        for rows, values in zip(training, fitted, strict=True):
            values += (RATE * _grow(bins, rows, *slopes(values[known]), leaf)).take(leaf)
        predicted, waited = fitted.take(held_out), waited + 1
        if line is not None and tree % 2:
            target = target - line(target - predicted[known])
        if (now := loss(predicted[known])) < least * (1 - GAIN):
            best, least, waited = predicted, now, 0
        elif waited == PATIENCE:
            break
    return best


def _grow(bins: Binned, rows: Rows, gradient: Floats, hessian: Floats, leaf: Bytes) -> Floats:
    """Grow one tree on these ``rows``. Fills in ``leaf``, and returns each leaf's value."""
    # By leaf and bin. The last bin is the whole leaf.
    sums = np.zeros((2 ** (DEPTH - 1), bins.first[-1] + 1), dtype=np.complex128)
    leaf[:] = 0
    for level in range(DEPTH):
        leaves = 2**level
        # Only the newest leaves are added up. The older ones follow by subtraction.
        _add_up(sums, leaves // 2, bins, rows, gradient, hessian, leaf)
        moved = _split(sums[:leaves], bins, leaf)
    totals = np.append(sums[:, -1] - moved, moved)
    return totals.real / (totals.imag + PRIOR)


@compiled()
def _add_up(
    sums: Sums, older: int, bins: Binned, rows: Rows, gradient: Floats, hessian: Floats, leaf: Bytes
) -> None:
    """Fill the histograms of the leaves from ``older`` on, and take them out of their parents'."""
    chosen, count, start, others = np.empty_like(rows), 0, bins.start, bins.others
    for row in rows:  # without a branch, which the processor could not predict
        chosen[count] = row
        count += leaf[row] >= older
    for row in chosen[:count]:
        value, own = complex(gradient[row], hessian[row]), leaf[row]
        sums[own, -1] += value
        for at in range(start[row], start[row + 1]):
            sums[own, others[np.uint32(at)]] += value
    for parent in range(older):
        for each in range(sums.shape[1]):
            sums[parent, each] -= sums[older + parent, each]


@compiled(error_model="numpy")
def _split(sums: Sums, bins: Binned, leaf: Bytes) -> Sums:
    """Split every leaf by the question that gains most. Returns the new leaves' totals."""
    leaves = len(sums)
    best, term, cut, moved = -1.0, 0, BINS, np.zeros(leaves, dtype=np.complex128)
    side, gain = np.empty((leaves, BINS), dtype=np.complex128), np.empty(BINS)
    for j in range(len(bins.commonest)):
        first, common = bins.first[j], bins.commonest[j]
        cuts = bins.first[j + 1] - first - 1
        gain[:cuts] = 0
        for own in range(leaves):
            # The sums on the side of each cut that lacks the commonest bin.
            below = above = 0j
            for c in range(common):
                below += sums[own, first + c]
                side[own, c] = below
            for c in range(cuts - 1, common - 1, -1):
                above += sums[own, first + c + 1]
                side[own, c] = above
            whole = sums[own, -1]
            for c in range(cuts):
                one, other = side[own, c], whole - side[own, c]
                gain[c] += one.real**2 / (one.imag + PRIOR) + other.real**2 / (other.imag + PRIOR)
        for c in range(cuts):
            if gain[c] > best * (1 + 1e-10):  # so that rounding cannot settle a tie
                best, term, cut = gain[c], j, c
                for own in range(leaves):
                    moved[own] = side[own, c]
    # The lighter side gets the new leaves, so that fewer rows are added up again.
    upper, weight = cut >= bins.commonest[term], 0.0
    for own in range(leaves):
        weight += 2 * moved[own].imag - sums[own, -1].imag
    if weight > 0:
        upper = not upper
        for own in range(leaves):
            moved[own] = sums[own, -1] - moved[own]
    code, last, step = bins.code[term], np.uint8(cut), np.uint8(leaves)
    for person in range(len(leaf)):
        leaf[person] += step * np.uint8((code[person] > last) == upper)
    return moved
