"""The two log densities that NUTS can sample: a Gaussian stand-in's, and the exact one."""

from collections.abc import Callable, Generator
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from riverside.models.kernels.covariance import Covariance
from riverside.models.kernels.hierarchy import Conditional, Hierarchy, condition, unrolled
from riverside.models.kernels.pull_back import pull_back
from riverside.models.priors import SitePrior
from riverside.models.samplers.target import Target


class Quadratic(NamedTuple):
    """A stand-in for a `Target`. With c for the common parameters, it is

    sum_j (h_j - X_j c - H_j beta_j / 2)' beta_j + (k - K c / 2)' c
    """

    H: np.ndarray  # (J, M, M)
    h: np.ndarray  # (J, M, 1)
    X: np.ndarray  # (J, M, G)
    K: np.ndarray  # (G, G)
    k: np.ndarray  # (G, 1)

    def __call__(self, beta: np.ndarray, common: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each site's term, (J, D), and the last term, (D,)."""
        pull = self.h - self.X @ common - self.H @ beta / 2
        return (pull * beta).sum(axis=1), ((self.k - self.K @ common / 2) * common).sum(axis=0)


class Marginal:
    """The posterior under a stand-in, with gamma and beta integrated out: see `hierarchy.py`.

    x is (u, Sigma's numbers), and the common parameters are ``centre + basis @ u``, where the basis
    makes K diagonal. It has working memory, so each thread needs a `copy` of its own.
    """

    def __init__(
        self,
        stand_in: Quadratic,
        target: Target,
        prior: SitePrior,
        centre: np.ndarray,
        basis: np.ndarray,
    ) -> None:
        (H, h, X, K, k), z = stand_in, target.data.scaled_z
        (J, q), M = z.shape, len(prior.scales)
        arrays = (
            H,
            h[..., 0] - X @ centre,
            -X.reshape(J * M, len(centre)) @ basis,
            (k[:, 0] - K @ centre) @ basis,
            np.einsum("gu,gu->u", basis, K @ basis),
            np.append(target.log_unit @ basis, target.log_unit @ centre),
            z,
            (z[:, :, None] * z[:, None, :]).reshape(J, q * q),
            prior.gamma_precision,
            prior.d_inverse,
        )
        contiguous = [np.array(each, dtype=float, order="C") for each in arrays]
        self.fixed = Hierarchy._make([*contiguous, unrolled(J, M)])
        self.stand_in, self.target, self.prior = stand_in, target, prior
        self.centre, self.basis = centre, basis
        self.allocate()
        self.size = len(centre) + self.sigma.size

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient."""
        return self.call(x)

    def for_a_chain(self) -> Callable:
        return self.copy().call

    def condition(self, x: np.ndarray) -> float:
        """Set x for `precision` and `place`, and return its log density."""
        G, sigma = len(self.centre), self.sigma
        return sigma.forward(x[G:]) + condition(self.fixed, x[:G], sigma.omega, self.given, False)

    def copy(self) -> Self:
        other = copy(self)
        other.allocate()
        return other

    def allocate(self) -> None:
        """Get new working memory."""
        (J, q), self.sigma = self.fixed.z.shape, Covariance(self.prior, len(self.fixed.z))
        given = Conditional.empty(J, len(self.prior.scales), q, len(self.centre))
        self.given = given._replace(d_precision=self.sigma.d_omega)
        next(calls := _calls(self.fixed, self.given, self.sigma))
        self.call: Callable = calls.send

    def common(self, x: np.ndarray) -> np.ndarray:
        """(..., G) from x, (..., size)."""
        return self.centre + x[..., : len(self.centre)] @ self.basis.T

    @property
    def precision(self) -> np.ndarray:
        return self.sigma.omega

    def place(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A draw of gamma from (q M,) standard normals, and the mean of beta given it. For standard
        normals e, a draw of beta_j is that mean plus U_j' e."""
        given, z = self.given, self.fixed.z
        move = (w @ given.T).reshape(given.gamma.shape)
        gamma = given.gamma + move
        return gamma, z @ gamma + given.offset - np.vecmat(z @ move, given.At)


def _calls(fixed: Hierarchy, given: Conditional, sigma: Covariance) -> Generator[Any, np.ndarray]:
    """Is sent each x, and yields the marginal's log density and gradient. It is no function,
    because on nutpie's threads Python allocates a new stack at each call of one."""
    G, x = len(fixed.lean), (yield)
    while True:
        value = sigma.forward(x[G:]) + condition(fixed, x[:G], sigma.omega, given, True)
        d_x = np.empty(len(x))
        d_x[:G] = given.d_u
        sigma.backward(x[G:], d_x[G:])
        x = yield value, d_x


class Exact:
    """The exact posterior, which is the stand-in's times the ratio of their likelihoods.

    x is the marginal's, and then the standard normals w and e of `Marginal.place`. A poor stand-in
    costs steps here, never correctness.
    """

    def __init__(self, marginal: Marginal) -> None:
        self.marginal = marginal.copy()
        self.edges = marginal.size, marginal.size + marginal.given.gamma.size
        self.size = self.edges[1] + marginal.given.offset.size

    def for_a_chain(self) -> Callable:
        return Exact(self.marginal)

    def parameters(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        """beta, gamma, Sigma^-1 and the common parameters."""
        own, w, e = self._split(x)
        self.marginal.condition(own)
        gamma, mean = self.marginal.place(w)
        beta = mean + np.vecmat(e, self.marginal.given.U)
        return beta, gamma, self.marginal.precision.copy(), self.marginal.common(own)

    @np.errstate(all="ignore")  # NUTS tries absurd points, and rejects what is not finite
    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        marginal, (own, w, e), d_x = self.marginal, self._split(x), np.empty(self.size)
        fixed, given = marginal.fixed, marginal.given
        value, (gamma, mean) = marginal.condition(own), marginal.place(w)
        beta = mean + np.vecmat(e, given.U)
        exact, d_beta, d_common = marginal.target.with_gradient(
            beta[..., None], marginal.common(own)[:, None]
        )
        d_own, d_w, d_e = self._split(d_x)
        d_u = d_common[:, 0] @ marginal.basis
        draw, slopes = (w, e, gamma, mean, beta), (d_beta.reshape(e.shape), d_u, d_w, d_e)
        value -= pull_back(fixed, own[: len(d_u)], given, *draw, *slopes)
        d_own[:] = marginal(own)[1]  # which finds its matrices already factored
        d_own[: len(d_u)] += d_u
        return value + float(exact[0]), d_x

    def _split(self, x: np.ndarray) -> tuple[np.ndarray, ...]:
        a, b = self.edges
        return x[:a], x[a:b], x[b:].reshape(self.marginal.given.offset.shape)
