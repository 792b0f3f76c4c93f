"""Kernel and local linear matching on the propensity score."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.utils.validation import check_is_fitted

from riverside.estimators.design.estimands import Design
from riverside.estimators.design.match import Match, head_count, person_weights
from riverside.estimators.inputs.fate import Fate
from riverside.estimators.inputs.linear import Floats, effective_size
from riverside.estimators.inputs.sample import Sample
from riverside.estimators.inputs.settings import require_choice, require_size
from riverside.estimators.methods.scored import UsesScore
from riverside.estimators.search.windows import KERNELS, default_ridge, kernel_sd, window_weights


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelMatch(Match):
    bandwidth: float


@dataclass(eq=False, repr=False)
class KernelMatching(UsesScore):
    """Compare each treated person with a kernel-weighted mean of those with nearby scores.

    The paper's setting is ``KernelMatching(kernel="truncated", bandwidth=0.03)``.

    Parameters
    ----------
    kernel : str
        ``"epanechnikov"``, ``"uniform"``, ``"triangular"``, ``"biweight"``, ``"triweight"``,
        ``"tricube"``, ``"gaussian"``, or the paper's ``"truncated"`` Epanechnikov.
    bandwidth : "auto" or float
        The window's half-width, or the Gaussian's SD. ``"auto"`` gives the kernel an SD of
        s n^(-1/3), where s is the SD of the treated group's scores and n the number of comparison
        people, and widens a window that would be empty. A fixed bandwidth drops such people.
    scale : {"auto", "logit", "probability"}
        ``"auto"`` is the logit for the automatic bandwidth, and the probability for a fixed one.
    inference : {"auto", "bootstrap", None}
        ``"auto"`` is the bootstrap.
    estimand, propensity, support, adjust, n_bootstrap, random_state, n_jobs
        As in `PropensityMatching`.
    """

    kernel: str = "epanechnikov"
    _: KW_ONLY
    bandwidth: float | str = "auto"
    scale: str = "auto"
    adjust: bool | str = False

    @property
    def bandwidth_(self) -> float:
        """The bandwidth that was used; for the average effect, that around the treated."""
        check_is_fitted(self)
        return self.design_.sides[0].match_as(KernelMatch).bandwidth

    def check_settings(self) -> None:
        super().check_settings()
        require_choice("kernel", self.kernel, KERNELS)
        require_choice("scale", self.scale, ["auto", "logit", "probability"])
        if self.bandwidth != "auto":
            require_size("bandwidth", self.bandwidth)

    def _scale(self) -> str:
        if self.scale != "auto":
            return self.scale
        return "logit" if self.bandwidth == "auto" else "probability"

    def _ridge(self) -> float | None:
        return None

    def _match(self, sample: Sample, seed: int) -> Match:
        scores, fate = self._score(sample, seed)
        line = scores.on(self._scale())
        count = head_count(scores.point, len(line), sample.treated, fate, sample.weight)
        at_control, at_treated = np.flatnonzero(count[0]), np.flatnonzero(count[1])
        controls, n_controls = line[at_control], count[0][at_control].astype(float)
        treated, n_treated = line[at_treated], count[1][at_treated].astype(float)
        if self.bandwidth == "auto":
            pool = effective_size(sample.mass[~sample.treated & (fate == Fate.KEPT)])
            width, widths = _automatic(treated, n_treated, controls, pool, self.kernel)
        else:
            width = float(self.bandwidth)
            widths = np.full(len(treated), width)
        weight = np.zeros(len(line))
        weight[at_control], found = window_weights(
            treated, n_treated, controls, n_controls, self.kernel, widths, self._ridge()
        )
        if not found.all():
            alone = sample.treated & np.isin(scores.point, at_treated[~found])
            fate[alone & (fate == Fate.KEPT)] = Fate.EMPTY_WINDOW
        weights = person_weights(sample, scores.point, weight, fate)
        return KernelMatch(weights, fate, scores, bandwidth=width)

    def _describe(self, design: Design) -> str:
        method = "Kernel" if self._ridge() is None else "Local linear"
        matches = [side.match_as(KernelMatch) for side in design.sides]
        widths = dict.fromkeys(f"{match.bandwidth:.3g}" for match in matches)
        width = f"bandwidth {' and '.join(widths)} on the {self._scale()}"
        return f"{method} matching, {self.kernel} kernel, {width}"


@dataclass(eq=False, repr=False, kw_only=True)
class LocalLinearMatching(KernelMatching):
    """Compare each treated person with a line fitted to those with nearby scores.

    A line is not misled when the neighbours lie mostly to one side, but is erratic where they are
    few. A ridge pulls its slope toward zero there (Seifert and Gasser 2000; Frolich 2004).
    Weights can be negative.

    Parameters
    ----------
    ridge : float
        A multiple of Seifert and Gasser's ridge. Zero gives the plain local line.
    kernel, bandwidth, scale, estimand, propensity, support, adjust
        As in `KernelMatching`.
    inference, n_bootstrap, random_state, n_jobs
        As in `KernelMatching`.
    """

    ridge: float = 1.0

    def check_settings(self) -> None:
        super().check_settings()
        require_size("ridge", self.ridge, zero=True)

    def _ridge(self) -> float:
        return self.ridge * default_ridge(self.kernel)


def _automatic(
    treated: Floats, n_treated: Floats, controls: Floats, pool: float, kernel: str
) -> tuple[float, Floats]:
    """The bandwidth, and each treated score's own, which reaches past its nearest control.

    The rate n^(-1/3) is faster than is best for drawing a curve. Averaging over the treated removes
    noise but not bias, and at this rate the bias shrinks faster than the standard error.
    """
    mean = treated @ n_treated / n_treated.sum()
    deviation = float((treated - mean) ** 2 @ n_treated / n_treated.sum()) ** 0.5
    if len(treated) == 1:
        deviation = np.ptp(controls) / 4 or 1.0
    width = float(deviation * pool ** (-1 / 3) / kernel_sd(kernel))
    above = np.searchsorted(controls, treated)
    sides = controls[np.maximum(above - 1, 0)], controls[np.minimum(above, len(controls) - 1)]
    nearest = np.minimum(*np.abs(sides - treated))
    return width, np.maximum(width, nearest / KERNELS[kernel].reach + width / 2)
