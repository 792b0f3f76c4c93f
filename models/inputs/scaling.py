"""Standardised units, in which priors are set and samplers run, and the way back from them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import chdtri

from riverside.models.inputs.trial import Trial, run_starts, runs

# The least unit for treated shares, so that slight differences carry little weight.
SHARE_UNIT = 0.1
SHARE, SCALE = "treated share", "outcome's scale"  # the derived site terms


@dataclass(frozen=True)
class Standardised:
    """A trial as the samplers see it. Rows are sorted by cell (2 j + T) and unit."""

    c: np.ndarray  # (n, K)
    y: np.ndarray  # (n,)
    censored: np.ndarray  # (n,) bool
    lower: float
    cell: np.ndarray  # (n,)
    unit: np.ndarray | None  # (n,) the person or cluster, or None if rows are independent
    z: np.ndarray  # (J, q); no columns without partial pooling
    weight: np.ndarray  # (n,) the power of each row's likelihood
    site_scale: np.ndarray  # (J,) kappa: beta_j ~ N(gamma' z_j, kappa_j^2 Sigma)
    # (J,) the hierarchy is over the coefficients on x = [c, (T - share_j) c]. With each site's own
    # share, pooling the sites' levels cannot move their effects (Bloom and others 2017).
    site_share: np.ndarray

    @classmethod
    def plain(
        cls,
        c: np.ndarray,
        latent: tuple[np.ndarray, np.ndarray, float],
        cell: np.ndarray,
        sites: int,
        unit: np.ndarray | None = None,
    ) -> Self:
        """Unweighted rows, without a hierarchy."""
        z, weight = np.zeros((sites, 0)), np.ones(len(c))
        return cls(c, *latent, cell, unit, z, weight, np.ones(sites), np.zeros(sites))

    @property
    def sites(self) -> int:
        return len(self.z)

    @property
    def scaled_z(self) -> np.ndarray:
        """NUTS samples beta_j / kappa_j, whose mean is gamma' z_j / kappa_j."""
        return self.z / self.site_scale[:, None]

    def coefficients(self, sampled: np.ndarray) -> np.ndarray:
        """(..., J, M) the coefficients on [c, T c], from those that NUTS samples."""
        return uncentre(sampled * self.site_scale[:, None], self.site_share)

    def unit_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each unit, and each row's within its unit, where they average 1
        (Rabe-Hesketh and Skrondal 2006)."""
        assert self.unit is not None
        of_unit = np.bincount(self.unit, self.weight) / np.bincount(self.unit)
        return of_unit, self.weight / of_unit[self.unit]

    def pooled(self) -> "Standardised":
        """The same rows as one site."""
        order = np.argsort(self.cell % 2, kind="stable")
        return replace(
            self,
            c=self.c[order],
            y=self.y[order],
            censored=self.censored[order],
            cell=self.cell[order] % 2,
            unit=None if self.unit is None else runs(self.unit[order]),
            z=np.zeros((1, 0)),
            weight=self.weight[order],
            site_scale=np.ones(1),
            site_share=np.zeros(1),
        )


@dataclass(frozen=True)
class Scaling:
    """Linear maps between the user's units and standardised ones."""

    c_map: np.ndarray  # (K, K) standardised terms are c @ c_map
    z_map: np.ndarray  # (q, q) the same for site covariates, and then the derived ones
    derived: dict[str, np.ndarray]  # (J,) each: site terms that come from the trial, standardised
    site_scale: np.ndarray  # (J,) see `Standardised`
    site_share: np.ndarray  # (J,) the same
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


def uncentre(beta: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Turn coefficients on [c, (T - share) c] into those on [c, T c], in place."""
    if share.any():
        level, effect = np.split(beta, 2, axis=-1)
        level -= share[..., None] * effect
    return beta


def standardiser(matrix: np.ndarray) -> np.ndarray:
    """The matrix that takes each column after the constant to mean 0 and SD 1."""
    mean, sd = matrix[:, 1:].mean(axis=0), matrix[:, 1:].std(axis=0)
    result = np.diag(np.concatenate([[1.0], 1 / sd]))
    result[0, 1:] = -mean / sd
    return result


def site_predictors(
    trial: Trial, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Standardised site terms, their ``z_map``, and those that are derived from the trial.

    Where the outcome's ``scale`` differs by site, coefficients may grow with it. And where sites
    that treat more people also have higher baselines, partial pooling would credit some of that to
    the treatment, which the treated share as a site term prevents. Of each, only the part that
    earlier terms do not explain enters, so that those keep their meaning.
    """
    z_map = standardiser(trial.z)
    z, derived = trial.z @ z_map, {}
    share = trial.cell_size[:, 1] / trial.size
    for name, values in ((SCALE, scale), (SHARE, share)):
        slopes = np.linalg.lstsq(z, values)[0]
        residual = values - z @ slopes
        if residual.std() < 1e-8:
            continue
        unit = max(residual.std(), SHARE_UNIT) if name == SHARE else 1.0
        z_map = block_diag(z_map, 1 / unit)
        z_map[:-1, -1] = -z_map[:-1, :-1] @ slopes / unit
        derived[name] = residual / unit
        z = np.column_stack([z, derived[name]])
    return z, z_map, derived


def share_reliability(trial: Trial) -> float:
    """How much of the variance of the sites' treated shares is surely more than a coin's.

    Shares that differ by chance say nothing about a site's effect. A slope on them would only
    add noise, most of all at small sites, whose shares stray furthest.
    """
    first = run_starts(trial.unit)
    treated, size = (np.bincount(trial.site[first], n) for n in (trial.treated[first], None))
    share = treated.sum() / size.sum()
    chi_square = ((treated - share * size) ** 2 / size).sum() / (share * (1 - share))
    by_chance = chdtri(len(size) - 1, 0.05)
    return max(1 - by_chance / max(chi_square, by_chance), 0.01)
