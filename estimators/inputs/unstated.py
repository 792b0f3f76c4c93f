"""Looking for clusters that the caller did not state."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from riverside.data.checks import holds_plain_numbers
from riverside.data.grouping import FEWEST_GROUPS, one_arm_groups, refuse_unstated_groups
from riverside.estimators.inputs.linear import Bools, Floats, Ints, gram, inverse, totals
from riverside.estimators.inputs.sample import Sample

REMEDY = (
    "If they are people or were assigned together, pass their labels to {call}() as clusters=. "
    "If each row was assigned on its own, pass independent=True."
)


def refuse_unstated_clusters(
    sample: Sample, outcomes: Floats, call: str, site: Ints | None = None
) -> None:
    """Raise if the covariates or their index show clusters that matter for any of the outcomes.

    ``call`` names the function that takes the remedy. An id need only be unique in its ``site``.
    """
    if sample.independent:
        return
    table = sample.table
    if not any(table.index.names) and not table.index.is_unique:
        table = table.set_axis(table.index.to_flat_index().rename("index"))
    found = suspects(table, sample.treated, sample.table.columns, site)
    refuse_suspects(found, sample, outcomes, REMEDY.format(call=call), site)


def suspects(
    table: pd.DataFrame, treated: Bools, measured: Collection[Hashable], site: Ints | None
) -> pd.DataFrame:
    """The columns and named index levels that could be ids. Ordinary data have none.

    The ``measured`` columns are known to be covariates or the like.
    """
    site = np.zeros(len(table), dtype=np.int64) if site is None else site
    index = table.index
    levels = [(name, index.get_level_values(i)) for i, name in enumerate(index.names) if name]
    found = {
        name: column.array
        for name, column in [*table.items(), *levels]
        if _could_be_id(column, treated, site, name in measured)
    }
    return pd.DataFrame(found)


def refuse_suspects(
    found: pd.DataFrame, sample: Sample, outcomes: Floats, remedy: str, site: Ints | None
) -> None:
    """Raise if rows that share a suspect's value are alike in what the covariates leave over."""
    if found.empty:
        return
    for outcome in _adjusted(sample, outcomes).T:
        refuse_unstated_groups(
            found, sample.treated, outcome, remedy, site=site, unit=sample.cluster
        )


def _could_be_id(column: pd.Series | pd.Index, treated: Bools, site: Ints, measured: bool) -> bool:
    """Whether many values repeat, each in one arm."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.pyarrow_dtype.num_fields:
        return False  # lists or records
    values = pd.Series(column.array)
    if holds_plain_numbers(values) and _is_dummy(values.to_numpy()):
        return False  # as most columns are
    if (group := one_arm_groups(values, treated, site)) is None:
        return False
    known = group >= 0
    counts = np.array([np.bincount(group[known], side[known]) for side in (treated, ~treated)])
    if np.count_nonzero(counts > 1) < FEWEST_GROUPS:
        return False  # a floor or a top code, among values that are otherwise all different
    if measured or (values.dtype.kind == "f" and (values != values.round())[known].any()):
        # A measurement that one source rounded repeats in that arm alone.
        return bool(((counts * (counts > 1)).sum(axis=1) > counts.sum(axis=1) / 2).all())
    return True


def _is_dummy(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _adjusted(sample: Sample, outcomes: Floats) -> Floats:
    """Each outcome's residual from a regression on the covariates within each arm."""
    residuals = outcomes - outcomes[0]
    for arm in (sample.treated, ~sample.treated):
        pattern = sample.pattern[arm]
        moments = sample.matrix.T @ totals(pattern, residuals[arm], len(sample.matrix))
        slopes = inverse(gram(sample.matrix, sample.by_pattern(arm))) @ moments
        residuals[arm] -= (sample.matrix @ slopes)[pattern]
    exact = np.abs(residuals).max(axis=0) <= 1e-8 * np.ptp(outcomes, axis=0)
    return residuals[:, ~exact]  # an exact fit leaves only rounding
