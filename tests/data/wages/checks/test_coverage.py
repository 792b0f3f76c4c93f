import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wage_support import build, people, wages

from riverside.data import Windows
from riverside.data.wages.checks.coverage import short_quarters

CLEAN = wages()


def thinned(rows, quarter, share):
    kept = np.random.default_rng(0).random(len(rows)) < share
    return rows[(rows["quarter"] != quarter) | kept]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seasons=st.lists(st.floats(0.7, 1), min_size=4, max_size=4),
    growth=st.floats(-0.05, 0.05),
    quarter=st.integers(0, 23),
    share=st.floats(0.03, 0.5),
)
def test_a_short_quarter_is_told_from_seasons_and_growth(seasons, growth, quarter, share):
    counts = pd.Series(1e5 * np.tile(seasons, 6) * np.exp(growth * np.arange(24)))
    assert short_quarters(counts, 0.75).empty
    counts[quarter] *= share
    assert short_quarters(counts, 0.75).to_dict() == {quarter: pytest.approx(share, rel=0.01)}


def test_deep_seasons_a_ramp_and_one_busy_quarter_are_no_fault():
    busy = np.where(np.arange(20) == 9, 2, 1)
    for shape in (np.tile([0.3, 1, 1, 0.8], 5), np.arange(2, 22), busy):
        assert short_quarters(pd.Series(1e4 * shape), 0.75).empty


def test_a_run_of_short_quarters_to_the_end():
    assert list(short_quarters(pd.Series([1000] * 17 + [500] * 3), 0.75).index) == [17, 18, 19]


@pytest.mark.parametrize("span", [None, ("2017Q1", "2022Q1")])
def test_a_partial_quarter_that_is_needed_stops_the_build(span):
    with pytest.raises(ValueError, match=r"^2021Q1 may be only partly loaded.*has \d+% of"):
        build(thinned(CLEAN, "2021Q1", 0.1), span=span)


def test_the_ways_past_a_partial_quarter():
    rows = thinned(CLEAN, "2021Q1", 0.4)
    assert not build(rows, windows=Windows(post=(4, 7))).delivery.cautions
    assert "accepted" in build(rows, accept=["quarters"]).delivery.cautions[0]
    early = np.arange(400) < 200
    listed = people().assign(entry_date=np.where(early, "2018Q4", "2019Q1"))
    windows = Windows(pre=(-7, -5), transition=7)
    sample = build(rows, listed=listed, windows=windows, drop_unknown=True)
    assert set(sample.table["entry_quarter"]) == {"2018Q4"}
    assert sample.flow.loc["Earnings known"].tolist() == [50, 50, 150, 150]
    assert sample.delivery.quarters.loc["2021Q1", "status"] == "partly loaded"


def test_a_partial_quarter_that_no_variable_needs_is_unknown():
    sample = build(thinned(CLEAN, "2019Q3", 0.3))
    assert sample.paths.columns[sample.paths.isna().any()].tolist() == [2]
    assert sample.table.equals(build(CLEAN).table)


def test_a_large_file_shows_what_a_small_list_cannot():
    with pytest.raises(ValueError, match="2020Q3 may be only partly loaded"):
        build(thinned(CLEAN, "2020Q3", 0.5), listed=people(12))


def test_one_state_is_short():
    rows = wages(second_jobs=0.4)
    home, abroad = (part for _, part in rows.groupby("employer"))
    with pytest.raises(ValueError, match=r"2020Q3 has \d+% of the rows expected in wage table 2"):
        build([home, thinned(abroad, "2020Q3", 0.2)])


@pytest.mark.parametrize("column", ["person", "earnings"])
def test_a_quarter_whose_rows_all_came_but_without_their_content(column):
    rows = CLEAN.assign(**{column: CLEAN[column].mask(CLEAN["quarter"] == "2020Q3", 0)})
    with pytest.raises(ValueError, match="2020Q3 has pay for 0% of the listed people"):
        build(rows)


def test_one_groups_records_end_early():
    participants = people().query("treated == 1")["person"][:60]
    gone = CLEAN["person"].isin(participants) & (CLEAN["quarter"] > "2020Q3")
    listed = people().query("treated == 0 or person in @participants")
    with pytest.raises(ValueError, match=r"2020Q4 to 2021Q1 may be.*for the participant list"):
        build(CLEAN[~gone], listed=listed)
