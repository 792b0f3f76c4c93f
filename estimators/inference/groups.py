"""Effects by group, each from its own match, with standard errors that are fit to be pooled."""

import warnings
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from riverside.data.checks import examples, require_complete
from riverside.data.labels import natural
from riverside.estimators.design.balance import differences
from riverside.estimators.design.estimands import Design, covered
from riverside.estimators.design.match import MatchingWarning
from riverside.estimators.inference.estimates import Procedure, estimates
from riverside.estimators.inference.moderation import Noise, noise_of, steadied
from riverside.estimators.inference.results import interval
from riverside.estimators.inputs.encoding import encode, find_levels
from riverside.estimators.inputs.fate import reason
from riverside.estimators.inputs.linear import Floats, Ints
from riverside.estimators.inputs.sample import Sample, one_column
from riverside.estimators.inputs.unstated import refuse_unstated_clusters
from riverside.runtime.parallel import checkpoint, run_tasks, tasks_at_once
from riverside.runtime.progress import progress_bar

MAX_GROUPS = 20_000
FEWEST = 5  # people, or clusters, of each arm in a usable group
REPLICATES, FEWEST_REPLICATES = 20_000, 25  # of a default bootstrap: in all, and in each group
_MEASURED = [
    "effect",
    "own_std_error",
    "bias_allowance",
    "overlap_allowance",
    "worst_smd",
    *Noise._fields,
]


