"""Effects by group, each from its own match, with standard errors that are fit to be pooled."""

import warnings
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from riverside.data.checks import examples, require_complete
from riverside.data.labels import natural
from riverside.estimators.design.balance import differences, every_term
from riverside.estimators.design.estimands import Design, covered
from riverside.estimators.design.match import MatchingWarning
from riverside.estimators.inference.estimates import Procedure, estimate
from riverside.estimators.inference.moderation import Noise, noise_of, steadied
from riverside.estimators.inference.results import Limits, interval
from riverside.estimators.inputs.fate import reason
from riverside.estimators.inputs.linear import Floats, Ints
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.unstated import refuse_unstated_clusters
from riverside.runtime.parallel import checkpoint, run_tasks, tasks_at_once
from riverside.runtime.progress import progress_bar

MAX_GROUPS = 20_000
FEWEST = 5  # people, or clusters, of each arm in a usable group
REPLICATES, FEWEST_REPLICATES = 20_000, 25  # of a default bootstrap: in all, and in each group
_MEASURED = ["effect", "own_std_error", "bias_allowance", "overlap_allowance", "worst_smd"]
_MEASURED += [*Limits._fields, *Noise._fields]

type Row = dict[str, Any]


def effects_by_group(
    procedure: Procedure,
    sample: Sample,
    outcomes: Floats,
    groups: pd.Series,
    seed: int,
    fewer: bool,
) -> tuple[list[pd.DataFrame], Floats]:
    """The table of `Estimator.by_group` for each of the ``outcomes`` (people, outcomes), and each
    person's weight in their group's match; 0 where it has none.

    ``fewer`` allows fewer replicates where many groups steady each other's standard errors.
    """
    labels, members = _read_groups(groups)
    if procedure.inference is not None:
        site = np.empty(len(outcomes), dtype=np.int64)
        for number, people in enumerate(members):
            site[people] = number
        refuse_unstated_clusters(sample, outcomes, "by_group", site)
    share = max(REPLICATES // len(labels), FEWEST_REPLICATES)
    replicates = min(procedure.n_bootstrap, share) if fewer else procedure.n_bootstrap
    worker = replace(procedure, n_bootstrap=replicates, n_jobs=1)
    bare = replace(sample, memo={})  # the workers need nothing that was found for the whole
    work = partial(_batch, worker, bare, outcomes, every_term(sample)[1], seed)
    tasks = min(4 * tasks_at_once(procedure.n_jobs), len(members))
    edges = np.linspace(0, len(members), tasks + 1).astype(int)
    batches = [members[start:stop] for start, stop in pairwise(edges)]
    with progress_bar(len(members), "Groups") as bar:
        found = [one for batch in run_tasks(work, batches, bar, procedure.n_jobs) for one in batch]
    by_group, own_weights = zip(*found, strict=True)
    weights = np.empty(len(outcomes))
    weights[np.concatenate(members)] = np.concatenate(own_weights)
    tables = [_finish(pd.DataFrame(rows, index=labels)) for rows in zip(*by_group, strict=True)]
    _report(tables[0])
    return tables, weights


def _read_groups(column: pd.Series) -> tuple[pd.Index, list[Ints]]:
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


def _batch(
    procedure: Procedure,
    sample: Sample,
    outcomes: Floats,
    columns: Floats,
    seed: int,
    members: list[Ints],
) -> list[tuple[list[Row], Floats]]:
    """For each group, a row for each outcome, and its people's weights."""
    found, concerned = [], covered(procedure.estimand, sample.treated)
    size = (
        concerned
        if sample.weight is None
        else concerned * sample.weight / sample.weight[concerned].mean()
    )
    for people in members:
        treated = sample.treated[people]
        try:
            design = match_part(procedure, sample, people, seed)
            rows = _measure(procedure, design, outcomes[people], columns[:, people])
            lost, weights = design.lost, design.weights
        except ValueError as error:
            rows = [dict.fromkeys(_MEASURED, np.nan) | {"problem": str(error)}] * outcomes.shape[1]
            lost, weights = np.zeros_like(treated), np.zeros(len(people))
        counts = {
            "people": size[people].sum(),
            "n_treated": np.count_nonzero(treated & ~lost),
            "n_controls": np.count_nonzero(~treated & ~lost),
            "n_dropped": np.count_nonzero(lost),
        }
        found.append(([row | counts for row in rows], weights))
        checkpoint(1)
    return found


def match_part(procedure: Procedure, sample: Sample, people: Ints, seed: int) -> Design:
    """Match some of a sample's people among themselves. Raises if they are too few."""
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


def _measure(procedure: Procedure, design: Design, outcomes: Floats, columns: Floats) -> list[Row]:
    found = estimate(procedure, design, outcomes, quiet=True)
    replicates = procedure.n_bootstrap if procedure.inference == "bootstrap" else np.inf
    figures = {
        "effect": found.effect,
        "own_std_error": found.std_error * (found.std_error > 1e-10 * np.ptp(outcomes, axis=0)),
        "bias_allowance": found.bias,
        "overlap_allowance": found.overlap,
        "worst_smd": np.abs(differences(columns, design)).max(),
        **found.limits._asdict(),
        **noise_of(design, outcomes, procedure.slopes, replicates)._asdict(),
    }
    rows = np.transpose(np.broadcast_arrays(*figures.values()))
    return [dict(zip(figures, row, strict=True), problem="") for row in rows]


def _finish(table: pd.DataFrame) -> pd.DataFrame:
    """Add the interval, and the standard error of a normal estimate that would hold it."""
    known = table[table["own_std_error"].notna()]
    noise = Noise(*(known[name].to_numpy() for name in Noise._fields))
    std_error, freedom = steadied(known["own_std_error"].to_numpy(), noise)
    effect, stretch = known["effect"], (known["bias_allowance"], known["overlap_allowance"])
    limits = Limits(*(known[name] for name in Limits._fields))
    lower, upper = interval(effect, std_error, *stretch, freedom, limits=limits)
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
        warnings.warn(" ".join(remarks), MatchingWarning, stacklevel=5)
