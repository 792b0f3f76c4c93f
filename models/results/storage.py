"""Writing a fit as one netCDF file. `loading.py` reads it back.

The file is the fit's DataTree. Its root carries a format version, the model and its settings as
JSON, and a checksum. Nothing in it is pickled.
"""

import hashlib
import json
import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.inputs.records import Records
from riverside.runtime.atomic import replacing

if TYPE_CHECKING:
    from riverside.models.results.fit import Fit

FORMAT = 2
# Every other group, the user's own included, may have a value for each person.
IMPERSONAL = ("posterior", "sample_stats", "constant_data", "predictions")


def save_fit(fit: "Fit", path: str | os.PathLike[str], records: Records | None) -> None:
    groups = groups_of(fit.idata, personal=records is not None)
    columns = []
    if records is not None:
        table = _needed_columns(fit, records)
        columns = list(table)
        # Numbered, because netCDF forbids some characters in names.
        groups["records"] = xr.Dataset(
            {f"column_{i}": ("row", _plain(table[name])) for i, name in enumerate(columns)}
        )
    description = {
        "model": {"class": type(fit.model).__name__, **asdict(fit.model)},
        "prior": type(fit.model.prior).__name__,
        "encoding": asdict(fit.encoding),
        "scaling": asdict(fit.scaling),
        "settings": asdict(fit.settings),
        "fingerprint": fit.fingerprint,
        "columns": columns,
    }
    write(path, groups, description)


def groups_of(idata: xr.DataTree, personal: bool = False) -> dict[str, xr.Dataset]:
    return {
        name: node.to_dataset()
        for name, node in idata.children.items()
        if personal or name in IMPERSONAL
    }


def write(
    path: str | os.PathLike[str], groups: dict[str, xr.Dataset], description: dict[str, Any]
) -> None:
    tree = xr.DataTree.from_dict(groups)
    text = json.dumps(description, default=lambda value: value.tolist())
    tree.attrs = {"riverside_format": FORMAT, "riverside_fit": text}
    tree.attrs["riverside_checksum"] = checksum(tree)
    with replacing(path) as draft:
        tree.to_netcdf(draft, engine="h5netcdf")


def checksum(tree: xr.DataTree) -> str:
    """A digest of what results are computed from; netCDF itself would not notice a changed byte."""
    digest = hashlib.sha256(tree.attrs["riverside_fit"].encode())
    for group in ("posterior", "sample_stats", "constant_data", "records"):
        variables = tree[group].variables if group in tree.children else {}
        for name in sorted(variables, key=str):
            values = variables[name].to_numpy()
            if values.dtype.kind in "biuf":
                digest.update(np.ascontiguousarray(values, dtype="<f8").tobytes())
            else:
                digest.update(json.dumps(values.tolist()).encode())
    return digest.hexdigest()


def _needed_columns(fit: "Fit", records: Records) -> pd.DataFrame:
    """The model's columns, and those that group its sites. Other personal columns stay out."""
    table, used = records.table, fit.model.roles.columns
    table = table.loc[:, ~table.columns.duplicated(keep=False)].reset_index(drop=True)
    others = [name for name in table if isinstance(name, str) and name not in used]
    site = records.trial.site[np.argsort(records.trial.position)]
    grouping = [
        name
        for name in others
        if table[name].notna().all()
        and (table[name].astype(str).groupby(site).nunique() == 1).all()
    ]
    return table[used + grouping]


def _plain(column: pd.Series) -> np.ndarray:
    values = np.asarray(column)
    return values if values.dtype.kind in "biuf" else column.astype(str).to_numpy(dtype=object)
