"""The rules by which a matching report withholds what rests on too few people."""

from collections.abc import Collection, Hashable, Mapping
from copy import copy
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.data.checks import examples
from riverside.data.small_cells import (
    behind_effect,
    count_people,
    people_behind,
    rare_terms,
    require_enough,
    too_few,
)
from riverside.estimators.design.balance import every_term
from riverside.reports.page.disclosure import Rule, rows_named, site_rules
from riverside.reports.papers.study import Study

if TYPE_CHECKING:
    from riverside.data.wages.delivery import Delivery
    from riverside.models import PooledEstimates

TRACE = 1e-6  # of the mean weight; balancing gives nobody a weight of exactly 0
_AFTER = ["treated_after", "control_after"]
_ARMS = ["treated", "comparison"]


def outcome_counts(study: Study, cell: np.ndarray, person: np.ndarray) -> np.ndarray:
    """(cells, 2, 3) `people_behind` each arm's mean outcome, given each row's cell."""
    treated, outcome = (study.table[name].to_numpy() for name in (study.treatment, study.outcome))
    arm = 2 * cell + treated
    within = pd.factorize(person * (arm.max() + 1) + arm)[0]  # a person may be in several cells
    return people_behind(outcome, arm, within, 2 * cell.max() + 2).reshape(-1, 2, 3)


def small_groups(study: Study, person: np.ndarray, min_cell: int) -> list[Hashable]:
    """The groups that are too small to report on. Raises if all are."""
    cell = np.zeros(len(person), dtype=int)
    for number, rows in enumerate(study.rows.values()):
        cell[rows] = number
    people = outcome_counts(study, cell, person)
    require_enough(people, study.treatment, study.outcome, min_cell)
    small = too_few(behind_effect(people), min_cell).any(axis=1)
    return [group for group, is_small in zip(study.rows, small, strict=True) if is_small]


def without(study: Study, groups: Collection[Hashable]) -> Study:
    """The study of the other groups. A total that counted these would give them away."""
    study = copy(study)
    study.rows = {group: rows for group, rows in study.rows.items() if group not in groups}
    return study


def uses_few(weights: np.ndarray, treated: np.ndarray, person: np.ndarray, min_cell: int) -> bool:
    """Whether a match gives weight to only a few people in an arm."""
    return min(people_used(weights, treated, person)) < min_cell


def people_used(weights: np.ndarray, treated: np.ndarray, person: np.ndarray) -> list[int]:
    return [count_people(rows, person) for rows in _used(weights, np.array([treated, ~treated]))]


def _used(weights: np.ndarray, arms: np.ndarray) -> np.ndarray:
    """(2, rows) those of each arm whose weight is more than a trace."""
    sizes = np.abs(weights) * arms
    return sizes > TRACE * sizes.sum(axis=1, keepdims=True) / arms.sum(axis=1, keepdims=True)


def group_rule(by: str | None, groups: Collection[Hashable]) -> Rule:
    reason = (
        f"All results where {by!r} is {examples(groups, 8)}. These people are also left out of the "
        "overall effect, which would give them away."
    )
    return Rule(rows_named("group", groups), reason)


def area_rules(
    study: Study,
    cell: np.ndarray,
    kept: np.ndarray,
    pooled: "PooledEstimates",
    person: np.ndarray,
    min_cell: int,
) -> list[Rule]:
    """``cell`` is each row's position among the ``pooled`` areas, and ``kept`` (areas, 2) counts
    the rows of each arm that the match did not drop."""
    from riverside.models.results.small_sites import SmallSites, small_sites

    people, seen = outcome_counts(study, cell, person), pooled.raw["effect"].notna().to_numpy()
    people[:, :, 0] = np.minimum(people[:, :, 0], kept)
    # An effect that follows a few people's mean covariates gives those away.
    can_borrow = (people[:, :, 0].sum(axis=1) >= min_cell) | (not pooled.settings.site_covariates)
    # The outcomes of an area with no estimate are in no total, so it needs no company.
    own = too_few(behind_effect(people), min_cell).any(axis=1)
    effect = own & ~can_borrow
    small = small_sites([people[seen]], pooled.effect_draws[:, seen], can_borrow[seen], min_cell)
    own[seen], effect[seen] = small.own, small.effect
    return site_rules("area", pooled.sites, SmallSites(effect, own, own))


