"""What a matching study measures: each outcome in all and in each period, less its baseline."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from riverside.data.checks import as_numbers
from riverside.estimators.inputs.reading import copies_of
from riverside.reports.impacts.cells import Timeline
from riverside.reports.impacts.estimate import Estimate
from riverside.reports.impacts.questions import WHOLE, Questions
from riverside.reports.papers.study import Study

type Key = tuple[str, Hashable]  # an outcome and a period

EMPLOYMENT = "post_employment"
LEVEL: Key = ("", "level")
GROWTH: Key = ("", "growth")


@dataclass
class Measures:
    """``levels`` are as they were observed, and ``values`` are what the groups are compared on.
    Those also hold the placebos. ``shares`` are each period's part in its outcome."""

    baselines: dict[str, str | None]
    levels: dict[Key, np.ndarray] = field(default_factory=dict)
    values: dict[Key, np.ndarray] = field(default_factory=dict)
    shares: dict[str, float] = field(default_factory=dict)
    timeline: Timeline = field(default_factory=Timeline)

    @property
    def outcomes(self) -> list[str]:
        return list(self.baselines)

    @property
    def placebos(self) -> list[Key]:
        return [key for key in (LEVEL, GROWTH) if key in self.values]

    @property
    def without_baseline(self) -> list[str]:
        return [outcome for outcome, baseline in self.baselines.items() if baseline is None]

    def keys(self, with_periods: bool) -> list[Key]:
        return [key for key in self.levels if with_periods or key[1] == WHOLE]

    def adding_up(self, estimates: dict[Key, Estimate]) -> dict[Key, Estimate]:
        """With the periods of an outcome all moved alike, so that they make up the effect on it.

        A method that learns from the outcome gives effects that do so only roughly.
        """
        moved = dict(estimates)
        for outcome, share in self.shares.items():
            keys = [(outcome, period) for period in self.timeline.summed]
            if all(key in estimates for key in keys):
                gap = estimates[outcome, WHOLE].effect / share - sum(
                    estimates[k].effect for k in keys
                )
                if abs(gap) > 1e-9 * abs(estimates[outcome, WHOLE].effect):
                    moved |= {key: estimates[key].moved(gap / len(keys)) for key in keys}
        return moved


def read_measures(study: Study, asked: Questions) -> Measures:
    """Check the columns that were ``asked`` for, before any slow work."""
    if asked.period is not None or asked.took_part is not None:
        raise ValueError("period and took_part are for trials. A matching study has paths.")
    asked.require_columns(study.source, study.outcome, study.treatment)
    measures = Measures({study.outcome: study.baseline})
    if study.windows is not None and study.source.get(EMPLOYMENT, pd.Series()).nunique() > 1:
        measures.baselines[EMPLOYMENT] = "pre_employment"
    for outcome, baseline in asked.baselines.items():
        study.check_outcome(outcome, baseline, asked.real)
        measures.baselines[outcome] = baseline
    for outcome, baseline in measures.baselines.items():
        measures.levels[outcome, WHOLE] = level = as_numbers(study.column(outcome))
        before = 0 if baseline is None else as_numbers(study.column(baseline))
        measures.values[outcome, WHOLE] = level - before
    if study.baseline is not None and measures.without_baseline:
        measures.values[LEVEL] = as_numbers(study.column(study.baseline))
    if study.baseline is not None and study.growth is not None:
        measures.values[GROWTH] = as_numbers(study.column(study.growth))
    if study.paths is not None:
        (_add_paths if study.windows is None else _add_quarters)(measures, study, study.paths)
    return measures


def _add_paths(measures: Measures, study: Study, paths: pd.DataFrame) -> None:
    """Nothing says how long the baseline is beside these periods, so none is taken off."""
    for period, column in paths.items():
        if period == WHOLE:
            raise ValueError(f"Rename the period {WHOLE!r}: it means the whole.")
        _add(measures, study, (study.outcome, period), as_numbers(column), 0)
    numbered = pd.api.types.is_numeric_dtype(paths.columns)
    note = "These are the gaps between the matched groups, with no baseline taken off."
    after = [period for period in paths if numbered and period >= 0]
    measures.timeline = replace(measures.timeline, periods=list(paths), after=after, note=note)


def _add_quarters(measures: Measures, study: Study, paths: pd.DataFrame) -> None:
    """Each quarter less the baseline's mean quarter. One that some people lack is left out."""
    assert study.windows is not None
    windows, known = study.windows, paths.dropna(axis=1)
    (first, last), count = windows.pre, len(windows.outcome_quarters)
    series = {study.outcome: (known, 1.0), EMPLOYMENT: (known > 0, 1 / count)}
    for outcome in (name for name in series if name in measures.baselines):
        table, measures.shares[outcome] = series[outcome]
        before = table.loc[:, first:last].to_numpy(float).mean(axis=1)
        for quarter, column in table.items():
            _add(measures, study, (outcome, quarter), column.to_numpy(float), before)
    after = [quarter for quarter in known if quarter >= 0]
    note = (
        f"Quarter 0 is that of {windows.after}, and those before it count back from entry. Each is "
        f"less the groups' gap in quarters {first} to {last}, so those average zero, and only a "
        "trend among them tests the match. Hollow points were matched on, and show just the gap "
        "that is left."
    )
    if lacking := [str(quarter) for quarter in paths if quarter not in known]:
        note += f" The wage files lack these quarters for some people: {', '.join(lacking)}."
    measures.timeline = replace(
        measures.timeline,
        noun="quarter",
        periods=list(known),
        summed=list(windows.outcome_quarters),
        after=after,
        # Counted from exit, the time in the program is not among the quarters.
        regular=len(after) == windows.post[1] + 1 and windows.after == "entry",
        per_year=4,
        note=note,
    )


def _add(
    measures: Measures, study: Study, key: Key, level: np.ndarray, before: np.ndarray | int
) -> None:
    group = next(iter(study.rows))
    if is_matched := bool(copies_of(study.sample(group), level[study.rows[group]])):
        measures.timeline.matched.add(key)
    measures.levels[key], measures.values[key] = level, level if is_matched else level - before
