"""Stopping a study that has an undeclared code, or one row that decides the finding."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverside.data.outliers import (
    Real,
    doubted,
    refuse_codes,
    refuse_deciding_rows,
    require_used,
)
from riverside.estimators.inputs.linear import Floats, gram, inverse
from riverside.estimators.inputs.reading import read_numbers
from riverside.estimators.inputs.sample import Sample


def refuse_doubtful_values(
    sample: Sample,
    y: pd.DataFrame | ArrayLike | None,
    baseline: ArrayLike | None,
    real: Real,
    also: Iterable[Hashable] = (),
) -> None:
    """Look at the covariates, and at any outcomes and their baseline.

    ``also`` are the other columns that ``real`` may name.
    """
    index = sample.table.index
    given = [(role, v) for role, v in (("y", y), ("baseline", baseline)) if v is not None]
    measured = [read_numbers(values, index, role) for role, values in given]
    amounts = [pair for table in measured for pair in table.items()]
    require_used(real, [*sample.table.columns, *(name for name, _ in amounts), *also])
    covariates, outcomes = doubted(sample.table.items(), real), doubted(amounts, real)
    refuse_codes(covariates)
    refuse_codes(outcomes)
    if not measured:
        return

    def shift(name: Hashable, row: int) -> float:
        changes = measured[0].to_numpy() - (0 if baseline is None else measured[1].to_numpy())
        return max(row_shift(sample, change, row, name in outcomes) for change in changes.T)

    refuse_deciding_rows(covariates, shift)
    refuse_deciding_rows(outcomes, shift)


def row_shift(sample: Sample, outcome: Floats, row: int, in_outcome: bool) -> float:
    """How far one row moves a regression's estimate, in the standard errors of the other rows.

    If what stands out is the row's outcome, it is also counted once, as a match would count it.
    """
    others = np.delete(np.arange(len(outcome)), row)
    rest = sample.part(others)  # which standardises afresh, without that row
    effect, error = _regression(rest, outcome[others])
    if not error > 0:
        return 0.0
    moved = abs(_regression(sample, outcome)[0] - effect)
    if in_outcome:
        smaller = np.bincount(sample.treated).min()
        moved = max(moved, abs(outcome[row] - outcome[others].mean()) / smaller)
    return moved / error


def _regression(sample: Sample, outcome: Floats) -> tuple[float, float]:
    """The treatment's coefficient beside the covariates, and its robust standard error."""
    weights = inverse(gram(sample.matrix, sample.by_pattern(np.ones(len(outcome)))))

    def residual(values: Floats) -> Floats:
        slopes = weights @ (sample.by_pattern(values) @ sample.matrix)
        return values - (sample.matrix @ slopes)[sample.pattern]

    treated, y = residual(sample.treated.astype(float)), residual(outcome)
    if (spread := treated @ treated) < 1e-6:  # the covariates determine the treatment
        return np.nan, np.nan
    effect = treated @ y / spread
    scores = np.bincount(sample.units, treated * (y - effect * treated))
    return float(effect), float(np.linalg.norm(scores) / spread)
