"""Sampling a declared model with PyMC, and telling whether some draws are that model's."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from riverside.models.samplers.nuts import STATS
from riverside.models.samplers.sampling import Sampling
from riverside.models.samplers.site_draws import evenly, flat
from riverside.runtime.compiled import fewer_collections

if TYPE_CHECKING:
    import pymc as pm

TARGET_ACCEPT = 0.9
TESTED = 5  # draws at which two log densities are compared


@fewer_collections()
def sample_declared(model: "pm.Model", settings: Sampling) -> xr.DataTree:
    import pymc as pm

    idata = pm.sample(
        settings.draws,
        tune=settings.tune,
        chains=settings.chains,
        cores=settings.threads,
        random_seed=settings.seed,
        nuts_sampler="nutpie",
        nuts={"target_accept": settings.target_accept or TARGET_ACCEPT},
        quiet=not settings.progress,
        model=model,
    )
    if (
        idata["posterior"]["beta"].isnull().any()
        or idata["posterior"].sizes["draw"] < settings.draws
    ):
        raise KeyboardInterrupt  # which nutpie swallows, to return a short trace
    return idata


def statistics(idata: xr.DataTree) -> dict[str, np.ndarray]:
    """Those of the sampler that a fit keeps, under ArviZ's names."""
    found = idata["sample_stats"].data_vars if "sample_stats" in idata.children else {}
    names = {name: name for name in STATS.values()} | STATS
    return {ours: found[theirs].to_numpy() for theirs, ours in names.items() if theirs in found}


def drawn_from(model: "pm.Model", idata: xr.DataTree) -> bool:
    """Whether the log density that the sampler recorded is this model's, up to a constant."""
    import pytensor
    from pytensor.graph import graph_replace

    posterior, recorded = idata["posterior"].to_dataset(), statistics(idata).get("lp")
    if recorded is None or any(rv.name not in posterior for rv in model.free_RVs):
        return False
    inputs, values = [rv.type() for rv in model.free_RVs], {}
    for rv, value in zip(model.free_RVs, inputs, strict=True):
        transform = model.rvs_to_transforms[rv]
        free = value if transform is None else transform.forward(value, *rv.owner.inputs)
        values[model.rvs_to_values[rv]] = free
    logp = graph_replace(model.logp(), values)
    function = pytensor.function(inputs, logp, mode="FAST_COMPILE")
    chosen = evenly(recorded.size, TESTED)
    points = zip(*(flat(posterior[rv.name])[chosen] for rv in model.free_RVs), strict=True)
    gaps = recorded.ravel()[chosen] - [function(*point) for point in points]
    return bool(np.ptp(gaps) < 1e-3)
