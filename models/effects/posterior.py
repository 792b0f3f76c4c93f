"""From a sampler's standardised draws to one labelled DataTree in the user's units."""

from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from riverside.models.design.experiment import Average, experimental_estimate
from riverside.models.effects.benchmark import benchmark_shift
from riverside.models.effects.means import arm_means, more_effects
from riverside.models.family import Family
from riverside.models.inputs.roles import Encoding
from riverside.models.inputs.scaling import Scaling
from riverside.models.inputs.trial import Trial
from riverside.models.samplers.sampling import Draws, Problem, Sampling
from riverside.models.samplers.site_draws import SiteDraws, flat

SAMPLE = ("chain", "draw")
# ArviZ's summary mislabels a variable whose dimensions it has already met in another order. So a
# variable's second dimension never appears without its first.
DIMS = {
    "beta": ("site", "term"),
    "shared": ("shared_term",),
    "gamma": ("site_term", "gamma_term"),
    "tau": ("tau_term",),
    "Sigma": ("tau_term", "other_term"),
}

type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]  # their extra dimensions and draws


def coordinates(
    family: Family, trial: Trial, encoding: Encoding, treatment: str, scaling: Scaling
) -> dict[str, Any]:
    """The labels of every dimension."""
    terms = np.array(family.term_names(encoding.terms.names, treatment))
    own, site_names = np.tile(scaling.varies, 2), encoding.site_terms.names
    return {
        "site": trial.sites.tolist(),
        **dict.fromkeys(["term", "gamma_term", "tau_term", "other_term"], terms[own]),
        "shared_term": terms[~own],
        "site_term": [*site_names, *scaling.derived][: len(scaling.z_map)],
        "site_covariate": np.array(site_names[1:], dtype=str),
        "arm": ["control", "treated"],
    }


def label_draws(
    family: Family,
    trial: Trial,
    scaling: Scaling,
    posterior: xr.Dataset,
    stats: dict[str, np.ndarray],
    coords: dict[str, Any],
    settings: Sampling,
) -> xr.DataTree:
    """The `parameters` with their site effects, the sampler's statistics, and facts about sites."""
    fitted, shape = SiteDraws.from_posterior(posterior, scaling.varies), posterior["beta"].shape[:2]
    means = arm_means(family, trial, fitted, n_jobs=settings.n_jobs)
    effects = effect_variables(means, trial.population, shape)
    for name, values in more_effects(family, trial, fitted, settings.n_jobs).items():
        effects[name] = (*SAMPLE, "site"), values.reshape(*shape, -1)
    posterior = posterior.assign(effects)
    posterior = posterior[list(dict.fromkeys(["site_effect", "average_effect", *posterior]))]
    posterior.attrs = {"sampler": settings.sampler, "riverside_version": version("riverside")}
    groups = {"posterior": posterior, "constant_data": _dataset(_facts(trial), coords)}
    return xr.DataTree.from_dict(groups | sample_stats(stats, posterior))


def benchmarked(family: Family, idata: xr.DataTree) -> xr.DataTree:
    """The same draws, with site effects that add up to the experimental estimate."""
    posterior, facts = idata["posterior"].to_dataset(), idata["constant_data"].to_dataset()
    means, shape = stored_means(posterior), posterior["average_effect"].shape
    average, control = stored_average(facts), float(facts["experimental_control"])
    shift = benchmark_shift(means, facts["compared"].to_numpy(), average, control)
    means = np.clip(means + shift, *family.mean_range)
    variables = effect_variables(means, facts["compared"].to_numpy(), shape)
    variables["benchmark_shift"] = ((*SAMPLE, "site", "arm"), shift.reshape(*shape, -1, 2))
    idata = idata.copy()
    idata["posterior"] = posterior.assign(variables).assign_coords(arm=facts["arm"])
    return idata


def stored_means(posterior: xr.Dataset) -> np.ndarray:
    """(D, J, 2) the draws of each arm's mean."""
    return np.stack([flat(posterior[f"{arm}_mean"]) for arm in ("control", "treated")], -1)


def stored_average(facts: xr.Dataset) -> Average:
    """The experimental estimate, from a fit's ``constant_data``."""
    return Average(*(float(facts[f"experimental_average{x}"]) for x in ("", "_se", "_freedom")))


def _facts(trial: Trial) -> dict[str, Any]:
    """All that results need to know about the sites, so that they do not need the rows."""
    experiment = experimental_estimate(trial)
    return {
        "people": (("site", "arm"), trial.cell_size),
        "population": ("site", trial.population),
        "compared": ("site", experiment.compared),
        "assigned_sites": ((), trial.assigned_sites),
        "site_covariates": (("site", "site_covariate"), trial.z[:, 1:]),
        "experimental": ("site", experiment.effect),
        "experimental_se": ("site", experiment.std_error),
        "experimental_steady_se": ("site", experiment.steady_error),
        "experimental_freedom": ("site", experiment.steady_freedom),
        "experimental_average": ((), experiment.average.effect),
        "experimental_average_se": ((), experiment.average.std_error),
        "experimental_average_freedom": ((), experiment.average.freedom),
        "experimental_control": ((), experiment.control_mean),
    }


def sample_stats(stats: dict[str, np.ndarray], posterior: xr.Dataset) -> dict[str, xr.Dataset]:
    """The group of that name, if the sampler has statistics."""
    variables = {name: (SAMPLE, values) for name, values in stats.items()}
    return {"sample_stats": _dataset(variables, dict(posterior.coords))} if stats else {}


def parameters(
    problem: Problem, draws: Draws, sds: Variables, coords: dict[str, Any]
) -> xr.Dataset:
    """The ``sds``, beta, any shared coefficients and, under partial pooling, gamma, Sigma and the
    site-to-site SDs tau."""
    scaling, shape, sites = problem.scaling, draws.beta.shape[:2], len(coords["site"])
    beta = problem.data.coefficients(draws.beta) @ scaling.beta_map
    beta += (shift := scaling.beta_shift(draws.shared))
    found = {"beta": beta if beta.shape[2] == sites else beta.repeat(sites, axis=2)}  # if pooled
    if draws.shared.shape[-1]:
        found["shared"] = draws.shared @ scaling.shared_map
    if problem.prior.kind != "fixed":  # partial pooling
        found["gamma"] = scaling.z_map @ draws.gamma @ scaling.beta_map
        found["gamma"][..., :1, :] += shift
        found["Sigma"] = scaling.beta_map.T @ np.linalg.inv(draws.precision) @ scaling.beta_map
        found["tau"] = np.sqrt(np.linalg.diagonal(found["Sigma"]))
    variables = sds | {name: (DIMS[name], values) for name, values in found.items()}
    labelled = {name: ((*SAMPLE, *dims), values) for name, (dims, values) in variables.items()}
    return _dataset(labelled, coords | {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])})


def effect_variables(means: np.ndarray, size: np.ndarray, shape: tuple[int, ...]) -> dict[str, Any]:
    """Draws of arm means, (D, J, 2), as the variables that users read."""
    control, treated = np.moveaxis(means.reshape(*shape, -1, 2), -1, 0)
    return {
        "site_effect": ((*SAMPLE, "site"), treated - control),
        "average_effect": (SAMPLE, (treated - control) @ size / size.sum()),
        "treated_mean": ((*SAMPLE, "site"), treated),
        "control_mean": ((*SAMPLE, "site"), control),
    }


def _dataset(variables: dict[str, Any], coords: dict[Any, Any]) -> xr.Dataset:
    dataset = xr.Dataset(variables)
    return dataset.assign_coords({dim: coords[dim] for dim in dataset.dims})
