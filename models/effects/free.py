"""The free variables of the declared model, worked back from the draws in the user's units.

PyMC draws from its prior any free variable that a posterior lacks. These undo `declare.py`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from riverside.models.inputs.scaling import Scaling, positions, uncentre
from riverside.models.priors import LKJ, Wishart

# The ``role`` of a variable that is never saved; and of one from a user's own model, which may have
# a value for each person.
FREE, ADDED = "free", "added"


def role_of(variable: xr.DataArray) -> str:
    return variable.attrs.get("role", "")


def as_free(values: dict[str, np.ndarray]) -> dict[str, Any]:
    """Variables whose dimensions are named as PyMC names them."""
    return {
        name: (
            ("chain", "draw", *(f"{name}_dim_{i}" for i in range(x.ndim - 2))),
            x,
            {"role": FREE},
        )
        for name, x in values.items()
    }


def free_coefficients(
    posterior: xr.Dataset,
    scaling: Scaling,
    covariates: np.ndarray,
    prior: LKJ | Wishart,
    pooling: str,
    prefixes: Sequence[str],
) -> dict[str, np.ndarray]:
    """Those behind beta and the shared coefficients, for each part of the model."""
    to_std, shared = np.linalg.inv(scaling.beta_map), np.zeros((*posterior["beta"].shape[:2], 0))
    if "shared" in posterior:
        shared = posterior["shared"].to_numpy() / np.diag(scaling.shared_map)
    shift, found = scaling.beta_shift(shared), dict[str, np.ndarray]()
    beta = posterior["beta"].to_numpy()[:, :, : 1 if pooling == "complete" else None] - shift
    beta = beta @ to_std
    if pooling == "partial":
        q = 1 + covariates.shape[1]
        z = np.column_stack([np.ones(len(covariates)), covariates]) @ scaling.z_map[:q, :q]
        z = np.column_stack([z, *scaling.derived.values()])
        gamma = posterior["gamma"].to_numpy() - np.eye(z.shape[1], 1) * shift
        gamma = np.linalg.inv(scaling.z_map) @ gamma @ to_std
        Sigma = to_std.T @ posterior["Sigma"].to_numpy() @ to_std
        offset = (uncentre(beta, -scaling.site_share) - z @ gamma) / scaling.site_scale[:, None]
    places = (positions(x.shape[-1], len(prefixes)) for x in (beta, shared))
    for prefix, own, common in zip(prefixes, *places, strict=True):
        part = {"shared_std": shared[..., common]} if len(common) else {}
        if pooling == "partial":
            part |= _hierarchy(
                prior, gamma[..., own], Sigma[..., own[:, None], own], offset[..., own]
            )
        else:
            part["beta_std"] = beta[..., own]
        found |= {prefix + name: values for name, values in part.items()}
    return found


def _hierarchy(
    prior: LKJ | Wishart, gamma: np.ndarray, Sigma: np.ndarray, offset: np.ndarray
) -> dict[str, np.ndarray]:
    # Rounding in the user's units may have left Sigma short of positive definite.
    values, vectors = np.linalg.eigh(Sigma)
    Sigma = vectors * np.maximum(values, 1e-12 * values[..., -1:])[..., None, :] @ vectors.mT
    M = Sigma.shape[-1]
    if isinstance(prior, Wishart):
        precision = np.linalg.inv(Sigma)
        root = np.linalg.cholesky(precision)
        return {
            "precision_std": precision,
            "gamma_draws": gamma @ root,
            "site_draws": offset @ root,
        }
    L = np.linalg.cholesky(Sigma)
    rest, below = np.sqrt((L[..., ::-1] ** 2).cumsum(axis=-1))[..., ::-1], np.tril_indices(M, -1)
    return {
        "tau_std": rest[..., 0],
        "partial_correlations": (1 + L[..., *below] / rest[..., *below]) / 2,
        "gamma_std": gamma,
        "site_draws": offset @ np.linalg.inv(L).mT,
    }
