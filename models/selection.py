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
from riverside.models.results.fit import Fit
from riverside.models.results.site_results import FitWarning, warn_of_problems
from riverside.models.samplers.maximum_likelihood import fit_pooled
from riverside.models.samplers.site_draws import SiteDraws
from riverside.models.specification import Specification
from riverside.models.tobit import HierarchicalTobit
from riverside.runtime.display import card

POWERS = {"Tobit": 1.0, "square-root Tobit": 1 / 2, "cube-root Tobit": 1 / 3}

# How far a pooled Tobit may miss: in the effect, in experimental standard errors; and in either
# arm's share of zeros, and its standard deviation as a share of the observed one.
TOLERANCE = pd.Series({"effect_gap": 0.5, "zeros_gap": 0.03, "sd_gap": 0.1})
_MISSES = {
    "effect_gap": "the experimental effect by {:.1f} standard errors",
    "zeros_gap": "the share of zeros by {:.0%}",
    "sd_gap": "the outcome's standard deviation by {:.0%}",
}


@dataclass(frozen=True)
class Choice:
    """The model to lead with, why, and how each Tobit candidate fared."""

    model: Specification
    reason: str
    candidates: pd.DataFrame

    def _repr_html_(self) -> str:
        return card(self.reason, table=None if self.candidates.empty else self.candidates)


def choose_model(model: Specification, data: pd.DataFrame) -> Choice:
    """Choose among the Tobit at three powers and the linear model.

    A Tobit qualifies if, fitted to all sites at once, it reproduces the experimental effect, and
    each arm's share of zeros and standard deviation. The qualifier with the highest likelihood
    leads. If there is none, the linear model does.

    Parameters
    ----------
    model : HierarchicalTobit or HierarchicalLinear
        Supplies the formula and all other settings.
    data : DataFrame
        The trial, as for `fit`.
    """
    model, trial, encoding = model.read(data)
    linear, lower = model.recast(HierarchicalLinear), model.floor or 0.0
    linear.require_support(trial, encoding)
    at_floor = [(trial.y[trial.treated == arm] == lower).mean() for arm in (0, 1)]
    if trial.y.min() != lower or max(at_floor) == 1:
        reason = f"The linear model leads, because the outcome is not censored at {lower:g}."
        return Choice(linear, reason, pd.DataFrame())
    tobits = {
        name: model.recast(HierarchicalTobit, lower=lower, power=power, benchmark=True)
        for name, power in POWERS.items()
    }
    table = pd.DataFrame(_screen(trial, *tobits.values()), list(tobits))
    excess = table[TOLERANCE.index].abs() / TOLERANCE
    table["qualifies"] = (excess <= 1).all(axis=1)
    if table["qualifies"].any():
        best = table.loc[table["qualifies"], "log_likelihood"].idxmax()
        reason = (
            f"The {best} leads: it reproduces the experimental effect, the zeros and the spread, "
            "and fits best of the Tobits that do."
        )
        return Choice(tobits[best], reason, table)
    nearest = excess.max(axis=1).idxmin()
    worst = excess.loc[nearest].idxmax()
    reason = (
        f"The linear model leads, because no Tobit fits: the nearest, the {nearest}, misses "
        f"{_MISSES[worst].format(abs(table.loc[nearest, worst]))}."
    )
    return Choice(linear, reason, table)


def fit_chosen(model: Specification, data: pd.DataFrame, **options: Any) -> tuple[Fit, Choice]:
    """Fit what `choose_model` picks, or the linear model if that Tobit's full fit then fails
    against the experiment. Either way the average effect is the experimental estimate.

    ``model`` and ``data`` are as in `choose_model`, and ``options`` go to ``fit``.
    """
    choice = choose_model(model, data := model.checked(data))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # only the fit that is returned should warn
        if isinstance(choice.model, HierarchicalTobit):
            own = replace(choice.model, benchmark=False).fit(data, **options)
            fit = replace(own, model=choice.model, idata=benchmarked(own.idata))
            if failed(own.effect_checks).any() or failed(fit.effect_checks).any():
                reason = (
                    "The linear model leads, because the best Tobit's effects failed their check."
                )
                choice = Choice(choice.model.recast(HierarchicalLinear), reason, choice.candidates)
        if not isinstance(choice.model, HierarchicalTobit):
            fit = choice.model.fit(data, **options)
    warn_of_problems(fit)
    return fit, choice


@once
def _screen(trial: Trial, *models: HierarchicalTobit) -> list[dict[str, float]]:
    """Pooled Tobits against the data. Their yardstick ignores sites too, so like meets like."""
    weight = models[0].likelihood_weights(trial)
    trial, weight = trial.take(weight > 0), weight[weight > 0]
    trial = replace(trial, c=trial.c @ standardiser(trial.c), weight=weight / weight.mean())
    one_site = replace(trial, sites=trial.sites[:1], site=0 * trial.site, block=None)
    experiment = experimental_estimate(one_site).average
    return [_gaps(model, trial, experiment) for model in models]


def _gaps(model: HierarchicalTobit, trial: Trial, experiment: Average) -> dict[str, float]:
    weight, J = trial.weight, len(trial.sites)
    data = Standardised.plain(trial.c, model.latent(trial.y), trial.cell, J)
    pooled = fit_pooled(replace(data, weight=weight))
    draws = SiteDraws(
        np.tile(pooled.beta, (1, J, 1)), np.full((1, J, 2), pooled.sigma), np.zeros(1)
    )
    coefficients, sd = draws.coefficients(0), draws.total_sd(0)

    control, treated = model.mean_outcome(trial.c, weight, coefficients, sd)[0]
    zeros, sds = [], []
    for arm in (0, 1):
        own = trial.treated == arm
        c = trial.c.compress(own, axis=0)
        earning, mean, square = (
            model.moment(c, weight[own], coefficients, sd, order)[0, arm] for order in (0, 1, 2)
        )
        zeros.append(1 - earning - np.average(data.censored[own], weights=weight[own]))
        sds.append(
            np.sqrt(square - mean**2) / np.sqrt(np.cov(trial.y[own], aweights=weight[own], ddof=0))
            - 1
        )
    return {
        "log_likelihood": np.vstack(list(Pointwise(model, trial, draws)))[:, 0]
        @ unit_means(trial, weight),
        "effect_gap": (treated - control - experiment.effect) / experiment.std_error,
        "zeros_gap": max(zeros, key=abs),
        "sd_gap": max(sds, key=abs),
    }
