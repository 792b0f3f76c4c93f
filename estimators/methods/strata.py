"""Matching by propensity score stratum: the paper's equations (3) and (4)."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from numbers import Integral

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.utils.validation import check_is_fitted

from riverside.estimators.design.estimands import Design
from riverside.estimators.design.match import Match, head_count, person_weights
from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Bools, Floats, Ints
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.settings import require_choice, require_count, require_share
from riverside.estimators.methods.scored import UsesScore
from riverside.estimators.scores.propensity import Scores, Support
from riverside.runtime.compiled import compiled

SMALLEST = 2  # people of each group that a split must leave on either side


@dataclass(frozen=True, eq=False, kw_only=True)
class StratifiedMatch(Match):
    stratum: Ints  # by person
    balanced: Bools  # by stratum


@dataclass(eq=False, repr=False)
class StratifiedMatching(UsesScore):
    """Compare the groups within ranges of the score, and average over the treated.

    A stratum in which the score or any covariate differs between the groups is split at its
    median, until none does or too few people are left (Dehejia and Wahba 2002).

    Parameters
    ----------
    strata : "auto", int or sequence of float
        The strata to start from: a number of quantiles of the covered people's scores, or the
        probabilities at which to cut. ``"auto"`` is the square root of the smaller group's size.
        A quantile without comparison people joins its neighbour; a range that you gave loses its
        treated people.
    split : bool
        Whether to split strata that are out of balance.
    alpha : float
        The level of each stratum's t tests, shared among the terms by Bonferroni's rule.
    support : {"auto", None, "treated", "controls", "both"} or (low, high)
        ``"auto"`` sets aside the people whom the estimand does not cover and whose scores lie
        outside the range of those whom it does, as they would distort the end strata.
    inference : {"auto", "bootstrap", None}
        ``"auto"`` is the bootstrap.
    estimand, propensity, adjust, n_bootstrap, random_state, n_jobs
        As in `PropensityMatching`.
    """

    strata: str | int | Sequence[float] = "auto"
    _: KW_ONLY
    split: bool = True
    alpha: float = 0.05
    support: Support = "auto"
    adjust: bool | str = False

    @property
    def stratum_(self) -> pd.Series:
        """Each person's stratum, by the caller's index; missing for those left out."""
        check_is_fitted(self)
        return _stratum_of(self.design_)

    @property
    def strata_(self) -> pd.DataFrame:
        """By stratum: ``lowest`` and ``highest`` score, ``treated``, ``controls``, ``balanced``."""
        check_is_fitted(self)
        return _strata_table(self.design_)

    def check_settings(self) -> None:
        super().check_settings()
        require_choice("split", self.split, [True, False])
        require_share("alpha", self.alpha)
        if isinstance(self.strata, str):
            require_choice("strata", self.strata, ["auto"])
        elif np.ndim(self.strata) == 0:
            require_count("strata", self.strata)
        elif (np.diff(cuts := np.asarray(self.strata, dtype=float)) <= 0).any() or not (
            (cuts >= 0) & (cuts <= 1)
        ).all():
            raise ValueError(f"strata must be rising probabilities, not {self.strata!r}.")

    def _support(self) -> Support:
        if isinstance(self.support, str) and self.support == "auto":
            return {"att": "controls", "atu": "treated", "ate": None}[self.estimand]
        return self.support

    def _match(self, sample: Sample, seed: int) -> Match:
        scores, fate = self._score(sample, seed)
        n_points = len(scores.index)
        count = head_count(scores.point, n_points, sample.treated, fate)
        running = np.zeros((2, n_points + 1), dtype=np.int64)
        np.cumsum(count, axis=1, out=running[:, 1:])
        edges, balanced = _refine(
            self._edges(scores, running),
            running,
            scores.point,
            fate == Fate.KEPT,
            sample.treated,
            sample.pattern,
            sample.matrix,
            scores.index,
            _critical_values(self.alpha / sample.matrix.shape[1]),
            bool(self.split),
        )
        stratum = np.repeat(np.arange(len(balanced)), np.diff(edges))[scores.point]
        controls, treated = head_count(stratum, len(balanced), sample.treated, fate, sample.weight)
        if not controls.all():
            fate[(controls[stratum] == 0) & (fate == Fate.KEPT)] = Fate.EMPTY_STRATUM
        weights = person_weights(sample, stratum, treated / np.where(controls, controls, 1), fate)
        return StratifiedMatch(weights, fate, scores, stratum=stratum, balanced=balanced)

    def _edges(self, scores: Scores, running: Ints) -> Ints:
        """The first point (distinct score) of each starting stratum, and the number of points."""
        n_points = len(scores.index)
        if not isinstance(self.strata, str | Integral):
            cuts = np.asarray(self.strata, dtype=float)
            inner = np.searchsorted(scores.probability, cuts[cuts < 1])
            return np.unique(np.concatenate([[0, n_points], inner]))
        # The average effect takes everyone's quantiles, so that its two sides have the same strata.
        covered = running.sum(axis=0) if self.estimand == "ate" else running[1]
        number = round(running[:, -1].min() ** 0.5) if self.strata == "auto" else self.strata
        number = min(int(number), covered[-1])
        # Quantiles by linear interpolation between people, as in R and NumPy.
        rank = np.arange(1, number) * (covered[-1] - 1) / number
        low, high = (np.searchsorted(covered, r(rank), "right") - 1 for r in (np.floor, np.ceil))
        line = scores.probability
        cuts = line[low] + (rank % 1) * (line[high] - line[low])
        edges = [0]
        for edge in np.searchsorted(line, cuts).tolist():
            # Cut only where both groups are present below the cut and above it.
            below = running[:, edge] - running[:, edges[-1]]
            above = running[:, -1] - running[:, edge]
            if min(*below.tolist(), *above.tolist()) > 0:
                edges.append(edge)
        return np.array([*edges, n_points])

    def _describe(self, design: Design) -> str:
        return f"Matching by propensity score stratum, {len(_strata_table(design))} strata"

    def _cautions(self, design: Design) -> list[str]:
        cautions, strata = super()._cautions(design), _strata_table(design)
        groups = {"att": ["treated"], "atu": ["controls"], "ate": ["treated", "controls"]}
        covered = groups[design.estimand]
        share = np.average(~strata["balanced"], weights=strata[covered].sum(axis=1))
        # The tests take rows as independent, so with clusters they fail by chance.
        if share > 2 * self.alpha and design.sample.cluster is None:
            who = " and ".join(covered)
            cautions.append(f"{share:.0%} of the {who} are in strata that are still out of balance")
        return cautions


def _stratum_of(design: Design) -> pd.Series:
    match = design.sides[0].match_as(StratifiedMatch)
    stratum = pd.Series(match.stratum, design.sample.table.index, dtype="Int64", name="stratum")
    return stratum.where(design.fate == Fate.KEPT)


def _strata_table(design: Design) -> pd.DataFrame:
    score, treated = design.scores.probability[design.scores.point], design.sample.treated
    people = pd.DataFrame({"score": score, "treated": treated, "controls": ~treated})
    groups = people.groupby(_stratum_of(design).array)
    table = groups["score"].agg(lowest="min", highest="max")
    table = table.join(groups[["treated", "controls"]].sum()).rename_axis("stratum")
    balanced = design.sides[0].match_as(StratifiedMatch).balanced
    return table.assign(balanced=balanced[table.index.to_numpy(dtype=int)])


@lru_cache(maxsize=16)
def _critical_values(level: float) -> Floats:
    """Two-sided critical values of t, by degrees of freedom; the last serves for any more."""
    return np.append(np.inf, stdtrit(np.arange(1, 1001), 1 - level / 2))


@compiled()
def _refine(
    edges: Ints,
    running: Ints,
    point: Ints,
    kept: Bools,
    treated: Bools,
    pattern: Ints,
    matrix: Floats,
    index: Floats,
    critical: Floats,
    split: bool,
) -> tuple[Ints, Bools]:
    """Split strata until each is balanced or too small: their edges, and which are balanced.

    ``running`` (2, points + 1) counts the comparison and treated people below each point.
    """
    below = running[0] + running[1]
    people, free = np.empty(below[-1], np.int64), below.copy()
    for person in np.flatnonzero(kept):  # a counting sort by score
        people[free[point[person]]] = person
        free[point[person]] += 1

    final, verdicts = [0], []
    pending = [edges[j] for j in range(len(edges) - 1, 0, -1)]
    while pending:
        low, high = final[-1], pending[-1]
        inside = people[below[low] : below[high]]
        balanced = _balanced(inside, treated, pattern, matrix, point, index, critical)
        if split and not balanced:
            cut = point[inside[len(inside) // 2]]
            if cut == point[inside[0]]:  # the median is also the lowest score
                cut += 1
            smallest = len(inside)
            for group in running:
                smallest = min(smallest, group[cut] - group[low], group[high] - group[cut])
            if smallest >= SMALLEST:
                pending.append(cut)
                continue
        final.append(pending.pop())
        verdicts.append(balanced)
    return np.array(final), np.array(verdicts)


@compiled()
def _balanced(
    people: Ints,
    treated: Bools,
    pattern: Ints,
    matrix: Floats,
    point: Ints,
    index: Floats,
    critical: Floats,
) -> bool:
    """Whether two-sample t tests find no difference in the score's log odds or in any term."""
    terms = matrix.shape[1]
    sums, squares, size = np.zeros((2, terms)), np.zeros(terms), np.zeros(2)
    for person in people:
        group, row = int(treated[person]), pattern[person]
        size[group] += 1
        own, values = sums[group], matrix[row]
        for j in range(terms):  # one array at a time, which the compiler vectorises
            own[j] += values[j]
        for j in range(terms):
            squares[j] += values[j] * values[j]
        # The score takes the place of the constant, whose 1 was just added.
        score = index[point[person]]
        sums[group, 0] += score - 1
        squares[0] += score**2 - 1
    freedom = len(people) - 2
    if min(size[0], size[1], freedom) < 1:
        return True
    limit = critical[min(freedom, len(critical) - 1)]
    for j in range(terms):
        gap = sums[1, j] / size[1] - sums[0, j] / size[0]
        within = max(squares[j] - sums[0, j] ** 2 / size[0] - sums[1, j] ** 2 / size[1], 0.0)
        if abs(gap) > 1e-6 + limit * np.sqrt(within / freedom * (1 / size[0] + 1 / size[1])):
            return False
    return True
