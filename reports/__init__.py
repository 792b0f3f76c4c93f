"""Plots, reports, the papers' tables and the command line.

Each name loads on first use, so that ``riverside --help`` answers at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from riverside.reports.matching.report import match_report as match_report
    from riverside.reports.page.export import *  # noqa: F403
    from riverside.reports.page.report import *  # noqa: F403
    from riverside.reports.papers.site_tables import *  # noqa: F403
    from riverside.reports.papers.study import *  # noqa: F403
    from riverside.reports.papers.study_tables import *  # noqa: F403
    from riverside.reports.plots.effects import *  # noqa: F403
    from riverside.reports.plots.matching import *  # noqa: F403
    from riverside.reports.plots.trial import *  # noqa: F403
    from riverside.reports.trial.report import site_report as site_report

_NAMES = {
    "plots.effects": ["plot_forest", "plot_league", "plot_shrinkage"],
    "page.export": ["to_latex", "to_markdown"],
    "plots.matching": ["plot_balance", "plot_overlap", "plot_paths"],
    "matching.report": ["match_report"],
    "page.report": ["Report"],
    "plots.trial": ["plot_check", "plot_pooling", "plot_predicted", "plot_smoothing_path"],
    "papers.site_tables": ["site_table", "smoothing_path"],
    "papers.study": ["Study", "paper_estimators"],
    "papers.study_tables": [
        "benchmark_table",
        "drop_covariates",
        "earnings_paths",
        "estimates_table",
        "read_tests",
        "regression_table",
        "sample_table",
        "shrink_samples",
        "side_by_side",
        "specification_tests",
    ],
    "trial.report": ["site_report"],
}
_HOME = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
