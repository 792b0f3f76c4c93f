"""How wrong an estimate could be when many people have no counterpart in the other group.

A standard error measures noise. It cannot see that a method is guessing at outcomes in a region
where one group was never observed. So along each *line*, a score or a term, we count the people who
are stranded beyond the other group's range, or in a hole within it. If they are many, the interval
is widened by the most that the estimate could be biased, were the outcome to change along that line
at a bounded rate. A method that models the outcome is charged only for what its model leaves.

Rows in a cluster repeat one another. So every count of rows is divided by the line's design effect,
its *repeats*, to give a count of people.
"""

import math
from collections.abc import Callable

import numpy as np

from riverside.estimators.design.effects import contrast, regress
from riverside.estimators.design.estimands import Design, Side
from riverside.estimators.inference.results import Limits
from riverside.estimators.inputs.clusters import design_effects
from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Bools, Floats, Ints, gram, inverse

DEPTH = 3  # a group's range ends at its third most extreme person, to ignore outliers
ONSET, FULL = 1.75, 3.5  # the share stranded, in standard errors of a mean difference with SD 1
RATE = 3.0  # the outcome's SDs for each SD of a covariate or score
END_BIN = 6  # people whose mean outcome marks each end of the pool
SCREENED = 1000  # people of each group in the first, rough check of every term


def overlap_allowance(design: Design, net: Callable[[Side], Floats], slopes: str | None) -> Floats:
    """For each outcome, the allowance on each side of the effect.

    ``net`` gives a side's outcomes (people, outcomes), less what any flexible model predicts.
    """
    on_score = design.estimand != "ato"  # overlap weights already vanish where scores are stranded
    return np.abs(design.shares) @ [_allowance(s, net(s), slopes, on_score) for s in design.sides]


def limits(design: Design, outcomes: Floats) -> Limits:
    """What the effect could be at all, given the range of the ``outcomes`` (people, outcomes)."""
    low, high = outcomes.min(axis=0), outcomes.max(axis=0)
    own = [np.average(outcomes, 0, side.match.weights * side.served) for side in design.sides]
    middle = design.combine([mean - (low + high) / 2 for mean in own])
    return Limits(middle - (high - low) / 2, middle + (high - low) / 2, high - low)


def _allowance(side: Side, outcomes: Floats, slopes: str | None, on_score: bool) -> Floats:
    sample, match = side.sample, side.match
    kept = match.fate == Fate.KEPT
    treated, pattern = sample.treated[kept], sample.pattern[kept]
    sizes = int(treated.sum()), int((~treated).sum())
    if sample.cluster is None:
        cluster, terms = None, _suspects(sample.matrix, pattern, treated, sizes)
    else:  # a subsample of the rows would miscount the people
        cluster, terms = sample.cluster[kept], np.arange(1, sample.matrix.shape[1])
    lines = [sample.matrix[pattern, j] for j in terms]
    if match.scores is not None and on_score:
        lines.append(match.scores.index[match.scores.point[kept]])
    if match.scores is None or match.scores.logit is None:
        lines.append(_discriminant(side, kept)[pattern])
    repeats = [design_effects(line, treated, cluster) for line in lines]
    severities = [
        _severity(line[treated, None], line[~treated, None], sizes, each)[0]
        for line, each in zip(lines, repeats, strict=True)
    ]
    if not any(severities):
        return np.zeros(outcomes.shape[1])
    signed = contrast(sample, match.weights)
    if slopes is not None:
        fit = regress(sample, match.weights, outcomes, slopes)
        signed[fit.rows] = fit.influence()
        outcomes = outcomes - (sample.matrix[:, 1:] @ fit.slopes)[sample.pattern]
    bounds = [
        _worst_bias(line, signed[kept], treated, outcomes[kept], severity, each[1])
        for severity, line, each in zip(severities, lines, repeats, strict=True)
        if severity
    ]
    return np.max(bounds, axis=0)


