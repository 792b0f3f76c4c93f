"""Formulas for the variance of an effect, in the population that the sample comes from."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from riverside.estimators.design.effects import contrast, regress
from riverside.estimators.design.estimands import Design, Side
from riverside.estimators.design.match import NeighbourMatch
from riverside.estimators.inference.clustered import cluster_sandwich
from riverside.estimators.inference.clustered_matches import clustered_matches
from riverside.estimators.inference.results import Estimate
from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Floats, Ints, inverse, totals
from riverside.estimators.search.neighbourhoods import Neighbourhoods

NEIGHBOURS = 2  # for each control's own variance; the default of Stata's teffects
EXTRAPOLATING = 1.3  # the rise in variance from which the slopes' own noise is counted
# The methods' names: with replacement, the same for an estimated score, and without replacement.
_BY_PERSON = "Abadie-Imbens 2006", "Abadie-Imbens 2016", "clustered on the matched set"
_BY_CLUSTER = ("cluster-robust linear form",) * 3


def neighbour_estimate(
    design: Design, outcomes: Floats, slopes: str | None, reused: bool
) -> Estimate:
    """The standard error that suits a nearest-neighbour match, and the bias to allow for.

    The formulas assume that matches differ in their covariates by chance alone. That fails when
    comparison people run short, and when many people share a score: a treated person with an exact
    twin is always matched within their own kind, and one without is not. So the match is also
    applied to the outcome that the covariates predict. An "effect" on that is bias, and it is
    allowed for if it is both significant and large enough to matter.
    """
    estimated, method = _formula(design, reused)

    def measure(values: Floats) -> tuple[Floats, Floats]:
        if design.sample.cluster is not None:
            return clustered_matches(design, values, slopes, estimated)
        if reused:
            return abadie_imbens(design, values, slopes, estimated)
        links, sets = design.sides[0].match_as(NeighbourMatch).links, np.arange(len(values))
        sets[links.control] = links.treated
        return sandwich(design, [values], slopes, sets)

    if slopes is not None:
        effect, variance = measure(outcomes)
        return Estimate(effect, np.sqrt(variance), method)
    fits = [regress(s.sample, s.match.weights, outcomes, "separate") for s in design.sides]
    predicted = [(design.sample.matrix[:, 1:] @ fit.slopes)[design.sample.pattern] for fit in fits]
    effects, variances = measure(np.hstack([outcomes, *predicted]))
    variance, *chances = np.split(variances, 1 + len(fits))
    effect, error = effects[: len(variance)], np.sqrt(variance)
    bias, chance = design.combine([fit.gap @ fit.slopes for fit in fits]), np.mean(chances, axis=0)
    matters = abs(bias) > np.maximum(1.96 * np.sqrt(chance), error / 5)
    return Estimate(effect, error, method, np.where(matters, bias, 0))


def _formula(design: Design, reused: bool) -> tuple[bool, str]:
    """Whether to correct for an estimated score, and the method's name."""
    scores = design.sides[0].match.scores
    known, corrected, pairs = _BY_PERSON if design.sample.cluster is None else _BY_CLUSTER
    if not reused:
        fitted = scores is not None and design.sample.supplied is None
        return False, f"{pairs}; conservative for an estimated score" if fitted else pairs
    if scores is None:
        return False, known
    if scores.logit is None or design.sample.weight is not None:
        return False, f"{known}; score taken as known"
    cut = any(side.match_as(NeighbourMatch).cut for side in design.sides)
    if cut or (design.fate[design.lost] == Fate.OFF_SUPPORT).any():
        return False, f"{known}; score taken as known, as a caliper or trimming binds"
    return True, f"{corrected}, for an estimated score"


def robust_estimate(design: Design, by_side: Sequence[Floats], slopes: str | None) -> Estimate:
    """The estimate from each side's outcomes, with the sandwich that suits the sample."""
    if design.sample.cluster is not None:
        effect, variance = cluster_sandwich(design, by_side, slopes)
        return Estimate(effect, np.sqrt(variance), "cluster-robust, CR2")
    effect, variance = sandwich(design, by_side, slopes)
    return Estimate(effect, np.sqrt(variance), "heteroskedasticity-robust, HC2")


def sandwich(
    design: Design, by_side: Sequence[Floats], slopes: str | None, sets: Ints | None = None
) -> tuple[Floats, Floats]:
    """The effect and its heteroskedasticity-robust variance (HC2), clustered on any ``sets``.

    The effect is a weighted sum of outcomes, so its variance is that of the weighted residuals.
    Without covariates this is Welch's variance, or that of the paired t test.
    """
    found = [_residual_terms(*pair, slopes) for pair in zip(design.sides, by_side, strict=True)]
    effect = design.combine([own for own, _, _ in found])
    served, terms = design.mass.sum(), []
    for side, share, (own, rows, part) in zip(design.sides, design.shares, found, strict=True):
        # With two sides, the groups' shares of the population are estimated too.
        terms.append(share * part + side.mass[rows, None] * (side.sign * own - effect) / served)
    people = np.concatenate([rows for _, rows, _ in found])
    clusters = people if sets is None else sets[people]
    sums = totals(clusters, np.concatenate(terms), len(by_side[0]))
    return effect, np.einsum("ij,ij->j", sums, sums)


