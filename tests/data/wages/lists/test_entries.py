import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wage_support import ENTRY, build, difference, people, wages

from riverside.data import Columns, Windows

LISTED, CLEAN, EXACT = people(), wages(), wages(noise=0)
TRAINEES = LISTED.query("treated == 1")[:60]
TRAINING = "treated == 0 or service == 'training'"


def services(**training):
    rows = [LISTED.assign(service="career"), TRAINEES.assign(service="training", **training)]
    return pd.concat(rows, ignore_index=True)


@settings(max_examples=4, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 999), earnings=st.sampled_from(["", " and pre_earnings > 0"]))
def test_who_is_kept_does_not_depend_on_row_order(seed, earnings):
    listed = services(entry_date="2019-03-01").sample(frac=1, random_state=seed)
    sample = build(CLEAN, listed=listed, rules={"Trained": TRAINING + earnings})
    kept = sample.table.query("treated == 1")
    assert sorted(kept["person"].astype(int)) == sorted(TRAINEES["person"])
    assert sample.flow["participants_removed"].tolist() == [0, 0, 60, 40]


def test_rows_that_disagree_give_one_table_in_any_order():
    listed = services(education=9)
    one, other = (build(CLEAN, listed=rows) for rows in (listed, listed[::-1]))
    tables = [sample.table.sort_values("person", ignore_index=True) for sample in (one, other)]
    pd.testing.assert_frame_equal(*tables)
    assert "differ in a covariate: 60" in repr(one)


def test_a_service_in_a_later_quarter_needs_a_choice():
    options = {"listed": services(entry_date="2019Q3"), "rules": {"Trained": TRAINING}}
    with pytest.raises(ValueError, match=r"60 people fail the rules.*entries='eligible'"):
        build(CLEAN, **options)
    with pytest.raises(ValueError, match="Nobody is left"):
        build(CLEAN, entries="first", **options)
    kept = build(CLEAN, entries="eligible", **options).table.query("treated == 1")
    assert kept["entry_quarter"].tolist() == ["2019Q3"] * 60


@pytest.mark.parametrize("pre", [(-8, -5), (-7, -5)])
@pytest.mark.parametrize("post", [(4, 4), (1, 12)])
def test_a_lasting_gap_cancels_whatever_the_windows(pre, post):
    sample = build(EXACT, windows=Windows(pre, post))
    quarters = post[1] - post[0] + 1
    assert difference(sample) == pytest.approx(500 * quarters)
    assert difference(sample, "post_earnings") - difference(
        sample, "pre_earnings"
    ) == pytest.approx(500 * quarters)


def test_an_undeclared_code_in_a_list():
    listed = LISTED.assign(education=LISTED["education"].mask(LISTED.index < 12, 99))
    with pytest.raises(ValueError, match=r"'education' has a value apart.*3 of the participants"):
        build(CLEAN, listed=listed)
    assert len(build(CLEAN, Columns(missing=[99]), listed=listed, drop_missing=True).table) == 388


def test_age_from_a_date_of_birth():
    births = ["2/15/89", "2/16/89", "12/31/55", "2/29/96"]
    listed = people(4).drop(columns="age").assign(entry_date="2019-02-15", dob=births)
    table = build(CLEAN, Columns(birth="dob"), listed=listed, rules={"Old": "age > 22"}).table
    assert table["age"].tolist() == [30, 29, 63]
    assert table["experience"].equals(table["age"] - table["education"] - 6)
    with pytest.raises(ValueError, match=r"'dob' gives an age.*position 0 ") as stop:
        build(CLEAN, Columns(birth="dob"), listed=listed.assign(dob="2031-05-17"))
    assert "2031" not in str(stop.value)


STAYS = np.arange(400) // 4 % 5
EXITS = LISTED.assign(exit=[str(ENTRY + int(stay)) for stay in STAYS])


def test_windows_from_exit():
    sample = build(CLEAN, Columns(exit="exit"), listed=EXITS, windows=Windows(post=(2, 4)))
    totals = CLEAN.pivot(index="person", columns="quarter", values="earnings")
    expected = {
        str(person): (row[10 + stay : 13 + stay].sum(), row[:4].mean() * 3)
        for person, row, stay in zip(totals.index, totals.to_numpy(), STAYS, strict=True)
    }
    found = sample.table[["post_earnings", "pre_earnings"]]
    np.testing.assert_allclose(found, sample.table["person"].map(expected).tolist())
    assert sample.windows.period == "quarters 2 to 4 after exit"


def test_a_comparison_group_without_exits_is_followed_in_the_same_quarters():
    rising = EXACT.assign(earnings=EXACT["earnings"] + 300 * (np.arange(len(EXACT)) // 400))
    listed = EXITS.assign(exit=EXITS["exit"].where(EXITS["treated"] == 1))
    assert difference(build(rising, Columns(exit="exit"), listed=listed)) == pytest.approx(2000)
    at_once = build(rising, Columns(exit="exit"), listed=listed.fillna({"exit": "2019Q1"}))
    assert "exit 2.0 quarters after entry" in at_once.delivery.cautions[0]


def test_the_last_service_gives_the_exit():
    listed = pd.concat([EXITS, EXITS[:1].assign(exit="2019Q4")])
    assert build(CLEAN, Columns(exit="exit"), listed=listed).table["exit_quarter"][0] == "2019Q4"
    with pytest.raises(ValueError, match="'exit' is before 'entry_date'"):
        build(CLEAN, Columns(exit="exit"), listed=EXITS.assign(exit="2018Q4"))
    with pytest.raises(ValueError, match="'exit' has 2 missing"):
        build(CLEAN, Columns(exit="exit"), listed=pd.concat([EXITS, EXITS[:1].assign(exit=None)]))
