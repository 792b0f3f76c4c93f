"""Each person's log likelihood, a block at a time. At GAIN's size the whole would take 13 GB."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from riverside.models.effects.means import SiteDraws
from riverside.models.inputs.trial import Trial, run_starts
from riverside.models.kernels.censored import HALF_LOG_2PI, integrate, log_cdf
from riverside.models.kernels.instructions import WIDTH, every, lanes
from riverside.models.kernels.jit import kernel
from riverside.models.kernels.lanes import pack, scratch
from riverside.models.kernels.tables import log_cdf_table
from riverside.runtime.parallel import checkpoint

if TYPE_CHECKING:
    from riverside.models.model import HierarchicalModel

BLOCK = 250_000  # values at a time, which stay in the processor's cache

type Block = tuple[int, int, np.ndarray]  # a site, an arm, and the edges of some people's rows


class Pointwise:
    """The log likelihoods of a trial's people at some draws.

    Densities are of the outcome itself, so they compare across powers. Rows at ``floor`` are scored
    by the probability of that value or less, as a Tobit scores its zeros.
    """

    def __init__(
        self, model: "HierarchicalModel", trial: Trial, draws: SiteDraws, floor: float | None = None
    ) -> None:
        y, censored, _ = model.latent(trial.y)
        if floor is not None:
            censored = censored | (trial.y == floor)
        self.draws, self.columns = draws, (trial.c, y, censored, model.log_jacobian(trial.y))
        self.blocks: list[Block] = []  # which together cover the trial's people in order
        size = max(1, BLOCK // len(draws.beta))
        for j, arm, rows in trial.cells():
            starts = np.append(rows.start + run_starts(trial.person[rows]), rows.stop)
            cuts = range(0, len(starts) - 1, size)
            self.blocks += [(j, arm, starts[at : at + size + 1]) for at in cuts]

    def __call__(self, block: Block) -> np.ndarray:
        """(people, draws) for one of the `blocks`."""
        (j, arm, starts), draws, D = block, self.draws, len(self.draws.beta)
        sigma = draws.sigma[:, j, arm]
        each = [draws.coefficients(j)[:, arm], 1 / sigma, np.log(sigma), draws.ratio**2]
        packed = pack(np.column_stack(each)[np.arange(D + -D % WIDTH) % D])  # no lane is empty
        out = np.empty((len(starts) - 1, WIDTH * len(packed)))
        _fill(*self.columns, starts, packed, bool(draws.ratio.any()), log_cdf_table(), out)
        return out[:, :D]

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.blocks:
            checkpoint()
            yield self(block)


@kernel
def _fill(
    c: np.ndarray,
    y: np.ndarray,
    censored: np.ndarray,
    jacobian: np.ndarray,
    starts: np.ndarray,
    packed: np.ndarray,
    intercepts: bool,
    table: np.ndarray,
    out: np.ndarray,
) -> None:
    """Eight draws at a time, integrate out intercepts as `PanelTobitLikelihood` does."""
    draws, result, K, longest = lanes(packed), lanes(out), c.shape[1], 0
    for person in range(len(result)):
        longest = max(longest, starts[person + 1] - starts[person])
    t, d_t, slopes, ones = scratch(longest), scratch(longest), scratch(longest), scratch(longest)
    for i in range(longest):
        ones[i] = 1.0
    for person in range(len(result)):
        for d in range(len(draws)):
            precision, log_sigma, ratio = draws[d, K], draws[d, K + 1], draws[d, K + 2]
            value, total, zeros = every(0), every(0), 0
            for row in range(starts[person], starts[person + 1]):
                residual = every(y[row])
                for k in range(K):
                    residual -= c[row, k] * draws[d, k]
                residual *= precision
                if not censored[row]:
                    value += jacobian[row] - log_sigma - HALF_LOG_2PI - residual * residual / 2
                    total += residual
                elif intercepts:
                    t[zeros] = residual
                    zeros += 1
                else:
                    value += log_cdf(table, residual)[0]
            if intercepts:
                keep = 1 / (1 + (starts[person + 1] - starts[person] - zeros) * ratio)
                variance = ratio * keep
                value += (variance * total * total + math.log(keep)) / 2
                if zeros:
                    mean = variance * total
                    value += integrate(table, t[:zeros], ones, mean, variance, d_t, slopes)[0]
            result[person, d] = value
