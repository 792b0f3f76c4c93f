"""Taking the draws of a model that the user sampled with PyMC."""

import xarray as xr

from riverside.models.declare import SEAL, Declaration
from riverside.models.effects.free import ADDED, FREE
from riverside.models.effects.posterior import DIMS, SAMPLE
from riverside.models.samplers.declared import drawn_from


def adopt(pieces: Declaration, idata: xr.DataTree) -> tuple[xr.Dataset, bool]:
    """The posterior with each variable's role, and whether its model differs from the built one."""
    if not isinstance(idata, xr.DataTree) or "posterior" not in idata.children:
        raise ValueError("from_pymc needs what pm.sample returns, which has a posterior group.")
    facts = idata["constant_data"].data_vars if "constant_data" in idata.children else {}
    if SEAL not in facts:
        raise ValueError(
            "These draws are not of this family's likelihood, so it cannot give their effects. "
            "Declare the outcome with build() or declaration().outcome(). For a likelihood of "
            "your own, subclass HierarchicalGLM."
        )
    if facts[SEAL].item() != pieces.seal:
        raise ValueError(
            "These draws come from other data or other settings. Call from_pymc on the model that "
            "was built, with the same data."
        )
    posterior, built = idata["posterior"].to_dataset(), pieces.model()
    ours = {variable.name for variable in built.deterministics}
    changed = not drawn_from(built, idata)
    needed = ours - {"gamma", "tau", "Sigma"} if changed else ours
    if missing := sorted(needed - set(posterior)):
        raise ValueError(f"The posterior lacks {missing}. Keep them when you sample.")
    if posterior["beta"].dims != (*SAMPLE, *DIMS["beta"]):
        raise ValueError(f"beta must have the dims {DIMS['beta']}.")
    for name in set(posterior) - ours:
        role = FREE if name in built.named_vars and not changed else ADDED
        posterior[name] = posterior[name].assign_attrs(role=role)
    return posterior, changed
