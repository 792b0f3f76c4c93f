"""From either sampler's standardised draws to one labelled DataTree in the user's units."""

from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from riverside.models.design.experiment import Average, experimental_estimate
from riverside.models.effects.benchmark import benchmark_shift
from riverside.models.effects.means import arm_means
from riverside.models.family import Family
from riverside.models.inputs.roles import Encoding
from riverside.models.inputs.scaling import Scaling
from riverside.models.inputs.trial import Trial
from riverside.models.samplers.sampling import Draws, Problem, Sampling
from riverside.models.samplers.site_draws import SiteDraws, flat
from riverside.runtime.seeds import Stream, generator

SAMPLE = ("chain", "draw")


def coordinates(
    trial: Trial, encoding: Encoding, treatment: str, scaling: Scaling
) -> dict[str, Any]:
    """The labels of every dimension."""
    names, site_names = encoding.terms.names, encoding.site_terms.names
    terms = np.array([*names, treatment, *(f"{treatment}:{name}" for name in names[1:])])
    own = np.tile(scaling.varies, 2)
    return {
        "site": trial.sites.tolist(),
        "term": terms[own],
        "other_term": terms[own],
        "shared_term": terms[~own],
        "site_term": [*site_names, *scaling.derived][: len(scaling.z_map)],
        "site_covariate": np.array(site_names[1:], dtype=str),
        "arm": ["control", "treated"],
    }


def label_draws(
    family: Family,
    trial: Trial,
    problem: Problem,
    draws: Draws,
    coords: dict[str, Any],
    settings: Sampling,
) -> xr.DataTree:
    """The posterior with its site effects, the sampler's statistics, and facts about the sites."""
    posterior = parameters(family, problem, draws, coords, settings.seed)
    fitted = SiteDraws.from_posterior(posterior, problem.scaling.varies)
    means = arm_means(family, trial, fitted, n_jobs=settings.n_jobs)
    posterior.update(effect_variables(means, trial.population, draws.beta.shape[:2]))
    # ArviZ's summary mislabels a variable whose dimensions come in another order than the
    # Dataset's. With these first, sites and site terms both come before terms.
    leading = [name for name in ("site_effect", "average_effect", "gamma") if name in posterior]
    posterior = posterior[leading + [name for name in posterior if name not in leading]]
    posterior.attrs = {"sampler": settings.sampler, "riverside_version": version("riverside")}

    groups = {"posterior": posterior, "constant_data": _dataset(_facts(trial), coords)}
    return xr.DataTree.from_dict(groups | sample_stats(draws, posterior))


def benchmarked(idata: xr.DataTree) -> xr.DataTree:
    """The same draws, with site effects that add up to the experimental estimate."""
    posterior, facts = idata["posterior"].to_dataset(), idata["constant_data"].to_dataset()
    means, shape = stored_means(posterior), posterior["average_effect"].shape
    average, control = stored_average(facts), float(facts["experimental_control"])
    shift = benchmark_shift(means, facts["compared"].to_numpy(), average, control)
    variables = effect_variables(means + shift, facts["compared"].to_numpy(), shape)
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


def sample_stats(draws: Draws, posterior: xr.Dataset) -> dict[str, xr.Dataset]:
    """The group of that name, if the sampler has statistics."""
    stats = {name: (SAMPLE, values) for name, values in draws.stats.items()}
    return {"sample_stats": _dataset(stats, dict(posterior.coords))} if stats else {}


def parameters(
    family: Family, problem: Problem, draws: Draws, coords: dict[str, Any], seed: int
) -> xr.Dataset:
    """beta, sigma, any shared coefficients and, under partial pooling, gamma, Sigma and the
    site-to-site SDs tau."""
    scaling, shape, sites = problem.scaling, draws.beta.shape[:2], len(coords["site"])
    beta = problem.data.coefficients(draws.beta) @ scaling.beta_map
    beta += (shift := scaling.beta_shift(draws.shared))
    if beta.shape[2] < sites:  # complete pooling
        beta = beta.repeat(sites, axis=2)
    variables = family.scale_draws(problem, draws, sites, generator(seed, Stream.VARIANCES))
    variables["beta"] = (("site", "term"), beta)
    if len(problem.shared):
        variables["shared"] = (("shared_term",), draws.shared @ scaling.shared_map)
    if problem.prior.kind != "fixed":  # partial pooling
        gamma = scaling.z_map @ draws.gamma @ scaling.beta_map
        gamma[..., :1, :] += shift
        Sigma = scaling.beta_map.T @ np.linalg.inv(draws.precision) @ scaling.beta_map
        variables["gamma"] = (("site_term", "term"), gamma)
        variables["Sigma"] = (("term", "other_term"), Sigma)
        variables["tau"] = (("term",), np.sqrt(np.linalg.diagonal(Sigma)))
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
