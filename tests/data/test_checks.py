import numpy as np
import pandas as pd
import pytest

from riverside.data.checks import (
    as_numbers,
    as_treatment,
    examples,
    require_columns,
    require_complete,
)


def test_an_unknown_column_gets_the_closest_name():
    table = pd.DataFrame(columns=["Earnings", "age"])
    require_columns(table, ["age"])
    with pytest.raises(ValueError, match=r"no column 'earning'\. Did you mean 'Earnings'"):
        require_columns(table, ["earning"])
    with pytest.raises(ValueError, match="The columns are 'Earnings', 'age'"):
        require_columns(table, ["zzz"])


def test_a_shared_name_is_refused():
    with pytest.raises(ValueError, match="More than one column is named 'a'"):
        require_columns(pd.DataFrame(columns=["a", "a"]), ["a"])


def test_missing_and_infinite_values_are_counted_by_column():
    table = pd.DataFrame({"a": [1, np.nan, np.nan], "b": [np.inf, 1, 2], "c": ["x", None, "y"]})
    with pytest.raises(
        ValueError, match="'a' has 2 missing, 'b' has 1 infinite, 'c' has 1 missing"
    ):
        require_complete(table)


def test_numbers_come_back_as_a_copy():
    column = pd.Series([1.0, 2.0], name="y")
    as_numbers(column)[0] = 9
    assert column.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "two"], "at position 1"),
        ([1, None], "1 missing"),
        (pd.to_datetime(["2020"]), "datetime"),
    ],
)
def test_what_is_not_a_number_is_named(values, message):
    with pytest.raises(ValueError, match=f"'y'.*{message}"):
        as_numbers(pd.Series(values, name="y"))


@pytest.mark.parametrize(
    "values",
    [
        [1, 0, 1],
        [1.0, 0.0, 1.0],
        [True, False, True],
        ["Yes", " no", "YES"],
        ["treated", "control", "1"],
    ],
)
def test_treatments_in_their_usual_spellings(values):
    assert as_treatment(pd.Series(values, name="d")).tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("values", "message"),
    [([1, 2], "do not say who was treated"), ([1, 1], "two values"), ([0, 1, 2], "takes 3")],
)
def test_unclear_treatments_are_refused(values, message):
    with pytest.raises(ValueError, match=message):
        as_treatment(pd.Series(values, name="d"))


def test_examples_are_few_and_distinct():
    assert examples(np.array([1, 1, 2, 3]), most=2) == "1, 2, ..."
