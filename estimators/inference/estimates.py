"""From matched estimators and outcomes to estimates, by formula or by the bootstrap."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.base import clone

from riverside.estimators.design.estimands import Design
from riverside.estimators.design.match import MatchingWarning
from riverside.estimators.inference.bootstrap import resample
from riverside.estimators.inference.overlap import overlap_allowance
from riverside.estimators.inference.results import Estimate, effect_table
from riverside.estimators.inputs.linear import Floats
from riverside.runtime.memory import require_memory

if TYPE_CHECKING:
    from riverside.estimators.base import Estimator

NO_INFERENCE = "not computed"
BYTES_EACH = 200  # for a person's outcome, in Abadie and Imbens' formula


def infer(estimators: "Sequence[Estimator]", outcomes: pd.DataFrame) -> list[pd.DataFrame]:
    """A table of effects from each estimator, all of them matched on one sample."""
    people, columns = outcomes.shape
    if columns > 1:
        what = f"{columns:,} outcomes of {people:,} people"
        require_memory(BYTES_EACH * outcomes.size, what, "Estimate a few outcomes at a time.")
    found = estimates([(e, e._found) for e in estimators], outcomes.to_numpy())
    return [
        effect_table(outcomes.columns, estimate, estimator.degrees_of_freedom_)
        for estimator, estimate in zip(estimators, found, strict=True)
    ]


def estimates(
    matched: "Sequence[tuple[Estimator, Design]]", outcomes: Floats, quiet: bool = False
) -> list[Estimate]:
    """Each estimator's estimate from its design.

    Those that bootstrap with the same seed do so together, with one score for each replicate.
    If ``quiet``, a few failed replicates give no warning.
    """
    values = np.array(outcomes, dtype=float, order="C")
    values[:, np.ptp(values, axis=0) == 0] = 0  # so that a constant gives exactly 0
    found: dict[int, Estimate] = {}
    together = defaultdict(list)
    for number, (estimator, design) in enumerate(matched):
        if estimator.inference is None:
            effect = estimator._effects(design, values)
            found[number] = Estimate(effect, np.full_like(effect, np.nan), NO_INFERENCE)
            continue
        _require_two(design)
        if estimator.bootstraps():
            together[design.seed, estimator.n_bootstrap].append(number)
        else:
            found[number] = estimator._estimate(design, values)
    for numbers in together.values():
        found |= zip(numbers, _bootstrap([matched[n] for n in numbers], values, quiet), strict=True)
    for number, (estimator, design) in enumerate(matched):
        if estimator.inference is not None and estimator._compares_alike:
            overlap = overlap_allowance(design, values, estimator._slopes())
            found[number] = replace(found[number], overlap=overlap)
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
        if min(np.count_nonzero(side.served), np.count_nonzero(~side.sample.treated)) < 2:
            own, other = side.sample.names
            raise ValueError(
                f"A standard error needs at least two matched {own} people and two {other} "
                "people. Set inference=None for the point estimate alone."
            )


def _bootstrap(
    matched: "Sequence[tuple[Estimator, Design]]", values: Floats, quiet: bool
) -> list[Estimate]:
    (first, shared), group = matched[0], [estimator for estimator, _ in matched]
    n_jobs = next((e.n_jobs for e in group if e.n_jobs is not None), None)
    statistics = [clone(estimator).replicate for estimator in group]
    draws, failures = resample(
        statistics, shared.sample, values, first.n_bootstrap, shared.seed, n_jobs
    )
    found = []
    for slot, (estimator, design) in enumerate(matched):
        good = usable_draws(draws[slot], failures.get(slot), quiet)
        name = _bootstrap_name(estimator, design, len(good))
        found.append(Estimate(estimator._effects(design, values), good.std(axis=0, ddof=1), name))
    return found


def _bootstrap_name(estimator: "Estimator", design: Design, good: int) -> str:
    name = f"bootstrap, {good} replicates"
    if good < estimator.n_bootstrap:
        name += f" ({estimator.n_bootstrap - good} more failed)"
    if design.sides[0].match.scores is not None:
        name += ", score refitted" if design.sample.supplied is None else ", score taken as known"
    if getattr(estimator, "replace", False):
        name += "; not valid for neighbours with replacement (Abadie and Imbens 2008)"
    return name
