"""The calculations behind a matching report: every estimator once, and which of them leads."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside import estimators as rs
from riverside.estimators.together import effects_of
from riverside.reports.matching import small_cells
from riverside.reports.matching.areas import Areas, pool_areas
from riverside.reports.page.disclosure import Disclosure
from riverside.reports.page.impacts import FIGURES, WHOLE, over_groups, posterior_figures
from riverside.reports.page.report import Verdict
from riverside.reports.papers.study import CROSS_SECTION, DIFFERENCES, Study
from riverside.reports.papers.study_tables import changes_by_quarter, placebos

if TYPE_CHECKING:
    from riverside.models import CostBenefit

FEW_DROPPED = 0.05
MOST_PANELS = 6  # groups drawn; the tables hold them all
_WHOM = {"att": "participants", "atu": "non-participants", "ate": "people"}
_ALLOWANCES = {
    "bias_allowance": "the interval allows for bias from imbalance, which adjusting removes",
    "overlap_allowance": "the interval is widened, since many people have no counterpart",
}
UNMATCHED = (rs.SimpleDifference, rs.RegressionAdjustment)


@dataclass
class Evidence:
    """What a report was asked for, and what follows from it, computed on first use.

    Tables are indexed by group and estimator.
    """

    study: Study
    estimators: dict[str, rs.Estimator]
    named_lead: str | None
    flow: pd.DataFrame | None
    site: str | None
    site_covariates: Sequence[str]
    costs: "CostBenefit | None"
    person: str | None
    min_cell: int
    small_groups: Sequence[Hashable] = ()  # which the study no longer has

    def without_small_groups(self) -> "Evidence":
        """Those with too few people are never matched. The lead may also use too few of them."""
        rest = self.without(small_cells.small_groups(self.study, self.people, self.min_cell))
        thin = [
            group
            for group, match in rest.leads.items()
            if small_cells.uses_few(match, self.people[rest.study.rows[group]], self.min_cell)
        ]
        if len(thin) == len(rest.leads):
            raise ValueError(
                f"The method {rest.lead!r} uses fewer than {self.min_cell} people of one arm, so "
                "its result would give them away. Choose another, or pass min_cell=1."
            )
        return replace(rest.without(thin), named_lead=rest.lead) if thin else rest

    def without(self, groups: list[Hashable]) -> "Evidence":
        study = small_cells.without(self.study, groups)
        return replace(self, study=study, small_groups=[*self.small_groups, *groups])

    @cached_property
    def people(self) -> np.ndarray:
        """Each row's person, from 0."""
        if self.person is None:
            return np.arange(len(self.study.table))
        return pd.factorize(self.study.column(self.person))[0]

    @cached_property
    def disclosure(self) -> Disclosure:
        study, least = self.study, self.min_cell
        rules = [
            small_cells.group_rule(study.by, self.small_groups),
            *(self.areas.sites.disclosure.rules if self.areas else []),
            *small_cells.match_rules(study, self.matched, self.people, least),
            *small_cells.delivery_rules(study.delivery, least, partial=bool(self.small_groups)),
        ]
        return Disclosure(least, rules)

    @property
    def design(self) -> str:
        return CROSS_SECTION if self.study.baseline is None else DIFFERENCES

    @property
    def whom(self) -> str:
        return _WHOM[self.estimators[self.lead].estimand]

    @cached_property
    def matched(self) -> dict[Hashable, dict[str, rs.Estimator]]:
        return self.study.each(lambda group: self.study.matched(group, self.estimators))

    @cached_property
    def _placebos(self) -> tuple[dict[Hashable, pd.DataFrame], str]:
        """Each group's outcomes from before the program, or else why there are none."""
        try:
            return self.study.each(lambda group: placebos(self.study, group)), ""
        except ValueError as error:
            return {}, str(error)

    @cached_property
    def _changes(self) -> pd.DataFrame:
        return changes_by_quarter(self.study)

    @cached_property
    def _effects(self) -> pd.DataFrame:
        """Outcomes, placebos and quarters go together, so that they share each bootstrap."""
        outcomes = self.study.each(self.study.outcomes)
        for group, before in self._placebos[0].items():
            outcomes[group] = pd.concat([outcomes[group], before], axis=1)
        for group, rows in self.study.rows.items():
            changes = self._changes.iloc[rows].set_axis(outcomes[group].index)
            outcomes[group] = pd.concat([outcomes[group], changes], axis=1)
        matched = self.matched
        return self.study.stack(lambda group: effects_of(matched[group], outcomes[group]))

    @cached_property
    def balance(self) -> pd.DataFrame:
        tables = {
            (group, name): match.balance()
            for group, matches in self.matched.items()
            for name, match in matches.items()
        }
        return pd.concat(tables, names=["group", "estimator"])

    @cached_property
    def estimates(self) -> pd.DataFrame:
        table = self._effects.xs(self.design, level="outcome")
        if self.design == DIFFERENCES:
            levels = self._effects.xs(CROSS_SECTION, level="outcome")[["effect", "std_error"]]
            table = table.join(levels.add_prefix("cross_section_"))
        table["worst_smd"] = self.balance["smd_after"].abs().groupby(["group", "estimator"]).max()
        table["cautions"] = [
            _cautions(self.matched[group][name], row) for (group, name), row in table.iterrows()
        ]
        return table

    @property
    def matching_estimates(self) -> pd.DataFrame:
        """Without the simple difference, plain regression, and any that are withheld."""
        table = self.disclosure.screen(self.estimates).dropna(subset="effect")
        names = table.index.get_level_values("estimator")
        return table.loc[[not isinstance(self.estimators[name], UNMATCHED) for name in names]]

    @cached_property
    def tests(self) -> pd.DataFrame | None:
        """The specification tests. If there are none, `untested` says why."""
        tests = self._effects[self._effects.index.isin(["level", "growth"], level="outcome")]
        if tests.empty or tests["p_value"].isna().any():
            return None
        return tests.rename_axis(index={"outcome": "test"})

    @property
    def untested(self) -> str:
        no_p_value = "The specification tests need standard errors, and a baseline that varies."
        return self._placebos[1] or no_p_value

    @cached_property
    def lead(self) -> str:
        return self.named_lead or _best_balanced(self.estimates, self.estimators)

    @property
    def leads(self) -> dict[Hashable, rs.Estimator]:
        return {group: matches[self.lead] for group, matches in self.matched.items()}

    @cached_property
    def headline(self) -> pd.DataFrame:
        return self.estimates.xs(self.lead, level="estimator")

    @cached_property
    def impacts(self) -> pd.DataFrame:
        """The finding's figures by group and period, the whole first."""
        if self.areas is not None:
            rows = {WHOLE: posterior_figures(self.areas.sites.average), **self.areas.quarters}
            return pd.concat({WHOLE: pd.DataFrame(rows).T}, names=["group", "period"])
        table = self._effects.xs(self.lead, level="estimator")
        table = table[table.index.isin([self.design, *self._changes], level="outcome")]
        table = table.rename({self.design: WHOLE}, level="outcome").rename_axis(["group", "period"])
        if self.study.by is None:
            return table[FIGURES]
        if WHOLE in self.study.rows:
            raise ValueError(f"Rename the group {WHOLE!r} of {self.study.by!r}: it means everyone.")
        sizes = pd.Series({group: _concerned(match) for group, match in self.leads.items()})
        whole = {
            (WHOLE, period): over_groups(
                rows.droplevel("period"), sizes, self.study.clusters is None
            )
            for period, rows in table.groupby("period", sort=False)
        }
        return pd.concat([pd.DataFrame(whole).T, table[FIGURES]]).rename_axis(["group", "period"])

    @property
    def area_method(self) -> str:
        """A small area cannot support a score of its own, so a method without one is preferred."""
        fitting = (n for n, e in self.estimators.items() if isinstance(e, rs.MahalanobisMatching))
        return self.named_lead or next(fitting, self.lead)

    @cached_property
    def areas(self) -> Areas | None:
        if self.site is None:
            return None
        estimator, test = self.estimators[self.area_method], self.tests is not None
        return pool_areas(
            self.study, estimator, self.site, self.site_covariates, test, self.people, self.min_cell
        )

    def lead_verdicts(self, check: Callable[[Hashable], list[Verdict]]) -> list[Verdict]:
        """A check of the leading estimator in each group; none if the areas give the finding."""
        groups = self.study.rows if self.site is None else {}
        return [
            Verdict(found.status, f"{group}: {found.text}", group) if len(groups) > 1 else found
            for group in groups
            for found in check(group)
        ]


