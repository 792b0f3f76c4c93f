"""The further fits behind a trial's report: rival models, sites left out, and the other sampler."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riverside import models
from riverside.models.checks.diagnostics import CrossCheck
from riverside.models.selection import POWERS

if TYPE_CHECKING:
    from riverside.models.model import HierarchicalModel
    from riverside.models.results.fit import Grouping

MOST_FOLDS = 24
POOLING: dict[Any, str] = {
    "none": "no pooling",
    "partial": "partial pooling",
    "complete": "complete pooling",
}


@dataclass
class Evidence:
    """What was found. A part that the data cannot support is None, with its reason in ``gaps``."""

    fits: dict[str, models.Fit]  # by `name_of`
    comparison: pd.DataFrame | None = None
    candidates: pd.DataFrame | None = None
    left_out: pd.DataFrame | None = None
    without: str = ""
    samplers: CrossCheck | None = None
    gaps: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def trying(self, part: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.gaps[part] = str(error)


def gather(fit: models.Fit, group: "Grouping | None", quick: bool, cross_check: bool) -> Evidence:
    """What was asked for by name comes first, and raises if it cannot be done."""
    evidence = Evidence({name_of(fit.model): fit})
    if group is not None:
        evidence.left_out = fit.leave_out(group, n_jobs=fit.settings.n_jobs)
        alone = evidence.left_out["group"].is_unique
        evidence.without = "its own data" if alone else "any data from its group"
    if cross_check:
        evidence.samplers = _both_samplers(fit)
    if quick:
        return evidence
    if group is None:
        with evidence.trying("Leaving sites out"):
            _leave_out(fit, evidence)
    evidence.candidates = models.choose_model(fit.model, fit.rows().table).candidates
    for pooling, words in POOLING.items():
        if pooling != fit.model.pooling:
            with evidence.trying(f"The fit with {words}"):
                refit = fit.refit(pooling=pooling)
                evidence.fits[name_of(refit.model)] = refit
    if (rival := _other_family(fit.model, evidence.candidates)) is not None:
        with evidence.trying(f"The {family_of(rival)}"):
            evidence.fits[name_of(rival)] = fit.rerun(rival)
    if len(evidence.fits) > 1:
        averages = pd.DataFrame({name: f.average_effect() for name, f in evidence.fits.items()}).T
        table = models.compare(evidence.fits).join(averages[["effect", "lower", "upper"]])
        evidence.comparison = table.infer_objects().rename_axis("model")
    return evidence


def family_of(model: "HierarchicalModel") -> str:
    if not isinstance(model, models.HierarchicalTobit):
        return "linear model"
    names = {power: name for name, power in POWERS.items()}
    return names.get(model.power, f"Tobit at power {model.power:.3g}")


def name_of(model: "HierarchicalModel") -> str:
    return f"{family_of(model)}, {POOLING[model.pooling]}"


def _leave_out(fit: models.Fit, evidence: Evidence) -> None:
    groups, evidence.without = fit.sites.to_series(), "its own data"
    if len(groups) > MOST_FOLDS:  # or the time would grow with the square of the sites
        lots = np.random.default_rng([fit.settings.seed, 8]).permutation(len(groups))
        groups = pd.Series(1 + lots % 10, fit.sites)
        evidence.without = "a tenth of the sites, drawn by lot, itself among them"
    evidence.left_out = fit.leave_out(groups, n_jobs=fit.settings.n_jobs)


def _other_family(
    model: "HierarchicalModel", candidates: pd.DataFrame
) -> "HierarchicalModel | None":
    """The linear model beside a Tobit, and the likeliest Tobit, if any, beside the linear model."""
    if isinstance(model, models.HierarchicalTobit):
        return model.recast(models.HierarchicalLinear)
    if candidates.empty:
        return None
    power = POWERS[candidates["log_likelihood"].idxmax()]
    return model.recast(models.HierarchicalTobit, power=power)


def _both_samplers(fit: models.Fit) -> CrossCheck:
    """Gibbs samples only the Tobit under the paper's prior, so that is the model they share."""
    model = fit.model
    if not isinstance(model, models.HierarchicalTobit):
        lower = min(0.0, float(fit.rows().trial.y.min()))
        model = model.recast(models.HierarchicalTobit, lower=lower)
    if not isinstance(model.prior, models.Wishart):
        model = replace(model, prior=models.Wishart())
    nuts, gibbs = (
        fit
        if (model, sampler) == (fit.model, fit.settings.sampler)
        else fit.rerun(model, sampler=sampler)
        for sampler in ("nuts", "gibbs")
    )
    return models.cross_check(nuts, gibbs)