def effects_by_group(
    procedure: Procedure, sample: Sample, outcome: Floats, groups: ArrayLike, seed: int, fewer: bool
) -> pd.DataFrame:
    """The table of `Estimator.by_group`, for one ``outcome`` (people, 1).

    ``fewer`` allows fewer replicates where many groups steady each other's standard errors.
    """
    labels, members = _read_groups(groups, sample)
    if procedure.inference is not None:
        site = np.empty(len(outcome), dtype=np.int64)
        for number, people in enumerate(members):
            site[people] = number
        refuse_unstated_clusters(sample, outcome, "by_group", site)
    share = max(REPLICATES // len(labels), FEWEST_REPLICATES)
    replicates = min(procedure.n_bootstrap, share) if fewer else procedure.n_bootstrap
    worker = replace(procedure, n_bootstrap=replicates, n_jobs=1)
    columns = encode(sample.table, find_levels(sample.table), every_level=True)[1]
    work = partial(_rows, worker, sample, outcome, columns, seed)
    tasks = min(4 * tasks_at_once(procedure.n_jobs), len(members))
    edges = np.linspace(0, len(members), tasks + 1).astype(int)
    batches = [members[start:stop] for start, stop in pairwise(edges)]
    with progress_bar(len(members), "Groups") as bar:
        rows = [row for batch in run_tasks(work, batches, bar, procedure.n_jobs) for row in batch]
    table = _finish(pd.DataFrame(rows, index=labels))
    _report(table)
    return table


def _read_groups(groups: ArrayLike, sample: Sample) -> tuple[pd.Index, list[Ints]]:
    column = one_column(groups, sample.table.index, "groups")
    require_complete(column.to_frame())
    codes, labels = pd.factorize(column)
    if len(labels) > min(MAX_GROUPS, len(codes) // 2):
        raise ValueError(
            f"{column.name!r} makes {len(labels):,} groups of {len(codes):,} people. The limit is "
            f"{MAX_GROUPS:,} groups, and each needs people of both kinds. Is it an id?"
        )
    members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    labels = pd.Index(labels, name=column.name)
    if _has_order(labels):
        order = labels.argsort().tolist()
    else:
        order = sorted(range(len(labels)), key=lambda j: natural(labels[j]))
    return labels[order], [members[j] for j in order]


def _has_order(labels: pd.Index) -> bool:
    if isinstance(labels, pd.CategoricalIndex):
        return bool(labels.ordered) or _has_order(labels.categories)
    return not pd.api.types.is_string_dtype(labels.dtype)


def _rows(
    procedure: Procedure,
    sample: Sample,
    outcome: Floats,
    columns: Floats,
    seed: int,
    members: list[Ints],
) -> list[dict[str, Any]]:
    rows = []
    for people in members:
        treated = sample.treated[people]
        try:
            design = _match(procedure, sample, people, seed)
            row = _measure(procedure, design, outcome[people], columns[:, people])
            lost = design.lost
        except ValueError as error:
            row = dict.fromkeys(_MEASURED, np.nan) | {"problem": str(error)}
            lost = np.zeros_like(treated)
        rows.append(
            row
            | {
                "people": np.count_nonzero(covered(procedure.estimand, treated)),
                "n_treated": np.count_nonzero(treated & ~lost),
                "n_controls": np.count_nonzero(~treated & ~lost),
                "n_dropped": np.count_nonzero(lost),
            }
        )
        checkpoint(1)
    return rows


def _match(procedure: Procedure, sample: Sample, people: Ints, seed: int) -> Design:
    arm = sample.treated[people]
    treated, controls = sample.count(people[arm]), sample.count(people[~arm])
    if min(treated, controls) < FEWEST:
        raise ValueError(
            f"It has {treated:,} treated and {controls:,} comparison {sample.unit_name}, "
            f"and needs {FEWEST} of each."
        )
    design = procedure.weigh(sample.part(people), seed)
    for side in design.sides:
        served, seeking = np.count_nonzero(side.served), np.count_nonzero(side.sample.treated)
        if side.sample.count(side.served) < FEWEST or served < seeking / 2:
            commonest = np.bincount(side.match.fate[side.sample.treated & ~side.served]).argmax()
            raise ValueError(
                f"Only {served:,} of its {seeking:,} {side.sample.names[0]} people can be "
                f"matched: {reason(commonest, side.sign > 0)}."
            )
    return design


def _measure(
    procedure: Procedure, design: Design, outcome: Floats, columns: Floats
) -> dict[str, Any]:
    found = estimates([(procedure, design)], outcome, quiet=True)[0]
    replicates = procedure.n_bootstrap if procedure.inference == "bootstrap" else np.inf
    return {
        "effect": found.effect[0],
        "own_std_error": found.std_error[0] * (found.std_error[0] > 1e-10 * np.ptp(outcome)),
        "bias_allowance": np.sum(found.bias),
        "overlap_allowance": np.sum(found.overlap),
        "worst_smd": np.abs(differences(columns, design)).max(),
        **noise_of(design, outcome[:, 0], procedure.slopes, replicates)._asdict(),
        "problem": "",
    }


def _finish(table: pd.DataFrame) -> pd.DataFrame:
    """Add the interval, and the standard error of a normal estimate that would hold it."""
    known = table[table["own_std_error"].notna()]
    noise = Noise(*(known[name].to_numpy() for name in Noise._fields))
    std_error, freedom = steadied(known["own_std_error"].to_numpy(), noise)
    effect, stretch = known["effect"], (known["bias_allowance"], known["overlap_allowance"])
    lower, upper = interval(effect, std_error, *stretch, freedom)
    table = table.assign(
        std_error=np.maximum(effect - lower, upper - effect) / ndtri(0.975),
        lower=lower,
        upper=upper,
        degrees_of_freedom=pd.Series(freedom, known.index),
    )
    flat = table["std_error"] <= 0
    table.loc[flat, ["effect", "std_error", "lower", "upper"]] = np.nan
    table.loc[flat, "problem"] = "The outcome has no noise from which to take a standard error."
    counts = ["people", "n_treated", "n_controls", "n_dropped", "worst_smd"]
    behind = ["own_std_error", "bias_allowance", "overlap_allowance", "degrees_of_freedom"]
    return table[["effect", "std_error", "lower", "upper", *counts, *behind, "problem"]]


def _report(table: pd.DataFrame) -> None:
    if table["effect"].isna().all():  # most likely a setting is at fault, and not every group
        commonest = table["problem"].value_counts().idxmax()
        where = examples(table.index[table["problem"] == commonest])
        raise ValueError(f"No group has a usable comparison. In {where}: {commonest}")
    remarks = []
    if len(unusable := table.index[table["problem"] != ""]):
        remarks.append(
            f"{len(unusable):,} of {len(table):,} groups have no usable comparison "
            f"({examples(unusable)}); see the column 'problem'."
        )
    if dropped := table["n_dropped"].sum():
        remarks.append(f"The effects leave out {dropped:,} of the people; see 'n_dropped'.")
    if remarks:
        warnings.warn(" ".join(remarks), MatchingWarning, stacklevel=4)
