"""The calculations behind a trial's report: its headline, attrition, and the further fits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from riverside import models
from riverside.models.checks.diagnostics import CrossCheck
from riverside.models.checks.loo import LOO_DRAWS
from riverside.models.design.attrition import Attrition, count_losses, measure_attrition
from riverside.models.inputs.trial import Trial
from riverside.models.selection import Choice
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.effect_sections import Sites
from riverside.reports.page.impacts import FIGURES, posterior_figures
from riverside.reports.trial.small_cells import BOUNDS, trial_disclosure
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


@dataclass
class Evidence:
    """What a report was asked for, and what follows from it, computed on first use.

    A part that the data cannot support is left out, with its reason in ``gaps``.
    """

    fit: models.Fit
    group: "Grouping | None"
    costs: models.CostBenefit | None
    quick: bool
    cross_check: bool
    randomized: pd.DataFrame
    analysed: np.ndarray  # which of those rows were fitted
    min_cell: int
    gaps: dict[str, str] = field(default_factory=dict)

    @cached_property
    def sites(self) -> Sites:
        return Sites(self.fit, "site", self.disclosure, self.model_passed and not self.undermined)

    @cached_property
    def disclosure(self) -> Disclosure:
        return trial_disclosure(self.fit, self.attrition, self.losses, self.min_cell)

    @property
    def trial(self) -> Trial:
        return self.fit.rows().trial

    @property
    def model_passed(self) -> bool:
        return not self.fit.problems and (self.samplers is None or self.samplers.ok)

    @property
    def by_experiment(self) -> bool:
        """Whether the estimate is the experiment's. Only a sound model keeps its own answer."""
        return self.fit.model.benchmark or not self.model_passed

    @cached_property
    def described(self) -> Trial:
        """The rows whose average effect the estimate is."""
        return self.trial.take(self.trial.compared) if self.by_experiment else self.trial

    @property
    def people(self) -> int:
        return int(self.described.size.sum())

    @cached_property
    def estimate(self) -> pd.Series:
        """The average effect among those analysed."""
        if not self.by_experiment:
            return posterior_figures(self.sites.average)
        found = self.fit.experiment
        return pd.Series([found.effect, found.std_error, *found.interval(), found.p_value], FIGURES)

    @property
    def headline(self) -> dict[str, float]:
        """The estimate, with the interval and p-value of the bounds if attrition undermines it."""
        row = {**self.estimate, "people": self.people, "reliable": not self.undermined}
        if self.attrition is not None and self.undermined:
            row["lower"], row["upper"] = self.attrition.bounds.interval()
            row["p_value"] = self.attrition.bounds.p_value
        return row

    @cached_property
    def losses(self) -> pd.DataFrame:
        return count_losses(self.randomized, self.analysed, self.fit.model.roles)

    @cached_property
    def attrition(self) -> Attrition | None:
        """None if no row was lost, or if the lost rows contradict the design."""
        if not self.analysed.all():
            with self.trying("Attrition"):
                return measure_attrition(self.randomized, self.analysed, self.fit.model.roles)
        return None

    @property
    def undermined(self) -> bool:
        return self.attrition is not None and self.attrition.undermines(self.fit.experiment)

    @property
    def bounds_withheld(self) -> bool:
        return self.disclosure.withholds("least", method=BOUNDS)

    @property
    def loss_in_words(self) -> str:
        """Each arm's share that was lost, unless it stands for only a few."""
        assert self.attrition is not None
        control, treated = (
            "only a few" if self.disclosure.withholds("share_lost", arm=arm) else f"{rate:.1%}"
            for arm, rate in zip(("control", "treated"), self.attrition.rates, strict=True)
        )
        return f"treated arm lost {treated} and the control arm {control}"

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

    @contextmanager
    def trying(self, part: str) -> Iterator[None]:
        """Note a ValueError in ``gaps``, and go on."""
        try:
            yield
        except ValueError as error:
            self.gaps[part] = str(error)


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
