"""A study notices clusters, and hands those that are named to all that it fits."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from estimators.matching_support import quarters

from riverside import estimators as rs
from riverside import reports
from riverside.data.grouping import UnstatedDesign
from riverside.reports import Study

ROLES = {"treatment": "d", "outcome": "y", "covariates": ["a", "b", "region"], "random_state": 0}


@pytest.fixture
def table():
    X, y, d, ids = quarters(400, coarse=True)
    return X.assign(y=y, d=d, id=ids, sex=ids % 2)


@pytest.mark.parametrize("in_index", [False, True])
def test_an_id_stops_the_study_until_the_design_is_stated(table, in_index):
    given = table.set_index("id") if in_index else table
    with pytest.raises(
        UnstatedDesign, match=r"pass cluster='id'\. If each row .* independent=True"
    ):
        Study(given, **ROLES)
    assert Study(given, **ROLES, independent=True).clusters is None
    study = Study(given, **ROLES, cluster="id")
    np.testing.assert_array_equal(study.clusters, table.id)
    assert study.clusters.index.equals(given.index)
    assert "3,200 rows of 400 clusters" in repr(study)


def test_ids_may_start_afresh_in_each_group(table):
    with pytest.raises(UnstatedDesign, match="'id' makes 400 groups"):
        Study(table.assign(id=table.id // 2), **ROLES, by="sex")


def test_larger_groups_are_noticed_beyond_the_stated_ones(table):
    room = 2 * (table.id % 20) + table.d
    rooms = table.assign(room=room, y=table.y + 2 * np.sin(room))
    with pytest.raises(UnstatedDesign, match="'room' makes 40 groups"):
        Study(rooms, **ROLES, cluster="id")


def test_the_change_from_the_baseline_is_looked_at_too(table):
    noise = np.random.default_rng(1).normal(size=len(table))
    table = table.assign(y=noise, before=table.y)
    assert Study(table, **ROLES).clusters is None
    with pytest.raises(UnstatedDesign, match="'id'"):
        Study(table, **ROLES, baseline="before")


def test_the_tables_allow_for_the_cluster(table):
    study, men = Study(table, **ROLES, by="sex", cluster="id"), table[table.sex == 1]
    chosen = {"regression": rs.RegressionAdjustment()}
    alone = rs.RegressionAdjustment().fit(
        men[ROLES["covariates"]], men.y, treatment=men.d, clusters=men.id
    )
    assert reports.estimates_table(study, chosen).std_error[1].item() == alone.std_error_
    counts = reports.sample_table(study)[1, "treated"]
    assert counts["number of clusters"] == men.id[men.d].nunique() == counts["number of rows"] / 8
    halves = reports.shrink_samples(study, chosen, {"half": (0.5, 0.5)}, repetitions=200)
    assert halves.std_error[1, "half"].item() == pytest.approx(2**0.5 * alone.std_error_, rel=0.15)


@pytest.mark.parametrize(
    ("cluster", "message"), [("d", "two parts"), ("nobody", "nobody"), ("gaps", "gaps")]
)
def test_a_bad_cluster_is_refused(table, cluster, message):
    with pytest.raises(ValueError, match=message):
        Study(table.assign(gaps=table.id.where(table.id > 0)), **ROLES, cluster=cluster)


def test_columns_that_play_no_part_may_hold_anything(table):
    lists = pd.Series([[1]] * len(table))
    odd = {"lists": lists, "arrow": lists.astype(pd.ArrowDtype(pa.list_(pa.int64()))), "no": np.nan}
    table = table.assign(**odd, id=(table.id + 0.5).astype("double[pyarrow]"))
    with pytest.raises(UnstatedDesign, match="'id' makes 400 groups"):
        Study(table, **ROLES)


def test_a_real_trial_does_not_stop(jtpa):
    covariates = ["male", "age", "prevearn", "married", "hsorged"]
    study = Study(jtpa, treatment="assignmt", outcome="earnings", covariates=covariates)
    assert study.clusters is None
