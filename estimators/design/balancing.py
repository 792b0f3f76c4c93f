"""Matches that are made by balancing means, and not by a search or a score."""

from dataclasses import dataclass

import numpy as np

from riverside.data.checks import examples
from riverside.estimators.design.effects import PEOPLE_EACH
from riverside.estimators.design.match import Match, person_weights
from riverside.estimators.inputs.linear import Floats
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.separation import beyond_range, lone_categories
from riverside.estimators.scores.curves import score_curve
from riverside.estimators.scores.entropy import nearest_balance, tilt
from riverside.estimators.scores.logit import fit_logit, separating_terms

SUSPECT = 0.25  # SDs of imbalance, from which to look for a covariate that separates the groups


@dataclass(frozen=True, eq=False, kw_only=True)
class BalancedMatch(Match):
    """Adds the weights that balance the means alone, with no help from trees."""

    linear: Floats


def exact_match(sample: Sample) -> Match:
    """Entropy weights that balance every term exactly, or as nearly as any can."""
    base, target = _problem(sample)
    weights = _weights(sample, base, target, nearest_balance(sample.matrix, base, target))
    return Match(weights, np.zeros_like(sample.pattern))


def soft_match(sample: Sample, curved: bool) -> BalancedMatch:
    """Entropy weights with a ridge, which lets a rare category stay a little out of balance.

    If ``curved``, they start from what trees add to a logit's odds, and so also follow any steps
    and interactions in who takes part.
    """
    (base, target), matrix = _problem(sample), sample.matrix
    ridge = 1 / (2 * np.count_nonzero(sample.treated))
    shares, coefficients = tilt(matrix, base, target, ridge)
    weights = linear = _weights(sample, base, target, shares)
    if curved and (curve := score_curve(sample)).any():
        shares, _ = tilt(matrix, base * np.exp(curve), target, ridge, coefficients)
        weights = _weights(sample, base, target, shares)
    return BalancedMatch(weights, np.zeros_like(sample.pattern), linear=linear)


def _problem(sample: Sample) -> tuple[Floats, Floats]:
    """The comparison people at each pattern, and the treated group's means."""
    own, base = (sample.by_pattern(sample.mass * arm) for arm in (sample.treated, ~sample.treated))
    return base, own @ sample.matrix / own.sum()


def _weights(sample: Sample, base: Floats, target: Floats, shares: Floats) -> Floats:
    if np.abs(shares @ sample.matrix - target).max() > SUSPECT:
        _refuse_separation(sample)
    each = shares / np.where(base, base, 1) * sample.mass[sample.treated].sum()
    return person_weights(sample, sample.pattern, each, np.zeros_like(sample.pattern))


def _refuse_separation(sample: Sample) -> None:
    names, alone = lone_categories(sample)
    names = names if alone[sample.treated].all() else beyond_range(sample)
    fewest = min(np.bincount(sample.treated))
    # With few people for each term, some combination of the terms separates them by chance.
    if not names and fewest >= PEOPLE_EACH * len(sample.terms) and sample.origin is None:
        logit = fit_logit(
            sample.matrix,
            *(sample.by_pattern(rows) for rows in (sample.treated, sample.pattern >= 0)),
        )
        if np.isinf(logit.index[sample.pattern[sample.treated]]).all():
            names = separating_terms(logit, sample.terms, treated=True)
    if names:
        raise ValueError(
            f"Perfect separation: {examples(names)} tells the treated from the comparison group "
            "without error, so no weights can make them alike. Drop it."
        )
