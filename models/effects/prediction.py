"""Beyond the fitted sites: fresh coefficients, extrapolation, and what groups of sites share."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from riverside.models.effects.summaries import interval
from riverside.models.family import Family
from riverside.models.inputs.roles import Encoding
from riverside.models.inputs.scaling import Scaling, standardiser, uncentre
from riverside.models.inputs.trial import Trial
from riverside.models.samplers.site_draws import SiteDraws, evenly, flat
from riverside.runtime.memory import require_memory

MAX_REPLICATED = 250_000_000  # values, or 2 GB


def require_hierarchy(pooling: str) -> None:
    if pooling == "none":
        raise ValueError(
            "A fit with pooling='none' says nothing about other sites. Use partial pooling; "
            "prior=Wishart(smoothing=1e-4) keeps the sites' own estimates."
        )


def new_sites(
    pooling: str,
    posterior: xr.Dataset,
    scaling: Scaling,
    z: np.ndarray,
    rng: np.random.Generator,
) -> SiteDraws:
    """Equation (2) for sites with covariates z: beta ~ N(gamma' z, Sigma), afresh at each draw.

    What the covariates cannot tell about a site, such as its treated share and its scale,
    is taken from a fitted site picked at random.
    """
    require_hierarchy(pooling)
    fitted = SiteDraws.from_posterior(posterior, scaling.varies)
    D, J, M = fitted.beta.shape
    what = f"{D:,} draws for {len(z):,} new sites"
    require_memory(4 * 8 * D * len(z) * M, what, "Predict fewer sites at a time.")
    draw, donor = np.arange(D)[:, None], rng.integers(J, size=(D, len(z)))
    shift = None if fitted.shift is None else fitted.shift[draw, donor]
    new = replace(fitted, sigma=fitted.sigma[draw, donor], shift=shift)
    if pooling == "complete":
        return replace(new, beta=fitted.beta[draw, donor])

    q, gamma = z.shape[1], flat(posterior["gamma"])
    z_std = np.broadcast_to(z @ scaling.z_map[:q, :q], (D, len(z), q))
    z_std = np.dstack([z_std, *(values[donor] for values in scaling.derived.values())])
    # The root is taken in standardised units, where Sigma is well conditioned.
    to_std = np.linalg.inv(scaling.beta_map)
    values, vectors = np.linalg.eigh(to_std.T @ flat(posterior["Sigma"]) @ to_std)
    root = vectors * np.sqrt(values.clip(0))[:, None, :] @ vectors.mT
    offset = rng.standard_normal((D, len(z), M)) @ root @ scaling.beta_map
    offset *= scaling.site_scale[donor, None]
    beta = z_std @ np.linalg.inv(scaling.z_map) @ gamma + offset
    # The hierarchy is over coefficients whose shared terms are centred.
    centring = scaling.beta_shift(_standardised_shared(fitted, scaling))
    return replace(new, beta=uncentre(beta - centring, scaling.site_share[donor]) + centring)


def _standardised_shared(draws: SiteDraws, scaling: Scaling) -> np.ndarray:
    if draws.shared is None:
        return np.zeros((len(draws.beta), 0))
    return draws.shared / np.diag(scaling.shared_map)


def outside(pooling: str, encoding: Encoding, fitted: np.ndarray, new: np.ndarray) -> list[str]:
    """`beyond_range`, for a model that uses its site covariates."""
    if pooling != "partial":
        return [""] * len(new)
    return beyond_range(encoding.site_terms.names[1:], fitted, new)


def beyond_range(covariates: list[str], fitted: np.ndarray, new: np.ndarray) -> list[str]:
    """For each new site, the covariates beyond the fitted sites' range; or "in combination" if
    each is within range, but together they lie further out than any fitted site's."""
    if not covariates:
        return [""] * len(new)
    names, slack = np.array(covariates), 1e-9 * np.ptp(fitted, axis=0)
    beyond = (new < fitted.min(axis=0) - slack) | (new > fitted.max(axis=0) + slack)
    old, fresh = ((x - fitted.mean(axis=0)) / fitted.std(axis=0) for x in (fitted, new))
    metric = np.linalg.inv(old.T @ old)
    far = np.vecdot(fresh @ metric, fresh) > np.vecdot(old @ metric, old).max() + 1e-9
    return [
        ", ".join(names[each]) or ("in combination" if together else "")
        for each, together in zip(beyond, far, strict=True)
    ]


def group_r2(
    beta: xr.DataArray, covariates: np.ndarray, scaling: Scaling, groups: pd.Series, level: float
) -> pd.DataFrame:
    """At each draw, regress the site coefficients on the site covariates, with and without group
    dummies. The adjusted R² is the share of residual variance that the dummies remove."""
    z = np.column_stack([np.ones(len(groups)), covariates[:, np.ptp(covariates, axis=0) > 0]])
    # The treated share is a site term too, and is often set by county.
    z = np.column_stack([z @ standardiser(z), *scaling.derived.values()])
    # Standardised, so that the constants refer to an average person, not to one aged zero.
    draws = flat(beta) @ np.linalg.inv(scaling.beta_map)
    variances, spare = [], []
    for x in (z, np.hstack([z, pd.get_dummies(groups, dtype=float)])):
        spare.append(len(z) - np.linalg.matrix_rank(x))
        residual = draws - x @ (np.linalg.pinv(x, rtol=1e-10) @ draws)
        variances.append((residual**2).sum(axis=1) / max(spare[-1], 1))
    if not 0 < spare[1] < spare[0]:
        raise ValueError(
            f"{groups.nunique()} groups of {len(z)} sites, with {z.shape[1] - 1} site covariates, "
            "leave nothing to compare. There must be several groups, and more sites than groups "
            "and covariates together."
        )
    r2 = 1 - variances[1] / variances[0]
    lower, upper = interval(r2, level)
    columns = {"adjusted_r2": r2.mean(axis=0), "lower": lower, "upper": upper}
    return pd.DataFrame(columns, beta.indexes["term"])


def replicate(
    family: Family,
    posterior: xr.Dataset,
    scaling: Scaling,
    trial: Trial,
    draws: int,
    rng: np.random.Generator,
) -> xr.Dataset:
    """The outcome of every row, simulated from some draws of each chain."""
    if draws < 1:
        raise ValueError(f"draws must be positive, not {draws}.")
    posterior = posterior.isel(draw=evenly(posterior.sizes["draw"], draws))
    chosen, n = SiteDraws.from_posterior(posterior, scaling.varies), len(trial.y)
    if len(chosen.beta) * n > MAX_REPLICATED:
        most = MAX_REPLICATED // (n * posterior.sizes["chain"])
        raise ValueError(
            f"{draws:,} draws of {n:,} rows would pass 2 GB. Ask for at most {most:,}."
        )
    require_memory(16 * len(chosen.beta) * n, f"{draws:,} draws of {n:,} rows", "Ask for fewer.")
    y = np.empty((len(chosen.beta), n))
    for j, arm, rows in trial.cells():
        outcomes = family.simulate(trial.c[rows], trial.unit[rows], chosen.at(j), arm, rng)
        y[:, trial.position[rows]] = outcomes
    sample = posterior["average_effect"]
    variables = {"y": (("chain", "draw", "row"), y.reshape(*sample.shape, n))}
    return xr.Dataset(variables, {**sample.coords, "row": np.arange(n)})


def site_covariate_draws(
    family: Family, posterior: xr.Dataset, scaling: Scaling, count: int, terms: int
) -> np.ndarray:
    """(D, count) the slope of the effect on each site covariate, in the user's units of both.

    It is taken at an average site and for the average person, over one SD of the covariate.
    """
    person, sites = np.linalg.inv(scaling.c_map)[:1, :terms], np.linalg.inv(scaling.z_map)
    gamma, fitted = flat(posterior["gamma"]), SiteDraws.from_posterior(posterior, scaling.varies)

    def effect(z: np.ndarray) -> np.ndarray:
        site = replace(fitted, beta=(z @ gamma)[:, None]).at(0)
        return family.mean_outcome(person, np.ones(1), site) @ [-1, 1]

    slopes = [
        (effect(sites[0] + sites[k] / 2) - effect(sites[0] - sites[k] / 2)) / sites[k, k]
        for k in range(1, 1 + count)
    ]
    return np.reshape(slopes, (count, len(gamma))).T
