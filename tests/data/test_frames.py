"""A polars frame gives what the same pandas frame does."""

import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from riverside.data import choose_arms, simulate_gain
from riverside.estimators import RegressionAdjustment
from riverside.models import HierarchicalLinear, choose_model, pool_estimates
from riverside.reports import Study, site_report

PEOPLE = simulate_gain(0.03, quarters=1, random_state=0)
POLARS = pl.from_pandas(PEOPLE).with_columns(pl.col("county").cast(pl.Categorical))


def test_estimators_and_studies():
    def results(table):
        given = {"X": table[["age", "county"]], "y": table["earnings"]}
        fitted = RegressionAdjustment().fit(**given, treatment=table["treated"])
        own = fitted.by_group(**given, treatment=table["treated"], groups=table["age"] > 33)
        study = Study(table, treatment="treated", outcome="earnings", covariates=["age"])
        return fitted.estimate(table[["earnings", "grade"]]), own, study.table

    for ours, theirs in zip(results(PEOPLE), results(POLARS), strict=True):
        assert_frame_equal(ours, theirs)
    assert choose_arms(POLARS, "treated", treated=0)["treated"].equals(1 - PEOPLE["treated"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_models():
    model = HierarchicalLinear("earnings ~ age", "treated", "county")
    options = {"draws": 20, "tune": 20, "chains": 2, "random_state": 0}
    ours, theirs = (model.fit(table, **options) for table in (PEOPLE, POLARS.lazy()))
    assert_frame_equal(ours.site_effects(), theirs.site_effects(data=POLARS))
    assert_frame_equal(ours.predict_sites(PEOPLE), theirs.predict_sites(POLARS))
    assert choose_model(model, POLARS).reason == choose_model(model, PEOPLE).reason
    losses = site_report(theirs, quick=True, randomized=POLARS).tables["attrition"]
    assert losses["analysed"].sum() == len(PEOPLE)


def test_pooling():
    sites = {"site": list("abcd"), "effect": [1.0, 2, 4, 3], "std_error": [1.0] * 4}
    ours, theirs = (pool_estimates(k(sites), random_state=0) for k in (pd.DataFrame, pl.DataFrame))
    assert_frame_equal(ours.site_effects(), theirs.site_effects())
