"""The estimators that a report sets side by side. Nothing heavy loads until one is built."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riverside.estimators import Estimator

# By the name on the command line: the row's label, the class and its settings. Which flags
# apply to a method follows from its parameters.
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
    "entropy": ("Entropy balancing", "EntropyBalancing", {}),
    "augmented": ("Augmented balancing", "AugmentedBalancing", {}),
}


def build(method: str) -> tuple[str, "Estimator"]:
    """A method's label and its estimator."""
    from riverside import estimators

    label, kind, settings = METHODS[method]
    return label, getattr(estimators, kind)(**settings)
