"""The estimators that a report sets side by side. Nothing heavy loads until one is built."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riverside.estimators import Estimator

# By the name on the command line: the row's label, the class and its settings.
METHODS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "difference": ("Simple difference", "SimpleDifference", {}),
    "regression": ("Regression adjustment", "RegressionAdjustment", {}),
    "mahalanobis": ("Mahalanobis neighbours", "MahalanobisMatching", {}),
    "pairs": ("Score pairs", "PropensityMatching", {"replace": False}),
    "nearest": ("Score neighbours", "PropensityMatching", {}),
    "strata": ("Score strata", "StratifiedMatching", {}),
    "kernel": ("Kernel", "KernelMatching", {}),
    "local-linear": ("Local linear", "LocalLinearMatching", {}),
    "weighting": ("Inverse weighting", "InverseWeighting", {}),
    "doubly-robust": ("Doubly robust", "DoublyRobust", {}),
}


def build(method: str) -> tuple[str, "Estimator"]:
    """A method's label and its estimator."""
    from riverside import estimators

    label, kind, settings = METHODS[method]
    return label, getattr(estimators, kind)(**settings)


def default_jobs(people: int) -> int | None:
    """Every core, once a bootstrap is long enough to repay starting the processes."""
    return -1 if people >= 30_000 else None
