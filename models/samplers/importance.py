"""The default sampler: NUTS on a Gaussian stand-in, corrected by the exact likelihood.

NUTS moves only in Sigma and the common parameters, and never touches the rows. Each of its draws
gets a gamma, and for each site a few candidates for beta. One candidate is picked by its ratio of
exact to stand-in likelihood. The draw's importance weight is the product over sites of their mean
ratios (Tran, Scharth, Pitt and Kohn 2013), so the weighted draws follow the exact posterior.

Candidates come in opposite pairs. A likelihood departs from a Gaussian mostly by its skew, which
then cancels in the mean. If the weights still fail their test, NUTS samples the exact density.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from riverside.models.kernels.likelihood import Likelihood
from riverside.models.samplers.density import Exact
from riverside.models.samplers.nuts import sample_nuts
from riverside.models.samplers.psis import smooth
from riverside.models.samplers.sampling import Draws, Problem, Sampling
from riverside.models.samplers.stand_in import covering, fit_stand_in
from riverside.models.samplers.target import Target
from riverside.runtime.parallel import checkpoint, map_threads
from riverside.runtime.progress import progress_bar
from riverside.runtime.seeds import Stream, generator

TRIAL_DRAWS = 32  # which tell how many pairs of candidates are needed
PROBED = 3  # draws, and pairs of candidates, at each point of a probe
NOISE = 0.15  # the variance that the candidates should add to a log weight
MOST_PAIRS = 32  # more would cost as much as the exact density

# The test of the weights.
FEWEST = 100  # draws, which are made for the test even if fewer were asked for
MIN_EFFICIENCY = 0.5  # their effective number over their count
MAX_PARETO_K = 0.7
SLIGHT = 10.0  # k has no scale, and is not heeded if no weight is over this many times the mean


class Posterior:
    """One problem's posterior, with its stand-in fitted."""

    def __init__(self, likelihood: Likelihood, problem: Problem, settings: Sampling) -> None:
        self.target = Target(likelihood, problem.data, problem.shared_sd)
        self.rng = generator(settings.seed, Stream.RESAMPLING)
        self.marginal, self.peak = fit_stand_in(self.target, problem, self.rng, settings.n_jobs)
        self.marginal, self.peak = covering(self.marginal, self.peak, self._probe)
        self.pareto_k = math.nan  # of the weights, once they are made

    def sample(self, settings: Sampling) -> Draws:
        """Draws of the exact posterior, by the quick way if that passes its test."""
        return self.reweighted(settings) or self.exact(settings)

    def exact(self, settings: Sampling) -> Draws:
        """NUTS on the exact density, which passes over the rows at every step."""
        density = Exact(self.marginal)
        peak = np.pad(self.peak, (0, density.size - len(self.peak)))
        run = replace(settings, n_jobs=self.target.threads(settings.n_jobs))
        x, stats = sample_nuts(density, peak, run)
        found = [density.parameters(point) for point in x.reshape(-1, density.size)]
        parts = [np.array(each) for each in zip(*found, strict=True)]
        return self._draws(parts, np.arange(len(found)).reshape(x.shape[:2]), stats)

    def reweighted(self, settings: Sampling, repeats: int = 1) -> Draws | None:
        """Draws from the stand-in, resampled by their weights; or None if those fail. Each of
        NUTS's draws is used ``repeats`` times."""
        if not (pairs := self._pairs()):
            return None
        run = replace(settings, draws=max(settings.draws, math.ceil(FEWEST / settings.chains)))
        run = replace(run, n_jobs=self.target.threads(settings.n_jobs, rows=False))
        x, stats = sample_nuts(self.marginal, self.peak, run)
        x = x.repeat(repeats, axis=1)
        *found, log_ratio = self._complete(np.concatenate(x), pairs, settings)
        if not np.isfinite(log_ratio).all():
            return None
        (log_weight,), (k,) = smooth(log_ratio[None])
        self.pareto_k, weight = float(k), len(log_weight) * softmax(log_weight)
        heavy_tailed = k > MAX_PARETO_K and weight.max() > SLIGHT
        if heavy_tailed or 1 / np.mean(weight**2) < MIN_EFFICIENCY:
            return None
        stats["importance_weight"] = weight.reshape(len(x), -1)[:, ::repeats]
        picks = resample(weight.reshape(len(x), -1), self.rng)[:, : settings.draws * repeats]
        stats = {name: values[:, : settings.draws] for name, values in stats.items()}
        return self._draws(found, picks, stats)

    @np.errstate(all="ignore")
    def _probe(self, x: np.ndarray) -> np.ndarray:
        """Roughly the log weight at each row of x."""
        size, x, found = max(1, self.target.width // (2 * PROBED)), x.repeat(PROBED, axis=0), []
        for start in range(0, len(x), size):
            *_, log_ratio, own = self._candidates(x[start : start + size], PROBED, self.rng)
            found.append(own + logsumexp(log_ratio, axis=-1).sum(axis=0))
        return np.concatenate(found).reshape(-1, PROBED).mean(axis=1)

    def _pairs(self) -> int:
        """How many pairs of candidates each site needs, or 0 if too many."""
        x = np.tile(self.peak, (TRIAL_DRAWS, 1))
        x[:, : len(self.marginal.centre)] += self.rng.standard_normal(self.marginal.common(x).shape)
        log_ratio = self._candidates(x, 2, self.rng)[-2]
        one, other = np.moveaxis(np.logaddexp(log_ratio[..., :2], log_ratio[..., 2:]), -1, 0)
        noise = ((one - other) ** 2).sum(axis=0).mean() / 2
        if not math.exp(-noise / MOST_PAIRS) > MIN_EFFICIENCY:
            return 0
        return int(np.clip(math.ceil(noise / NOISE), 1, MOST_PAIRS))

    def _complete(self, x: np.ndarray, pairs: int, settings: Sampling) -> list[np.ndarray]:
        """For each row of x: beta, gamma, Sigma^-1, the common parameters and the log weight."""
        size = max(1, self.target.width // (2 * pairs))
        blocks = [slice(d, d + size) for d in range(0, len(x), size)]
        given, common = self.marginal.given, self.marginal.centre
        like = given.offset, given.gamma, given.omega, common, 0.0
        found = [np.empty((len(x), *np.shape(each))) for each in like]

        @np.errstate(invalid="ignore")  # as in `_candidates`
        def complete(task: tuple[slice, np.random.Generator]) -> None:
            block, rng = task
            beta, *rest, log_ratio, own = self._candidates(x[block], pairs, rng)
            top = log_ratio.max(axis=-1, keepdims=True)
            running = np.exp(log_ratio - top).cumsum(axis=-1)
            pick = (running < running[..., -1:] * rng.random(top.shape)).sum(axis=-1)
            beta = np.take_along_axis(beta, pick[:, None, :, None], axis=-1)[..., 0]
            log_weight = own + (top[..., 0] + np.log(running[..., -1])).sum(axis=0)
            parts = np.moveaxis(beta, -1, 0), *rest, log_weight
            for out, values in zip(found, parts, strict=True):
                out[block] = values
            bar.update(len(own))

        with progress_bar(len(x), "Weights", settings.progress) as bar:
            tasks = list(zip(blocks, self.rng.spawn(len(blocks)), strict=True))
            map_threads(complete, tasks, self.target.threads(settings.n_jobs))
        return found

    @np.errstate(all="ignore")  # a weight that is not finite fails the test
    def _candidates(self, x: np.ndarray, pairs: int, rng: np.random.Generator) -> list[np.ndarray]:
        """For the D rows of x: the candidates, (J, M, D, 2 pairs); gamma, Sigma^-1 and the common
        parameters; each candidate's log ratio, (J, D, 2 pairs); and the common parameters' own."""
        marginal, D = self.marginal.copy(), len(x)
        given, (J, M), common = marginal.given, marginal.given.offset.shape, marginal.common(x)
        beta, gamma, precision = np.empty((J, M, D, 2 * pairs)), [], []
        for d in range(D):
            checkpoint()
            marginal.condition(x[d])
            drawn, mean = marginal.place(rng.standard_normal(given.gamma.size))
            noise = given.U.mT @ rng.standard_normal((J, M, pairs))
            beta[:, :, d] = mean[..., None] + np.dstack([noise, -noise])
            gamma.append(drawn)
            precision.append(marginal.precision.copy())
        at = beta.reshape(J, M, -1), common.T.repeat(2 * pairs, axis=1)
        (by_site, prior), (rough, rest) = self.target(*at), marginal.stand_in(*at)
        log_ratio, own = (by_site - rough).reshape(J, D, -1), (prior - rest)[:: 2 * pairs]
        return [beta, np.array(gamma), np.array(precision), common, log_ratio, own]

    def _draws(self, found: list[np.ndarray], picks: np.ndarray, stats: dict) -> Draws:
        """The (chain, draw) ``picks`` among what was found, no longer in the likelihood's unit."""
        beta, gamma, precision, common = found
        unit, log_sd, shared = self.target.split(common.T)
        beta *= unit[:, None, None]
        parts = beta, unit[:, None, None] * gamma, precision, log_sd.T, shared.T
        beta, gamma, precision, log_sd, shared = (each[picks] for each in parts)
        return Draws(beta, gamma, precision, log_sd, shared, stats)


def resample(weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions among all the (chain, draw) weights, by systematic resampling within each chain.

    Copies of a draw stand together, so R-hat and ESS see what the weights cost.
    """
    (chains, n), running = weight.shape, weight.cumsum(axis=1)
    marks = (np.arange(n) + rng.random((chains, 1))) / n * running[:, -1:]
    return np.array([c * n + np.searchsorted(running[c, :-1], marks[c]) for c in range(chains)])
