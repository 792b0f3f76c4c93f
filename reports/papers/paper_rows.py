"""The estimators in each table of Mueser, Troske and Gorislavsky (2004)."""

from typing import Any

from sklearn.base import clone

from riverside import estimators as rs
from riverside.estimators.inputs.settings import require_choice


def paper_estimators(
    table: int = 5,
    *,
    propensity: Any = None,
    inference: str | None = "auto",
    n_bootstrap: int = 100,
    n_jobs: int | None = None,
) -> dict[str, rs.Estimator]:
    """The rows of one of the paper's Tables 2 to 8, by name.

    Regressions have the paper's common slopes, and the kernel is the paper's.

    Parameters
    ----------
    table : int
        The table's number in the paper.
    propensity : classifier, optional
        The score's model. The paper's is ``StepwiseLogit()``, and the default a plain logit.
    inference : {"auto", "bootstrap", None}
        ``"bootstrap"`` bootstraps every score method, as the paper does.
    n_bootstrap, n_jobs : int
        Each bootstrap's replicates and processes.
    """
    require_choice("table", table, _TABLES)
    require_choice("inference", inference, ["auto", "bootstrap", None])
    chosen = {name: clone(_ROWS[name]) for name in _TABLES[table]}
    for estimator in chosen.values():
        if hasattr(estimator, "propensity"):
            estimator.set_params(propensity=propensity, inference=inference)
        elif inference is None:
            estimator.set_params(inference=None)
        if estimator.bootstraps():
            estimator.set_params(n_bootstrap=n_bootstrap, n_jobs=n_jobs)
    return chosen


_STANDARD: dict[str, Any] = {"replace": False, "order": "random"}
_UNMATCHED = {
    "Simple difference": rs.SimpleDifference(),
    "Regression adjustment": rs.RegressionAdjustment("common"),
}
_MAHALANOBIS = {
    "Mahalanobis pairs": rs.MahalanobisMatching(**_STANDARD, adjust=False),
    "Mahalanobis pairs, adjusted": rs.MahalanobisMatching(**_STANDARD, adjust="common"),
    "Mahalanobis pairs, modified": rs.MahalanobisMatching(replace=False, adjust=False),
    "Mahalanobis pairs, trimmed": rs.MahalanobisMatching(**_STANDARD, adjust=False, trim=0.01),
}
_SCORE = {
    "Score pairs": rs.PropensityMatching(**_STANDARD),
    "Score pairs, adjusted": rs.PropensityMatching(**_STANDARD, adjust="common"),
    "Score pairs, caliper 0.05": rs.PropensityMatching(**_STANDARD, caliper=0.05),
    "Score pairs, caliper 0.10": rs.PropensityMatching(**_STANDARD, caliper=0.1),
    "Score pairs, caliper 0.10, adjusted": rs.PropensityMatching(
        **_STANDARD, caliper=0.1, adjust="common"
    ),
    "Score pairs, caliper 0.20": rs.PropensityMatching(**_STANDARD, caliper=0.2),
    "Score pairs, modified": rs.PropensityMatching(replace=False),
    "Score pairs, modified, adjusted": rs.PropensityMatching(replace=False, adjust="common"),
    "Score, 1 neighbour": rs.PropensityMatching(1),
    "Score, 5 neighbours": rs.PropensityMatching(5),
    "Score, 10 neighbours": rs.PropensityMatching(10),
    "Score strata": rs.StratifiedMatching(),
    "Kernel": rs.KernelMatching("truncated", bandwidth=0.03),
}
_ROWS: dict[str, rs.Estimator] = {**_UNMATCHED, **_MAHALANOBIS, **_SCORE}
_CALIPER = ["Score pairs, caliper 0.10", "Score pairs, caliper 0.10, adjusted"]
_TABLES = {
    2: [*_UNMATCHED, *list(_MAHALANOBIS)[:2], *list(_SCORE)[:2], *_CALIPER],
    3: [*_UNMATCHED, *_MAHALANOBIS],
    4: list(_SCORE),
    5: [
        *_UNMATCHED,
        "Mahalanobis pairs",
        "Score pairs",
        _CALIPER[0],
        "Score, 1 neighbour",
        "Score strata",
        "Kernel",
    ],
    6: ["Score pairs", _CALIPER[0], "Score strata", "Kernel"],
    7: _CALIPER,
    8: ["Regression adjustment", _CALIPER[0], "Score strata"],
}
