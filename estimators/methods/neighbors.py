"""Nearest-neighbour and pair matching, on the Mahalanobis distance or on the score."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from riverside.data.checks import examples, require_columns
from riverside.estimators.base import Estimator
from riverside.estimators.design.estimands import Design, Side
from riverside.estimators.design.listing import list_matches
from riverside.estimators.design.match import Match, NeighbourMatch, head_count, person_weights
from riverside.estimators.inference.results import Estimate
from riverside.estimators.inference.variance import neighbour_estimate
from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Floats, Ints
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.settings import (
    require_choice,
    require_count,
    require_share,
    require_size,
)
from riverside.estimators.methods.scored import UsesScore
from riverside.estimators.scores.propensity import Scores
from riverside.estimators.search import links as linking
from riverside.estimators.search.links import Links
from riverside.estimators.search.nearest import Space, snap
from riverside.estimators.search.neighbourhoods import Neighbourhoods

ORDERS = ("closest", "random", "data", "largest", "smallest", "optimal")
FELLOWS = 30  # comparison people who show the usual sampling weight at a point


@dataclass(eq=False, repr=False)
class _NeighbourMatching(Estimator):
    n_neighbors: int = 1
    _: KW_ONLY
    replace: bool = True
    order: str = "closest"
    ties: str = "auto"
    caliper: float | None = None
    caliper_when: str = "after"
    trim: float = 0.0
    exact: Hashable | Sequence[Hashable] | None = None
    adjust: bool | str = False

    @property
    def matches_(self) -> pd.DataFrame:
        """Who was matched to whom: ``treated``, ``control``, ``distance`` and ``weight``.

        People are named by the caller's index. ``treated_row`` and ``control_row`` give their
        positions, in case labels repeat. ``found_for`` says which of the two sought the match;
        that person's weights sum to 1.
        """
        check_is_fitted(self)
        return list_matches(self.design_)

    def matches_of(self, labels: Sequence[Hashable]) -> pd.DataFrame:
        """The rows of `matches_` that were found for some people, without listing everybody's."""
        check_is_fitted(self)
        return list_matches(self.design_, labels)

    def _exact(self) -> tuple[Hashable, ...]:
        if self.exact is None:
            return ()
        return tuple(self.exact) if pd.api.types.is_list_like(self.exact) else (self.exact,)  # type: ignore[arg-type]

    def check_settings(self) -> None:
        super().check_settings()
        require_count("n_neighbors", self.n_neighbors)
        require_choice("replace", self.replace, [True, False])
        require_choice("order", self.order, ORDERS)
        require_choice("ties", self.ties, ["auto", "first"])
        require_choice("caliper_when", self.caliper_when, ["after", "during"])
        require_share("trim", self.trim, zero=True)
        if self.caliper is not None:
            require_size("caliper", self.caliper, zero=True)
        if self.replace and self.order != "closest":
            raise ValueError(f"order={self.order!r} applies only with replace=False.")
        if self.estimand == "ate" and not self.replace:
            raise ValueError(
                "estimand='ate' needs replace=True: without replacement, the larger group "
                "cannot all be matched."
            )
        if self.caliper_when == "during" and (self.caliper is None or self.order == "optimal"):
            raise ValueError(
                "caliper_when='during' applies only with a caliper, and not to order='optimal'."
            )

    def check_sample(self, sample: Sample) -> None:
        super().check_sample(sample)
        require_columns(sample.table, self._exact())

    def _lose_lone_cells(self, sample: Sample, fate: Ints | None = None) -> Ints:
        """Mark the treated whose exact-match cell has no comparison person."""
        fate = np.zeros_like(sample.pattern) if fate is None else fate
        if self._exact():
            cell = sample.cells(self._exact())[sample.pattern]
            empty = head_count(cell, int(cell.max()) + 1, sample.treated, fate)[0][cell] == 0
            fate[sample.treated & (fate == Fate.KEPT) & empty] = Fate.EMPTY_CELL
        return fate

    def _link(
        self,
        sample: Sample,
        seed: int,
        metric: Hashable,
        points: Floats,
        point: Ints,
        fate: Ints,
        scores: Scores | None = None,
    ) -> Match:
        """Search, then apply the caliper and the trim, noting who is lost at each step."""
        exact, treated = self._exact(), sample.treated
        limit = np.inf if self.caliper is None else snap(float(self.caliper))
        during = limit if self.caliper_when == "during" else np.inf
        cell = sample.cells(exact)[sample.pattern] if exact else None
        space = sample.shared((metric, exact), lambda: linking.make_space(points, point, cell))
        self._lose_lone_cells(sample, fate)
        rules = self.n_neighbors, self.replace, self.order, self.ties, during, seed
        links = found = sample.shared(
            (metric, exact, sample.swapped, rules),
            lambda: self._search(space, sample, fate, during, seed),
        )

        def lose_unlinked(reason: Fate) -> None:
            linked = np.zeros(links.size.shape[1], dtype=bool)
            linked[links.treated] = True
            fate[treated & (fate == Fate.KEPT) & ~linked[links.node]] = reason

        if not self.replace:
            lose_unlinked(Fate.NONE_LEFT if during == np.inf else Fate.CALIPER)
        if self.caliper is not None:
            links = links.where(links.distance <= limit)
            lose_unlinked(Fate.CALIPER)
        if self.trim and len(links.treated):
            links = linking.without_worst(links, self.trim)
            lose_unlinked(Fate.TRIMMED)
        served = sample.mass * (treated & (fate == Fate.KEPT))
        weights = person_weights(sample, links.node, links.use(served), fate)
        if sample.weight is not None:
            _divide_by_usual_weight(weights, sample, space, fate)
        if self._ignores_row_order(sample):
            # A person's rows that look alike tie exactly, so they share their weight.
            kind = np.unique(sample.kinds(), return_inverse=True)[1]
            shared = (np.bincount(kind, weights) / np.bincount(kind))[kind]
            weights = np.where(treated, weights, shared)
        cut = len(links.treated) < len(found.treated)
        return NeighbourMatch(weights, fate, scores, space=space, links=links, cut=cut)

    def _search(self, space: Space, sample: Sample, fate: Ints, limit: float, seed: int) -> Links:
        kept, treated = fate == Fate.KEPT, sample.treated
        k, available = self.n_neighbors, np.count_nonzero(kept & ~treated)
        if k > available:
            raise ValueError(f"n_neighbors={k} exceeds the {available:,} {sample.names[1]} people.")
        if self.replace:
            size = head_count(space.point, len(space.points), treated, fate)
            links = linking.with_replacement(space, size, k)
            if self.ties == "auto":
                return links
        one, other = np.flatnonzero(kept & treated), np.flatnonzero(kept & ~treated)
        if self.replace:
            return linking.first_ties(links, one, other, k)
        if self._ignores_row_order(sample):
            kinds = sample.kinds()
            one, other = (rows[np.argsort(kinds[rows], kind="stable")] for rows in (one, other))
        rng = np.random.default_rng(seed)
        if self.order == "random" or (self.order != "data" and self.ties == "auto"):
            rng.shuffle(one)
        if self.ties == "auto":
            rng.shuffle(other)
        return linking.without_replacement(space, one, other, k, self.order, limit)

    def _ignores_row_order(self, sample: Sample) -> bool:
        """Whether these are pairs of clustered rows, with no setting that asks for their order."""
        by_order = self.ties == "first" or self.order == "data"
        return sample.cluster is not None and not (self.replace or by_order)

    def _estimate(self, design: Design, outcomes: Floats) -> Estimate:
        return neighbour_estimate(design, outcomes, self._slopes(), self.replace)

    def _describe(self, design: Design) -> str:
        parts = [f"{self.n_neighbors} nearest " + ("with" if self.replace else "without")]
        parts[0] += " replacement" + ("" if self.replace else f" ({self.order} order)")
        parts += [f"caliper {self.caliper:g}"] if self.caliper is not None else []
        parts += [f"worst {100 * self.trim:g}% trimmed"] if self.trim else []
        parts += [f"exact on {examples(self._exact())}"] if self._exact() else []
        if not self.replace and self.ties == "auto" and (tied := _drawn_by_lot(design.sides[0])):
            parts.append(f"ties drawn at random for {tied:,} of the matches")
        return ", ".join(parts)


