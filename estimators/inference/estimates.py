"""From designs and outcomes to estimates, by formula or by the bootstrap."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from riverside.estimators.design.estimands import Design
from riverside.estimators.design.match import MatchingWarning
from riverside.estimators.inference.bootstrap import Statistic, resample
from riverside.estimators.inference.clustered import cluster_freedom
from riverside.estimators.inference.overlap import limits, overlap_allowance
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
    net: Callable[..., Floats]  # the outcomes, less any flexible prediction
    estimand: str
    inference: str | None  # "formula", "bootstrap" or None
    n_bootstrap: int
    n_jobs: int | None
    slopes: str | None  # of any regression adjustment
    compares_alike: bool  # if so, its interval allows for poor overlap
    reuses_neighbours: bool  # if so, the bootstrap is not valid


type Matched = Sequence[tuple[Procedure, Design]]
type Replicates = tuple[Floats, str | None]  # the effects in each, and why any failed


def infer_each(matched: Matched, outcomes: pd.DataFrame) -> list[pd.DataFrame | ValueError]:
    """A table of effects from each design, all of them on one sample; or why it has none."""
    people, columns = outcomes.shape
    if columns > 1:
        what = f"{columns:,} outcomes of {people:,} people"
        require_memory(BYTES_EACH * outcomes.size, what, "Estimate a few outcomes at a time.")
    return [
        found
        if isinstance(found, ValueError)
        else effect_table(outcomes.columns, found, freedom_of(*pair))
        for pair, found in zip(matched, _estimates(matched, outcomes.to_numpy()), strict=True)
    ]


def estimate(
    procedure: Procedure, design: Design, outcomes: Floats, quiet: bool = False
) -> Estimate:
    """One design's estimate. If ``quiet``, a few failed replicates give no warning."""
    return raised(_estimates([(procedure, design)], outcomes, quiet)[0])


def raised[T](result: T | ValueError) -> T:
    if isinstance(result, ValueError):
        raise result
    return result


def freedom_of(procedure: Procedure, design: Design) -> float:
    """The degrees of freedom of the interval."""
    if design.sample.cluster is None:
        return degrees_of_freedom(design.signed)
    return cluster_freedom(design, procedure.slopes)


def _estimates(
    matched: Matched, outcomes: Floats, quiet: bool = False
) -> list[Estimate | ValueError]:
    """Those that bootstrap with the same seed do so together, with one score for each replicate."""
    values = np.array(outcomes, dtype=float, order="C")
    values[:, np.ptp(values, axis=0) == 0] = 0  # so that a constant gives exactly 0
    together = defaultdict(list)
    for number, (procedure, design) in enumerate(matched):
        if procedure.inference == "bootstrap" and _has_two(design):
            together[design.seed, procedure.n_bootstrap].append(number)
    drawn: dict[int, Replicates] = {}
    for numbers in together.values():
        drawn |= zip(numbers, _bootstrap([matched[n] for n in numbers], values), strict=True)
    found: list[Estimate | ValueError] = []
    for number, (procedure, design) in enumerate(matched):
        try:
            found.append(_one(procedure, design, values, drawn.get(number), quiet))
        except ValueError as error:
            found.append(error)
    return found


def _one(
    procedure: Procedure, design: Design, values: Floats, drawn: Replicates | None, quiet: bool
) -> Estimate:
    if procedure.inference is None:
        effect = procedure.effects(design, values)
        return Estimate(effect, np.full_like(effect, np.nan), NO_INFERENCE)
    if not _has_two(design):
        (own, other), units = design.sides[0].sample.names, design.sample.unit_name
        raise ValueError(
            f"A standard error needs at least two matched {own} {units} and two {other} "
            f"{units}. Set inference=None for the point estimate alone."
        )
    if drawn is None:
        found = procedure.formula(design, values)
    else:
        good = usable_draws(*drawn, quiet)
        name = _bootstrap_name(procedure, design, len(good))
        found = Estimate(procedure.effects(design, values), good.std(axis=0, ddof=1), name)
    if procedure.compares_alike:
        net = partial(procedure.net, outcomes=values, seed=design.seed)
        overlap = overlap_allowance(design, net, procedure.slopes)
        found = replace(found, overlap=overlap, limits=limits(design, values))
    if design.sample.cluster is None:
        return found
    return replace(found, method=f"{found.method}; {design.sample.cluster.max() + 1:,} clusters")


def usable_draws(draws: Floats, failure: str | None, quiet: bool = False) -> Floats:
    """The replicates that succeeded, provided that most did."""
    good = draws[np.isfinite(draws).all(axis=1)]
    message = f"{len(draws) - len(good)} of {len(draws)} bootstrap replicates failed. {failure}"
    if len(good) < max(2, len(draws) / 2):
        raise ValueError(message)
    if len(good) < len(draws) and not quiet:
        warnings.warn(message, MatchingWarning, stacklevel=7)
    return good


def _has_two(design: Design) -> bool:
    arms = [
        (side.sample, arm) for side in design.sides for arm in (side.served, ~side.sample.treated)
    ]
    return all(sample.count(arm) >= 2 for sample, arm in arms)


def _bootstrap(matched: Matched, values: Floats) -> list[Replicates]:
    first, shared = matched[0]
    n_jobs = next((p.n_jobs for p, _ in matched if p.n_jobs is not None), None)
    statistics = [procedure.replicate for procedure, _ in matched]
    draws, failures = resample(
        statistics, shared.sample, values, first.n_bootstrap, shared.seed, n_jobs
    )
    return [(own, failures.get(slot)) for slot, own in enumerate(draws)]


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
