"""Tables and columns of other libraries, such as polars, as pandas objects."""

from typing import Any

import numpy as np
import pandas as pd


def as_pandas(values: Any) -> Any:
    """A frame or a series of polars or Arrow, in pandas. Anything else is returned as it is."""
    if values is None or isinstance(values, pd.DataFrame | pd.Series | np.ndarray):
        return values
    import narwhals

    wrapped = narwhals.from_native(values, pass_through=True, allow_series=True)
    if wrapped is values:
        return values
    return (wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped).to_pandas()
