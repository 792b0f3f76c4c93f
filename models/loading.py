"""Reading a fit that `storage.py` wrote."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.inputs.formula import Terms, columns_in
from riverside.models.inputs.roles import Encoding
from riverside.models.inputs.scaling import SHARE, Scaling
from riverside.models.linear import HierarchicalLinear
from riverside.models.meta.pooled_estimates import PooledEstimates, Pooling
from riverside.models.model import HierarchicalModel
from riverside.models.priors import LKJ, Wishart
from riverside.models.probit import HierarchicalProbit
from riverside.models.results.fit import Fit
from riverside.models.results.storage import FORMAT, checksum
from riverside.models.results.withheld_fit import WithheldFit
from riverside.models.samplers.sampling import Sampling
from riverside.models.tobit import HierarchicalTobit
from riverside.models.two_part import HierarchicalTwoPart

LARGE_ARM = 30  # from which a site's own standard error needs no steadying


class _UnknownClass(Exception):
    pass


def load_fit(
    path: str | os.PathLike[str], data: pd.DataFrame | None = None
) -> Fit | PooledEstimates:
    """Open a file that `Fit.save` or `PooledEstimates.save` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : path
        The netCDF file.
    data : DataFrame, optional
        The data that were fitted, if the file was saved without them and you want the methods that
        need people's rows. They are checked against the file's fingerprint. If the file withholds
        small sites, the model is fitted to them again, with its own settings and seed.
    """
    file = Path(path)
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {str(file)!r}.")
    try:
        tree = xr.load_datatree(file, engine="h5netcdf")
    except Exception as error:  # HDF5 reports damage through many types
        raise ValueError(f"{file.name} is damaged, or is not a netCDF file: {error}") from None
    version = tree.attrs.get("riverside_format")
    if not isinstance(version, int | np.integer):
        raise ValueError(f"{file.name} is a netCDF file, but not a fit that riverside saved.")
    if version > FORMAT:
        raise ValueError(
            f"{file.name} has format {version}, from a newer riverside. This one reads up to "
            f"format {FORMAT}: upgrade it."
        )
    try:
        if checksum(tree) != tree.attrs["riverside_checksum"]:
            raise ValueError("its contents do not match their checksum.")
        fit, stored = _rebuild(tree)
    except _UnknownClass as name:
        raise ValueError(
            f"{file.name} was fitted with the class {str(name)!r}, which is not one of "
            "riverside's. Define or import that class, then load the file."
        ) from None
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{file.name} is damaged or was edited: {error}") from None
    if isinstance(fit, PooledEstimates):
        if data is not None:
            raise ValueError(f"data= does not apply: {file.name} pools estimates, not people.")
        return fit
    data = stored if data is None else data
    if data is None:
        return fit
    if isinstance(fit, WithheldFit):
        return fit.fitted_again(data)
    return replace(fit, records=fit.rows(data))


def _rebuild(tree: xr.DataTree) -> tuple[Fit | PooledEstimates, pd.DataFrame | None]:
    saved = json.loads(tree.attrs["riverside_fit"])
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    if "pooling" in saved:
        terms, pooling = _terms(saved["terms"]), Pooling(**saved["pooling"])
        return PooledEstimates(xr.DataTree.from_dict(groups), terms, pooling), None
    prior = _class_named(saved["prior"], [LKJ, Wishart])(**saved["model"]["prior"])
    arguments = saved["model"] | {"prior": prior}
    ours = [
        HierarchicalTobit,
        HierarchicalLinear,
        HierarchicalProbit,
        HierarchicalTwoPart,
        HierarchicalModel,
    ]
    model = _class_named(arguments.pop("class"), ours)(**arguments)
    encoding = Encoding(**{name: _terms(terms) for name, terms in saved["encoding"].items()})
    if tree.attrs["riverside_format"] < 3:
        _upgrade_to_3(saved["scaling"], groups)
    if tree.attrs["riverside_format"] < 4:  # every term varied
        saved["scaling"]["varies"] = [True] * len(encoding.terms.names)
        groups["posterior"] = _with_own_dims(groups["posterior"])
    maps = {
        name: np.array(saved["scaling"][name])
        for name in ("c_map", "z_map", "site_scale", "site_share", "varies")
    }
    derived = {name: np.array(values) for name, values in saved["scaling"]["derived"].items()}
    scaling = Scaling(**saved["scaling"] | maps | {"derived": derived})
    stored = None
    if "records" in groups:
        records = groups.pop("records")
        stored = pd.DataFrame({c: records[f"column_{i}"] for i, c in enumerate(saved["columns"])})
    idata, settings = xr.DataTree.from_dict(groups), Sampling(**saved["settings"])
    kind = WithheldFit if "withheld" in groups else Fit
    fit = kind(model, idata, encoding, scaling, settings, saved["fingerprint"])
    if not fit.changed:
        fit = replace(fit, idata=model.with_free_variables(idata, scaling))
    return fit, stored


def _with_own_dims(posterior: xr.Dataset) -> xr.Dataset:
    """Before format 4, gamma, tau and Sigma shared beta's dimension of terms."""
    names = [name for name in ("gamma", "tau", "Sigma") if name in posterior]
    new = {name: "gamma_term" if name == "gamma" else "tau_term" for name in names}
    return posterior.assign({name: posterior[name].rename(term=dim) for name, dim in new.items()})


def _upgrade_to_3(scaling: dict[str, Any], groups: dict[str, xr.Dataset]) -> None:
    """Earlier fits had no clusters, blocks or weights, and one scale for all sites."""
    facts, shares = groups["constant_data"], scaling.pop("shares")
    scaling["derived"] = {SHARE: shares} if shares else {}
    scaling["site_scale"] = np.ones(facts.sizes["site"])
    scaling["site_share"] = np.zeros(facts.sizes["site"])
    people, fewer = facts["people"].sum("arm"), facts["people"].min("arm")
    own, typical = facts["experimental_se"], facts["experimental_typical_se"]
    groups["constant_data"] = facts.assign(
        population=people,
        compared=people.where(fewer > 0, 0),
        assigned_sites=0,
        experimental_steady_se=own.where(fewer >= LARGE_ARM, np.fmax(own, typical)),
        experimental_freedom=xr.full_like(own, np.inf),
        experimental_average_freedom=np.inf,
    )


def _class_named(name: str, kinds: list[Any]) -> type:
    """One of these classes, or a subclass that the caller has defined. Nothing is imported."""
    for kind in kinds:
        if kind.__name__ == name:
            return kind
    # The latest first, since running a notebook's cell again defines its class again.
    if subclasses := [sub for kind in kinds for sub in reversed(kind.__subclasses__())]:
        return _class_named(name, subclasses)
    raise _UnknownClass(name)


def _terms(saved: dict[str, Any]) -> Terms:
    columns_in(saved["right"])  # refuses a formula that holds more than columns and arithmetic
    return Terms(**saved | {"transforms": _with_integer_keys(saved["transforms"])})


def _with_integer_keys(value: Any) -> Any:
    """JSON turns the integer keys in poly()'s state into text."""
    if not isinstance(value, dict):
        return value
    return {int(k) if k.isdecimal() else k: _with_integer_keys(v) for k, v in value.items()}
