"""Hierarchical models for trials at many sites, after Dehejia (2003)."""

from riverside.models.checking import Check
from riverside.models.comparison import compare
from riverside.models.diagnostics import cross_check
from riverside.models.fit import Fit, FitWarning
from riverside.models.linear import HierarchicalLinear
from riverside.models.loading import load_fit
from riverside.models.priors import LKJ, Wishart
from riverside.models.selection import choose_model, fit_chosen
from riverside.models.tobit import HierarchicalTobit

__all__ = [
    "LKJ",
    "Check",
    "Fit",
    "FitWarning",
    "HierarchicalLinear",
    "HierarchicalTobit",
    "Wishart",
    "choose_model",
    "compare",
    "cross_check",
    "fit_chosen",
    "load_fit",
]
