"""Do the sites' true effects differ, and by how much? From their own estimates alone.

Cochran's Q asks whether the estimates differ by more than their errors. Its profile gives an
interval for the SD of the true effects (Viechtbauer 2007; Bloom, Raudenbush, Weiss and Porter
2017), which reaches zero exactly when Q is unremarkable. The SD within each posterior draw cannot
do that, since a draw always scatters the sites a little.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, chdtri

from riverside.data.checks import require_level


@dataclass(frozen=True)
class SiteEstimates:
    """Independent estimates at two sites or more. Each array is (J,)."""

    effect: np.ndarray
    std_error: np.ndarray
    freedom: np.ndarray  # of the standard error; infinite if it is known
    any_scale: bool = False  # whether effects may differ most where they are measured worst

    def q(self, sd: float) -> float:
        """Q if true effects had this SD.

        Each t statistic becomes its randomization test's, whose variance includes the gap itself.
        That has a mean square of 1 for any outcome, however skewed, at a site however small.
        """
        variance = self.std_error**2 + sd**2
        squares = (self.effect - np.average(self.effect, weights=1 / variance)) ** 2 / variance
        freedom = self.freedom * (variance / self.std_error**2) ** 2
        return float((squares * (1 + 1 / freedom) / (1 + squares / freedom)).sum())

    def tail(self, sd: float) -> float:
        """The chance of a Q as large, at this SD."""
        return float(chdtrc(len(self.effect) - 1, self.q(sd)))

    def unweighted_tail(self, sd: float) -> float:
        """The same for a Q that weights the sites alike (DerSimonian and Kacker 2007), and so also
        hears those of large scale."""
        q = ((self.effect - self.effect.mean()) ** 2).sum()
        expected = (1 - 1 / len(self.effect)) * (self.std_error**2 + sd**2)
        freedom = min(expected.sum() ** 2 / (expected @ expected), len(expected) - 1)
        return float(chdtrc(freedom, freedom * q / expected.sum()))


def spread(sites: SiteEstimates, level: float) -> dict[str, float]:
    """The SD of true effects (Paule and Mandel 1982), its interval, and the test behind it."""
    require_level(level)
    freedom, q = len(sites.effect) - 1, sites.q(0)
    start = float(np.hypot(sites.effect.std(), np.median(sites.std_error)))

    def where(rising: Callable[[float], float], goal: float) -> float:
        if rising(0) >= goal:
            return 0.0
        end = start
        while rising(end) < goal:
            end *= 4
        return brentq(lambda sd: rising(sd) - goal, 0, end, xtol=1e-12 * end)

    # Estimates that agree uncommonly well would leave no SD plausible but 0. So the upper end is
    # never below what ordinary agreement gives (Cowan and others 2011).
    stretch = np.sqrt(max(chdtri(freedom, 0.5) / q, 1)) if q > 0 else 1.0
    effects = stretch * sites.effect if q > 0 else sites.std_error * (-1) ** np.arange(freedom + 1)
    ordinary = replace(sites, effect=effects)
    upper = where(ordinary.tail, (1 + level) / 2)
    if sites.any_scale:
        upper = max(upper, where(sites.unweighted_tail, (1 + level) / 2))
    return {
        "sd": where(lambda sd: -sites.q(sd), -freedom),
        "lower": where(sites.tail, (1 - level) / 2),
        "upper": upper,
        "p_value": sites.tail(0),
        "q": q,
        "i2": 1 - freedom / q if q > freedom else 0.0,
    }
