"""Writing a fit as one netCDF file. `loading.py` reads it back.

The file is the fit's DataTree. Its root carries a format version, the model and its settings as
JSON, and a checksum. Nothing in it is pickled.
"""

import hashlib
import io
import json
import os
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.effects.free import ADDED, FREE, role_of
from riverside.runtime.atomic import replacing

FORMAT = 4
# Every other group, the user's own included, may have a value for each person.
IMPERSONAL = ("posterior", "sample_stats", "constant_data", "predictions", "withheld")


def records_group(table: pd.DataFrame) -> xr.Dataset:
    """People's rows. The columns are numbered, because netCDF forbids some characters in names."""
    return xr.Dataset({f"column_{i}": ("row", _plain(table[name])) for i, name in enumerate(table)})


def groups_of(idata: xr.DataTree, personal: bool = False) -> dict[str, xr.Dataset]:
    groups = {
        name: node.to_dataset()
        for name, node in idata.children.items()
        if personal or name in IMPERSONAL
    }
    left_out, posterior = {FREE} if personal else {FREE, ADDED}, groups["posterior"]
    if dropped := [name for name, values in posterior.items() if role_of(values) in left_out]:
        groups["posterior"] = posterior[[name for name in posterior if name not in dropped]]
    return groups


def write(
    path: str | os.PathLike[str],
    groups: dict[str, xr.Dataset],
    description: dict[str, Any],
    private: bool = False,
) -> None:
    tree = xr.DataTree.from_dict(groups)
    text = json.dumps(description, default=lambda value: value.tolist())
    tree.attrs = {"riverside_format": FORMAT, "riverside_fit": text}
    tree.attrs["riverside_checksum"] = checksum(tree)
    # Made in memory, because HDF5 crashes the process if its own write fails.
    tree.to_netcdf(content := io.BytesIO(), engine="h5netcdf")
    with replacing(path, private) as draft:
        draft.write_bytes(content.getvalue())


def checksum(tree: xr.DataTree) -> str:
    """A digest of what results are computed from; netCDF itself would not notice a changed byte."""
    digest = hashlib.sha256(tree.attrs["riverside_fit"].encode())
    for group in ("posterior", "sample_stats", "constant_data", "records", "withheld"):
        variables = tree[group].variables if group in tree.children else {}
        for name in sorted(variables, key=str):
            values = variables[name].to_numpy()
            if values.dtype.kind in "biuf":
                digest.update(np.ascontiguousarray(values, dtype="<f8").tobytes())
            else:
                digest.update(json.dumps(values.tolist()).encode())
    return digest.hexdigest()


def _plain(column: pd.Series) -> np.ndarray:
    values = np.asarray(column)
    return values if values.dtype.kind in "biuf" else column.astype(str).to_numpy(dtype=object)
