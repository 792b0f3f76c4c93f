"""What the two samplers share: their settings, their input and their output."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from riverside.models.inputs.scaling import Scaling, Standardised
from riverside.models.priors import SitePrior
from riverside.runtime.parallel import local_threads


@dataclass(frozen=True)
class Sampling:
    """The settings of one run; see `HierarchicalModel.fit`."""

    sampler: Literal["nuts", "gibbs"]
    draws: int
    tune: int
    chains: int
    seed: int
    target_accept: float | None = None
    thin: int | None = None
    n_jobs: int = -1
    progress: bool = True

    def __post_init__(self) -> None:
        if self.sampler not in ("nuts", "gibbs"):
            raise ValueError(f"sampler must be 'nuts' or 'gibbs', not {self.sampler!r}.")
        counts = {"draws": self.draws, "tune": self.tune, "chains": self.chains, "thin": self.thin}
        for name, count in counts.items():
            if count is not None and not (isinstance(count, int | np.integer) and count > 0):
                raise ValueError(f"{name} must be a positive whole number, not {count!r}.")
        foreign = "thin" if self.sampler == "nuts" else "target_accept"
        if getattr(self, foreign) is not None:
            raise ValueError(f"{foreign} does not apply to sampler={self.sampler!r}.")
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ValueError(f"target_accept must lie between 0 and 1, not {self.target_accept}.")

    @property
    def threads(self) -> int:
        return min(self.chains, local_threads(self.n_jobs))


@dataclass(frozen=True)
class Problem:
    """One posterior, in standardised units."""

    data: Standardised
    prior: SitePrior
    scaling: Scaling
    start: np.ndarray  # (J, M) a rough beta, in the sampler's units
    shared: np.ndarray  # (F,) the same for the coefficients that all sites share
    shared_sd: float  # their prior SD


@dataclass(frozen=True)
class Draws:
    """Standardised draws. Every array starts with (chain, draw)."""

    beta: np.ndarray  # (..., J, M) of the terms that vary; see `Standardised.coefficients`
    gamma: np.ndarray  # (..., q, M)
    precision: np.ndarray  # (..., M, M) Sigma^-1
    log_sd: np.ndarray  # (..., S) in the likelihood's order
    shared: np.ndarray  # (..., F)
    stats: dict[str, np.ndarray] = field(default_factory=dict)
