"""Each unit's log likelihood, a block at a time. At GAIN's size the whole would take 13 GB."""

import math
from collections.abc import Iterator

import numpy as np
import xarray as xr

from riverside.models.family import Family, Scored
from riverside.models.inputs.trial import Trial, run_starts
from riverside.models.samplers.site_draws import SiteDraws
from riverside.runtime.memory import require_memory
from riverside.runtime.parallel import checkpoint

BLOCK = 125_000  # values at a time, which stay in the processor's cache
PILE = 3  # rows

type Block = tuple[int, int, np.ndarray]  # a site, an arm, and the edges of some people's rows
type Piles = tuple[float, float]

NO_PILES = -math.inf, math.inf


def piles(y: np.ndarray, *families: Family) -> Piles:
    """The least and the greatest outcome, where rows pile up there or a family expects them to.

    A density changes with the outcome's units and a probability does not. So scores compare only
    if all models give these rows a probability: that of this value or any beyond it.
    """
    low, high = float(y.min()), float(y.max())
    at_low = (y == low).sum() >= PILE or low in {0, *(family.floor for family in families)}
    at_high = (y == high).sum() >= PILE or high in {family.ceiling for family in families}
    return low if at_low else -math.inf, high if at_high else math.inf


class Pointwise:
    """The log likelihoods of a trial's people, or of its clusters, at some draws.

    Densities are of the outcome itself, so they compare across powers.
    """

    def __init__(
        self, family: Family, trial: Trial, draws: SiteDraws, piles: Piles = NO_PILES
    ) -> None:
        self.family, self.trial, self.draws = family, trial, draws
        self.side = np.select(
            [trial.y == pile for pile in piles], [-1, 1], family.latent(trial.y)[1]
        )
        self.blocks: list[Block] = []  # which together cover the trial's people in order
        size = max(1, BLOCK // len(draws.beta))
        for j, arm, rows in trial.cells():
            starts = np.append(rows.start + run_starts(trial.unit[rows]), rows.stop)
            cuts = range(0, len(starts) - 1, size)
            self.blocks += [(j, arm, starts[at : at + size + 1]) for at in cuts]
        self._last = -1, draws.at(0)

    def __call__(self, block: Block) -> np.ndarray:
        """(people, draws) for one of the `blocks`."""
        (j, arm, starts), trial = block, self.trial
        if (last := self._last)[0] != j:
            self._last = last = j, self.draws.at(j)
        own = slice(starts[0], starts[-1])
        person = trial.unit[own] - trial.unit[starts[0]]
        rows = Scored(arm, trial.c[own], trial.y[own], self.side[own], person)
        return self.family.pointwise(rows, last[1])

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.blocks:
            checkpoint()
            yield self(block)


def table_order(trial: Trial) -> np.ndarray:
    """The units, in the order in which they first appear in the user's table."""
    return np.argsort(np.minimum.reduceat(trial.position, run_starts(trial.unit)))


def log_likelihood(
    family: Family, trial: Trial, draws: SiteDraws, sample: xr.DataArray
) -> xr.Dataset:
    """ArviZ's group of that name, by row or else by person. ``sample`` has the draws' labels."""
    place, done = np.argsort(table_order(trial)), 0
    what = f"The log likelihood of {len(place):,} rows or people at {sample.size:,} draws"
    require_memory(8 * len(place) * sample.size, what, "Use loo(), which never holds it all.")
    values = np.empty((len(place), sample.size))
    for block in Pointwise(family, trial, draws, piles(trial.y, family)):
        values[place[done : (done := done + len(block))]] = block
    dim = "row" if len(place) == len(trial.y) else "person"
    variables = {"y": (("chain", "draw", dim), values.T.reshape(*sample.shape, -1))}
    return xr.Dataset(variables, {**sample.coords, dim: np.arange(len(place))})
