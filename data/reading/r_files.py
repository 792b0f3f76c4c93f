"""R's ``.rds`` and ``.RData`` files, through rdata, which runs none of their code."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from riverside.data.checks import examples
from riverside.data.reading.dates import after
from riverside.data.reading.value_labels import LABELS

type Attributes = Mapping[str, Any]


class _Labelled(NamedTuple):
    codes: Any
    labels: dict[Any, str]


def read_r(path: Path, name: str | None) -> pd.DataFrame:
    """The file's data frame, or the one with this name, with any value labels in ``attrs``."""
    import rdata

    classes: Any = {
        "data.frame": _frame,
        "factor": _factor,
        "ordered": lambda codes, of: _Labelled(codes, dict(enumerate(map(str, of["levels"]), 1))),
        "haven_labelled": _haven,
        "labelled": _haven,
        "Date": lambda days, _: after("1970-01-01", 86_400 * _floats(days)),
        "POSIXct": lambda seconds, _: after("1970-01-01", _floats(seconds)),
        "integer64": _integer64,
    }
    # It warns of each class that it passes over, such as a tibble's on the way to data.frame.
    with warnings.catch_warnings(action="ignore"):
        found = rdata.read_rds(path, constructor_dict=classes, default_encoding="utf-8")
    objects = found if isinstance(found, dict) else {"": found}
    frames = {str(key): value for key, value in objects.items() if isinstance(value, pd.DataFrame)}
    if not frames:
        raise ValueError("it holds no data frame.")
    if name is None and len(frames) == 1:
        return next(iter(frames.values()))
    if name not in frames:
        raise ValueError(
            f"it holds the data frames {examples(frames, 20)}. "
            "Name one (sheet, or --sheet on the command line)."
        )
    return frames[name]


def _frame(columns: Mapping[str, Any], _: Attributes) -> pd.DataFrame:
    """A matrix or a list inside a data frame is not one column, and is left out."""
    plain, labels = {}, {}
    for name, values in columns.items():
        if isinstance(values, _Labelled):
            values, labels[str(name)] = values
        if getattr(values, "ndim", None) == 1:
            numbers = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
            plain[str(name)] = _floats(values) if numbers else values
    table = pd.DataFrame(plain)
    table.attrs[LABELS] = labels
    return table


def _floats(values: Any) -> np.ndarray:
    """R's missing integer is a mask, and its missing real a NaN that NumPy would warn of."""
    floats = np.ma.filled(np.ma.asarray(values).astype(float), np.nan)
    return np.where(np.isnan(floats), np.nan, floats)


def _factor(codes: Any, of: Attributes) -> np.ndarray:
    return np.array([None, *of["levels"]], dtype=object)[np.ma.filled(codes, 0)]


def _haven(codes: Any, of: Attributes) -> Any:
    """A column that haven read from Stata or SPSS, whose declared missing codes are missing."""
    if "na_values" in of or "na_range" in of:
        low, high = of.get("na_range", (np.nan, np.nan))
        values = _floats(codes)
        gone = np.isin(values, of.get("na_values", [])) | ((values >= low) & (values <= high))
        codes = np.where(gone, np.nan, values)
    if not hasattr(of.get("labels"), "coords"):  # a named vector comes as a DataArray
        return codes
    named = of["labels"]
    words = map(str, named[named.dims[0]].to_numpy())
    return _Labelled(codes, dict(zip(named.to_numpy().tolist(), words, strict=True)))


def _integer64(bits: np.ndarray, _: Attributes) -> Any:
    """bit64 keeps an integer in the bits of a real, and the least integer for a missing one."""
    whole = np.asarray(bits, dtype=float).view(np.int64)
    return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
