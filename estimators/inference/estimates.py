"""From designs and outcomes to estimates, by formula or by the bootstrap."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from riverside.estimators.design.estimands import Design
from riverside.estimators.design.match import MatchingWarning
from riverside.estimators.inference.bootstrap import Statistic, resample
from riverside.estimators.inference.clustered import cluster_freedom
from riverside.estimators.inference.overlap import overlap_allowance
from riverside.estimators.inference.results import Estimate, degrees_of_freedom, effect_table
from riverside.estimators.inputs.linear import Floats
from riverside.estimators.inputs.sample import Sample
from riverside.runtime.memory import require_memory

NO_INFERENCE = "not computed"
BYTES_EACH = 200  # for a person's outcome, in Abadie and Imbens' formula


@dataclass(frozen=True)
class Procedure:
    """What inference needs of an estimator: its steps, and the settings that govern them."""

    weigh: Callable[[Sample, int], Design]  # from a sample and a seed
    replicate: Statistic  # the effects in a resample
    effects: Callable[[Design, Floats], Floats]  # on each column of outcomes
    formula: Callable[[Design, Floats], Estimate]  # the same, with standard errors
    estimand: str
    inference: str | None  # "formula", "bootstrap" or None
    n_bootstrap: int
    n_jobs: int | None
    slopes: str | None  # of any regression adjustment
    compares_alike: bool  # if so, its interval allows for poor overlap
    reuses_neighbours: bool  # if so, the bootstrap is not valid


type Matched = Sequence[tuple[Procedure, Design]]


def infer(matched: Matched, outcomes: pd.DataFrame) -> list[pd.DataFrame]:
    """A table of effects from each design, all of them on one sample."""
    people, columns = outcomes.shape
    if columns > 1:
        what = f"{columns:,} outcomes of {people:,} people"
        require_memory(BYTES_EACH * outcomes.size, what, "Estimate a few outcomes at a time.")
    found = estimates(matched, outcomes.to_numpy())
    return [
        effect_table(outcomes.columns, estimate, freedom_of(procedure, design))
        for (procedure, design), estimate in zip(matched, found, strict=True)
    ]


def freedom_of(procedure: Procedure, design: Design) -> float:
    """The degrees of freedom of the interval."""
    if design.sample.cluster is None:
        return degrees_of_freedom(design.signed)
    return cluster_freedom(design, procedure.slopes)


def estimates(matched: Matched, outcomes: Floats, quiet: bool = False) -> list[Estimate]:
    """Each procedure's estimate from its design.

    Those that bootstrap with the same seed do so together, with one score for each replicate.
    If ``quiet``, a few failed replicates give no warning.
    """
    values = np.array(outcomes, dtype=float, order="C")
    values[:, np.ptp(values, axis=0) == 0] = 0  # so that a constant gives exactly 0
    found: dict[int, Estimate] = {}
    together = defaultdict(list)
    for number, (procedure, design) in enumerate(matched):
        if procedure.inference is None:
            effect = procedure.effects(design, values)
            found[number] = Estimate(effect, np.full_like(effect, np.nan), NO_INFERENCE)
            continue
        _require_two(design)
        if procedure.inference == "bootstrap":
            together[design.seed, procedure.n_bootstrap].append(number)
        else:
            found[number] = procedure.formula(design, values)
    for numbers in together.values():
        found |= zip(numbers, _bootstrap([matched[n] for n in numbers], values, quiet), strict=True)
    for number, (procedure, design) in enumerate(matched):
        if procedure.inference is not None and procedure.compares_alike:
            overlap = overlap_allowance(design, values, procedure.slopes)
            found[number] = replace(found[number], overlap=overlap)
        if procedure.inference is not None and design.sample.cluster is not None:
            clusters = design.sample.cluster.max() + 1
            method = f"{found[number].method}; {clusters:,} clusters"
            found[number] = replace(found[number], method=method)
    return [found[number] for number in range(len(matched))]


def usable_draws(draws: Floats, failure: str | None, quiet: bool = False) -> Floats:
    """The replicates that succeeded, provided that most did."""
    good = draws[np.isfinite(draws).all(axis=1)]
    message = f"{len(draws) - len(good)} of {len(draws)} bootstrap replicates failed. {failure}"
    if len(good) < max(2, len(draws) / 2):
        raise ValueError(message)
    if len(good) < len(draws) and not quiet:
        warnings.warn(message, MatchingWarning, stacklevel=6)
    return good


def _require_two(design: Design) -> None:
    for side in design.sides:
        sample = side.sample
        if min(sample.count(side.served), sample.count(~sample.treated)) < 2:
            (own, other), units = sample.names, sample.unit_name
            raise ValueError(
                f"A standard error needs at least two matched {own} {units} and two {other} "
                f"{units}. Set inference=None for the point estimate alone."
            )


def _bootstrap(matched: Matched, values: Floats, quiet: bool) -> list[Estimate]:
    first, shared = matched[0]
    n_jobs = next((p.n_jobs for p, _ in matched if p.n_jobs is not None), None)
    statistics = [procedure.replicate for procedure, _ in matched]
    draws, failures = resample(
        statistics, shared.sample, values, first.n_bootstrap, shared.seed, n_jobs
    )
    found = []
    for slot, (procedure, design) in enumerate(matched):
        good = usable_draws(draws[slot], failures.get(slot), quiet)
        name = _bootstrap_name(procedure, design, len(good))
        found.append(Estimate(procedure.effects(design, values), good.std(axis=0, ddof=1), name))
    return found


def _bootstrap_name(procedure: Procedure, design: Design, good: int) -> str:
    kind = "bootstrap" if design.sample.cluster is None else "cluster bootstrap"
    name = f"{kind}, {good} replicates"
    if good < procedure.n_bootstrap:
        name += f" ({procedure.n_bootstrap - good} more failed)"
    if design.sides[0].match.scores is not None:
        name += ", score refitted" if design.sample.supplied is None else ", score taken as known"
    if procedure.reuses_neighbours:
        name += "; not valid for neighbours with replacement (Abadie and Imbens 2008)"
    return name