def _worst_bias(
    line: Floats, signed: Floats, treated: Bools, outcomes: Floats, severity: float, repeats: float
) -> Floats:
    """The smaller of two bounds on the bias of the difference in means with ``signed`` weights."""
    rate = RATE * _within_sd(outcomes, treated) / _within_sd(line, treated)
    # Knowing nothing else, it is the rate times the area between the groups' weighted distribution
    # functions (the Kantorovich-Rubinstein duality).
    order = np.argsort(line)
    area = np.abs(np.cumsum(signed[order])[:-1]) @ np.diff(line[order])
    # But where the pool has people, their outcomes show the bias. Only beyond them is it unknown.
    knots, curves = _curves(line[~treated], outcomes[~treated], round(END_BIN * repeats))
    shown = np.array([signed @ np.interp(line, knots, curve) for curve in curves])
    seekers, pool = line[treated], np.sort(line[~treated])
    above = np.clip(pool.searchsorted(seekers), 1, len(pool) - 1)
    nearest = np.minimum(np.abs(seekers - pool[above - 1]), np.abs(seekers - pool[above]))
    beyond = np.maximum(np.abs(seekers - np.clip(seekers, knots[0], knots[-1])), nearest)
    return np.minimum(rate * area, np.abs(shown) + severity * rate * (signed[treated] @ beyond))


def _curves(line: Floats, outcomes: Floats, end_bin: int) -> tuple[Floats, list[Floats]]:
    """Means of the line and of each outcome, in bins that halve in size toward either end."""
    sizes = end_bin * 2 ** np.arange(int(np.log2(max(len(line) / end_bin, 1))))
    cuts = np.sort(line)[np.concatenate([sizes, len(line) - sizes])]
    bins = np.unique(np.searchsorted(np.sort(cuts), line, "right"), return_inverse=True)[1]
    knots, *curves = (np.bincount(bins, v) / np.bincount(bins) for v in (line, *outcomes.T))
    return knots, curves


def _severity(
    seekers: Floats, pool: Floats, sizes: tuple[int, int], repeats: tuple[float, float] = (1, 1)
) -> Floats:
    """From 0 to 1 for each column: how many more are stranded than in an experiment, beside noise.

    ``seekers`` and ``pool`` are (people, columns), and may be parts of groups of these ``sizes``.
    """
    seekers, pool = np.sort(seekers.T), np.sort(pool.T)
    depth = min(round(DEPTH * repeats[1]), (pool.shape[1] + 1) // 2)
    size, people = pool.shape[1] / repeats[1], np.divide(sizes, repeats)
    excess = np.empty(len(pool))
    for j, (own, other) in enumerate(zip(seekers, pool, strict=True)):
        below, up_to = own.searchsorted(other), own.searchsorted(other, "right")
        beyond = below[depth - 1] + len(own) - up_to[-depth]
        in_a_hole = (below[depth:] - up_to[:-depth]).max(initial=0)
        excess[j] = max(
            beyond / len(own) - 2 * DEPTH / (people[1] + 1),
            in_a_hole / len(own) - (DEPTH + 3 * math.log(size)) / size,
        )
    noise = (1 / people[0] + 1 / people[1]) ** 0.5
    return np.clip((excess / noise - ONSET) / (FULL - ONSET), 0, 1)


def _suspects(matrix: Floats, pattern: Ints, treated: Bools, sizes: tuple[int, int]) -> Ints:
    """The columns on which too many seem stranded, in a subsample that ignores row order."""
    groups = np.sort(pattern[treated]), np.sort(pattern[~treated])
    seekers, pool = (matrix.take(rows[:: 1 + len(rows) // SCREENED], axis=0) for rows in groups)
    return np.flatnonzero(_severity(seekers, pool, sizes))


def _discriminant(side: Side, kept: Bools) -> Floats:
    """For each pattern, the combination of terms that best tells the groups apart."""
    sample = side.sample
    products = gram(sample.matrix, sample.by_pattern(kept))
    return sample.matrix @ (inverse(products) @ (sample.by_pattern(side.served) @ sample.matrix))


def _within_sd(values: Floats, treated: Bools) -> Floats:
    variance = (values[treated].var(axis=0) + values[~treated].var(axis=0)) / 2
    return np.sqrt(np.where(variance > 1e-12 * values.var(axis=0), variance, values.var(axis=0)))
