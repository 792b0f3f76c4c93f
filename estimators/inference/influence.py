"""Each row's part in an effect's error, from which the correlations between effects follow."""

import numpy as np

from riverside.estimators.design.effects import regress
from riverside.estimators.design.estimands import Design
from riverside.estimators.inference.clustered import both_sides, centred
from riverside.estimators.inference.estimates import Procedure
from riverside.estimators.inputs.linear import Floats


def influence_values(procedure: Procedure, design: Design, outcomes: Floats) -> Floats:
    """(people, outcomes) weights times residuals: the terms of the sandwich.

    A match without a regression still takes out what the covariates explain, so its residuals come
    from one too. For such a method the values are approximate, and give no standard error.
    """
    slopes = procedure.slopes or ("ridge" if procedure.compares_alike else None)
    effects, parts = [], []
    for side in design.sides:
        values = procedure.net(side, outcomes, design.seed)
        fit = regress(side.sample, side.match.weights, values, slopes)
        net, terms = values[fit.rows] - fit.covariates @ fit.slopes, np.zeros_like(values)
        weights = fit.influence() if procedure.slopes else fit.signed
        terms[fit.rows] = weights[:, None] * centred(net, fit.signed, side.sample.treated[fit.rows])
        effects.append(fit.signed @ net)
        parts.append(terms)
    return both_sides(design, effects, parts)
