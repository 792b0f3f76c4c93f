"""A matching study's impacts: one method's estimate for each outcome, service, group and period."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from riverside import estimators as rs
from riverside.estimators.design.balance import differences, every_term
from riverside.estimators.design.estimands import Design, covered
from riverside.estimators.inference.estimates import freedom_of, infer_each, raised
from riverside.estimators.inference.groups import match_part
from riverside.estimators.inference.influence import influence_values
from riverside.estimators.inputs.reading import read_sample
from riverside.estimators.inputs.sample import Sample
from riverside.reports.impacts.cells import Cell, Found, counted_in, weighted_sd
from riverside.reports.impacts.estimate import FIGURES, Estimate, Joint, by_unit
from riverside.reports.impacts.questions import WHOLE, People, Questions, read_people
from riverside.reports.impacts.results import Impacts, in_order, pairs_of, sides_of
from riverside.reports.matching.measures import GROWTH, LEVEL, Key, Measures, read_measures
from riverside.reports.matching.small_cells import people_used
from riverside.reports.papers.study import Study

IMBALANCED = 0.25  # the standardised difference beyond which a match has failed
REJECTED = 0.01  # the p-value under which a test of the time before the program has failed
_UNALIKE = f"The groups compared still differ by over {IMBALANCED} standard deviations."
_PARTED = "The groups' outcomes were already growing apart before the program."
_APART = "The groups differed in the primary outcome's baseline, and this outcome has none."


def match_impacts(
    study: Study, questions: Questions | None = None, estimator: rs.Estimator | None = None
) -> Impacts:
    """The effect on each outcome of a matching study, in all and by service, subgroup and period.

    Each service and subgroup is matched afresh. A study of wage records has employment and every
    quarter without being asked, and any other has the periods of its ``paths``.

    Parameters
    ----------
    study : Study
        The table, the covariates and the primary outcome.
    questions : Questions, optional
        What else to estimate.
    estimator : Estimator, optional
        By default `AugmentedBalancing`.
    """
    if not isinstance(study, Study):
        raise ValueError(f"match_impacts needs a Study, not a {type(study).__name__}.")
    questions = questions or Questions()
    measures = read_measures(study, questions)
    leads = study.match(estimator or rs.AugmentedBalancing())
    return Matches(study, questions, measures, leads, np.arange(len(study.table))).impacts()


@dataclass(frozen=True)
class _Compared:
    """One match's results, or several groups' together."""

    rows: np.ndarray
    weights: np.ndarray  # which sum to 1 in each arm
    estimates: dict[Key, Estimate]
    imbalance: float


@dataclass
class Matches:
    """A study with the match of each of its groups, from which all other matches follow."""

    study: Study
    questions: Questions
    measures: Measures
    leads: Mapping[Hashable, rs.Estimator]
    person: np.ndarray
    site: str | None = None  # areas, which every match here then adjusts for
    checked: bool = False  # whether a report checks the ``leads`` itself

    def impacts(self) -> Impacts:
        people, cells = self.people, dict[Cell, Found]()
        for arm, group, chosen in people.comparisons():
            rows, keys = self.kept[chosen], self.measures.keys(arm == WHOLE or group == WHOLE)
            try:
                compared, own = self._compare(arm, group, rows, keys)
            except ValueError as error:
                if (arm, group) == (WHOLE, WHOLE):
                    raise
                keys = [key for key in keys if key[1] == WHOLE]
                found = {key: replace(self._counted(key, rows), problem=str(error)) for key in keys}
            else:
                found = self._found(compared, judge=not (own and self.checked))
            cells |= {Cell(y, arm, group, period): each for (y, period), each in found.items()}
        outcomes = self.measures.outcomes
        groups = {
            group: (by.column, by.labels[code]) for group, (by, code) in people.groups.items()
        }
        impacts = Impacts(in_order(cells, outcomes), groups, self.measures.timeline)
        joints = {
            pair: impacts.joint(sides_of(pair)) for pair in pairs_of(outcomes, people.arm_names)
        }
        pairs = {p: j.sum([1, -1]) if len(j.estimates) == 2 else None for p, j in joints.items()}
        return replace(impacts.heeding(people.apart), pairs=pairs)

    @cached_property
    def kept(self) -> np.ndarray:
        """A report may have set some of the study's groups aside."""
        return np.sort(np.concatenate(list(self.study.rows.values())))

    @cached_property
    def treated(self) -> np.ndarray:
        return self.study.table[self.study.treatment].to_numpy()

    @cached_property
    def unit(self) -> np.ndarray:
        clusters = self.study.clusters
        return np.arange(len(self.treated)) if clusters is None else pd.factorize(clusters)[0]

    @cached_property
    def people(self) -> People:
        asked, by = self.questions, self.study.by
        if by is not None:
            asked = replace(asked, by=[by, *(name for name in asked.by if name != by)])
        treated, person = self.treated[self.kept], self.person[self.kept]
        return read_people(self.study.source.iloc[self.kept], treated, person, asked)

    @cached_property
    def _lead(self) -> rs.Estimator:
        return next(iter(self.leads.values()))

    @cached_property
    def _sample(self) -> Sample:
        """Everyone, with the study's groups and any areas among the covariates."""
        study = self.study
        more = [name for name in (study.by, self.site) if name and name not in study.covariates]
        if not more:
            return study.sample(WHOLE)
        table = study.table[study.covariates].assign(**{n: study.column(n).map(str) for n in more})
        scores, weights = (study.table.get(name) for name in (study.scores, study.weights))
        return read_sample(table, self.treated, scores, study.clusters, True, weights)

    @cached_property
    def _terms(self) -> np.ndarray:
        return every_term(self._sample)[1]

    @cached_property
    def _strata(self) -> dict[Hashable, _Compared]:
        keys = self.measures.keys(with_periods=True)
        return {
            group: self._measure(lead.design_, self.study.rows[group], keys, lead.balance())
            for group, lead in self.leads.items()
        }

    def _compare(
        self, arm: Hashable, group: Hashable, rows: np.ndarray, keys: list[Key]
    ) -> tuple[_Compared, bool]:
        """The results, and whether they come from the ``leads``."""
        only_headline = len(self.measures.levels) == 1
        if arm == WHOLE and (
            self.site in (None, *self.study.covariates) or (only_headline and group == WHOLE)
        ):
            if group == WHOLE:
                return self._together(), True
            by, code = self.people.groups[group]
            if by.column == self.study.by:
                return self._strata[by.labels[code]], True
        design = match_part(self._lead.procedure_, self._sample, rows, self._lead.design_.seed)
        gaps = pd.DataFrame({"smd_after": differences(self._terms[:, rows], design)})
        return self._measure(design, rows, keys, gaps), False

    def _measure(
        self, design: Design, rows: np.ndarray, keys: list[Key], balance: pd.DataFrame
    ) -> _Compared:
        procedure, keys = self._lead.procedure_, [*keys, *self.measures.placebos]
        values = np.column_stack([self.measures.values[key][rows] for key in keys])
        table = raised(infer_each([(procedure, design)], pd.DataFrame(values))[0])
        parts = influence_values(procedure, design, values).T
        influence, freedom = (
            by_unit(parts, self.unit[rows], self.unit.max() + 1),
            freedom_of(procedure, design),
        )
        figures = table[FIGURES].to_numpy(copy=True)
        # What the match fixes, or is the same for all, has no noise but rounding.
        figures[figures[:, 1] <= 1e-8 * values.std(axis=0)] = 0, 0, 0, 0, np.nan
        estimates = {
            key: Estimate(*[*figures[k], freedom, influence[k]]) for k, key in enumerate(keys)
        }
        arm = design.sample.treated.astype(int)
        weights = design.weights / np.bincount(arm, design.weights)[arm]
        imbalance = balance["smd_after"].abs().max()
        return _Compared(rows, weights, self.measures.adding_up(estimates), imbalance)

    def _together(self) -> _Compared:
        """The mean over the study's groups, by their sizes."""
        parts = list(self._strata.values())
        if len(parts) == 1:
            return parts[0]
        shares = (sizes := group_sizes(self.study, self.leads).to_numpy()) / sizes.sum()
        return _Compared(
            np.concatenate([part.rows for part in parts]),
            np.concatenate(
                [share * part.weights for share, part in zip(shares, parts, strict=True)]
            ),
            {
                key: Joint([p.estimates[key] for p in parts]).sum(shares)
                for key in parts[0].estimates
            },
            max(part.imbalance for part in parts),
        )

    def _counted(self, key: Key, rows: np.ndarray) -> Found:
        return counted_in(self.measures.levels[key][rows], self.treated[rows], self.person[rows])

    def _found(self, compared: _Compared, judge: bool) -> dict[Key, Found]:
        rows, weights, estimates = compared.rows, compared.weights, compared.estimates
        treated, found = self.treated[rows], {}
        used = people_used(weights, treated, self.person[rows])
        rejected = {key for key in self.measures.placebos if estimates[key].p_value < REJECTED}
        problem = _UNALIKE if compared.imbalance > IMBALANCED else _PARTED * (GROWTH in rejected)
        for key in (key for key in estimates if key in self.measures.levels):
            levels, estimate = self.measures.levels[key][rows], estimates[key]
            mean = weights[~treated] @ levels[~treated]
            if self._lead.design_.estimand == "att":
                mean = weights[treated] @ levels[treated] - estimate.effect
            apart = LEVEL in rejected and key[0] in self.measures.without_baseline
            found[key] = replace(
                self._counted(key, rows),
                estimate=estimate,
                problem=problem * judge or _APART * apart,
                control_mean=mean,
                control_sd=weighted_sd(levels[~treated], weights[~treated].clip(0)),
                also_behind=used,
            )
        return found


def group_sizes(study: Study, leads: Mapping[Hashable, rs.Estimator]) -> pd.Series:
    """How many people each group's effect is the mean of, or how many they stand for."""
    weights, sizes = study.table.get(study.weights), {}
    for group, match in leads.items():
        design = match.design_
        counts = np.where(design.lost, 0.0, covered(design.estimand, design.sample.treated))
        if design.estimand == "ato":
            counts = design.weights / design.sample.mass
        mass = 1 if weights is None else weights.to_numpy(float)[study.rows[group]]
        sizes[group] = np.sum(counts * mass)
    return pd.Series(sizes)
