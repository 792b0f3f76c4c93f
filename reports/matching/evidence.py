"""The calculations behind a matching report: every estimator once, and which of them leads."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside import estimators as rs
from riverside.estimators.design.balance import weighted_balance
from riverside.estimators.together import with_problems
from riverside.reports.impacts.brief import Brief
from riverside.reports.impacts.questions import WHOLE, Questions
from riverside.reports.impacts.small_cells import screened
from riverside.reports.matching import small_cells
from riverside.reports.matching.areas import WITHIN, Areas, pool_areas
from riverside.reports.matching.impacts import Matches, group_sizes
from riverside.reports.matching.measures import Measures, read_measures
from riverside.reports.matching.runs import UNMATCHED, Run, in_precedence, run_groups
from riverside.reports.page.blocks import Verdict
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.effect_sections import posterior_figures
from riverside.reports.page.labels import Labels, listed, quoted
from riverside.reports.papers.study import CROSS_SECTION, DIFFERENCES, Study

if TYPE_CHECKING:
    from riverside.models import CostBenefit

MOST_PANELS = 6  # groups drawn; the tables hold them all
_WHOM = {"att": "participants", "atu": "non-participants", "ate": "people"}
_WHOM["ato"] = "people who could well have been in either group"


@dataclass(frozen=True)
class Request:
    """What a report was asked for."""

    estimators: dict[str, rs.Estimator]
    lead: str | None
    flow: pd.DataFrame | None
    site: str | None
    site_covariates: Sequence[str]
    costs: "CostBenefit | None"
    person: str | None
    min_cell: int
    questions: Questions
    labels: Labels
    lacking: pd.DataFrame | None  # which rows' covariates were filled in


def gather(study: Study, asked: Request) -> "Evidence":
    """Run the methods, and set aside the groups that are too small or that defeat the lead."""
    people, measures = np.arange(len(study.table)), read_measures(study, asked.questions)
    if asked.person is not None:
        people = pd.factorize(study.column(asked.person))[0]
    small = small_cells.small_groups(study, people, asked.min_cell)
    runs, failed = run_groups(small_cells.without(study, small), asked.estimators)
    worked = {name for run in runs.values() for name in run.matched}
    lead = next(name for name in in_precedence(asked.estimators, asked.lead) if name in worked)
    failed |= {group: run.problems[lead] for group, run in runs.items() if lead in run.problems}
    for group in [group for group in runs if group not in failed]:
        design, person = runs[group].matched[lead].design_, people[study.rows[group]]
        if small_cells.uses_few(design.weights, design.sample.treated, person, asked.min_cell):
            small.append(group)
    if not (runs := {g: run for g, run in runs.items() if g not in failed and g not in small}):
        raise ValueError(
            f"The method {lead!r} uses fewer than {asked.min_cell} people of one arm, so "
            "its result would give them away. Choose another, or pass min_cell=1."
        )
    study = small_cells.without(study, [*small, *failed])
    return Evidence(study, asked, measures, people, runs, lead, small, failed)


@dataclass
class Evidence:
    """The methods' results, and what follows from them, computed on first use.

    Tables are indexed by group and estimator.
    """

    study: Study
    asked: Request
    measures: Measures
    people: np.ndarray  # each row's person, from 0
    runs: dict[Hashable, Run]
    lead: str
    small_groups: Sequence[Hashable]  # the study no longer has these
    failed_groups: dict[Hashable, str]  # nor these, for the reasons given

    @cached_property
    def disclosure(self) -> Disclosure:
        study, least = self.study, self.asked.min_cell
        weights = {
            group: {name: match.design_.weights for name, match in matches.items()}
            for group, matches in self.matched.items()
        }
        if self.areas is not None:
            weights[WHOLE][WITHIN] = self.areas.weights
        rules = [
            small_cells.group_rule(study.by, self.small_groups),
            *(self.areas.sites.disclosure.rules if self.areas else []),
            *small_cells.match_rules(study, weights, self.people, least),
            *small_cells.delivery_rules(study.delivery, least, partial=bool(self.small_groups)),
        ]
        return Disclosure(least, rules)

    @property
    def design(self) -> str:
        return CROSS_SECTION if self.study.baseline is None else DIFFERENCES

    @property
    def estimand(self) -> str:
        return self.asked.estimators[self.lead].estimand

    @property
    def whom(self) -> str:
        return _WHOM[self.estimand]

    @property
    def matched(self) -> dict[Hashable, dict[str, rs.Estimator]]:
        return {group: run.matched for group, run in self.runs.items()}

    @property
    def leads(self) -> dict[Hashable, rs.Estimator]:
        return {group: run.matched[self.lead] for group, run in self.runs.items()}

    @property
    def first_choice(self) -> str:
        """The method that leads unless it fails."""
        return in_precedence(self.asked.estimators, self.asked.lead)[0]

    @property
    def behind_finding(self) -> str:
        """The name of the match that gives the finding."""
        return self.lead if self.areas is None else WITHIN

    def finding_weights(self, group: Hashable) -> np.ndarray:
        return self.leads[group].design_.weights if self.areas is None else self.areas.weights

    def finding_balance(self, group: Hashable, others: pd.DataFrame | None = None) -> pd.DataFrame:
        """That match's balance on the covariates, or on ``others``."""
        sample, weights = self.study.sample(group), self.finding_weights(group)
        return weighted_balance(sample, self.estimand, weights, others)

    @cached_property
    def _effects(self) -> pd.DataFrame:
        return self.study.stack(lambda group: self.runs[group].effects)

    @cached_property
    def balance(self) -> pd.DataFrame:
        tables = {
            (group, name): match.balance()
            for group, matches in self.matched.items()
            for name, match in matches.items()
        }
        if self.areas is not None:
            tables[WHOLE, WITHIN] = self.finding_balance(WHOLE)
        return pd.concat(tables, names=["group", "estimator"])

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A method that failed has only its ``problem``."""
        names = list(self.asked.estimators)
        effects = self.study.stack(
            lambda group: with_problems(self.runs[group].effects, names, self.runs[group].problems)
        )
        table = effects.xs(self.design, level="outcome")
        if self.design == DIFFERENCES:
            levels = effects.xs(CROSS_SECTION, level="outcome")[["effect", "std_error"]]
            table = table.join(levels.add_prefix("cross_section_"))
        table["worst_smd"] = self.balance["smd_after"].abs().groupby(["group", "estimator"]).max()
        table["cautions"] = [
            "" if row["problem"] else _cautions(self.matched[group][name], row)
            for (group, name), row in table.iterrows()
        ]
        return table

    @cached_property
    def matching_estimates(self) -> pd.DataFrame:
        """Without the simple difference, plain regression, and any that failed or are withheld."""
        table = self.disclosure.screen(self.estimates).dropna(subset="effect")
        names = table.index.get_level_values("estimator")
        return table.loc[[not isinstance(self.asked.estimators[n], UNMATCHED) for n in names]]

    @cached_property
    def tests(self) -> pd.DataFrame | None:
        """The specification tests. If there are none, `untested` says why."""
        tests = self._effects[self._effects.index.isin(["level", "growth"], level="outcome")]
        if any(run.untested for run in self.runs.values()) or tests["p_value"].isna().any():
            return None
        return tests.rename_axis(index={"outcome": "test"})

    @property
    def untested(self) -> str:
        no_p_value = "The specification tests need standard errors, and a baseline that varies."
        return next((run.untested for run in self.runs.values() if run.untested), no_p_value)

    @cached_property
    def headline(self) -> pd.DataFrame:
        return self.estimates.xs(self.lead, level="estimator")

    @cached_property
    def sizes(self) -> pd.Series:
        return group_sizes(self.study, self.leads)

    @cached_property
    def brief(self) -> Brief:
        study, asked = self.study, self.asked
        matches = Matches(
            study, asked.questions, self.measures, self.leads, self.people, asked.site, checked=True
        )
        impacts = matches.impacts()
        if self.areas is not None:
            impacts = impacts.with_headline(posterior_figures(self.areas.sites.average))
        shown, rules = screened(impacts, asked.min_cell)
        return Brief(
            impacts=shown,
            rules=rules,
            questions=asked.questions,
            labels=asked.labels,
            treatment=study.treatment,
            randomized=False,
            methods=self._methods(),
            costs=asked.costs,
            lacking=asked.lacking,
            during=study.during,
        )

    def _methods(self) -> list[str]:
        """Sentences on the design and the estimator."""
        study, name = self.study, self.asked.labels.name
        treated = study.table[study.treatment].to_numpy()[np.concatenate([*study.rows.values()])]
        noun = "people" if self.asked.person is None else "rows"
        text = [
            f"This study compares {treated.sum():,} participating {noun} with {(~treated).sum():,} "
            f"others, by the method {quoted(self.lead)}, and estimates the effect for {self.whom}.",
            f"It adjusts for {listed(map(name, study.covariates), 30)}.",
        ]
        if study.by is not None:
            text.append(f"The whole is the mean of the groups of {name(study.by)}, by their sizes.")
        changes = [name(y) for y, baseline in self.measures.baselines.items() if baseline]
        if changes:
            text.append(
                f"For {listed(changes)} it compares changes from a baseline ({DIFFERENCES})."
            )
        if levels := self.measures.without_baseline:
            text.append(f"For {listed(map(name, levels))} it compares levels, with no baseline.")
        if self.asked.site is not None:
            text.append(
                f"The opening estimate is matched within each {name(self.asked.site)} and pooled. "
                "Any other in these first tables has the areas among its covariates."
            )
        if study.weights is not None:
            text.append(f"People are weighted by {name(study.weights)}.")
        errors = self.headline["inference"].iloc[0]
        return [*text, f"Standard errors: {errors}. Intervals also allow for any poor overlap."]

    @cached_property
    def areas(self) -> Areas | None:
        if (site := self.asked.site) is None:
            return None
        run, asked = self.runs[WHOLE], self.asked
        tests = [] if self.tests is None else list(self.tests.index.unique("test"))
        outcomes = run.outcomes[[self.design, *tests]]
        estimator = asked.estimators[self.lead]
        areas = pool_areas(
            self.study,
            estimator,
            outcomes,
            tests,
            site,
            asked.site_covariates,
            self.people,
            asked.min_cell,
        )
        sites = replace(areas.sites, labels=asked.labels, outcome=self.study.outcome)
        return replace(areas, sites=sites)

    def by_group(self, check: Callable[[Hashable], list[Verdict]]) -> list[Verdict]:
        """A check of each group, which names it if there are several."""
        groups = self.study.rows
        return [
            Verdict(found.status, f"{group}: {found.text}", group) if len(groups) > 1 else found
            for group in groups
            for found in check(group)
        ]

    def lead_verdicts(self, check: Callable[[Hashable], list[Verdict]]) -> list[Verdict]:
        """A check of the leading estimator in each group; none if the areas give the finding."""
        return self.by_group(check) if self.asked.site is None else []


def ungrouped(table: pd.DataFrame) -> pd.DataFrame:
    return table.droplevel("group") if list(table.index.unique("group")) == ["all"] else table


def _cautions(match: rs.Estimator, estimate: pd.Series) -> str:
    """Who a match left out, and what else should worry its reader."""
    dropped = match.dropped_.value_counts()
    whom = "treated" if match.estimand == "att" else "people"
    cautions = [*(f"{n:,} {whom} dropped: {why}" for why, n in dropped.items()), *match.cautions()]
    if estimate["bias_allowance"] and not estimate["curve_correction"]:
        cautions.append("the interval allows for bias from imbalance, which adjusting removes")
    if estimate["overlap_allowance"]:
        cautions.append("the interval is widened, since many people have no counterpart")
    return "; ".join(cautions)
