"""Running Gibbs chains: their start, the order of a sweep, and thinning."""

from functools import partial

import numpy as np

from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import run_starts
from riverside.models.kernels.jit import plain_kernel
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR, SitePrior
from riverside.models.samplers.gibbs.moves import (
    draw_intercepts,
    rescale,
    shift_sites,
    slide_people,
)
from riverside.models.samplers.gibbs.state import Data, Prior, State
from riverside.models.samplers.gibbs.steps import (
    draw_beta,
    draw_gamma,
    draw_latent,
    draw_precision,
    draw_sigma,
)
from riverside.models.samplers.gibbs.sums import (
    normal_equations,
    remove_intercepts,
    sums_of_squares,
)
from riverside.models.samplers.sampling import Draws, Problem, Sampling
from riverside.runtime.parallel import checkpoint, run_tasks
from riverside.runtime.progress import progress_bar

THIN = 5


def sample_gibbs(problem: Problem, settings: Sampling) -> Draws:
    """Run the chains side by side, each with a generator of its own."""
    if not np.allclose(problem.data.weight, 1):
        raise ValueError(
            "The Gibbs sampler cannot weight rows. Sampling weights need that, and so do blocks, "
            "unless each site's have one treated share and prior=Wishart(). Use sampler='nuts'."
        )
    data, prior = gibbs_data(problem.data), gibbs_prior(problem.prior)
    generators = np.random.default_rng(settings.seed).spawn(settings.chains)
    work = partial(_chain, data, prior, problem.prior, problem.start[0], settings)
    total = settings.chains * (settings.tune + settings.draws)
    with progress_bar(total, "Gibbs", settings.progress) as bar:
        chains = run_tasks(work, generators, bar, settings.n_jobs, prefer="threads")
    beta, gamma, precision, log_sd = (np.array(values) for values in zip(*chains, strict=True))
    return Draws(beta, gamma, precision, log_sd, log_sd[..., :0])


def _chain(
    data: Data,
    prior: Prior,
    site_prior: SitePrior,
    pooled_beta: np.ndarray,
    settings: Sampling,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    state, kept = _start(data, site_prior, pooled_beta, rng), []
    thin = settings.thin or THIN
    for draw in range(-settings.tune, settings.draws):
        for done in range(0, thin, THIN):  # a few at a time, so that Ctrl-C need not wait
            state = sweeps(data, prior, state, rng, min(THIN, thin - done))
            checkpoint()
        if draw >= 0:
            sd = state.sigma * np.sqrt([1, state.ratio] if len(data.home) else [1])
            kept.append((state.beta, state.gamma, state.precision, np.log(sd)))
        checkpoint(1)
    return [np.array(values) for values in zip(*kept, strict=True)]


@plain_kernel
def sweeps(data: Data, prior: Prior, state: State, rng: np.random.Generator, times: int) -> State:
    """The paper's five steps, with our moves between them."""
    for _ in range(times):
        beta, gamma, precision = state.beta, state.gamma, state.precision
        depth = draw_latent(data, state, rng)
        slide_people(data, state, depth, rng)
        gram, totals = sums_of_squares(data, depth)
        beta, gamma, ratio = rescale(data, prior, state, gram, totals, rng)
        gram = remove_intercepts(data, gram, totals, ratio)
        sigma = draw_sigma(data, prior, gram, beta, ratio, rng)
        xx, xy = normal_equations(gram / sigma**2)
        beta = draw_beta(xx, xy, data.z @ gamma, precision, rng)
        if len(gamma):  # partial pooling
            precision = draw_precision(prior, data.z, beta, gamma, rng)
            gamma = draw_gamma(prior, data.z, beta, precision, rng)
            beta, gamma = shift_sites(prior, data.z, xx, xy, beta, gamma, precision, rng)
        alpha = draw_intercepts(data, totals, beta, sigma, ratio, rng)
        state = State(beta, gamma, precision, sigma, ratio, alpha)
    return state


def gibbs_data(data: Standardised) -> Data:
    columns = np.column_stack([data.c, data.y, np.zeros(len(data.y))])
    cells = np.split(columns, np.searchsorted(data.cell, np.arange(1, 2 * data.sites)))
    person = np.zeros(0, dtype=int) if data.unit is None else data.unit
    firsts = run_starts(person)
    return Data(
        c=data.c[data.censored],
        cell=data.cell[data.censored],
        person=person[data.censored[: len(person)]],
        lower=float(data.y[data.censored].max(initial=data.y.min())),
        rows=len(data.y),
        gram=np.array([cell.T @ cell for cell in cells]),
        z=data.z,
        totals=np.add.reduceat(columns, firsts),
        home=data.cell[firsts],
        hidden=np.logical_and.reduceat(data.censored, firsts),
    )


def gibbs_prior(prior: SitePrior) -> Prior:
    return Prior(
        rho=float(prior.shape),
        k_inverse=np.diag(prior.scales**2),
        d_inverse=prior.d_inverse,
        r=np.array([SIGMA_PRIOR.r, PERSON_PRIOR.r]),
        ss=np.array([SIGMA_PRIOR.ss, PERSON_PRIOR.ss]),
    )


def _start(
    data: Data, prior: SitePrior, pooled_beta: np.ndarray, rng: np.random.Generator
) -> State:
    """A point scattered around the pooled fit, so that R-hat can tell if chains fail to meet."""
    (J, q), M = data.z.shape, len(pooled_beta)
    centre = pooled_beta + rng.normal(0, 0.2, M)
    return State(
        beta=centre + rng.normal(0, 0.1, (J, M)),
        gamma=np.eye(q, 1) * centre,
        precision=np.diag(prior.scales**-2),
        sigma=rng.lognormal(0, 0.2),
        ratio=rng.lognormal(0, 0.5) if len(data.home) else 0.0,
        alpha=np.zeros(len(data.home)),
    )
