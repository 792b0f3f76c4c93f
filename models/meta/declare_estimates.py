"""The pooling of estimates as PyMC sees it. The tests hold the exact draws to this model."""

import numpy as np
import pymc as pm

from riverside.models.meta.normal_hierarchy import GAMMA_SD, NormalHierarchy
from riverside.runtime.quiet import settle_pytensor

settle_pytensor()


def declare_estimates(problem: NormalHierarchy, coords: dict[str, list]) -> pm.Model:
    """Variables ending in ``_std`` are in standardised units, and the others in the user's."""
    seen, scale = problem.seen, problem.scale
    with pm.Model(coords=coords) as model:
        tau = pm.HalfNormal("tau_std", problem.tau_scale)
        gamma = pm.Normal("gamma_std", 0, GAMMA_SD, dims="site_term")
        theta = problem.z @ gamma + tau * pm.Normal("site_draws", dims="site")
        pm.Normal("estimate_std", theta[seen], problem.s[seen], observed=problem.y[seen])

        constant = np.eye(len(problem.z_map))[0]
        gamma = problem.centre * constant + scale * problem.z_map @ gamma
        pm.Deterministic("gamma", gamma, dims="site_term")
        pm.Deterministic("tau", scale * tau)
        pm.Deterministic("site_effect", problem.centre + scale * theta, dims="site")
    return model
