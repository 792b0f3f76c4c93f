"""Matching estimators (Mueser, Troske and Gorislavsky 2004), and weighting estimators."""

from riverside.estimators.base import Estimator as Estimator
from riverside.estimators.design.match import MatchingWarning as MatchingWarning
from riverside.estimators.inference.sensitivity import Sensitivity as Sensitivity
from riverside.estimators.methods.balancing import AugmentedBalancing as AugmentedBalancing
from riverside.estimators.methods.balancing import EntropyBalancing as EntropyBalancing
from riverside.estimators.methods.kernel import KernelMatching as KernelMatching
from riverside.estimators.methods.kernel import LocalLinearMatching as LocalLinearMatching
from riverside.estimators.methods.neighbors import MahalanobisMatching as MahalanobisMatching
from riverside.estimators.methods.neighbors import PropensityMatching as PropensityMatching
from riverside.estimators.methods.regression import RegressionAdjustment as RegressionAdjustment
from riverside.estimators.methods.regression import SimpleDifference as SimpleDifference
from riverside.estimators.methods.strata import StratifiedMatching as StratifiedMatching
from riverside.estimators.methods.weighting import DoublyRobust as DoublyRobust
from riverside.estimators.methods.weighting import InverseWeighting as InverseWeighting
from riverside.estimators.scores.stepwise import StepwiseLogit as StepwiseLogit
from riverside.estimators.together import compare as compare

# Every class and function imported above is public.
__all__ = [name for name in dir() if callable(globals()[name])]