@dataclass(eq=False, repr=False, kw_only=True)
class MahalanobisMatching(_NeighbourMatching):
    """Match each treated person to the nearest comparison people in Mahalanobis distance.

    The distance is the square root of the paper's M(X', X''), with the pooled within-group
    covariance. Matches on many covariates stay biased, so ``adjust`` is on by default.

    Parameters
    ----------
    n_neighbors, replace, order, ties, caliper, caliper_when, trim, exact
        As in `PropensityMatching`, except that there is no score to order by, and that the
        caliper is a Mahalanobis distance.
    estimand, adjust, inference, n_bootstrap, random_state, n_jobs
        As in `PropensityMatching`.
    """

    adjust: bool | str = True

    def check_settings(self) -> None:
        super().check_settings()
        if self.order in ("largest", "smallest"):
            raise ValueError(f"order={self.order!r} needs a score; use PropensityMatching.")

    def _match(self, sample: Sample, seed: int) -> Match:
        points, point = sample.shared("mahalanobis", lambda: linking.mahalanobis_points(sample))
        return self._link(sample, seed, "mahalanobis", points, point, np.zeros_like(point))

    def _describe(self, design: Design) -> str:
        return f"Mahalanobis matching, {super()._describe(design)}"


@dataclass(eq=False, repr=False, kw_only=True)
class PropensityMatching(_NeighbourMatching, UsesScore):
    """Match each treated person to the comparison people with the nearest propensity scores.

    Parameters
    ----------
    n_neighbors : int
        Matches for each treated person.
    estimand : {"att", "atu", "ate"}
        The effect on the treated, on the untreated, or on everyone. For the untreated, the
        groups swap parts in the settings below. Everyone needs ``replace=True``.
    replace : bool
        Whether a comparison person may serve more than once.
    order : {"closest", "random", "data", "largest", "smallest", "optimal"}
        Without replacement, who chooses first: the closest remaining pair (the paper's modified
        method), a random order (its standard method), the rows' order, or the largest or smallest
        score. ``"optimal"`` minimises the total distance.
    ties : {"auto", "first"}
        ``"auto"`` averages tied matches with replacement, and picks one at random without.
        ``"first"`` lets the earlier row win, to reproduce other programs.
    caliper : float, optional
        The largest distance allowed, in the units of ``scale``.
    caliper_when : {"after", "during"}
        Break distant pairs after matching, as the paper does, or never form them, as MatchIt does.
    trim : float
        The share of the treated to drop, from the worst matched down.
    exact : column name or list of them, optional
        Columns of X on which matches must agree.
    scale : {"probability", "logit"}
        What distances are measured on.
    propensity : classifier, optional
        The score's model, such as `StepwiseLogit`. The default is an unpenalised logit.
    support : {None, "treated", "controls", "both"} or (low, high)
        Drop that group's people whose scores lie outside the other group's range, or everybody
        outside the given probabilities.
    adjust : bool or {"separate", "common"}
        Regression adjustment on the matched sample. True means separate slopes.
    inference : {"auto", "bootstrap", None}
        ``"auto"`` is Abadie and Imbens' standard error with replacement, and one clustered on the
        matched set without.
    n_bootstrap, random_state, n_jobs
        The bootstrap's replicates, the seed for it and for ties, and its processes.

    Examples
    --------
    >>> from riverside.data import load_lalonde
    >>> nsw = load_lalonde("nsw")
    >>> X = nsw.drop(columns=["treat", "re78"])
    >>> fit = PropensityMatching().fit(X, nsw["re78"], treatment=nsw["treat"])
    >>> fit.inference_
    'Abadie-Imbens 2016, for an estimated score'
    """

    scale: str = "probability"

    def check_settings(self) -> None:
        super().check_settings()
        require_choice("scale", self.scale, ["probability", "logit"])

    def _match(self, sample: Sample, seed: int) -> Match:
        scores, fate = self._score(sample, seed, self._lose_lone_cells(sample))
        metric = (scores, self.scale, repr(self.support))
        points = scores.on(self.scale).reshape(-1, 1)
        return self._link(sample, seed, metric, points, scores.point, fate, scores)

    def _describe(self, design: Design) -> str:
        return f"Propensity score matching, {super()._describe(design)}"


def _divide_by_usual_weight(weights: Floats, sample: Sample, space: Space, fate: Ints) -> None:
    """Leave a comparison person their sampling weight only relative to those of people like them.

    The match has already settled how much such people count. But among them, those who were
    less likely to be sampled stand for more, as in a weighted mean.
    """
    controls = np.flatnonzero(~sample.treated & (fate == Fate.KEPT))
    used = weights[controls] > 0
    if used.any():
        near = Neighbourhoods(space, controls, used, FELLOWS)
        usual = near.mean(sample.mass[controls, None])[near.point[used], 0]
        given = weights[controls[used]] / usual
        weights[controls[used]] = given * (weights[sample.treated].sum() / given.sum())


def _drawn_by_lot(side: Side) -> int:
    """How many pairs hold someone whose exact twin was left unpaired."""
    match = side.match_as(NeighbourMatch)
    twins, links = 2 * match.space.point + side.sample.treated, match.links
    waiting = np.isin(match.fate, [Fate.KEPT, Fate.NONE_LEFT, Fate.CALIPER])
    waiting[links.treated] = waiting[links.control] = False
    return int(np.isin(twins[[links.treated, links.control]], twins[waiting]).any(axis=0).sum())
