"""Undeclared codes and deciding rows, in the rule itself and in each way of fitting."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riverside.data import load_lalonde, load_rand_hie
from riverside.data.outliers import find_piles, lone_rows
from riverside.estimators import RegressionAdjustment, compare
from riverside.models import HierarchicalLinear, HierarchicalTobit, choose_model
from riverside.reports import Study

RNG = np.random.default_rng(0)
SCHOOLING, AGE = RNG.integers(8, 18, 1000), RNG.integers(18, 66, 1000)
EARNINGS = np.round(RNG.lognormal(8, 0.8, 1000)) * (RNG.random(1000) < 0.7)


def codes_in(values):
    return {code for pile in find_piles(np.asarray(values)) for code in pile.codes}


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (SCHOOLING, [999]),
        (SCHOOLING, [-9]),
        (SCHOOLING, [255]),
        (EARNINGS, [-2147483648]),
        (SCHOOLING, [77, 88, 99, -1]),
        (AGE, [99]),
        (AGE / 10, [99.9]),
        (EARNINGS, [-1, -2]),
        (EARNINGS, [999998, 999999]),
        (EARNINGS - 500, [-99999]),
        (SCHOOLING % 2, [9]),
    ],
)
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_codes_are_found(values, codes, precision):
    assert codes_in(np.append(values, np.repeat(codes, 15)).astype(precision)) == set(codes)


@pytest.mark.parametrize(
    "values",
    [
        EARNINGS.clip(max=9999),
        (AGE + 40).clip(max=99),
        SCHOOLING - 8,
        SCHOOLING - 12,
        2 * (AGE % 2) - 1,
        99 * (AGE % 2),
        np.where(AGE < 20, 0.09, AGE > 60),  # a mean in place of a dummy's missing values
        np.array([5000, 15000, 25000, 50000, 75000, 99999])[AGE % 6],
    ],
)
def test_top_codes_and_scales_are_not_codes(values):
    assert codes_in(values) == set()


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 10**6), shape=st.floats(0.7, 4), share=st.floats(0.001, 0.2))
def test_a_pareto_tail_has_no_lone_row_and_no_code_at_its_top_code(seed, shape, share):
    values = 1 + np.random.default_rng(seed).pareto(shape, 2000)
    assert lone_rows(values) == []
    assert codes_in(np.round(99999 * share ** (1 / shape) * values).clip(max=99999)) == set()


def real_tables():
    yield from (load_lalonde("cps"), load_lalonde("psid"), load_rand_hie())
    if folder := os.environ.get("RIVERSIDE_DATA"):
        yield from map(pd.read_csv, Path(folder).glob("*.csv.gz"))


def test_real_data_raise_no_doubt():
    for table in real_tables():
        for name, column in table.select_dtypes("number").items():
            values = column.dropna().to_numpy()
            assert (codes_in(values), lone_rows(values)) == (set(), []), name


@pytest.fixture
def people():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"educ": SCHOOLING * 1.0, "site": AGE % 4, "t": rng.random(1000) < 0.4})
    table["y"] = 600 * table.educ + 500 * table.t + rng.normal(0, 900, 1000)
    return table.set_axis([f"Secret {k}" for k in range(1000)])


def model(table, **options):
    return HierarchicalLinear("y ~ educ", "t", "site", **options).read(table)


def fit(table, **options):
    return RegressionAdjustment().fit(table[["educ"]], table.y, treatment=table.t, **options)


def by_group(table, **options):
    columns = {"treatment": table.t, "groups": table.site}
    return RegressionAdjustment().by_group(table[["educ"]], table.y, **columns, **options)


def together(table, **options):
    return compare([RegressionAdjustment()], table[["educ"]], table.y, treatment=table.t, **options)


study = partial(Study, treatment="t", outcome="y", covariates=["educ"], by="site")
WAYS = pytest.mark.parametrize("way", [model, fit, by_group, together, study])


@WAYS
@pytest.mark.parametrize(
    ("column", "rows", "value", "message"),
    [
        ("educ", slice(7, 30), 999, "'educ' has 999 in 23 rows, the first at position 7"),
        ("y", slice(7, 8), 9999999, "'y' has a value like 999 in 1 row, at position 7"),
        ("y", slice(7, 8), 4321000, "alone decides the finding. At position 7 .* column 'y'"),
        ("educ", slice(7, 8), 4321000, "alone decides the finding. At position 7 .* 'educ'"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_fit_stops_unless_the_values_are_real(people, way, column, rows, value, message):
    if column == "educ" and way is not model:  # a confounder, so that losing it matters
        people["t"] = people.educ + np.random.default_rng(2).logistic(0, 3, 1000) > 13
    way(people)
    people.iloc[rows, people.columns.get_loc(column)] = value
    with pytest.raises(ValueError, match=rf"{message}.*real=\['{column}'\]") as raised:
        way(people)
    assert not any(part in str(raised.value) for part in ("Secret", "4321", "9999999"))
    way(people, real=[column])
    way(people, real=True)


@WAYS
def test_real_must_name_a_column(people, way):
    with pytest.raises(ValueError, match=r"real=\['edcu'\] is not among"):
        way(people, real=["edcu"])


def test_further_outcomes_are_judged_too(people):
    estimator, later = fit(people), people.y.mask(AGE == 30, -999).rename("later")
    with pytest.raises(ValueError, match="'later' has -999"):
        estimator.estimate(later)
    assert len(estimator.estimate(later, real=["later"])) == 1


def test_a_lone_row_that_moves_nothing_and_a_code_among_categories_pass(people):
    people["savings"] = np.append(1e6, AGE[1:])
    people["race"] = np.where(AGE < 22, 99, AGE % 3)
    assert lone_rows(people.savings.to_numpy()) == [0]
    HierarchicalLinear("y ~ educ + log(savings) + C(race)", "t", "site").read(people)


def test_a_weight_can_decide_the_finding(people):
    people["w"] = np.where(people.y == people.y.max(), 5000, 1 + AGE / 100)
    with pytest.raises(ValueError, match=r"alone decides the finding.*'w'"):
        model(people, weights="w")


@pytest.mark.parametrize("way", [model, by_group, study])
def test_a_site_that_is_spelled_twice_stops(people, way):
    people["site"] = np.array(["Site 1", "site1", "Kern", "Butte"])[people.site]
    with pytest.raises(ValueError, match="differ only in letter case or spaces"):
        way(people)
    way(people, real=["site"])


@pytest.mark.parametrize("lower", [0.1, 0.7])  # which single precision rounds up, and down
def test_single_precision_is_still_censored(people, lower):
    people["y"] = np.maximum(people.y / 1000 - 7, lower).astype("float32")
    tobit = HierarchicalTobit("y ~ educ", "t", "site", lower=lower)
    assert tobit.latent(tobit.read(people)[1].y)[1].sum() == -(people.y == people.y.min()).sum()
    assert "not censored" not in choose_model(tobit, people).reason
