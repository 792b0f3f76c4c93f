"""Formulas for the variance of the effect on the treated, in the population they come from."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from riverside.estimators.effects import regress
from riverside.estimators.linear import Floats, Ints, inverse
from riverside.estimators.links import Links, make_space
from riverside.estimators.match import Fate, Match
from riverside.estimators.results import Uncertainty
from riverside.estimators.sample import Sample
from riverside.estimators.search import Space, nearest_sets
from riverside.estimators.shortlist import shortlist

NEIGHBOURS = 2  # for each control's own variance; the default of Stata's teffects


def neighbour_uncertainty(
    sample: Sample, match: Match, outcomes: Floats, slopes: str | None, replace: bool
) -> Uncertainty:
    """The standard error that suits a nearest-neighbour match, and the bias to allow for.

    The formulas assume that matches differ in their covariates by chance alone. That fails when
    comparison people run short, and when many people share a score: a treated person with an exact
    twin is always matched within their own kind, and one without is not. So the match is also
    applied to the outcome that the covariates predict. An "effect" on that is bias, and it is
    allowed for if it is both significant and large enough to matter.
    """
    estimated, method = _formula(sample, match, replace)

    def variance(values: Floats) -> Floats:
        if replace:
            return abadie_imbens(sample, match, values, slopes, estimated)
        sets = np.arange(len(sample.treated))
        sets[match.detail.links.control] = match.detail.links.treated
        return sandwich(sample, match.weights, values, slopes, sets)

    if slopes is not None:
        return Uncertainty(np.sqrt(variance(outcomes)), method)
    fit = regress(sample, match.weights, outcomes, "separate")
    predicted = (sample.design[:, 1:] @ fit.slopes)[sample.pattern]
    error, chance = np.split(np.sqrt(variance(np.hstack([outcomes, predicted]))), 2)
    bias = fit.gap @ fit.slopes
    return Uncertainty(
        error, method, np.where(abs(bias) > np.maximum(1.96 * chance, error / 5), bias, 0)
    )


def _formula(sample: Sample, match: Match, replace: bool) -> tuple[bool, str]:
    """Whether to correct for an estimated score, and the method's name."""
    if not replace:
        fitted = match.scores is not None and sample.supplied is None
        return (
            False,
            "clustered on the matched set" + "; conservative for an estimated score" * fitted,
        )
    if match.scores is None:
        return False, "Abadie-Imbens 2006"
    if match.scores.logit is None:
        return False, "Abadie-Imbens 2006; score taken as known"
    if match.detail.cut or (match.fate[sample.treated] == Fate.OFF_SUPPORT).any():
        return False, "Abadie-Imbens 2006; score taken as known, as a caliper or trimming binds"
    return True, "Abadie-Imbens 2016, for an estimated score"


def sandwich(
    sample: Sample, weights: Floats, outcomes: Floats, slopes: str | None, sets: Ints | None = None
) -> Floats:
    """The heteroskedasticity-robust variance (HC2), clustered on people's ``sets`` if given.

    The effect is a weighted sum of outcomes, so its variance is that of the weighted residuals.
    Without covariates this is Welch's variance, or that of the paired t test.
    """
    fit = regress(sample, weights, outcomes, slopes)
    treated, given = sample.treated[fit.rows], weights[fit.rows]
    influence, leverage = fit.influence_and_leverage()
    if (leverage[~treated] > 1 - 1e-8).all():
        raise ValueError(
            f"The {(~treated).sum():,} comparison people used are too few for a standard error "
            "with these covariates. Use fewer covariates, or set inference=None."
        )
    residuals = outcomes[fit.rows] - fit.covariates @ fit.slopes
    for group in (treated, ~treated):
        residuals[group] -= np.average(residuals[group], axis=0, weights=given[group])
    terms = residuals * (influence / np.sqrt(np.maximum(1 - leverage, 1e-8)))[:, None]
    if sets is not None:
        terms = _totals(sets[fit.rows], terms, len(sets))
    return (terms**2).sum(axis=0)


