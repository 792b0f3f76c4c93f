"""The calculations behind a report on a trial's sites: the fit's checks, and the further fits."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from riverside import models
from riverside.models.checks.diagnostics import CrossCheck
from riverside.models.checks.loo import LOO_DRAWS
from riverside.models.selection import Choice
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.effect_sections import Sites, posterior_figures
from riverside.reports.trial.basics import Basics
from riverside.reports.trial.small_cells import design_rules, fit_rules
from riverside.runtime.seeds import Stream, generator

if TYPE_CHECKING:
    from riverside.models.results.fitted import Grouping
    from riverside.models.specification import Specification

MOST_FOLDS = 24
TUNE = 100  # for a rival
POOLING: dict[Any, str] = {
    "none": "no pooling",
    "partial": "partial pooling",
    "complete": "complete pooling",
}


@dataclass(kw_only=True)
class Evidence(Basics):
    """The `Basics`, with a fit of the sites."""

    fit: models.Fit
    group: "Grouping | None"
    quick: bool
    cross_check: bool

    @cached_property
    def sites(self) -> Sites:
        trusted = self.model_passed and not self.undermined
        outcome = self.study.roles.outcome
        return Sites(self.fit, "site", self.disclosure, trusted, self.labels, outcome)

    @cached_property
    def disclosure(self) -> Disclosure:
        design = design_rules(self.study, self.attrition, self.losses, self.min_cell)
        return Disclosure(self.min_cell, [*fit_rules(self.fit, self.min_cell), *design])

    @property
    def small_sites(self) -> list[Hashable]:
        effects = pd.DataFrame({"people": 0}, self.fit.sites.rename("site"))
        return list(effects.index[self.disclosure.hidden(effects)["people"]])

    @property
    def model_passed(self) -> bool:
        return not self.fit.problems and (self.samplers is None or self.samplers.ok)

    @property
    def by_experiment(self) -> bool:
        """Whether the estimate is the experiment's. Only a sound model keeps its own answer."""
        return self.fit.model.benchmark or not self.model_passed

    @cached_property
    def estimate(self) -> pd.Series:
        return super().estimate if self.by_experiment else posterior_figures(self.sites.average)

    @property
    def methods(self) -> list[str]:
        outcome, model = self.labels.name(self.study.roles.outcome), name_of(self.fit.model)
        own = "" if self.by_experiment else " So does the overall effect on it."
        sites = (
            f"Each site's effect on {outcome} comes from a Bayesian "
            f"{model.replace(', ', ' with ')}, after Dehejia (2003).{own}"
        )
        if self.fit.assigned_sites:
            sites = f"The overall effect on {outcome} comes from a Bayesian {self.fit.model.name}."
        return [*super().methods, *([] if self.fit.assigned_sites and not own else [sites])]

    @cached_property
    def left_out(self) -> pd.DataFrame | None:
        """Each site, predicted without its data. A ``group`` that cannot be left out raises."""
        fit = self.fit
        if self.group is not None:
            return self.sites.flagged(fit.leave_out(self.group, n_jobs=fit.settings.n_jobs))
        if self.quick:
            return None
        groups = fit.sites.to_series()
        if len(groups) > MOST_FOLDS:  # or the time would grow with the square of the sites
            lots = generator(fit.settings.seed, Stream.FOLD_LOTS).permutation(len(groups))
            groups = pd.Series(1 + lots % 10, fit.sites)
        with self.trying("Leaving sites out"):
            return self.sites.flagged(fit.leave_out(groups, n_jobs=fit.settings.n_jobs))
        return None

    @cached_property
    def choice(self) -> Choice:
        """How well each family fits all sites at once."""
        with self.trying("The models fitted to all sites at once"):
            return models.choose_model(self.fit.model, self.fit.rows())
        return Choice(self.fit.model, "", pd.DataFrame())

    @cached_property
    def fits(self) -> dict[str, models.Fit]:
        """The fit, its other degrees of pooling and the other family, by `name_of`.

        The others get only as many draws as their scores use.
        """
        fit, fits = self.fit, {name_of(self.fit.model): self.fit}
        if self.quick:
            return fits
        run = fit.settings
        brief = {"draws": min(run.draws, -(-LOO_DRAWS // run.chains)), "tune": min(run.tune, TUNE)}
        for pooling, words in POOLING.items():
            if pooling != fit.model.pooling and not fit.assigned_sites:
                with self.trying(f"The fit with {words}"):
                    refit = fit.rerun(replace(fit.model, pooling=pooling), **brief)
                    fits[name_of(refit.model)] = refit
        linear = fit.model.recast(models.HierarchicalLinear)
        if (rival := self.choice.likeliest if fit.model == linear else linear) is not None:
            with self.trying(f"The {rival.name}"):
                fits[name_of(rival)] = fit.rerun(
                    rival, sampler="nuts", **brief
                )  # Gibbs fits only a Tobit
        return fits

    @cached_property
    def samplers(self) -> CrossCheck | None:
        return _both_samplers(self.fit) if self.cross_check else None


def name_of(model: "Specification") -> str:
    return f"{model.name}, {POOLING[model.pooling]}"


def _both_samplers(fit: models.Fit) -> CrossCheck:
    """Gibbs samples only the Tobit under the paper's prior, so that is the model they share."""
    model = fit.model
    if not isinstance(model, models.HierarchicalTobit):
        lower = min(0.0, float(fit.rows().trial.y.min()))
        model = model.recast(models.HierarchicalTobit, lower=lower)
    if not isinstance(model.prior, models.Wishart):
        model = replace(model, prior=models.Wishart())
    model = replace(model, varying=None, upper=None)
    nuts, gibbs = (
        fit
        if (model, sampler) == (fit.model, fit.settings.sampler)
        else fit.rerun(model, sampler=sampler)
        for sampler in ("nuts", "gibbs")
    )
    return models.cross_check(nuts, gibbs)
