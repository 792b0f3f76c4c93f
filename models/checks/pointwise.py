"""Each unit's log likelihood, a block at a time. At GAIN's size the whole would take 13 GB."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from riverside.models.family import Family
from riverside.models.inputs.trial import Trial, run_starts
from riverside.models.kernels.panel import integrate_intercepts
from riverside.models.kernels.tables import HALF_LOG_2PI, log_cdf
from riverside.models.samplers.site_draws import SiteDraws
from riverside.runtime.parallel import checkpoint

BLOCK = 125_000  # values at a time, which stay in the processor's cache

type Block = tuple[int, int, np.ndarray]  # a site, an arm, and the edges of some people's rows


class Pointwise:
    """The log likelihoods of a trial's people, or of its clusters, at some draws.

    Densities are of the outcome itself, so they compare across powers. Rows at ``floor`` are scored
    by the probability of that value or less, as a Tobit scores its zeros.
    """

    def __init__(
        self, family: Family, trial: Trial, draws: SiteDraws, floor: float | None = None
    ) -> None:
        y, censored, _ = family.latent(trial.y)
        if floor is not None:
            censored = censored | (trial.y == floor)
        self.draws, self.columns = draws, (trial.c, y, censored, family.log_jacobian(trial.y))
        self.blocks: list[Block] = []  # which together cover the trial's people in order
        size = max(1, BLOCK // len(draws.beta))
        for j, arm, rows in trial.cells():
            starts = np.append(rows.start + run_starts(trial.unit[rows]), rows.stop)
            cuts = range(0, len(starts) - 1, size)
            self.blocks += [(j, arm, starts[at : at + size + 1]) for at in cuts]

    def __call__(self, block: Block) -> np.ndarray:
        """(people, draws) for one of the `blocks`."""
        (j, arm, starts), draws = block, self.draws
        c, y, censored, jacobian = (column[starts[0] : starts[-1]] for column in self.columns)
        sigma, seen, people = draws.sigma[:, j, arm], ~censored, len(starts) - 1
        v = np.vstack([-draws.coefficients(j)[:, arm].T, np.ones(len(sigma))]) / sigma
        x = np.column_stack([c, y])
        t, residual = x[censored] @ v, x[seen] @ v
        if not draws.ratio.any():
            result = np.empty((len(y), len(sigma)))
            result[seen] = _normal(residual, sigma, jacobian[seen])
            result[censored] = log_cdf(t, False)[0]
            return result if people == len(y) else np.add.reduceat(result, starts[:-1] - starts[0])
        person = np.repeat(np.arange(people), np.diff(starts))
        own = csr_array((np.ones(len(y)), (person, np.arange(len(y)))))[:, seen]  # sums by person
        zeros = np.searchsorted(person[censored], np.arange(people + 1))
        totals, ratio = own @ residual, draws.ratio**2
        hidden = integrate_intercepts(t, np.ones(len(t)), zeros, totals, own.sum(axis=1), ratio)[0]
        return own @ _normal(residual, sigma, jacobian[seen]) + hidden

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.blocks:
            checkpoint()
            yield self(block)


def _normal(residual: np.ndarray, sigma: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    """Overwrite uncensored rows' residuals, in sigmas, with their log densities."""
    residual *= residual
    residual *= -0.5
    residual -= np.log(sigma) + HALF_LOG_2PI
    return np.add(residual, jacobian[:, None], out=residual) if jacobian.any() else residual
