"""Each unit's log likelihood, a block at a time. At GAIN's size the whole would take 13 GB."""

from collections.abc import Iterator

import numpy as np

from riverside.models.family import Family
from riverside.models.inputs.trial import Trial, run_starts
from riverside.models.kernels.instructions import WIDTH
from riverside.models.kernels.lanes import pack
from riverside.models.kernels.pointwise import fill_log_likelihoods
from riverside.models.kernels.tables import log_cdf_table
from riverside.models.samplers.site_draws import SiteDraws
from riverside.runtime.parallel import checkpoint

BLOCK = 250_000  # values at a time, which stay in the processor's cache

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
        (j, arm, starts), draws, D = block, self.draws, len(self.draws.beta)
        sigma = draws.sigma[:, j, arm]
        each = [draws.coefficients(j)[:, arm], 1 / sigma, np.log(sigma), draws.ratio**2]
        packed = pack(np.column_stack(each)[np.arange(D + -D % WIDTH) % D])  # no lane is empty
        out = np.empty((len(starts) - 1, WIDTH * len(packed)))
        fill_log_likelihoods(
            *self.columns, starts, packed, bool(draws.ratio.any()), log_cdf_table(), out
        )
        return out[:, :D]

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.blocks:
            checkpoint()
            yield self(block)
