"""The rules by which a trial's report withholds what rests on too few people."""

import numpy as np
import pandas as pd

from riverside.data.checks import examples
from riverside.data.small_cells import (
    people_behind,
    rare_terms,
    require_enough,
    to_withhold,
    too_few,
)
from riverside.models import Fit
from riverside.models.checks.checking import measures
from riverside.models.design.attrition import Attrition
from riverside.models.effects.summaries import ALL
from riverside.models.inputs.trial import Trial
from riverside.reports.page.disclosure import MEANS, Rule, rows_named, site_rules
from riverside.reports.trial.study import RandomizedStudy

BOUNDS = "Lee bounds"
_ARMS = ("control", "treated")


def fit_rules(fit: Fit, min_cell: int) -> list[Rule]:
    """For the tables of the sites and of the model's checks."""
    small = fit.small_sites(min_cell)
    whole = rows_named("site", [ALL] * bool(too_few(fit.people_behind[1].sum(0), min_cell).any()))
    return [
        *site_rules("site", fit.sites, small),
        Rule(whole, "The arms' means over all sites.", only=MEANS),
        _checks(fit, small.means, len(whole) > 0, min_cell),
    ]


def design_rules(
    study: RandomizedStudy, attrition: Attrition | None, losses: pd.DataFrame, min_cell: int
) -> list[Rule]:
    """For attrition and balance. Raises if the finding itself would rest on too few."""
    compared = study.trial.take(study.trial.compared)
    people = people_behind(compared.y, compared.treated.astype(int), compared.person, 2)
    require_enough(people[None], study.roles.treatment, study.roles.outcome, min_cell)
    # The estimate less a bound is the sum of the outcomes that were trimmed.
    trimmed = 0 if attrition is None else attrition.bounds.trimmed * people[:, 0].min()
    bounds = rows_named("method", [BOUNDS] * bool(1e-6 < trimmed < min_cell))
    if attrition is not None and len(bounds) and attrition.undermines(study.experiment):
        raise ValueError(
            f"So many were lost from one arm that only Lee's bounds hold, but they trim fewer than "
            f"{min_cell} people and would give them away. If it is for your eyes only, pass "
            "min_cell=1."
        )
    few_lost = too_few(losses["rows"] - losses["analysed"], min_cell)
    return [
        Rule(bounds, "Lee's bounds, which trim only a few people."),
        Rule(losses.index[few_lost], only=["share_lost"]),
        Rule(rows_named("group", [])),
        _terms(compared, study.encoding.terms.names[1:], min_cell),
    ]


def _checks(fit: Fit, means: np.ndarray, whole: bool, min_cell: int) -> Rule:
    """Each statistic is shown for its whole arm and for each cell. Where ``means`` or those of the
    ``whole`` are withheld both arms go, since one arm's mean and the effect give the other's."""
    trial = fit.rows().trial
    trial, rows = trial.take(fit.model.likelihood_weights(trial) > 0), []
    for name, measure in measures(fit.model, trial).items():
        people = people_behind(measure(trial.y), trial.cell, trial.person, 2 * len(trial.sites))
        for arm, counts in zip(_ARMS, (people[0::2], people[1::2]), strict=True):
            sites = list(trial.sites[to_withhold(counts, min_cell, also=means)])
            sites += [ALL] * bool(whole or too_few(counts.sum(axis=0), min_cell).any())
            rows += [(name, site, arm) for site in sites]
    index = pd.MultiIndex.from_tuples(rows, names=["statistic", "site", "arm"])
    return Rule(index, "Some fit checks, such as a share in the top 5% that stands for only a few.")


def _terms(trial: Trial, names: list[str], min_cell: int) -> Rule:
    arms = np.array([~trial.treated, trial.treated])
    rare = rare_terms(trial.c[:, 1:].T, arms, trial.person, min_cell).any(axis=0)
    rows = rows_named("term", np.array(names, dtype=object)[rare])
    return Rule(rows, f"The balance of {examples(rows, 8)}.")