def abadie_imbens(
    sample: Sample, match: Match, outcomes: Floats, slopes: str | None, estimated_score: bool
) -> Floats:
    """The variance of matching with replacement (Abadie and Imbens 2006).

    With K the total weight given to a control and K' the sum of its squared weights, it is

        [ sum over treated of (Y - matched Y - effect)^2
          + sum over controls of (K^2 - K') var(Y | X) ] / treated^2,

    where var(Y | X) comes from each control's nearest fellow controls.
    """
    links: Links = match.detail.links
    kept = match.fate == Fate.KEPT
    treated = np.flatnonzero(sample.treated & kept)
    controls = np.flatnonzero(~sample.treated & kept)
    if len(controls) < 2:
        raise ValueError(
            "A standard error needs at least two comparison people who can be matched."
        )
    outcomes = net = outcomes - outcomes[controls].mean(axis=0)
    weights = match.weights
    if slopes is not None:
        fit = regress(sample, weights, outcomes, slopes)
        net = outcomes - (sample.design[:, 1:] @ fit.slopes)[sample.pattern]
    if slopes is not None and match.scores is not None:
        # Neighbours on a score differ in their covariates, so var(Y | X) has to come from the
        # residuals. Those are too small by their leverage, and the slopes add noise of their own.
        influence, leverage = fit.influence_and_leverage()
        matches = ~sample.treated[fit.rows]
        rows, weights = fit.rows[matches], weights.copy()
        centre = np.average(net[rows], axis=0, weights=weights[rows])
        net[rows] = centre + (net[rows] - centre) / np.sqrt(
            np.maximum(1 - leverage[matches, None], 1e-8)
        )
        outcomes, weights[rows] = net, -influence[matches] * len(treated)

    totals = _totals(links.node[controls], net[controls], links.size.shape[1])
    matched = np.column_stack([links.mean(total[links.control]) for total in totals.T])
    surprise = net[treated] - matched[links.node[treated]]
    surprise -= surprise.mean(axis=0)

    use = match.weights[controls]
    reuse = weights[controls] ** 2 - links.use(power=2)[links.node[controls]]
    needed = use > 0 if estimated_score else np.abs(reuse) > 1e-9 * use**2
    near = _Neighbourhoods(match.detail.space, controls, needed)
    variance = np.maximum((surprise**2).sum(axis=0) + reuse @ near.variance(outcomes[controls]), 0)
    if estimated_score:
        assert match.scores and match.scores.logit and match.scores.design is not None
        design, logit = match.scores.design, match.scores.logit
        untreated = expit(-logit.index)[sample.pattern]

        def moment(people: Ints, values: Floats) -> Floats:
            return design.T @ _totals(sample.pattern[people], values, len(design))

        # Abadie and Imbens (2016): subtract c'Vc and add d'Vd, where V is the logit's
        # covariance, d is the effect's derivative in its coefficients, and c exceeds d by the
        # treated group's mean of cov(X, Y(0) | score).
        tilted = near.covariance_weights(net[controls], use * untreated[controls])
        d = moment(treated, untreated[treated, None] * surprise) - moment(controls, tilted)
        c = d + moment(controls, near.covariance_weights(net[controls], use))
        covariance = inverse(logit.information)
        corrected = variance + np.sum(d * (covariance @ d) - c * (covariance @ c), axis=0)
        variance = np.where(corrected > 0, corrected, variance)
    return variance / len(treated) ** 2


class _Neighbourhoods:
    """Each ``needed`` control, with its nearest fellow controls and all who tie with them."""

    def __init__(self, space: Space, controls: Ints, needed: np.ndarray) -> None:
        self.site = space.site[controls]
        sites = len(space.points)
        count = np.bincount(self.site, minlength=sites)
        queries = np.unique(self.site[needed])
        alone = np.bincount(space.start, count)[space.start[queries]] < 2
        source, target = self._search(space, count, queries[~alone])
        if alone.any():  # the only control in its cell has to look in other cells
            order = np.argsort(space.points[:, 0], kind="stable")
            merged = make_space(space.points[order], space.site)
            outside = self._search(merged, count[order], np.sort(np.argsort(order)[queries[alone]]))
            source, target = (
                np.append(source, order[outside[0]]),
                np.append(target, order[outside[1]]),
            )
        self.sets = csr_array((np.ones(len(source)), (source, target)), shape=(sites, sites))
        self.size = np.maximum(self.sets @ count, 2)[:, None]

    @staticmethod
    def _search(space: Space, count: Ints, queries: Ints) -> tuple[Ints, Ints]:
        likely = shortlist(space, count, queries, NEIGHBOURS + 5)
        return nearest_sets(space, count, likely, queries, NEIGHBOURS + 1)[:2]

    def _mean(self, values: Floats) -> Floats:
        return self.sets @ _totals(self.site, values, len(self.size)) / self.size

    def variance(self, values: Floats) -> Floats:
        """The sample variance of ``values`` (controls, outcomes) around each control."""
        spread = np.maximum(self._mean(values**2) - self._mean(values) ** 2, 0)
        return (spread * self.size / (self.size - 1))[self.site]

    def covariance_weights(self, values: Floats, weights: Floats) -> Floats:
        """The r for which X'r is the weighted sum of the sample covariances of X and ``values``."""
        given = _totals(self.site, weights[:, None], len(self.size)) / (self.size - 1)
        centres = self.sets.T @ (given * self._mean(values))
        return values * (self.sets.T @ given)[self.site] - centres[self.site]


def _totals(group: Ints, values: Floats, groups: int) -> Floats:
    """Sum the rows of ``values`` by group."""
    return np.column_stack([np.bincount(group, column, groups) for column in values.T])
