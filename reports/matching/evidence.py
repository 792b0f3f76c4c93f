"""The calculations behind a matching report: every estimator once, and which of them leads."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riverside import estimators as rs
from riverside.data.checks import examples
from riverside.estimators.together import Estimators, effects_of, named
from riverside.reports.papers.study import CROSS_SECTION, DIFFERENCES, Study
from riverside.reports.papers.study_tables import placebos

FEW_DROPPED = 0.05
_ALLOWANCES = {
    "bias_allowance": "the interval allows for bias from imbalance, which adjusting removes",
    "overlap_allowance": "the interval is widened, since many people have no counterpart",
}
UNMATCHED = (rs.SimpleDifference, rs.RegressionAdjustment)


@dataclass(frozen=True)
class Evidence:
    """Tables by group and estimator, and the matches behind them."""

    matched: dict[Hashable, dict[str, rs.Estimator]]
    lead: str
    design: str
    estimates: pd.DataFrame
    balance: pd.DataFrame
    tests: pd.DataFrame | None
    untested: str  # why there are no tests

    @property
    def leads(self) -> dict[Hashable, rs.Estimator]:
        return {group: matches[self.lead] for group, matches in self.matched.items()}

    @property
    def headline(self) -> pd.DataFrame:
        return self.estimates.xs(self.lead, level="estimator")

    @property
    def matching_estimates(self) -> pd.DataFrame:
        """Without the simple difference and plain regression."""
        rows = [
            not isinstance(self.matched[g][name], UNMATCHED) for g, name in self.estimates.index
        ]
        return self.estimates[rows]


def gather(study: Study, estimators: Estimators, lead: str | None) -> Evidence:
    """The outcomes and the placebos go together, so that they share each bootstrap."""
    chosen = named(estimators)
    if lead is not None and lead not in chosen:
        raise ValueError(f"lead must be one of the estimators, {examples(chosen, 20)}.")
    outcomes, untested = study.each(study.outcomes), ""
    try:
        before = study.each(lambda group: placebos(study, group))
        outcomes = {group: pd.concat([outcomes[group], before[group]], axis=1) for group in before}
    except ValueError as error:
        untested = str(error)
    matched = study.each(lambda group: study.matched(group, chosen))
    effects = study.stack(lambda group: effects_of(matched[group], outcomes[group]))
    balance = study.stack(
        lambda group: pd.concat(
            {name: match.balance() for name, match in matched[group].items()}, names=["estimator"]
        )
    )

    design = CROSS_SECTION if study.baseline is None else DIFFERENCES
    estimates = effects.xs(design, level="outcome")
    if design == DIFFERENCES:
        levels = effects.xs(CROSS_SECTION, level="outcome")[["effect", "std_error"]]
        estimates = estimates.join(levels.add_prefix("cross_section_"))
    estimates["worst_smd"] = balance["smd_after"].abs().groupby(["group", "estimator"]).max()
    estimates["cautions"] = ["; ".join(_cautions(matched[g][name])) for g, name in estimates.index]
    for column, remark in _ALLOWANCES.items():
        stretched = estimates[column].fillna(0) != 0
        estimates.loc[stretched, "cautions"] = (estimates["cautions"] + f"; {remark}").str.lstrip(
            "; "
        )
    tests = effects.drop([CROSS_SECTION, DIFFERENCES], level="outcome", errors="ignore")
    if not untested and tests["p_value"].isna().any():
        untested = "The specification tests need standard errors, and a baseline that varies."
    tests = None if untested else tests.rename_axis(index={"outcome": "test"})
    lead = lead or _best_balanced(estimates, chosen)
    return Evidence(matched, lead, design, estimates, balance, tests, untested)


def _cautions(match: rs.Estimator) -> list[str]:
    """Who a match left out, and what else should worry its reader."""
    dropped = match.dropped_.value_counts()
    whom = "treated" if match.estimand == "att" else "people"
    return [f"{n:,} {whom} dropped: {why}" for why, n in dropped.items()] + match.cautions()


def _best_balanced(estimates: pd.DataFrame, chosen: dict[str, rs.Estimator]) -> str:
    """Of the matches that keep nearly everyone, that with the least imbalance. The outcome plays
    no part, so the choice cannot favour a result."""
    lost = estimates["n_dropped"] / (estimates["n_dropped"] + estimates["n_treated"])
    merit = pd.DataFrame({"lossy": lost > FEW_DROPPED, "imbalance": estimates["worst_smd"]})
    merit = merit.groupby("estimator", sort=False).max()
    unmatched = [isinstance(chosen[name], UNMATCHED) for name in merit.index]
    raw = [isinstance(chosen[name], rs.SimpleDifference) for name in merit.index]
    return merit.index[np.lexsort([merit["imbalance"], merit["lossy"], unmatched, raw])[0]]
