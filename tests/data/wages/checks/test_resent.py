import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wage_support import build, same_earnings, wages

from riverside.data import Columns

CLEAN = wages(second_jobs=0.2)
AGAIN = CLEAN["quarter"].isin(["2020Q4", "2021Q1"])
DRAFT = CLEAN.assign(earnings=CLEAN["earnings"].mask(AGAIN, 0.7 * CLEAN["earnings"]))
SOME = AGAIN & (CLEAN["person"] % 5 == 0)
EMPLOYER = Columns(employer="employer")
DELIVERIES = {
    "identical": pd.concat([CLEAN, CLEAN[AGAIN]]),
    "three times": pd.concat([DRAFT, DRAFT[AGAIN], CLEAN[AGAIN]]),
    "identical and sorted": pd.concat([CLEAN, CLEAN[AGAIN]]).sort_values(["person", "earnings"]),
    "revised": pd.concat([DRAFT, CLEAN[AGAIN]]),
    "for some people": pd.concat([CLEAN, CLEAN[SOME]]),
    "overlapping files": [DRAFT[DRAFT["quarter"] <= "2021Q1"], CLEAN[CLEAN["quarter"] >= "2020Q4"]],
    "corrections": [CLEAN.assign(earnings=CLEAN["earnings"] - 5 * SOME), CLEAN[SOME]],
}


@pytest.fixture(scope="module")
def clean():
    return build(CLEAN)


@pytest.mark.parametrize("name", DELIVERIES)
def test_a_second_delivery_stops_the_build_or_replaces_the_first(name, clean):
    with pytest.raises(ValueError, match=r"^2020Q4 to 2021Q1 may have been delivered twice"):
        build(DELIVERIES[name])
    same_earnings(build(DELIVERIES[name], resent="latest"), clean)


def test_what_was_replaced_is_counted_by_group():
    delivery = build(DELIVERIES["identical"], resent="latest").delivery
    treated = (CLEAN["person"] - 500_000_000) // 7_919 % 4 == 0
    counts = [(AGAIN & treated).sum(), (AGAIN & ~treated).sum()]
    assert delivery.set_aside.to_numpy().tolist() == [counts]
    assert delivery.quarters.loc["2021Q1", "status"] == "delivered again"


def test_a_whole_file_twice_beside_another_state(clean):
    home, abroad = (rows for _, rows in CLEAN.groupby("employer"))
    files = [home, abroad, home.copy()]
    with pytest.raises(ValueError, match="2017Q1 to 2021Q1 may have been delivered twice"):
        build(files)
    same_earnings(build(files, resent="latest"), clean)


def test_a_second_delivery_where_everyone_has_two_jobs():
    rows = wages(second_jobs=1)
    twice = pd.concat([rows, rows[rows["quarter"] == "2020Q4"]])
    same_earnings(build(twice, resent="latest"), build(rows))


def test_revisions_among_second_jobs_need_the_employer(clean):
    mixed = pd.concat([DRAFT, CLEAN[AGAIN]]).sort_values("person", kind="stable")
    with pytest.raises(ValueError, match=r"Nothing shows which records replace which.*employer"):
        build(mixed, resent="latest")
    same_earnings(build(mixed, EMPLOYER, resent="latest"), clean)


def test_an_employer_tells_equal_pay_from_a_repeat():
    halves = pd.concat([wages(), wages().assign(employer="other")])
    with pytest.raises(ValueError, match="delivered twice"):
        build(halves)
    assert build(halves, EMPLOYER).paths.equals(2 * build(wages()).paths)
    summed = build(halves, resent="sum")
    assert summed.paths.equals(2 * build(wages()).paths)
    assert "summed, as asked" in summed.delivery.cautions[0]


def test_a_reversal_and_its_new_amount_are_one_delivery():
    first = wages()
    fixed = first[first["quarter"] == "2020Q4"][:100]
    ledger = pd.concat([first, fixed.assign(earnings=-fixed["earnings"]), fixed])
    same_earnings(build(ledger, EMPLOYER, resent="latest"), build(first))


def test_three_months_equal_pay_is_no_repeat():
    rows = wages()
    start = pd.PeriodIndex(rows["quarter"], freq="Q").start_time
    months = [rows.assign(quarter=start + pd.DateOffset(months=m)) for m in range(3)]
    np.testing.assert_allclose(build(pd.concat(months)).paths, 3 * build(rows).paths)


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 999), share=st.floats(0.05, 1), states=st.booleans())
def test_second_jobs_and_states_are_summed(seed, share, states):
    rows = wages(second_jobs=share, seed=seed)
    files = [part for _, part in rows.groupby("employer")] if states else rows
    totals = rows.pivot_table("earnings", "person", "quarter", "sum").iloc[:, :17]
    sample = build(files)
    np.testing.assert_allclose(sample.paths, totals.loc[sample.table["person"].astype(int)])
