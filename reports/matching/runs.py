"""Running every method in every group, so that no failure stops the rest."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import pandas as pd

from riverside import estimators as rs
from riverside.estimators.together import effects_of, match_all
from riverside.reports.papers.study import Study
from riverside.reports.papers.study_tables import placebos

# Which method leads, unless one is named. It is settled before any data are seen.
_PRECEDENCE = (
    rs.AugmentedBalancing,
    rs.EntropyBalancing,
    rs.DoublyRobust,
    rs.MahalanobisMatching,
    rs.KernelMatching,
    rs.StratifiedMatching,
    rs.InverseWeighting,
    rs.PropensityMatching,
)
UNMATCHED = (rs.RegressionAdjustment, rs.SimpleDifference)


@dataclass(frozen=True)
class Run:
    """One group's results. A method is in ``matched`` and ``effects``, or in ``problems``."""

    matched: dict[str, rs.Estimator]
    outcomes: pd.DataFrame  # with the placebos, which so share each bootstrap
    effects: pd.DataFrame
    problems: dict[str, str]
    untested: str  # why there are no placebos, if there are none


def run_group(study: Study, group: Hashable, estimators: Mapping[str, rs.Estimator]) -> Run:
    """Raises only if the settings are at fault, or no method works."""
    parts, untested = [study.outcomes(group)], ""
    try:
        parts.append(placebos(study, group))
    except ValueError as error:
        untested = str(error)
    outcomes, problems = pd.concat(parts, axis=1), dict[str, str]()
    matched = match_all(estimators, study.sample(group), study.seed, problems)
    effects = effects_of(matched, outcomes, problems)
    matched = {name: match for name, match in matched.items() if name not in problems}
    return Run(matched, outcomes, effects, problems, untested)


def run_groups(
    study: Study, estimators: Mapping[str, rs.Estimator]
) -> tuple[dict[Hashable, Run], dict[Hashable, str]]:
    """The groups in which some method works, and why none does in the others."""
    runs, errors = {}, {}
    for group in study.rows:
        try:
            runs[group] = run_group(study, group, estimators)
        except ValueError as error:
            errors[group] = error
    if not runs:
        group, first = next(iter(errors.items()))
        raise study.in_group(group, first) from first
    return runs, {group: str(error) for group, error in errors.items()}


def in_precedence(estimators: Mapping[str, rs.Estimator], named: str | None) -> list[str]:
    """The methods in the order in which they may lead. A user's own comes before the unmatched."""

    def place(name: str) -> tuple[bool, list[bool]]:
        last = [isinstance(estimators[name], kind) for kind in UNMATCHED[::-1]]
        return name != named, last + [not isinstance(estimators[name], k) for k in _PRECEDENCE]

    return sorted(estimators, key=place)
