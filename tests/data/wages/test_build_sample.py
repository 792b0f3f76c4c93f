from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from riverside.data import Columns, WageFile, Windows, build_sample
from riverside.data.wages import wage_files

ENTRY = pd.Period("1995Q1")
QUARTERS = [str(ENTRY + k) for k in range(-8, 9)]


def listing(*ids, **columns):
    usual = {"entry_date": "1995-02-15", "employed": 0, "age": 30, "education": 12}
    return pd.DataFrame({"person": list(ids), **(usual | columns)})


def records(*rows):
    return pd.DataFrame(rows, columns=["person", "quarter", "earnings"])


def steady(person, quarters=QUARTERS, pay=100.0):
    return records(*[(person, quarter, pay) for quarter in quarters])


def crowd(quarters):
    """Enough unlisted workers for a file to show which quarters it covers."""
    return pd.concat([steady(f"x{k}", quarters) for k in range(120)])


def build(participants=None, comparison=None, wages=None, *args, **options):
    return build_sample(
        listing("a") if participants is None else participants,
        listing("b") if comparison is None else comparison,
        steady("a") if wages is None else wages,
        *args,
        **options,
    )


def test_a_person_worked_by_hand():
    missouri = records(
        *[("a", quarter, 10.0 * k) for k, quarter in enumerate(QUARTERS, 1) if k != 7]
    )
    kansas = records(("a", "1993Q1", 1.0), ("a", "1993Q1", 2.0), ("b", "1997Q1", 5.0))
    a, b = build(wages=[missouri, kansas]).table.to_dict("records")
    expected = {
        "treated": 1,
        "entry_quarter": "1995Q1",
        "experience": 12,
        "experience_squared": 144,
        "earnings_lag1": 80,
        "earnings_lag2": 0,
        "earnings_lag4": 50,
        "employed_lag1": 1,
        "employed_lag2": 0,
        "transition": "employed/not employed",
        "pre_earnings": 13 + 20 + 30 + 40,
        "pre_growth": 40 - 13,
        "post_earnings": 140 + 150 + 160 + 170,
        "earnings_change": 620 - 103,
    }
    assert {name: a[name] for name in expected} == expected
    assert (b["treated"], b["pre_earnings"], b["post_earnings"]) == (0, 0, 5)


def test_the_four_transitions():
    people = listing("ee", "ne", "en", "nn", employed=["Yes", "employed", "no", "Unemployed"])
    wages = [
        steady("ee"),
        steady("ne", QUARTERS[1:]),
        steady("en", QUARTERS[:1]),
        steady("nn", QUARTERS[8:]),
    ]
    assert build(people, wages=wages).table["transition"].tolist()[:4] == [
        "employed/employed",
        "not employed/employed",
        "employed/not employed",
        "not employed/not employed",
    ]


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6), lags=st.integers(0, 3), last=st.integers(2, 6))
def test_against_loops_over_the_rows(seed, lags, last):
    rng = np.random.default_rng(seed)
    entries = [ENTRY + int(k) for k in rng.integers(-5, 6, 10)]
    people = listing(*range(10), entry_date=entries, employed=rng.integers(0, 2, 10))
    rows = [
        (int(rng.integers(12)), ENTRY + int(rng.integers(-8, 9)), int(rng.integers(-50, 900)))
        for _ in range(150)
    ]
    rows += [(99, ENTRY - 8, 1), (99, ENTRY + 8, 1)]
    wages = records(*rows)
    windows = Windows(pre=(-6, -4), post=(2, last), lags=lags, transition=3)
    sample = build(people[:4], people[4:], [wages[70:], wages[:70]], windows=windows)

    def earned(person, k):
        quarter = entries[person] + k
        inside = ENTRY - 8 <= quarter <= ENTRY + 8
        return (
            sum(pay for who, when, pay in rows if (who, when) == (person, quarter))
            if inside
            else np.nan
        )

    for person, row in sample.table.iterrows():
        path = {k: earned(person, k) for k in range(-6, last + 1)}
        np.testing.assert_equal(sample.paths.loc[person].to_dict(), path)
        a_quarter = (path[-6] + path[-5] + path[-4]) / 3
        np.testing.assert_allclose(row["pre_earnings"], a_quarter * (last - 1))
        np.testing.assert_equal(row["pre_growth"], path[-4] - path[-6])
        np.testing.assert_equal(row["post_earnings"], sum(path[k] for k in range(2, last + 1)))
        worked = [path[k] > 0 for k in (-3, -2, -1)]
        before = all(worked) if row["employed"] else any(worked)
        words = ["not employed", "employed"]
        assert row["transition"] == f"{words[int(before)]}/{words[row['employed']]}"