def delivery_rules(delivery: "Delivery | None", min_cell: int, partial: bool = False) -> list[Rule]:
    """For the tables about wage files. If the report is ``partial``, everyone who was paid less
    those in its balance would be the groups that it leaves out."""
    if delivery is None:
        return []
    quarters, linkage, rules = delivery.quarters, delivery.linkage, []
    # Where the files hold only listed people, their rows less one group's paid are the other's.
    paid = [f"{group}_paid" for group in linkage.index]
    if partial:
        reason = "The wage rows and people paid in each quarter."
        rules.append(Rule(quarters.index, reason, only=["rows", *paid]))
    for group in linkage.index:
        counts = quarters[[group, f"{group}_paid"]]
        few = too_few(counts, min_cell).any(axis=1) | too_few(counts @ [1, -1], min_cell)
        reason = "The people followed and paid in some quarters."
        rules.append(Rule(quarters.index[few], reason, only=[group, *paid]))
    few = too_few(linkage["people"] - linkage["linked"], min_cell)
    few |= too_few(linkage["linked"], min_cell)
    return [*rules, Rule(linkage.index[few], only=["share", "percent"])]


def match_rules(
    study: Study,
    weights: Mapping[Hashable, Mapping[str, np.ndarray]],
    person: np.ndarray,
    min_cell: int,
) -> list[Rule]:
    """For the tables by estimator, term and period. ``weights`` are by group and estimator."""
    found: dict[str, list[tuple]] = {name: [] for name in _KINDS}
    for group, matches in weights.items():
        for kind, rows in _in_group(study, group, matches, person[study.rows[group]], min_cell):
            found[kind] += [(group, *row) for row in rows]
    rules = []
    for kind, (levels, only, reason) in _KINDS.items():
        rows = pd.MultiIndex.from_tuples(found[kind], names=["group", *levels])
        reason = reason.format(examples(rows.unique(-1), 8))
        rules.append(Rule(rows if study.by else rows.droplevel("group"), reason, only=only))
    return rules


# By kind: the levels that name its rows, the columns if not all, and what the reader is told.
_KINDS: dict[str, tuple[list[str], list[str] | None, str]] = {
    "method": (["estimator"], None, "The results of {}, which use only a few people."),
    "term": (["term"], None, "The balance of {}."),
    "matched term": (
        ["estimator", "term"],
        [*_AFTER, "smd_after", "variance_ratio_after", "mark"],
        "Some methods' balance of {}, once matched.",
    ),
    "matched means": (
        ["estimator"],
        [*_AFTER, *_ARMS],
        "The matched means of {}, which are only a few people from other means.",
    ),
    "period": (["period"], _ARMS, "The mean outcomes in the periods {}."),
}


def _in_group(
    study: Study,
    group: Hashable,
    weights: Mapping[str, np.ndarray],
    person: np.ndarray,
    min_cell: int,
) -> list[tuple[str, list[tuple]]]:
    sample = study.sample(group)
    arms = np.array([sample.treated, ~sample.treated])
    used = np.vstack([arms, *(_used(weight, arms) for weight in weights.values())])
    others = study.unmatched.iloc[study.rows[group]]
    terms, columns = every_term(sample, pd.concat([sample.table, others], axis=1))
    rare = rare_terms(columns, used, person, min_cell).reshape(-1, 2, len(terms)).any(axis=1)
    names, periods = list(weights), []
    if study.paths is not None:
        paths = study.paths.iloc[study.rows[group]].fillna(0).to_numpy(dtype=float).T
        periods = list(study.paths.columns[rare_terms(paths, used, person, min_cell).any(axis=0)])
    return [
        (
            "method",
            [
                (name,)
                for name in names
                if uses_few(weights[name], sample.treated, person, min_cell)
            ],
        ),
        ("term", [(terms[t],) for t in np.flatnonzero(rare[0])]),
        ("matched term", [(names[e], terms[t]) for e, t in np.argwhere(rare[1:] & ~rare[0])]),
        ("matched means", [(name,) for name in _near_others(weights, arms, person, min_cell)]),
        ("period", [(period,) for period in periods]),
    ]


def _near_others(
    weights: Mapping[str, np.ndarray], arms: np.ndarray, person: np.ndarray, min_cell: int
) -> list[str]:
    """The methods that weight an arm as the whole sample or an earlier method does, but for a few
    people. The difference between the two means is those people's values."""
    shown, near = [1.0 * arms], []
    for name, weight in weights.items():
        own = arms * weight
        own /= np.abs(own).max(axis=1, keepdims=True)
        differ = [count_people(rows, person) for other in shown for rows in abs(own - other) > 1e-9]
        if too_few(np.array(differ), min_cell).any():
            near.append(name)
        else:
            shown.append(own)
    return near
