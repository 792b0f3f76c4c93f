"""Choosing a model by a fixed rule, from cheap pooled fits."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from riverside.models.checks.checking import failed
from riverside.models.checks.pointwise import Pointwise
from riverside.models.design.experiment import Average, experimental_estimate
from riverside.models.effects.posterior import benchmarked
from riverside.models.inputs.scaling import Standardised, standardiser
from riverside.models.inputs.trial import Trial, once, unit_means
from riverside.models.linear import HierarchicalLinear
from riverside.models.probit import HierarchicalProbit
from riverside.models.results.fit import Fit
from riverside.models.results.site_results import FitWarning, warn_of_problems
from riverside.models.samplers.site_draws import SiteDraws
from riverside.models.specification import Specification
from riverside.models.tobit import POWERS, HierarchicalTobit
from riverside.models.two_part import HierarchicalTwoPart
from riverside.runtime.display import card

type Candidate = HierarchicalTobit | HierarchicalProbit | HierarchicalTwoPart

# How far a pooled candidate may miss: in the effect, in experimental standard errors; and in either
# arm's share of zeros, and its standard deviation as a share of the observed one.
TOLERANCE = pd.Series({"effect_gap": 0.5, "zeros_gap": 0.03, "sd_gap": 0.1})
_MISSES = {
    "effect_gap": "the experimental effect by {:.1f} standard errors",
    "zeros_gap": "the share of zeros by {:.0%}",
    "sd_gap": "the outcome's standard deviation by {:.0%}",
}


@dataclass(frozen=True)
class Choice:
    """The model to lead with, why, and how each candidate fared."""

    model: Specification
    reason: str
    candidates: pd.DataFrame
    likeliest: Specification | None = None  # of the candidates, whether it qualified or not

    def _repr_html_(self) -> str:
        return card(self.reason, table=None if self.candidates.empty else self.candidates)


def choose_model(model: Specification, data: pd.DataFrame) -> Choice:
    """Choose between the linear model and the families that the outcome allows.

    An outcome of 0 or 1 allows the probit. One with zeros allows the Tobit at three powers and,
    unless it is top-coded, the two-part model. A candidate qualifies if, fitted to all sites at
    once, it reproduces the experimental effect, and each arm's share of zeros and standard
    deviation. The qualifier with the highest likelihood leads. If there is none, the linear model
    does.

    Parameters
    ----------
    model : HierarchicalTobit or another family
        Supplies the formula, any censoring points and all other settings.
    data : DataFrame
        The trial, as for `fit`.
    """
    model, trial, encoding = model.read(data)
    linear = model.recast(HierarchicalLinear)
    linear.require_support(trial, encoding)
    if not (allowed := {each.name: each for each in _allowed(model, trial)}):
        why = f"the outcome is not censored at {model.floor or 0:g}"
        return Choice(linear, f"The linear model leads, because {why}.", pd.DataFrame())
    table = pd.DataFrame(_screen(trial, *allowed.values()), list(allowed))
    excess = table[TOLERANCE.index].abs() / TOLERANCE
    table["qualifies"] = (excess <= 1).all(axis=1)
    likeliest = allowed[table["log_likelihood"].idxmax()]
    if table["qualifies"].any():
        best = table.loc[table["qualifies"], "log_likelihood"].idxmax()
        why = "it reproduces the experimental effect, the zeros and the spread, and fits best of "
        why += "the models that do"
        if isinstance(likeliest, HierarchicalProbit):
            why = "the outcome is yes or no, and it reproduces the experimental effect"
        chosen = replace(allowed[best], benchmark=True)
        return Choice(chosen, f"The {best} leads: {why}.", table, likeliest)
    nearest = excess.max(axis=1).idxmin()
    worst = excess.loc[nearest].idxmax()
    reason = (
        f"The linear model leads, because no other fits: the nearest, the {nearest}, misses "
        f"{_MISSES[worst].format(abs(table.loc[nearest, worst]))}."
    )
    return Choice(linear, reason, table, likeliest)


def fit_chosen(model: Specification, data: pd.DataFrame, **options: Any) -> tuple[Fit, Choice]:
    """Fit what `choose_model` picks, or the linear model if that one's full fit then fails against
    the experiment. Either way the average effect is the experimental estimate.

    ``model`` and ``data`` are as in `choose_model`, and ``options`` go to ``fit``.
    """
    choice = choose_model(model, data := model.checked(data))
    linear = choice.model.recast(HierarchicalLinear)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # only the fit that is returned should warn
        if choice.model != linear:
            own = replace(choice.model, benchmark=False).fit(data, **options)  # type: ignore[call-arg]
            fit = replace(own, model=choice.model, idata=benchmarked(own.model, own.idata))
            if failed(own.effect_checks).any() or failed(fit.effect_checks).any():
                why = f"the effects of the {own.model.name} failed their check"
                choice = replace(
                    choice, model=linear, reason=f"The linear model leads, because {why}."
                )
        if choice.model == linear:
            fit = linear.fit(data, **options)
    warn_of_problems(fit)
    return fit, choice


def _allowed(model: Specification, trial: Trial) -> list[Candidate]:
    y, lower, upper = trial.y, model.floor or 0.0, getattr(model, "upper", None)
    if ((y == 0) | (y == 1)).all():
        return [model.recast(HierarchicalProbit)]
    at_limit = (y == lower) | (y == upper)
    if (
        y.min() < lower
        or not at_limit.any()
        or any(at_limit[trial.treated == arm].all() for arm in (0, 1))
    ):
        return []
    tobits = [model.recast(HierarchicalTobit, lower=lower, upper=upper, power=p) for p in POWERS]
    return [*tobits, *([model.recast(HierarchicalTwoPart)] if (lower, upper) == (0, None) else [])]


@once
def _screen(trial: Trial, *models: Candidate) -> list[dict[str, float]]:
    """Pooled fits against the data. Their yardstick ignores sites too, so like meets like."""
    weight = models[0].likelihood_weights(trial)
    trial, weight = trial.take(weight > 0), weight[weight > 0]
    trial = replace(trial, c=trial.c @ standardiser(trial.c), weight=weight / weight.mean())
    one_site = replace(trial, sites=trial.sites[:1], site=0 * trial.site, block=None)
    experiment = experimental_estimate(one_site).average
    return [_gaps(model, trial, experiment) for model in models]


def _pooled(model: Candidate, trial: Trial) -> SiteDraws:
    """The pooled fit, as one draw."""
    J, fits = len(trial.sites), []
    for part in model.part_models:
        used = trial.take(part.likelihood_weights(replace(trial, block=None)) > 0)
        data = Standardised.plain(used.c, part.latent(used.y), used.cell, J)
        fits.append(part.standardise(replace(data, weight=used.weight))[1])
    beta = np.hstack([fit.beta.reshape(2, -1) for fit in fits]).ravel()
    return SiteDraws(np.tile(beta, (1, J, 1)), np.full((1, J, 2), fits[0].sigma), np.zeros(1))


def _gaps(model: Candidate, trial: Trial, experiment: Average) -> dict[str, float]:
    weight, site = trial.weight, (draws := _pooled(model, trial)).at(0)
    control, treated = model.mean_outcome(trial.c, weight, site)[0]
    zeros, sds = [], []
    for arm in (0, 1):
        own = trial.treated == arm
        c, y = trial.c.compress(own, axis=0), trial.y[own]
        some, mean, square = (model.moment(c, weight[own], site, k)[0, arm] for k in (0, 1, 2))
        zeros.append(np.average(y > model.floor, weights=weight[own]) - some)
        if not isinstance(model, HierarchicalProbit):  # whose SD follows from its share
            sds.append(np.sqrt((square - mean**2) / np.cov(y, aweights=weight[own], ddof=0)) - 1)
    scores = np.vstack(list(Pointwise(model, trial, draws)))[:, 0]
    return {
        "log_likelihood": scores @ unit_means(trial, weight),
        "effect_gap": (treated - control - experiment.effect) / experiment.std_error,
        "zeros_gap": max(zeros, key=abs),
        "sd_gap": max(sds, key=abs, default=0.0),
    }