def test_a_quarter_outside_the_span_is_unknown():
    people = listing(
        "a", "late", "early", "idle", entry_date=["1995Q1", "1995Q2", "1994Q4", "1994Q4"]
    )
    wages = pd.concat([steady("a"), steady("early")])
    sample = build(people, wages=wages)
    table = sample.table.set_index("person")
    assert table["post_earnings"].isna().tolist() == [False, True, False, False, False]
    assert table["pre_earnings"].isna().tolist() == [False, False, True, True, False]
    assert table.loc["early", "transition"] == "employed/not employed"
    assert pd.isna(table.loc["idle", "transition"])
    assert "Unknown earnings: 3 of the participants" in sample.notes[0]
    dropped = build(people, wages=wages, drop_unknown=True)
    assert dropped.flow.loc["Earnings known", "participants_removed"] == 3
    stated = build(people, wages=wages, span=(1992, "1997Q2"))
    assert stated.table["post_earnings"].tolist() == [400, 0, 400, 0, 0]


def unknown(wages, **options):
    path = build(wages=wages, **options).paths.loc[1]
    return path.index[path.isna()].tolist()


def test_a_quarter_that_was_not_delivered_is_unknown():
    assert unknown(pd.concat([crowd(QUARTERS[:3] + QUARTERS[4:]), steady("a")])) == [-5]


def test_a_stray_row_does_not_stretch_the_span():
    assert unknown(pd.concat([crowd(QUARTERS[:-2]), steady("a", ["2020Q1"])])) == [7, 8]


def test_files_in_sequence_add_up_but_leave_their_gaps():
    early = pd.concat([crowd(QUARTERS[:8]), steady("a", QUARTERS[:1])])
    assert unknown([early, crowd(QUARTERS[8:])]) == []
    assert unknown([early, crowd(QUARTERS[10:])]) == [0, 1]


def test_files_side_by_side_must_both_cover_a_quarter():
    states = [pd.concat([crowd(QUARTERS), steady("a")]), crowd(QUARTERS[1:])]
    assert unknown(states) == [-8]
    assert "side by side cover 1993Q1" in repr(build(wages=states))
    assert unknown(states, span=("1993Q1", "1997Q1")) == []


def test_a_record_without_an_amount_is_unknown_and_a_reversal_is_zero():
    extra = records(("b", "1995Q2", None), *[("b", "1994Q4", pay) for pay in (0.1, 0.2, -0.3)])
    sample = build(wages=pd.concat([steady("a"), extra]))
    assert np.isnan(sample.paths.loc[1, 1])
    assert sample.table.loc[1, ["earnings_lag1", "employed_lag1"]].tolist() == [0, 0]
    assert "without an amount, whose quarter is unknown: 1." in repr(sample)


