"""What a trial's report takes from the lottery alone: its estimate, its attrition, its impacts."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from riverside.models import CostBenefit
from riverside.models.design.attrition import Attrition, count_losses, measure_attrition
from riverside.models.inputs.formula import columns_in
from riverside.models.inputs.trial import Trial
from riverside.reports.impacts.brief import Brief
from riverside.reports.impacts.estimate import FIGURES
from riverside.reports.impacts.questions import Questions
from riverside.reports.impacts.small_cells import screened
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.effect_sections import counted, people_count
from riverside.reports.page.labels import Labels, Unit, listed
from riverside.reports.trial.impacts import trial_impacts
from riverside.reports.trial.small_cells import BOUNDS, design_rules
from riverside.reports.trial.study import RandomizedStudy


@dataclass(kw_only=True)
class Basics:
    """What a report was asked for, and what follows from it, computed on first use.

    A part that the data cannot support is left out, with its reason in ``gaps``.
    """

    study: RandomizedStudy
    questions: Questions
    labels: Labels
    costs: CostBenefit | None
    min_cell: int
    lacking: pd.DataFrame | None  # which rows' covariates were filled in
    gaps: dict[str, str] = field(default_factory=dict)

    @cached_property
    def disclosure(self) -> Disclosure:
        rules = design_rules(self.study, self.attrition, self.losses, self.min_cell)
        return Disclosure(self.min_cell, rules)

    @cached_property
    def brief(self) -> Brief:
        impacts = trial_impacts(self.study, self.questions).with_headline(self.headline)
        shown, rules = screened(impacts, self.min_cell, self.small_sites)
        return Brief(
            impacts=shown,
            rules=rules,
            questions=self.questions,
            labels=self.labels,
            treatment=self.study.roles.treatment,
            randomized=True,
            methods=self.methods,
            costs=self.costs,
            lacking=self.lacking,
        )

    @property
    def small_sites(self) -> list[Hashable]:
        """Those whose own estimates the rest of the report withholds."""
        return []

    @property
    def trial(self) -> Trial:
        return self.study.trial

    @property
    def unit(self) -> Unit:
        return self.labels.unit(self.study.roles.outcome)

    @property
    def model_passed(self) -> bool:
        return True

    @property
    def by_experiment(self) -> bool:
        return True

    @cached_property
    def described(self) -> Trial:
        """The rows whose average effect the estimate is."""
        return self.trial.take(self.trial.compared) if self.by_experiment else self.trial

    @property
    def people(self) -> int:
        return int(self.described.size.sum())

    @property
    def whom(self) -> str:
        """Those people, and their sites. The trial holds sites that were assigned whole as one."""
        if (site := self.study.roles.site) is None:
            return people_count(self.people)
        sites = self.study.table[site].iloc[self.described.position].nunique()
        return f"{people_count(self.people)} at {counted(sites, 'site')}"

    @cached_property
    def estimate(self) -> pd.Series:
        """The average effect among those analysed."""
        found = self.study.experiment
        return pd.Series([found.effect, found.std_error, *found.interval(), found.p_value], FIGURES)

    @property
    def headline(self) -> dict[str, float]:
        """The estimate, with the interval and p-value of the bounds if attrition undermines it."""
        row = {**self.estimate}
        if self.attrition is not None and self.undermined:
            row["lower"], row["upper"] = self.attrition.bounds.interval()
            row["p_value"] = self.attrition.bounds.p_value
        return row

    @property
    def methods(self) -> list[str]:
        """Sentences on the design and the estimator."""
        roles, name = self.study.roles, self.labels.name
        within = listed(
            name(column) for column in dict.fromkeys([roles.site, roles.blocks]) if column
        )
        units = "person" if roles.cluster is None else name(roles.cluster)
        text = [
            f"This is a randomized trial of {self.whom}, assigned by {units}.",
            "Each effect is that of being assigned to the program (intent to treat): the "
            "difference between the arms' means"
            + (
                f", taken within each {within} and averaged by their people."
                if within and not self.trial.assigned_sites
                else "."
            ),
        ]
        if covariates := columns_in(roles.right):
            text.append(
                f"It is adjusted by regression (Lin 2013) for {listed(map(name, covariates), 30)}, "
                "unless there are too few people for that."
            )
        if roles.weights is not None:
            text.append(f"People are weighted by {name(roles.weights)}.")
        if roles.person is not None:
            text.append("The overall effect is on the mean of a row, and not on a person's total.")
        errors = "robust" if roles.unit is None else f"clustered on {name(roles.unit)}"
        text.append(
            f"Standard errors are {errors}, and 95% intervals use Welch's degrees of freedom."
        )
        return text

    @cached_property
    def losses(self) -> pd.DataFrame:
        return count_losses(self.study.randomized, self.study.analysed, self.study.roles)

    @cached_property
    def attrition(self) -> Attrition | None:
        """None if no row was lost, or if the lost rows contradict the design."""
        if not self.study.analysed.all():
            with self.trying("Attrition"):
                return measure_attrition(
                    self.study.randomized, self.study.analysed, self.study.roles
                )
        return None

    @property
    def undermined(self) -> bool:
        return self.attrition is not None and self.attrition.undermines(self.study.experiment)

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

    @contextmanager
    def trying(self, part: str) -> Iterator[None]:
        """Note a ValueError in ``gaps``, and go on."""
        try:
            yield
        except ValueError as error:
            self.gaps[part] = str(error)
