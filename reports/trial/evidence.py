"""The further fits behind a trial's report: rival models, sites left out, and the other sampler."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from riverside import models
from riverside.models.checks.diagnostics import CrossCheck
from riverside.models.selection import POWERS
from riverside.reports.page.effect_sections import Sites
from riverside.runtime.seeds import Stream, generator

if TYPE_CHECKING:
    from riverside.models.results.fit import Grouping
    from riverside.models.specification import Specification

MOST_FOLDS = 24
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
    gaps: dict[str, str] = field(default_factory=dict)

    @cached_property
    def sites(self) -> Sites:
        return Sites(self.fit, "site")

    @cached_property
    def left_out(self) -> pd.DataFrame | None:
        """Each site, predicted without its data. A ``group`` that cannot be left out raises."""
        fit = self.fit
        if self.group is not None:
            return fit.leave_out(self.group, n_jobs=fit.settings.n_jobs)
        if self.quick:
            return None
        groups = fit.sites.to_series()
        if len(groups) > MOST_FOLDS:  # or the time would grow with the square of the sites
            lots = generator(fit.settings.seed, Stream.FOLD_LOTS).permutation(len(groups))
            groups = pd.Series(1 + lots % 10, fit.sites)
        with self.trying("Leaving sites out"):
            return fit.leave_out(groups, n_jobs=fit.settings.n_jobs)
        return None

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """How well each Tobit fits all sites at once."""
        return models.choose_model(self.fit.model, self.fit.rows().table).candidates

    @cached_property
    def fits(self) -> dict[str, models.Fit]:
        """The fit, its other degrees of pooling and the other family, by `name_of`."""
        fit, fits = self.fit, {name_of(self.fit.model): self.fit}
        if self.quick:
            return fits
        for pooling, words in POOLING.items():
            if pooling != fit.model.pooling:
                with self.trying(f"The fit with {words}"):
                    refit = fit.refit(pooling=pooling)
                    fits[name_of(refit.model)] = refit
        if (rival := _other_family(fit.model, self.candidates)) is not None:
            with self.trying(f"The {family_of(rival)}"):
                fits[name_of(rival)] = fit.rerun(rival, sampler="nuts")  # Gibbs fits only a Tobit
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


def family_of(model: "Specification") -> str:
    if not isinstance(model, models.HierarchicalTobit):
        return "linear model"
    names = {power: name for name, power in POWERS.items()}
    return names.get(model.power, f"Tobit at power {model.power:.3g}")


def name_of(model: "Specification") -> str:
    return f"{family_of(model)}, {POOLING[model.pooling]}"


def _other_family(model: "Specification", candidates: pd.DataFrame) -> "Specification | None":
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
