"""The priors that users choose, and the numbers that they resolve to.

All numbers are for standardised covariates, in units of the pooled model's latent SD.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

VAGUE = 2.5  # prior SD of an average coefficient, in total SDs of the latent outcome

# How far sites may plausibly differ: in their baseline, in its slopes, in the effect, and in the
# effect's slopes. Treatment terms vary less than baselines, and slopes less than levels.
SITE_SD = {"baseline": 1.0, "slopes": 0.15, "treatment": 0.25, "interactions": 0.075}


@dataclass(frozen=True)
class LKJ:
    """Let the data choose the smoothing: Sigma = diag(tau) R diag(tau). NUTS only.

    Parameters
    ----------
    eta : float
        Shape of the LKJ prior on the correlations R; 1 is uniform, and more favours zero.
    scale : float
        Multiplies the half-normal scales of tau, and the prior SDs of the slopes on site
        covariates. Halve and double it to see how much the prior matters.
    """

    eta: float = 2.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        _require_positive(eta=self.eta, scale=self.scale)

    def resolve(self, terms: int, q: int, vague: float) -> "SitePrior":
        scales = self.scale * _site_sds(terms)
        gamma_sd = np.vstack([np.full(2 * terms, vague), np.tile(scales, (q - 1, 1))])
        return SitePrior("lkj", scales, self.eta, gamma_sd**-2, np.zeros(q))

    def describe(self) -> list[str]:
        return [
            f"Sigma = diag(tau) R diag(tau),  R ~ LKJ({self.eta:g}),  tau ~ HalfNormal(k s)",
            f"k: {_listed(self.scale)}",
            f"gamma ~ Normal(0, {VAGUE:g} S) for the constant, Normal(0, k s) for site covariates",
            "the treated share's slopes on treatment terms shrink if shares differ only by chance",
        ]


@dataclass(frozen=True)
class Wishart:
    """The paper's prior: Sigma^-1 ~ W(rho, K) and vec(gamma) ~ N(0, D (x) Sigma). Both samplers.

    Parameters
    ----------
    smoothing : float
        Multiplies K, so the prior mean of Sigma is divided by it. 1e-4 is the paper's minimal
        smoothing, which gives each site its own Tobit; 100 is strong smoothing.
    df : int
        rho less the number of coefficients; at least 2. More holds Sigma nearer its prior mean.
    """

    smoothing: float = 1.0
    df: int = 2

    def __post_init__(self) -> None:
        _require_positive(smoothing=self.smoothing, df=self.df)
        if self.df != int(self.df) or self.df < 2:  # PyMC would round a fraction down silently
            raise ValueError(f"df must be a whole number of at least 2, not {self.df}.")

    def resolve(self, terms: int, q: int, vague: float) -> "SitePrior":
        typical = _site_sds(terms) / math.sqrt(self.smoothing)  # E[Sigma] = diag(typical^2)
        # D grows with the smoothing, which would otherwise pull gamma to zero along with Sigma.
        constant = (4 * vague / SITE_SD["interactions"]) ** 2
        d = self.smoothing * np.array([constant] + [25.0] * (q - 1))
        scales = typical * math.sqrt(self.df - 1)
        return SitePrior("wishart", scales, 2 * terms + self.df, np.zeros((q, 2 * terms)), 1 / d)

    def describe(self) -> list[str]:
        return [
            f"Sigma^-1 ~ Wishart(M + {self.df}, K),  with E[Sigma] = diag(k s)^2",
            f"k: {_listed(self.smoothing**-0.5)}",
            f"vec(gamma) ~ Normal(0, D (x) Sigma),  D = {25 * self.smoothing:g} for site "
            "covariates and vague for the constant",
        ]


@dataclass(frozen=True)
class SitePrior:
    """A resolved prior on the site coefficients: beta_j ~ N(gamma' z_j, Sigma).

    The prior precision of gamma's row a is ``diag(gamma_precision[a]) + d_inverse[a] Sigma^-1``.
    Without partial pooling, gamma has no rows and Sigma is fixed and wide.
    """

    kind: Literal["lkj", "wishart", "fixed"]
    scales: np.ndarray  # (M,) tau's half-normal scales, the root of diag(K^-1), or the fixed SDs
    shape: float  # eta or rho
    gamma_precision: np.ndarray  # (q, M)
    d_inverse: np.ndarray  # (q,)

    @classmethod
    def fixed(cls, terms: int, vague: float) -> "SitePrior":
        return cls("fixed", np.full(2 * terms, vague), 0.0, np.zeros((0, 2 * terms)), np.zeros(0))

    def discounting_last(self, factor: float) -> "SitePrior":
        """Multiply the prior SDs of the treatment terms' slopes on the last site covariate.
        The Wishart prior cannot tell one term from another, and stays as it is."""
        precision = self.gamma_precision.copy()
        precision[-1, len(self.scales) // 2 :] /= factor**2
        return replace(self, gamma_precision=precision)


@dataclass(frozen=True)
class ScalePrior:
    """The paper's prior on a standard deviation: 1 / sd^2 ~ chi2(r) / ss."""

    r: float
    ss: float

    def describe(self, name: str, unit: str = " s^2") -> str:
        return f"1 / {name}^2 ~ ChiSquared({self.r:g}) / ({self.ss:g}{unit})"


SIGMA_PRIOR = ScalePrior(r=2.0, ss=0.5)
PERSON_PRIOR = ScalePrior(r=1.0, ss=0.02)  # a small scale, so that people may hardly differ


def _site_sds(terms: int) -> np.ndarray:
    baseline, slopes, treatment, interactions = SITE_SD.values()
    return np.array([baseline, *[slopes] * (terms - 1), treatment, *[interactions] * (terms - 1)])


def _listed(factor: float) -> str:
    return ", ".join(f"{factor * value:.3g} for the {name}" for name, value in SITE_SD.items())


def _require_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
            raise ValueError(f"{name} must be a positive number, not {value!r}.")
