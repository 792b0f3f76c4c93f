"""Categories that hold people of one group only."""

import numpy as np

from riverside.estimators.inputs.encoding import encode, find_levels
from riverside.estimators.inputs.linear import Bools
from riverside.estimators.inputs.sample import Sample


def lone_categories(sample: Sample) -> tuple[list[str], Bools]:
    """The categories that hold the sample's treated and nobody else, and who is in any of them.

    Every level is tried. The one that has no dummy would otherwise show as all the others.
    """
    own, other = sample.by_pattern(sample.treated) > 0, sample.by_pattern(~sample.treated) > 0
    rows = sample.table.iloc[sample.example]
    names, alone = [], np.zeros(len(rows), dtype=bool)
    levels = find_levels(sample.table)
    numbers = {str(name) for name in rows if name not in levels}
    for name, column in zip(*encode(rows, levels, every_level=True), strict=True):
        if not ((column == 0) | (column == 1)).all():
            continue
        for members in (column == 1, column == 0)[: 1 + (name in numbers)]:
            if (members & own).any() and not (members & other).any():
                names.append(name)
                alone |= members
    return names, alone[sample.pattern] & sample.treated


def beyond_range(sample: Sample) -> list[str]:
    """The terms on which all of one group lie above all of the other."""
    own, other = (
        sample.matrix[sample.by_pattern(arm) > 0, 1:] for arm in (sample.treated, ~sample.treated)
    )
    apart = (own.min(axis=0) > other.max(axis=0)) | (own.max(axis=0) < other.min(axis=0))
    return [term for term, is_apart in zip(sample.terms, apart, strict=True) if is_apart]