def test_everyone_removed_is_accounted_for():
    participants = listing(
        *["a", "a", "young", None, "idle"],
        entry_date=["1995-05-01", "1995-02-01", "1995-02-01", "1995-02-01", "1995-02-01"],
        age=[31, 30, 19, 30, 30],
    )
    comparison = listing(
        "young", "b", "b", "c", "d", education=[12, 12, 12, None, 12], poor=[1, 1, 1, 1, 0]
    )
    rules = {"Adult": "22 <= age <= 64", "Poor": lambda t: (t["treated"] == 1) | (t["poor"] == 1)}
    sample = build(participants, comparison, rules=rules, drop_missing=True)
    assert sample.flow.T.to_dict("list") == {
        "Listed": [0, 5, 0, 5],
        "Not on the participant list too": [0, 5, 1, 4],
        "First entry": [1, 4, 1, 3],
        "No missing value": [1, 3, 1, 2],
        "Adult": [1, 2, 0, 2],
        "Poor": [0, 2, 1, 1],
    }
    assert sample.table[["person", "age"]].to_numpy().tolist() == [
        ["a", 30],
        ["idle", 30],
        ["b", 30],
    ]
    assert sample.removed["row"].tolist() == [1, 3, 4, 1, 3, 4, 5]
    assert sample.removed["step"].tolist()[:3] == ["First entry", "Adult", "No missing value"]
    assert sample.unmatched["person"].tolist() == ["idle", "b"]
    assert sorted(sample.repeated.to_numpy().tolist()) == [
        ["a", "participants", 2],
        ["b", "comparison", 2],
    ]
    assert "idle" not in repr(sample) + sample._repr_html_()


def test_categories_agree_across_the_lists():
    participants = listing(
        "a", "c", job=[None, "Sales"], area=["07", "10"], kind=pd.Categorical([1, 2])
    )
    comparison = listing("b", "d", JOB=["Sales", "sales"], Area=[7, 7], kind=[2, 2])
    columns = Columns(covariates=["kind"], categories=["area"], missing_as_level=["job"])
    sample = build(participants, comparison, None, columns)
    assert sample.table["job"].tolist() == ["missing", "Sales", "Sales", "Sales"]
    assert sample.table["area"].tolist() == [7, 10, 7, 7]
    assert list(sample.table[sample.covariates].select_dtypes("category")) == [
        *["kind", "area", "job", "transition", "entry_quarter"]
    ]


def test_prices():
    yearly = {1993: 50, 1994: 80, 1995: 100, 1996: 125, 1997: 200}
    assert build(prices=yearly, price_base=1995).paths.loc[0, [-8, -1, 0, 8]].tolist() == [
        200,
        125,
        100,
        50,
    ]
    monthly = pd.Series(np.arange(1.0, 52), pd.period_range("1993-01", periods=51, freq="M"))
    assert build(prices=monthly).paths.loc[0, [-8, 8]].tolist() == [100 * 50 / 2, 100]
    with pytest.raises(ValueError, match="no value for 1996Q1 to 1997Q1"):
        build(prices={1993: 1, 1994: 1, 1995: 1})


@pytest.mark.parametrize(
    "written",
    [
        12345678,
        12345678.0,
        "012-34-5678",
        " 012345678 ",
        "12345678.0",
        "12,345,678",
        "\uff112345678",
    ],
)
def test_an_id_matches_however_it_was_saved(written):
    sample = build(listing("012345678"), listing("12345678", "b"), steady(written))
    assert sample.table["person"].tolist() == ["012345678", "b"]
    assert sample.table["post_earnings"].tolist() == [400, 0]


def test_ids_that_a_list_tells_apart_stay_apart():
    wages = pd.concat([steady("007"), steady("7", pay=1.0)])
    assert build(listing("007", "7"), wages=wages).table["post_earnings"].tolist() == [400, 4, 0]


def test_an_id_that_may_be_a_strangers_is_refused():
    wages = pd.concat([steady("008"), steady("7", pay=1.0)])
    with pytest.raises(ValueError, match="row 18 of the data that may or may not be a listed"):
        build(listing("007", "008"), wages=wages)
    for ids, expected in (("exact", 0), ("loose", 4)):
        assert (
            build(listing("007", "008"), wages=wages, ids=ids).table["post_earnings"][0] == expected
        )


