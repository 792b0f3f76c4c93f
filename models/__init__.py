"""Hierarchical models of effects at many sites, after Dehejia (2003), and decisions from them."""

from riverside.models.checks.checking import Check
from riverside.models.checks.diagnostics import cross_check
from riverside.models.glm import HierarchicalGLM
from riverside.models.linear import HierarchicalLinear
from riverside.models.loading import load_fit
from riverside.models.meta.pooled_estimates import PooledEstimates, pool_estimates
from riverside.models.priors import LKJ, Wishart
from riverside.models.probit import HierarchicalProbit
from riverside.models.results.comparison import compare
from riverside.models.results.decisions import CostBenefit
from riverside.models.results.fit import Fit
from riverside.models.results.site_results import FitWarning, SiteResults
from riverside.models.selection import choose_model, fit_chosen
from riverside.models.tobit import HierarchicalTobit
from riverside.models.two_part import HierarchicalTwoPart

__all__ = [
    "LKJ",
    "Check",
    "CostBenefit",
    "Fit",
    "FitWarning",
    "HierarchicalGLM",
    "HierarchicalLinear",
    "HierarchicalProbit",
    "HierarchicalTobit",
    "HierarchicalTwoPart",
    "PooledEstimates",
    "SiteResults",
    "Wishart",
    "choose_model",
    "compare",
    "cross_check",
    "fit_chosen",
    "load_fit",
    "pool_estimates",
]