def _residual_terms(
    side: Side, outcomes: Floats, slopes: str | None
) -> tuple[Floats, Ints, Floats]:
    """One side's effect, the people it uses, and the part of each in its error."""
    sample, weights = side.sample, side.match.weights
    fit = regress(sample, weights, outcomes, slopes)
    treated, given = sample.treated[fit.rows], weights[fit.rows]
    influence, leverage = fit.influence_and_leverage()
    if (leverage[~treated] > 1 - 1e-8).all():
        raise ValueError(
            f"The {(~treated).sum():,} {sample.names[1]} people used are too few for a standard "
            "error with these covariates. Use fewer covariates, or set inference=None."
        )
    used = outcomes[fit.rows]
    residuals = used - fit.covariates @ fit.slopes
    for group in (slice(treated.sum()), slice(treated.sum(), None)):  # the treated come first
        residuals[group] -= given[group] @ residuals[group] / given[group].sum()
    terms = residuals * (influence / np.sqrt(np.maximum(1 - leverage, 1e-8)))[:, None]
    return fit.signed @ used - fit.gap @ fit.slopes, fit.rows, terms


def abadie_imbens(
    design: Design, outcomes: Floats, slopes: str | None, estimated_score: bool
) -> tuple[Floats, Floats]:
    """The effect and variance of matching with replacement (Abadie and Imbens 2006).

    With K the total weight given to a control and K' the sum of its squared weights, it is

        [ sum over treated of (Y - matched Y - effect)^2
          + sum over controls of (K^2 - K') var(Y | X) ] / treated^2,

    where var(Y | X) comes from each control's nearest fellow controls. For the average effect,
    both sums run over everyone, and K^2 - K' becomes K^2 + 2K - K'. A sampling weight
    multiplies a treated person's term, and what they give to their matches.
    """
    sums = [
        _side_sums(side, design.mass, outcomes, slopes, estimated_score) for side in design.sides
    ]
    effects, squares, derivatives, covariances = zip(*sums, strict=True)
    effect = design.combine(effects)
    apart = [side.sign * own - effect for side, own in zip(design.sides, effects, strict=True)]
    sizes = [side.mass @ side.mass for side in design.sides]
    variance = np.maximum(np.sum(squares, axis=0) + sizes @ np.square(apart), 0)
    if estimated_score:
        # Abadie and Imbens (2016): subtract c'Vc and add d'Vd, where V is the logit's
        # covariance, d is the effect's derivative in its coefficients, and c exceeds d by the
        # mean of cov(X, matched Y | score). The average effect does not depend on the score.
        logit = design.scores.logit
        assert logit is not None
        d = derivatives[0] * (len(design.sides) == 1)
        c = d + np.sum(covariances, axis=0)
        covariance = inverse(logit.information)
        corrected = variance + np.sum(d * (covariance @ d) - c * (covariance @ c), axis=0)
        variance = np.where(corrected > 0, corrected, variance)
    return effect, variance / design.mass.sum() ** 2


def _side_sums(
    side: Side, served: Floats, outcomes: Floats, slopes: str | None, estimated_score: bool
) -> tuple[Floats, Floats, Floats, Floats]:
    """One side's effect, its two sums, and for an estimated score its d and its c - d."""
    sample, match = side.sample, side.match_as(NeighbourMatch)
    links = match.links
    treated = np.flatnonzero(side.served)
    controls = np.flatnonzero(~sample.treated & (match.fate == Fate.KEPT))
    if len(controls) < 2:
        raise ValueError(
            f"A standard error needs at least two {sample.names[1]} people who can be matched."
        )
    outcomes = net = outcomes - outcomes[controls].mean(axis=0)
    weights = match.weights
    if slopes is not None:
        fit = regress(sample, weights, outcomes, slopes)
        net = outcomes - (sample.matrix[:, 1:] @ fit.slopes)[sample.pattern]
    effect = contrast(sample, weights) @ net
    if slopes is not None and (match.scores is not None or fit.inflation() > EXTRAPOLATING):
        # Neighbours on a score differ in their covariates, so var(Y | X) has to come from the
        # residuals. Those are too small by their leverage, and the slopes add noise of their own.
        # That noise also counts wherever the regression has a wide gap to bridge.
        influence, leverage = fit.influence_and_leverage()
        matches = ~sample.treated[fit.rows]
        rows, weights = fit.rows[matches], weights.copy()
        centre = np.average(net[rows], axis=0, weights=weights[rows])
        net[rows] = centre + (net[rows] - centre) / np.sqrt(
            np.maximum(1 - leverage[matches, None], 1e-8)
        )
        outcomes, weights[rows] = net, -influence[matches] * side.mass.sum()

    by_node = totals(links.node[controls], net[controls], links.size.shape[1])
    matched = np.column_stack([links.mean(total[links.control]) for total in by_node.T])
    surprise = net[treated] - matched[links.node[treated]]
    mass = sample.mass[treated]
    surprise = mass[:, None] * (surprise - np.average(surprise, 0, mass))

    use, given = match.weights[controls], weights[controls]
    counted = links.use(side.mass, power=2)[links.node[controls]]
    reuse = given * (given + 2 * served[controls]) - counted
    needed = use > 0 if estimated_score else np.abs(reuse) > 1e-9 * use**2
    near = Neighbourhoods(match.space, controls, needed, NEIGHBOURS)
    squares = (surprise**2).sum(axis=0) + reuse @ near.variance(outcomes[controls])
    if not estimated_score:
        return effect, squares, np.empty(0), np.empty(0)
    assert match.scores and match.scores.logit and match.scores.matrix is not None
    matrix = match.scores.matrix
    untreated = expit(-side.sign * match.scores.logit.index)[sample.pattern]

    def moment(people: Ints, values: Floats) -> Floats:
        return matrix.T @ totals(sample.pattern[people], values, len(matrix))

    tilted = near.covariance_weights(net[controls], use * untreated[controls])
    d = moment(treated, untreated[treated, None] * surprise) - moment(controls, tilted)
    return effect, squares, d, moment(controls, near.covariance_weights(net[controls], use))
