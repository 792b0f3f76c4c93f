"""What the samplers share: their settings, their input and their output."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from riverside.models.inputs.scaling import Scaling, Standardised, positions
from riverside.models.priors import SitePrior
from riverside.runtime.parallel import local_threads

type Sampler = Literal["nuts", "gibbs", "pymc"]


@dataclass(frozen=True)
class Sampling:
    """The settings of one run; see `HierarchicalModel.fit`."""

    sampler: Sampler
    draws: int
    tune: int
    chains: int
    seed: int
    target_accept: float | None = None
    thin: int | None = None
    n_jobs: int = -1
    progress: bool = True

    def __post_init__(self) -> None:
        if self.sampler not in ("nuts", "gibbs", "pymc"):
            raise ValueError(f"sampler must be 'nuts', 'gibbs' or 'pymc', not {self.sampler!r}.")
        counts = {"draws": self.draws, "tune": self.tune, "chains": self.chains, "thin": self.thin}
        for name, count in counts.items():
            if count is not None and not (isinstance(count, int | np.integer) and count > 0):
                raise ValueError(f"{name} must be a positive whole number, not {count!r}.")
        foreign = "target_accept" if self.sampler == "gibbs" else "thin"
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
    parts: tuple["Problem", ...] = ()  # if it is a product of posteriors, which are sampled apart


@dataclass(frozen=True)
class Draws:
    """Standardised draws. Every array starts with (chain, draw)."""

    beta: np.ndarray  # (..., J, M) of the terms that vary; see `Standardised.coefficients`
    gamma: np.ndarray  # (..., q, M)
    precision: np.ndarray  # (..., M, M) Sigma^-1
    log_sd: np.ndarray  # (..., S) in the likelihood's order
    shared: np.ndarray  # (..., F)
    stats: dict[str, np.ndarray] = field(default_factory=dict)


def joined(parts: Sequence[Draws]) -> Draws:
    """The draws of a model's independent parts as one model's."""
    if len(parts) == 1:
        return parts[0]

    def side_by_side(name: str) -> np.ndarray:
        values = np.concatenate([getattr(part, name) for part in parts], axis=-1)
        return values[..., positions(values.shape[-1], len(parts)).argsort(axis=None)]

    beta = side_by_side("beta")
    precision = np.zeros((*beta.shape[:2], beta.shape[-1], beta.shape[-1]))
    for part, own in zip(parts, positions(beta.shape[-1], len(parts)), strict=True):
        precision[..., own[:, None], own] = part.precision
    log_sd = np.concatenate([part.log_sd for part in parts], axis=-1)
    stats = {
        name: combine([part.stats[name] for part in parts], axis=0)
        for name, combine in _JOINED.items()
        if all(name in part.stats for part in parts)
    }
    return Draws(beta, side_by_side("gamma"), precision, log_sd, side_by_side("shared"), stats)


_JOINED: dict[str, Callable] = {
    **dict.fromkeys(["diverging", "reached_max_treedepth", "tree_depth"], np.max),
    **dict.fromkeys(["energy", "lp", "n_steps"], np.sum),
    "importance_weight": np.prod,
}
