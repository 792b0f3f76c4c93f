"""A trial's impacts: the experimental estimate for each outcome, arm, subgroup and period."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from riverside.data.small_cells import behind_effect, people_behind
from riverside.models import Fit
from riverside.models.design.balance import arm_weights
from riverside.models.design.experiment import Experiment, weighted_means
from riverside.models.design.outcomes import experimental_estimates
from riverside.models.inputs.trial import Trial, run_starts
from riverside.reports.impacts.cells import Cell, Found, Timeline, Uptake, counted_in, weighted_sd
from riverside.reports.impacts.estimate import Estimate, Joint, by_unit
from riverside.reports.impacts.joint import ratio
from riverside.reports.impacts.questions import WHOLE, Questions
from riverside.reports.impacts.results import Impacts, Pair, in_order, pairs_of
from riverside.reports.trial.losses import doubts_from_loss
from riverside.reports.trial.reading import Answers, read_answers
from riverside.reports.trial.study import RandomizedStudy

_NO_COMPARISON = "No lottery there has both arms, or an arm has only one person or cluster."


def trial_impacts(study: RandomizedStudy | Fit, questions: Questions | None = None) -> Impacts:
    """The effect on each outcome of a trial, in all and by arm, subgroup and period.

    Each is the experimental estimate, under the stated design. No model is fitted.

    Parameters
    ----------
    study : RandomizedStudy or Fit
        The table, the design and the primary outcome.
    questions : Questions, optional
        What else to estimate.

    Examples
    --------
    >>> from riverside.data import load_lalonde
    >>> study = RandomizedStudy(load_lalonde("nsw"), treatment="treat", outcome="re78")
    >>> trial_impacts(study, Questions(by=["marr"])).table["effect"].round().tolist()
    [1794.0, 1373.0, 3709.0]
    """
    study = RandomizedStudy.from_fit(study) if isinstance(study, Fit) else study
    if not isinstance(study, RandomizedStudy):
        raise ValueError(f"This needs a RandomizedStudy or a Fit, not a {type(study).__name__}.")
    answers = read_answers(study, questions or Questions())
    people, period, outcomes = answers.people, answers.period, answers.outcomes
    cells: dict[Cell, Found] = {}
    uptake: dict[Cell, Uptake] = {}
    for arm, group, rows in people.comparisons():
        with_uptake = group == WHOLE and answers.took_part is not None
        part = _Comparison(study.trial, answers, rows, people.treated, with_uptake)
        cells |= {Cell(y, arm, group): part.found(k) for k, y in enumerate(outcomes)}
        if with_uptake:
            uptake |= {Cell(y, arm): part.uptake(k) for k, y in enumerate(outcomes)}
        if with_uptake and arm == WHOLE and len(study.trial.sites) > 1:
            uptake |= {Cell(outcomes[0], arm, site): found for site, found in part.by_site()}
        if period is not None and WHOLE in (arm, group):
            for code, label in enumerate(period.labels):
                part = _Comparison(
                    study.trial, answers, rows & (period.code == code), people.treated
                )
                cells |= {Cell(y, arm, group, label): part.found(k) for k, y in enumerate(outcomes)}
    groups = {group: (by.column, by.labels[code]) for group, (by, code) in people.groups.items()}
    impacts = Impacts(
        in_order(cells, outcomes), groups, _timeline(answers), _pairs(study, answers), uptake
    )
    return impacts.heeding(people.apart).doubting(doubts_from_loss(study, answers, impacts))


def _pairs(study: RandomizedStudy, answers: Answers) -> dict[Pair, Estimate | None]:
    """Two arms were randomized against each other too, so they are compared directly. The gap
    between their effects would mislead where they were offered at different sites."""
    people, found = answers.people, dict[Pair, Estimate | None]()
    for _, arm, against in pairs_of(answers.outcomes[:1], people.arm_names):
        own = people.in_arm(arm)
        part = _Comparison(study.trial, answers, own | people.in_arm(against), own)
        found |= {(y, arm, against): part.estimate(k) for k, y in enumerate(answers.outcomes)}
    return {pair: found[pair] for pair in pairs_of(answers.outcomes, people.arm_names)}


def _timeline(answers: Answers) -> Timeline:
    if (period := answers.period) is None:
        return Timeline()
    labels = period.labels
    if any(isinstance(label, str) for label in labels):  # such as Q1 and Q2, but not May and June
        regular = all(any(map(str.isdecimal, str(label))) for label in labels)
        return Timeline(period.column, labels, labels, labels, regular)
    after = [label for label in labels if not (isinstance(label, int | float) and label < 0)]
    steps = np.diff(np.array(after)) if all(isinstance(x, int | float) for x in after) else [1]
    return Timeline(period.column, labels, labels, after, bool(np.allclose(steps, steps[:1])))


@dataclass
class _Comparison:
    """Some rows of a trial, the ``treated`` against the rest, on every outcome at once."""

    whole: Trial
    answers: Answers
    chosen: np.ndarray
    treated: np.ndarray
    with_uptake: bool = False  # if so, taking part is the last outcome

    def __post_init__(self) -> None:
        lottery, self.rows = self.whole.lottery, np.flatnonzero(self.chosen)
        arms = (np.bincount(lottery, self.chosen & arm) for arm in (self.treated, ~self.treated))
        compared = self.chosen & (np.minimum(*arms) > 0)[lottery]
        self.trial, self.experiments = self.whole, list[Experiment]()
        if compared.any():
            self.trial = replace(self.whole, treated=self.treated).take(compared)
            self.rows = np.flatnonzero(compared)
        extra = [self.answers.took_part] if self.with_uptake else []
        self.values = np.array(
            [y[self.rows] for y in (*self.answers.values, *extra) if y is not None]
        )
        if (
            compared.any()
            and np.bincount(self.trial.treated[run_starts(self.trial.unit)]).min() > 1
        ):
            self.experiments, self.parts = experimental_estimates(self.trial, self.values)

    @cached_property
    def influence(self) -> list:
        return by_unit(self.parts, self.whole.unit[self.rows], self.whole.unit[-1] + 1)

    def estimate(self, k: int) -> Estimate | None:
        if not self.experiments:
            return None
        average = self.experiments[k].average
        figures = (average.effect, average.std_error) if np.ptp(self.values[k]) else (0.0, 0.0)
        return Estimate.of(*figures, average.freedom, self.influence[k])

    def found(self, k: int) -> Found:
        values, treated = self.values[k], self.treated[self.rows]
        found = counted_in(values, treated, self.whole.person[self.rows])
        if (estimate := self.estimate(k)) is None:
            return replace(found, problem=_NO_COMPARISON)
        mean = self.experiments[k].control_mean
        sd = weighted_sd(values[~treated], self.trial.weight[~treated])
        return replace(found, estimate=estimate, control_mean=mean, control_sd=sd)

    def uptake(self, k: int) -> Uptake:
        taking, top = self._taking, self.estimate(k)
        if taking.estimate is None or top is None:
            return Uptake({}, taking)
        correlation = Joint([top, taking.estimate]).correlation[0, 1]
        return _uptake(top, taking, correlation, self._shares(0 * self.trial.site)[0])

    def _shares(self, site: np.ndarray) -> np.ndarray:
        """(sites, 2) who took part in each arm, weighted by the design but not adjusted."""
        cell = 2 * site + self.trial.treated
        return weighted_means(self.values[-1], cell, arm_weights(self.trial)).reshape(-1, 2)

    @cached_property
    def _taking(self) -> Found:
        return self.found(-1)

    def by_site(self) -> Iterator[tuple[Hashable, Uptake]]:
        """For the primary outcome, from each site's own experimental estimates."""
        trial, J = self.trial, len(self.whole.sites)
        if WHOLE in trial.sites:
            raise ValueError(f"Rename the site {WHOLE!r}: it means the whole.")
        y, d = (np.bincount(trial.unit, self.parts[k]) for k in (0, -1))
        home = trial.site[run_starts(trial.unit)]
        yy, yd, dd = (np.bincount(home, products, J) for products in (y * y, y * d, d * d))
        correlation = yd / np.sqrt(yy * dd).clip(1e-100)
        on_y, on_d = (
            people_behind(self.values[k], trial.cell, trial.person, 2 * J).reshape(J, 2, 3)
            for k in (0, -1)
        )
        shares = self._shares(trial.site)
        for j, site in enumerate(trial.sites):
            top, bottom = (
                Estimate.of(e.effect[j], e.std_error[j], e.freedom[j], self.influence[0])
                for e in (self.experiments[0], self.experiments[-1])
            )
            taking = Found(None, on_d[j], int(on_d[j, :, 0].sum()))
            taking = replace(taking, also_behind=behind_effect(on_y[[j]])[0])
            if np.isnan(top.std_error + bottom.std_error):
                yield site, Uptake({}, taking)
            else:
                yield (
                    site,
                    _uptake(top, replace(taking, estimate=bottom), correlation[j], shares[j]),
                )


def _uptake(top: Estimate, taking: Found, correlation: float, shares: np.ndarray) -> Uptake:
    gap = taking.estimate
    assert gap is not None
    figures = ratio(top, gap, correlation) | {
        "take_up_control": shares[0],
        "take_up_treated": shares[1],
    }
    figures |= {"take_up": gap.effect, "take_up_lower": gap.lower, "take_up_upper": gap.upper}
    compliers = round(abs(gap.effect) * taking.people) * np.isfinite(figures["effect"])
    return Uptake(figures, replace(taking, also_behind=[*taking.also_behind, compliers]))
