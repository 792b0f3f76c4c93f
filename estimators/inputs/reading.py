"""From the caller's tables to a `Sample` and its outcomes, checked and lined up."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from riverside.data.checks import (
    as_numbers,
    as_treatment,
    as_weights,
    counted_rows,
    examples,
    require_columns,
    require_complete,
)
from riverside.data.frames import as_pandas
from riverside.estimators.inputs.clusters import number_clusters
from riverside.estimators.inputs.encoding import (
    design_matrix,
    find_levels,
    standardise,
    term_columns,
    term_owners,
)
from riverside.estimators.inputs.linear import Bools, Floats, gram, inverse
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.settings import require_choice
from riverside.runtime.memory import require_memory

# What the most demanding estimator needs: copies of the design matrix, and more for each person.
WORKING_COPIES, BYTES_EACH = 4, 400


def read_sample(
    X: pd.DataFrame | ArrayLike,
    treatment: ArrayLike,
    scores: ArrayLike | None = None,
    clusters: ArrayLike | None = None,
    independent: bool = False,
    sample_weight: ArrayLike | None = None,
) -> Sample:
    """Check and encode the covariates, the treatment, and any scores, clusters and weights."""
    require_choice("independent", independent, [True, False])
    table = as_table(X, "X")
    if not isinstance(X, pd.DataFrame | pd.Series) and isinstance(treatment, pd.Series):
        table = _aligned(table, treatment.index, "X", labelled=False)
    if table.empty:
        raise ValueError(f"X is empty: it has {len(table)} rows and {table.shape[1]} columns.")
    require_columns(table, table.columns[table.columns.duplicated()])
    require_complete(table)
    treated = as_treatment(one_column(treatment, table.index, "treatment"))
    supplied = None
    if scores is not None:
        supplied = as_numbers(one_column(scores, table.index, "scores"))
        if (outside := (supplied < 0) | (supplied > 1)).any():
            raise ValueError(
                f"scores must be probabilities, but are not in {counted_rows(outside)}."
            )

    weight = None
    if sample_weight is not None:
        weight = _scaled(
            as_weights(one_column(sample_weight, table.index, "sample_weight")), treated
        )

    levels = find_levels(table)
    owners = term_owners(table, levels)
    size = len(owners)
    require_memory(
        len(table) * (WORKING_COPIES * 8 * size + BYTES_EACH),
        f"Matching {len(table):,} people on {size:,} terms",
        "Use fewer covariates, merge rare categories, or draw a sample of the comparison group.",
    )
    terms, columns = term_columns(table, levels)
    matrix, example, pattern = design_matrix(columns, len(table))
    centre, sd = standardise(matrix)
    sample = Sample(
        table, terms, owners, matrix, centre, sd, example, pattern, treated, supplied, weight=weight
    )
    cluster = None
    if clusters is not None:
        cluster = number_clusters(one_column(clusters, table.index, "clusters"), sample.kinds())
    return replace(sample, cluster=cluster, independent=independent)


def _scaled(weight: Floats, treated: Bools) -> Floats | None:
    """Weights that average 1 in the lighter group, on which a logit's precision depends."""
    if np.ptp(weight) == 0:
        return None
    total, people = min((math.fsum(weight[arm]), arm.sum()) for arm in (treated, ~treated))
    return weight * (people / total)


def read_outcomes(
    sample: Sample, outcomes: pd.DataFrame | ArrayLike, baseline: ArrayLike | None = None
) -> pd.DataFrame:
    """The outcomes as columns of numbers in the sample's order, less their baseline if any."""
    table = read_numbers(outcomes, sample.table.index, "y")
    if baseline is None:
        return table
    before = read_numbers(baseline, sample.table.index, "baseline")
    if before.shape[1] not in (1, table.shape[1]):
        raise ValueError(
            f"baseline must have one column, or one for each of the {table.shape[1]} outcomes, "
            f"but has {before.shape[1]}."
        )
    for name, column in before.items():
        if sources := determined_by(sample, column.to_numpy()):
            through = f", through {examples(sources)}" if sources != [str(name)] else ""
            raise ValueError(
                f"The baseline {name!r} is also among the covariates{through}. "
                "Matching or adjusting on the baseline turns difference-in-differences back into "
                "the cross-sectional estimate. Take it out of the covariates, or give no baseline."
            )
    return table - before.to_numpy()


