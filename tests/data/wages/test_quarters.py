import datetime

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riverside.data.wages.quarters import (
    describe_quarters,
    parse_dates,
    quarter_label,
    quarter_numbers,
)


def quarters(values, **options):
    dates = parse_dates(pd.Series(values, name="when"), **options)
    return [quarter_label(number) for number in quarter_numbers(dates)]


@pytest.mark.parametrize(
    "value",
    [
        *["1995Q3", "1995-q3", "1995 Q3", "95Q3", "Q3 1995", "Q3-95", "3Q95", "3rd quarter 1995"],
        *["19953", 19953, 19953.0, "1995.3", 1995.3, "1995:3", "1995-3", "3/1995", 1995.5],
        *["199508", "1995-08", "1995m8", "Aug 1995", "Aug-95", 19950815, "15AUG1995:00:00:00"],
        *["1995-09-30T23:30:00-06:00", "9/30/1995 11:30 PM", "Tuesday, August 15, 1995"],
        *[datetime.date(1995, 8, 15), pd.Timestamp("1995-09-30 23:30", tz="US/Central")],
        pd.Period("1995Q3"),
        pd.Period("1996Q1", freq="Q-JUN"),
    ],
    ids=str,
)
def test_spellings_of_one_quarter(value):
    assert quarters([value]) == ["1995Q3"]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    days=st.lists(st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)), max_size=8),
    form=st.sampled_from(
        ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d"]
    ),
)
def test_any_written_date_reads_back(days, form):
    days = [*days, datetime.date(1995, 7, 15)]
    read = parse_dates(pd.Series([day.strftime(form) for day in days]))
    assert read.dt.date.tolist() == days


def test_the_column_tells_quarters_from_months():
    year = ["1995Q1", "1995Q2", "1995Q3", "1995Q4"]
    assert quarters([199501, 199502, 199503, 199504]) == year
    assert quarters([199503, 199506, 199509, 199512]) == year
    assert quarters(["1995-01", "1995-04", "1995-07", "1995-10"]) == year
    assert quarters(["01/01/1995", "01/04/1995", "01/07/1995", "01/10/1995"]) == year
    assert quarters(["01/01/1995", "04/01/1995", "07/01/1995", "10/01/1995"]) == year
    assert quarters([1995.0, 1995.25, 1995.5, 1995.75]) == year


def test_day_first_settles_an_ambiguous_date():
    assert quarters(["3/4/1995"], day_first=True) == ["1995Q2"]
    assert quarters(["3/4/1995"], day_first=False) == ["1995Q1"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["3/4/1995"], "day_first"),
        (["13/4/1995", "4/13/1995"], "all one way"),
        (["199503"], "a quarter or a month"),
        (["1995-1", "1995-2", "1995-3", "1995-4", "1995-5"], "a higher one in position 4"),
        ([1995.1, 1995.5], "the same way"),
        ([34773], "Excel, SAS and Stata"),
        (["1995Q5"], "position 0 .* has none"),
        (["1995-02-30"], "position 0 .* has none"),
        ([1995], "position 0 .* has none"),
    ],
)
def test_unclear_dates_name_the_cause(values, message):
    with pytest.raises(ValueError, match=f"'when'.*{message}"):
        quarters(values)


@pytest.mark.parametrize(
    ("spelling", "values"),
    [
        ("MMYYYY", ["032019", "092019"]),
        ("MMYYYY", [32019.0, 92019.0]),
        ("QYYYY", [12019, 32019]),
        ("YYYYQQ", ["201901", "2019Q3"]),
        ("yyyymm", [201903, 201907]),
        ("YYQ", [191, 193]),
        ("DD/MM/YYYY", ["04/03/2019", "01/07/2019"]),
        ("MMDDYY", [30419, 70119]),
    ],
)
def test_a_stated_spelling(spelling, values):
    assert quarters(values, spelling=spelling) == ["2019Q1", "2019Q3"]


def test_a_stated_spelling_is_the_only_one():
    with pytest.raises(ValueError, match=r"position 1 .* has none.*format is QYYYY"):
        quarters([12019, 52019], spelling="QYYYY")
    with pytest.raises(ValueError, match="YYYYQQ if it means the third quarter"):
        quarters([201903], spelling="201903")


def test_missing_dates_stay_missing():
    assert parse_dates(pd.Series(["1995Q1", None, "NA"])).isna().tolist() == [False, True, True]


def test_runs_of_quarters():
    assert describe_quarters([0, 1, 2, 8]) == "1970Q1 to 1970Q3, 1972Q1"
