"""Standardised units, in which priors are set and samplers run, and the way back from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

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
    side: np.ndarray  # (n,) 0 if the latent outcome is y; -1 if it is y or less; 1 if y or more
    cell: np.ndarray  # (n,)
    unit: np.ndarray | None  # (n,) the person or cluster, or None if rows are independent
    z: np.ndarray  # (J, q); no columns without partial pooling
    weight: np.ndarray  # (n,) the power of each row's likelihood
    site_scale: np.ndarray  # (J,) kappa: beta_j ~ N(gamma' z_j, kappa_j^2 Sigma)
    # (J,) the hierarchy is over the coefficients on x = [c, (T - share_j) c]. With each site's own
    # share, pooling the sites' levels cannot move their effects (Bloom and others 2017).
    site_share: np.ndarray
    varies: np.ndarray  # (K,) whether a term's coefficients differ by site, as the constant's do

    @classmethod
    def plain(
        cls,
        c: np.ndarray,
        latent: tuple[np.ndarray, np.ndarray],
        cell: np.ndarray,
        sites: int,
        unit: np.ndarray | None = None,
    ) -> Self:
        """Unweighted rows, without a hierarchy."""
        z, weight = np.zeros((sites, 0)), np.ones(len(c))
        varies = np.ones(c.shape[1], dtype=bool)
        return cls(c, *latent, cell, unit, z, weight, np.ones(sites), np.zeros(sites), varies)

    @property
    def censored(self) -> np.ndarray:
        return self.side != 0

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

    def residual_weights(self, beta: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """(2 J, K + 1, D) what turns a row [c, y] of each cell into its residual, from the
        coefficients that NUTS samples: (J, M, D) of the terms that vary, and (F, D) of the rest."""
        v = self._from_beta @ beta
        if len(shared):
            v += self._from_shared @ shared
        v = v.reshape(2 * len(v), -1, v.shape[2])
        v[:, -1] = 1
        return v

    def from_residual_weights(self, d_v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chain rule through `residual_weights`."""
        d_v = d_v.reshape(self.sites, -1, d_v.shape[2])
        return self._from_beta.mT @ d_v, self._from_shared.T @ d_v.sum(axis=0)

    @cached_property
    def _from_beta(self) -> np.ndarray:
        """(J, 2 (K + 1), M) from a site's sampled coefficients to both its arms' weights."""
        to_arms = self.coefficients(np.eye(2)[:, None]).cumsum(axis=2).transpose(1, 2, 0)
        return np.kron(-to_arms, np.eye(len(self.varies) + 1)[:, np.flatnonzero(self.varies)])

    @cached_property
    def _from_shared(self) -> np.ndarray:
        return np.kron(-np.tri(2), np.eye(len(self.varies) + 1)[:, np.flatnonzero(~self.varies)])

    def unit_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight of each unit, and each row's within its unit, where they average 1
        (Rabe-Hesketh and Skrondal 2006)."""
        assert self.unit is not None
        of_unit = np.bincount(self.unit, self.weight) / np.bincount(self.unit)
        return of_unit, self.weight / of_unit[self.unit]

    def in_units(self, centre: float, scale: float) -> "Standardised":
        return replace(self, y=(self.y - centre) / scale)

    def pooled(self) -> "Standardised":
        """The same rows as one site."""
        order = np.argsort(self.cell % 2, kind="stable")
        return replace(
            self,
            c=self.c.take(order, axis=0),
            y=self.y[order],
            side=self.side[order],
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
    varies: np.ndarray  # (K,) see `Standardised`

    @property
    def beta_map(self) -> np.ndarray:
        """(M, M): beta in the user's units is ``beta @ beta_map + beta_shift(shared)``."""
        return self._map(self.varies, self.varies)

    @property
    def shared_map(self) -> np.ndarray:
        """(F, F): the shared coefficients in the user's units are ``shared @ shared_map``."""
        return self._map(~self.varies, ~self.varies)

    def beta_shift[T: Any](self, shared: T) -> T:
        """(..., 1, M) from standardised shared coefficients, (..., F), whose terms were centred.
        The constant's row of gamma is shifted by the same."""
        centre = self.centre * np.eye(1, 2 * self.varies.sum())
        return centre + (shared @ self._map(~self.varies, self.varies))[..., None, :]

    def _map(self, standardised: np.ndarray, users: np.ndarray) -> np.ndarray:
        return self.scale * np.kron(np.eye(2), self.c_map[np.ix_(users, standardised)].T)


def positions(size: int, parts: int) -> np.ndarray:
    """(parts, size / parts) where each part's coefficients stand among those of a model in several
    parts. Every part's terms come first, and then all their interactions with the treatment."""
    return np.hstack([*np.arange(size).reshape(2, parts, size // (2 * parts))])


def uncentre(beta: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Turn coefficients on [c, (T - share) c] into those on [c, T c], in place."""
    if share.any():
        level, effect = np.split(beta, 2, axis=-1)
        level -= share[..., None] * effect
    return beta


def standardiser(matrix: np.ndarray) -> np.ndarray:
    """The matrix that takes each column after the constant to mean 0 and SD 1."""
    columns = matrix[:, 1:].T.copy()  # along rows, NumPy sums far faster
    mean, sd = columns.mean(axis=1), columns.std(axis=1)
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
