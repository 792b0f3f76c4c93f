"""Standardised units, in which priors are set and samplers run, and the way back from them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtri

from riverside.models.inputs.trial import Trial, runs

# The least unit for treated shares, so that slight differences carry little weight.
SHARE_UNIT = 0.1


@dataclass(frozen=True)
class Standardised:
    """A trial as the samplers see it. Rows are sorted by cell (2 j + T) and person."""

    c: np.ndarray  # (n, K)
    y: np.ndarray  # (n,)
    censored: np.ndarray  # (n,) bool
    lower: float
    cell: np.ndarray  # (n,)
    person: np.ndarray | None  # (n,) or None if rows are independent
    z: np.ndarray  # (J, q); no columns without partial pooling

    @property
    def sites(self) -> int:
        return len(self.z)

    def pooled(self) -> "Standardised":
        """The same rows as one site."""
        order = np.argsort(self.cell % 2, kind="stable")
        return replace(
            self,
            c=self.c[order],
            y=self.y[order],
            censored=self.censored[order],
            cell=self.cell[order] % 2,
            person=None if self.person is None else runs(self.person[order]),
            z=np.zeros((1, 0)),
        )


@dataclass(frozen=True)
class Scaling:
    """Linear maps between the user's units and standardised ones."""

    c_map: np.ndarray  # (K, K) standardised terms are c @ c_map
    z_map: np.ndarray  # (q, q) the same for site covariates; the treated share, if used, is last
    shares: np.ndarray  # (J,) standardised treated shares, or empty if they are not a covariate
    centre: float  # the pooled model's latent mean
    scale: float  # and its sigma
    total: float  # the total latent SD, explained part included, in units of ``scale``

    @property
    def beta_map(self) -> np.ndarray:
        """(M, M): beta in the user's units is ``beta @ beta_map + beta_shift``."""
        return self.scale * block_diag(self.c_map, self.c_map).T

    @property
    def beta_shift(self) -> np.ndarray:
        return self.centre * np.eye(1, 2 * len(self.c_map))[0]

    @property
    def gamma_shift(self) -> np.ndarray:
        """(q, M): gamma in the user's units is ``z_map @ gamma @ beta_map + gamma_shift``."""
        return np.eye(len(self.z_map), 1) * self.beta_shift


def standardiser(matrix: np.ndarray) -> np.ndarray:
    """The matrix that takes each column after the constant to mean 0 and SD 1."""
    mean, sd = matrix[:, 1:].mean(axis=0), matrix[:, 1:].std(axis=0)
    result = np.diag(np.concatenate([[1.0], 1 / sd]))
    result[0, 1:] = -mean / sd
    return result


def site_predictors(trial: Trial) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Standardised site covariates, their ``z_map``, and the standardised treated shares.

    Where sites that treat more people also have higher baselines, partial pooling would credit
    some of that to the treatment. The treated share as one more site covariate prevents it. Only
    the part that the other covariates do not explain enters, so they keep their meaning.
    """
    z_map = standardiser(trial.z)
    z = trial.z @ z_map
    share = trial.cell_size[:, 1] / trial.size
    slopes = np.linalg.lstsq(z, share)[0]
    residual = share - z @ slopes
    if residual.std() < 1e-8:
        return z, z_map, np.zeros(0)
    unit = max(residual.std(), SHARE_UNIT)
    z_map = block_diag(z_map, 1 / unit)
    z_map[:-1, -1] = -z_map[:-1, :-1] @ slopes / unit
    return np.column_stack([z, residual / unit]), z_map, residual / unit


def share_reliability(trial: Trial) -> float:
    """How much of the variance of the sites' treated shares is surely more than a coin's.

    Shares that differ by chance say nothing about a site's effect. A slope on them would only
    add noise, most of all at small sites, whose shares stray furthest.
    """
    treated, size = trial.cell_size[:, 1], trial.size
    share = treated.sum() / size.sum()
    chi_square = ((treated - share * size) ** 2 / size).sum() / (share * (1 - share))
    return max(1 - chdtri(len(size) - 1, 0.05) / chi_square, 0.01)