WAGES = pd.concat([steady("001", pay=1200.5), steady("002", QUARTERS[3:], 75.0)], ignore_index=True)
PERIODS = pd.PeriodIndex(WAGES["quarter"], freq="Q")
SAVED = {
    "w.csv.gz": lambda path: WAGES.to_csv(path, index=False),
    "semicolons.csv": lambda path: WAGES.to_csv(path, index=False, sep=";", decimal=","),
    "dollars.tsv": lambda path: WAGES.assign(
        earnings=WAGES["earnings"].map("${:,.2f}".format)
    ).to_csv(path, sep="\t", encoding="utf-16"),
    "it's [*].csv": lambda path: path.write_bytes(
        (
            "Wages\n\n"
            + WAGES.rename(columns=str.upper).assign(firm="Café").to_csv()
            + ",Total,,1,\n"
        ).encode("cp1252")
    ),
    "dates.xlsx": lambda path: WAGES.assign(quarter=PERIODS.end_time.normalize()).to_excel(path),
    "periods.parquet": lambda path: (
        WAGES.assign(quarter=PERIODS).set_index("person").to_parquet(path)
    ),
    "typed.parquet": lambda path: WAGES.assign(
        person=WAGES["person"].astype("category"),
        quarter=(PERIODS.end_time.floor("h")).tz_localize("US/Central"),
        earnings=WAGES["earnings"].map(Decimal),
    ).to_parquet(path),
    "w.dta": lambda path: WAGES.assign(quarter=PERIODS.start_time).to_stata(
        path, convert_dates={"quarter": "tq"}
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_gives_the_dataframes_answer(tmp_path, monkeypatch, name):
    expected = build(listing("001"), listing("002"), WAGES)
    monkeypatch.setattr(wage_files, "CHUNK_ROWS", 2)
    SAVED[name](tmp_path / name)
    listing("001").rename(columns=str.title).to_excel(tmp_path / "p.xlsx", index=False)
    listing("002", entry_date="2/15/95", employed="No").to_csv(tmp_path / "c.csv", index=False)
    sample = build(tmp_path / "p.xlsx", str(tmp_path / "c.csv"), tmp_path / name)
    assert_frame_equal(sample.table, expected.table)
    assert_frame_equal(sample.paths, expected.paths)


def test_polars_frames_give_the_same_answer():
    polars = pytest.importorskip("polars")
    tables = [listing("001"), listing("002"), WAGES]
    assert_frame_equal(build(*map(polars.from_pandas, tables)).table, build(*tables).table)


def test_a_fault_in_a_list_is_named_by_its_line(tmp_path):
    text = listing("a", "c", entry_date=["1995Q1", "Jo Doe"]).to_csv(index=False)
    (tmp_path / "p.csv").write_text(text.replace("\n", "\n\n"))
    with pytest.raises(ValueError, match=r"list, p\.csv: Column 'entry_date'.*line 5 has none"):
        build(tmp_path / "p.csv")


def test_a_file_with_columns_of_its_own():
    odd = 'pay"; DROP TABLE people; --'
    kansas = pd.DataFrame({"ssn": "b", "yr": 1996, "qtr": [2, 3], odd: [1, 2]}).astype("category")
    file = WageFile(kansas, person="ssn", year="yr", quarter="qtr", earnings=odd)
    assert build(wages=[steady("a"), file]).table["post_earnings"].tolist() == [400, 3]


def test_an_amount_that_reads_both_ways(tmp_path):
    path = tmp_path / "w.csv"
    steady("a", pay="1.200").to_csv(path, sep=";", index=False)
    with pytest.raises(ValueError, match=r"w\.csv.*line 2 reads one way.*decimal"):
        build(wages=path)
    assert build(wages=WageFile(path, decimal=",")).table["post_earnings"][0] == 4800


def test_a_records_line_counts_the_empty_and_blank_lines_before_it(tmp_path):
    header, first, *rest = steady("a").astype({"earnings": str}).to_csv(index=False).splitlines()
    rest[3] = f"{rest[3].rsplit(',', 1)[0]},lots"
    blank = "," * header.count(",")
    (tmp_path / "w.csv").write_text("\n".join([header, first, "", blank, blank, *rest]))
    with pytest.raises(ValueError, match="line 9 "):
        build(wages=tmp_path / "w.csv")


def test_a_fault_deep_in_a_file_is_not_lost(tmp_path):
    path = tmp_path / "w.csv"
    path.write_text(steady("a").to_csv(index=False) + "x,1995Q1,1.5\n" * 700_000 + "a,1995Q1\n")
    with pytest.raises(ValueError, match=r"w\.csv: line [\d,]+ has 2 fields"):
        build(wages=path)


def test_the_callers_tables_are_unchanged():
    tables = [listing(" a", employed="yes").set_axis([7]), listing("b"), steady("a")]
    copies = [table.copy(deep=True) for table in tables]
    build(*tables, rules={"Meddling": lambda table: table.pop("age") > 0})
    for table, copy in zip(tables, copies, strict=True):
        assert_frame_equal(table, copy)


def test_entry_given_as_a_quarter():
    lists = [listing(person, entry_quarter=19951).drop(columns="entry_date") for person in "ab"]
    table = build(*lists, None, Columns(entry="entry_quarter")).table
    assert table[["entry_quarter", "post_earnings"]].iloc[0].tolist() == ["1995Q1", 400]


def test_without_age_or_education():
    lists = [listing(person).drop(columns="education") for person in "ab"]
    sample = build(*lists, None, Columns(education=None), windows=Windows(lags=1))
    assert sample.covariates == [
        "age",
        "transition",
        "earnings_lag1",
        "employed_lag1",
        "entry_quarter",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"participants": listing("a", age=np.nan)}, "participant list.*'age' has 1 missing"),
        (
            {"comparison": listing("b", entry_date=None)},
            "comparison list.*'entry_date' has 1 missing",
        ),
        ({"comparison": listing("b", age="old")}, "'age' must hold numbers, but has text in 1 row"),
        ({"comparison": listing("b", employed=2)}, "'employed' must say.*position 0 "),
        ({"comparison": listing("1.23E+08")}, "spreadsheet has rounded"),
        ({"comparison": listing("a")}, "Nobody is left"),
        ({"comparison": listing()}, "no rows"),
        (
            {"comparison": listing("b", pre_earnings=1)},
            "'pre_earnings', which is one that is built",
        ),
        ({"comparison": listing("b", treated=1)}, "'treated' must be 0"),
        ({"columns": Columns(entry="entry")}, r"Did you mean 'entry_date'\? .*Columns\(entry="),
        ({"wages": steady("z")}, "No listed person has a wage record"),
        ({"wages": steady("a")[:0]}, "has no rows"),
        ({"wages": []}, "at least one"),
        ({"wages": [steady("a")] * 2}, "given twice"),
        ({"wages": steady("a", pay="lots")}, "'earnings' must hold numbers, but row 1 "),
        ({"wages": steady("a", pay=np.inf)}, "'earnings' must hold numbers, but row 1 "),
        ({"wages": steady("a", ["1995Q1", None])}, "'quarter' is missing in 1 "),
        ({"wages": steady("a", ["1995Q1", "soon"])}, "'quarter' must hold dates.*row 2 "),
        ({"wages": steady("a", [1, 2])}, "without a year"),
        (
            {"wages": steady("a").rename(columns={"earnings": "earning"})},
            "wage table 1.*Did you mean",
        ),
        ({"rules": {"Old": "aeg > 1"}}, "'Old' cannot be applied.*aeg"),
        ({"rules": {"Old": "age + 1"}}, "True or False"),
        ({"rules": {"Idle": "employed != 'Yes'"}}, "compares 'employed' with 'Yes'"),
        ({"span": ("1997Q1", "1993Q1")}, "span must be"),
        ({"price_base": 1995}, "together with prices"),
        ({"prices": {1995: 0}}, "above zero"),
        ({"ids": "fuzzy"}, "ids must be"),
        ({"resent": "first"}, "resent must be"),
        ({"entries": "last"}, "entries must be"),
        ({"accept": ["all"]}, "accept must be"),
        ({"top_code": 0.99}, "top_code must be"),
        ({"windows": Windows(after="exit")}, "need its column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        build(**options)


@pytest.mark.parametrize(
    "options",
    [{"pre": (-5, -8)}, {"pre": (-8, -4)}, {"post": (-1, 4)}, {"post": (5, 10**9)}, {"lags": 1.5}],
)
def test_impossible_windows(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Windows(**options)