def ungrouped(table: pd.DataFrame) -> pd.DataFrame:
    return table.droplevel("group") if list(table.index.unique("group")) == ["all"] else table


def _concerned(match: rs.Estimator) -> int:
    """How many people a match's effect is the mean of."""
    treated = int(match.treated_.sum())
    people = {"att": treated, "atu": len(match.treated_) - treated, "ate": len(match.treated_)}
    return people[match.estimand] - len(match.dropped_)


def _cautions(match: rs.Estimator, estimate: pd.Series) -> str:
    """Who a match left out, and what else should worry its reader."""
    dropped = match.dropped_.value_counts()
    whom = "treated" if match.estimand == "att" else "people"
    losses = [f"{n:,} {whom} dropped: {why}" for why, n in dropped.items()]
    stretched = [remark for column, remark in _ALLOWANCES.items() if abs(estimate[column]) > 0]
    return "; ".join([*losses, *match.cautions(), *stretched])


def _best_balanced(estimates: pd.DataFrame, chosen: dict[str, rs.Estimator]) -> str:
    """Of the matches that keep nearly everyone, that with the least imbalance. The outcome plays
    no part, so the choice cannot favour a result."""
    lost = estimates["n_dropped"] / (estimates["n_dropped"] + estimates["n_treated"])
    merit = pd.DataFrame({"lossy": lost > FEW_DROPPED, "imbalance": estimates["worst_smd"]})
    merit = merit.groupby("estimator", sort=False).max()
    unmatched = [isinstance(chosen[name], UNMATCHED) for name in merit.index]
    raw = [isinstance(chosen[name], rs.SimpleDifference) for name in merit.index]
    return merit.index[np.lexsort([merit["imbalance"], merit["lossy"], unmatched, raw])[0]]
