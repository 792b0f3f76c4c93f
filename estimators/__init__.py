"""Matching estimators (Mueser, Troske and Gorislavsky 2004), and weighting estimators."""

from riverside.estimators.base import Estimator
from riverside.estimators.design.match import MatchingWarning
from riverside.estimators.methods.kernel import KernelMatching, LocalLinearMatching
from riverside.estimators.methods.neighbors import MahalanobisMatching, PropensityMatching
from riverside.estimators.methods.regression import RegressionAdjustment, SimpleDifference
from riverside.estimators.methods.strata import StratifiedMatching
from riverside.estimators.methods.weighting import DoublyRobust, InverseWeighting
from riverside.estimators.scores.stepwise import StepwiseLogit
from riverside.estimators.together import compare

__all__ = [
    "DoublyRobust",
    "Estimator",
    "InverseWeighting",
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
