"""Clusters that were not stated stop a fit, and ordinary data do not."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import people, quarters

from riverside import estimators as rs
from riverside.data import load_lalonde
from riverside.data.grouping import UnstatedDesign

ESTIMATOR = rs.RegressionAdjustment()
CALLS = {
    "fit": lambda X, y, **given: rs.RegressionAdjustment().fit(X, y, **given),
    "estimate": lambda X, y, **given: rs.RegressionAdjustment().fit(X, **given).estimate(y),
    "by_group": lambda X, y, **given: ESTIMATOR.by_group(X, y, groups=X.region, **given),
    "compare": lambda X, y, **given: rs.compare(ESTIMATOR, X, y, **given),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
@pytest.mark.parametrize("name", ["a", "id", "index"])
def test_repeated_rows_stop_until_the_design_is_stated(call, name):
    X, y, d, ids = quarters(coarse=name != "a")
    if name != "a":
        X = X.set_axis(pd.Index(ids.to_numpy(), name="id" if name == "id" else None))
    y, d, ids = y.to_numpy(), d.to_numpy(), ids.to_numpy()
    with pytest.raises(UnstatedDesign, match=f"column '{name}' makes 200 groups.*clusters="):
        call(X, y, treatment=d)
    call(X, y, treatment=d, clusters=ids)
    call(X, y, treatment=d, independent=True)


def test_rows_that_are_alike_only_in_their_covariates_do_not_stop():
    X, _, d, _ = quarters()
    y = 3 * X.a + np.random.default_rng(1).normal(size=len(X))
    assert rs.RegressionAdjustment().fit(X, y, treatment=d).effect_ == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("heap", [np.round, lambda a: a.round(1), lambda a: a.clip(upper=0.5)])
def test_a_comparison_group_full_of_duplicates_does_not_stop(heap):
    X, y, d = people(4000)
    X["a"] = X.a.where(d, heap(X.a))
    assert X.a[~d].duplicated().mean() > 0.2
    fit = rs.MahalanobisMatching().fit(X, y + X.a**2, treatment=d)
    assert fit.inference_ == "Abadie-Imbens 2006"


@pytest.mark.parametrize("name", ["nsw", "cps", "psid"])
def test_lalondes_samples_do_not_stop(name):
    table = load_lalonde(name)
    X = table.drop(columns=["treat", "re78"])
    assert rs.SimpleDifference().fit(X, table.re78, treatment=table.treat).std_error_ > 0


def test_a_point_estimate_needs_no_clusters_and_the_flag_is_checked():
    X, y, d, ids = quarters()
    alone = rs.RegressionAdjustment(inference=None).fit(X, y, treatment=d)
    stated = rs.RegressionAdjustment().fit(X, y, treatment=d, clusters=ids)
    assert alone.effect_ == pytest.approx(stated.effect_)
    with pytest.raises(ValueError, match="independent must be one of"):
        alone.fit(X, y, treatment=d, independent="no")