def refuse_matched_outcomes(sample: Sample, outcomes: pd.DataFrame) -> None:
    """Refuse an outcome that is among the covariates."""
    for name, column in outcomes.items():
        if copies := copies_of(sample, column.to_numpy()):
            raise ValueError(
                f"The outcome {name!r} is also the covariate {examples(copies)}. Matching on the "
                "outcome would hide any effect. Take it out of the covariates."
            )


def copies_of(sample: Sample, values: Floats) -> list[str]:
    """The covariates that hold these very values."""
    first = sample.matrix[sample.pattern[:50], 1:] * sample.sd + sample.centre
    if not (np.abs(first - values[:50, None]) <= 1e-6 * sample.sd).all(axis=0).any():
        return []
    return [
        str(name)
        for name, column in sample.table.items()
        if column.dtype.kind in "biuf" and np.array_equal(column, values) and np.ptp(values) > 0
    ]


def determined_by(sample: Sample, values: Floats) -> list[str]:
    """The terms of which ``values`` is a copy or an exact linear combination, if there are any."""
    if copies := copies_of(sample, values):
        return copies
    if len(values) < 2 * sample.matrix.shape[1] or np.ptp(values) == 0:
        return []  # with so few rows, anything would fit exactly
    scaled = (values - values.mean()) / values.std()
    products = gram(sample.matrix, sample.by_pattern(np.ones(len(values))))
    slopes = inverse(products) @ (sample.by_pattern(scaled) @ sample.matrix)
    if np.std(scaled - (sample.matrix @ slopes)[sample.pattern]) > 1e-5:
        return []
    return [term for term, b in zip(sample.terms, slopes[1:], strict=True) if abs(b) > 1e-4]


def as_table(values: pd.DataFrame | ArrayLike, role: str) -> pd.DataFrame:
    """Any table, column or array as a DataFrame that later changes to it will not reach."""
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame):
        return values.copy(deep=False)  # pandas copies on write
    if isinstance(values, pd.Series):
        return values.to_frame(role if values.name in (None, "") else values.name)
    if np.ndim(values) == 1:
        return pd.DataFrame({role: values})
    if np.ndim(values) == 2:
        return pd.DataFrame(values, columns=getattr(values, "columns", None))
    raise ValueError(f"{role} must hold a value for each person, such as a column of a DataFrame.")


def _aligned(table: pd.DataFrame, index: pd.Index, role: str, labelled: bool) -> pd.DataFrame:
    """Line rows up with ``index``: by label if they have labels, and otherwise by position."""
    if len(table) != len(index):
        raise ValueError(f"{role} has {len(table):,} rows, but the sample has {len(index):,}.")
    if not labelled or table.index.equals(index):
        return table.set_axis(index)
    if index.is_unique and table.index.is_unique and index.isin(table.index).all():
        return table.reindex(index)
    raise ValueError(
        f"The index of {role} differs from that of X, so their rows cannot be lined up. Give them "
        f"the same index, or pass {role} as an array to go by position."
    )


def read_columns(values: pd.DataFrame | ArrayLike, index: pd.Index, role: str) -> pd.DataFrame:
    """Any columns, lined up with ``index``."""
    labelled = isinstance(values, pd.Series | pd.DataFrame)
    return _aligned(as_table(values, role), index, role, labelled)


def one_column(values: ArrayLike, index: pd.Index, role: str) -> pd.Series:
    """A value for each person, lined up with ``index``."""
    table = read_columns(values, index, role)
    if table.shape[1] != 1:
        raise ValueError(f"{role} must be one column, but has {table.shape[1]}.")
    return table.iloc[:, 0]


def read_numbers(values: pd.DataFrame | ArrayLike, index: pd.Index, role: str) -> pd.DataFrame:
    """Columns of numbers, lined up with ``index``."""
    table = read_columns(values, index, role)
    if table.shape[1] == 0:
        raise ValueError(f"{role} has no columns.")
    numbers = np.column_stack([as_numbers(column) for _, column in table.items()])
    return pd.DataFrame(numbers, columns=table.columns)
