"""Matching estimators (Mueser, Troske and Gorislavsky 2004)."""

from riverside.estimators.base import Estimator, MatchingWarning
from riverside.estimators.kernel import KernelMatching, LocalLinearMatching
from riverside.estimators.neighbors import MahalanobisMatching, PropensityMatching
from riverside.estimators.regression import RegressionAdjustment, SimpleDifference
from riverside.estimators.stepwise import StepwiseLogit
from riverside.estimators.strata import StratifiedMatching
from riverside.estimators.together import compare

__all__ = [
    "Estimator",
    "KernelMatching",
    "LocalLinearMatching",
    "MahalanobisMatching",
    "MatchingWarning",
    "PropensityMatching",
    "RegressionAdjustment",
    "SimpleDifference",
    "StepwiseLogit",
    "StratifiedMatching",
    "compare",
]
