"""A study's impacts, against sums by hand and against the estimators themselves."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import sem

from riverside.data import fill_missing, join_columns
from riverside.estimators import AugmentedBalancing, RegressionAdjustment
from riverside.reports import (
    Questions,
    RandomizedStudy,
    Study,
    match_impacts,
    trial_impacts,
    trial_report,
)


def trial(n=1500):
    rng = np.random.default_rng(0)
    arm, sex = rng.choice(["none", "club", "course"], n), rng.choice(["f", "m"], n)
    t, x = arm != "none", rng.normal(size=n)
    took = rng.random(n) < np.where(t, 0.7, 0.1)
    y = 100 + 10 * x + 20 * took + 8 * (arm == "course") + rng.normal(0, 30, n)
    columns = {"arm": arm, "t": 1 * t, "sex": sex, "x": x, "took": 1 * took, "y": y}
    return pd.DataFrame(columns).assign(hours=y / 10 + rng.normal(size=n))


def gap(table, outcome, treated):
    """The difference in means, and Neyman's standard error."""
    one, other = table.loc[treated, outcome], table.loc[~treated, outcome]
    return [one.mean() - other.mean(), np.hypot(sem(one), sem(other))]


def two_stage(table, y, d, z):
    """Two-stage least squares, and its HC0 standard error."""
    X, Z = (np.column_stack([np.ones(len(table)), table[name]]) for name in (d, z))
    bread = np.linalg.inv(Z.T @ X)
    b = bread @ Z.T @ table[y]
    scores = Z * (table[y] - X @ b).to_numpy()[:, None]
    return [b[1], np.sqrt((bread @ scores.T @ scores @ bread.T)[1, 1])]


def figures(table, *key):
    return table.loc[key, ["effect", "std_error"]].tolist()


def test_every_cell_of_a_trial_is_the_comparison_of_its_own_rows():
    data = trial()
    before = data.copy()
    asked = Questions(outcomes=["hours"], arms="arm", by=["sex"], took_part="took")
    found = trial_impacts(RandomizedStudy(data, treatment="t", outcome="y"), asked)
    assert len(found.table) == 2 * 3 * 3 and found.table.index[0] == ("y", "all", "all", "all")
    for outcome, arm, group, period in found.table.index:
        rows = data if arm == "all" else data[data["arm"].isin(["none", arm])]
        rows = rows if group == "all" else rows[rows["sex"] == group]
        expected = gap(rows, outcome, rows["t"] == 1)
        assert figures(found.table, outcome, arm, group, period) == pytest.approx(expected)
    both = data.query("t == 1")
    assert figures(found.contrasts, "y", "course", "club") == pytest.approx(
        gap(both, "y", both["arm"] == "course")
    )
    (f, f_se), (m, m_se) = (gap(rows, "y", rows["t"] == 1) for _, rows in data.groupby("sex"))
    assert figures(found.differences, "y", "all", "sex") == pytest.approx(
        [m - f, np.hypot(f_se, m_se)]
    )
    assert figures(found.compliers, "y", "all", "all") == pytest.approx(
        two_stage(data, "y", "took", "t"), rel=2e-3
    )
    pd.testing.assert_frame_equal(data, before)


def test_outcomes_that_move_together_are_adjusted_less():
    data = trial().assign(t=lambda d: np.arange(len(d)) % 2)
    data = data.assign(copy=data["y"] * 2 + 0.01 * data["x"], other=data["x"][::-1].to_numpy())
    study = RandomizedStudy(data, treatment="t", outcome="y")
    alike, apart = (trial_impacts(study, Questions(outcomes=[y])).table for y in ("copy", "other"))
    assert alike["p_adjusted"].min() == pytest.approx(alike["p_value"].min(), rel=0.02)
    assert apart["p_adjusted"].min() == pytest.approx(
        1 - (1 - apart["p_value"].min()) ** 2, rel=0.03
    )


def test_jtpas_effect_on_compliers(jtpa):
    study = RandomizedStudy(jtpa, treatment="assignmt", outcome="earnings", independent=True)
    found = trial_impacts(study, Questions(took_part="training", by=["male"]))
    expected = two_stage(jtpa, "earnings", "training", "assignmt")
    assert figures(found.compliers, "earnings", "all", "all") == pytest.approx(expected, rel=5e-4)
    men = jtpa.query("male == 1")
    assert figures(found.table, "earnings", "all", 1, "all") == pytest.approx(
        gap(men, "earnings", men["assignmt"] == 1)
    )


def test_job_corps_goes_from_a_loss_to_a_gain():
    if not (path := Path(os.environ.get("RIVERSIDE_DATA", "")) / "jobcorps.csv.gz").exists():
        pytest.skip("needs jobcorps.csv.gz in RIVERSIDE_DATA")
    wide, years = pd.read_csv(path), ["earnq4", "earny2", "earny3", "earny4"]
    long = wide.reset_index().melt(["index", "assignment"], years, "when", "earnings")
    long["when"] = long["when"].map(years.index) + 1
    study = RandomizedStudy(long, treatment="assignment", outcome="earnings", person="index")
    table = trial_impacts(study, Questions(period="when")).table
    for year, name in enumerate(years, 1):
        expected = gap(wide, name, wide["assignment"] == 1)
        assert figures(table, "earnings", "all", "all", year) == pytest.approx(expected)
    assert table["band_upper"].iloc[1] < 0 < table["band_lower"].iloc[4]
    assert (
        "first lowered and later raised"
        in trial_report(study, questions=Questions(period="when")).title
    )


@pytest.mark.parametrize("estimator", [RegressionAdjustment(), AugmentedBalancing()], ids=repr)
def test_each_service_and_subgroup_is_matched_afresh(estimator):
    data = trial(2000)
    data = data[np.random.default_rng(1).random(2000) < expit((2 * data["t"] - 1) * data["x"])]
    data = data.assign(service=data["arm"].where(data["t"] == 1)).reset_index(drop=True)
    study = Study(data, treatment="t", outcome="y", covariates=["x"], independent=True)
    found = match_impacts(
        study, Questions(outcomes=["hours"], arms="service", by=["sex"]), estimator
    )
    rows = data.query("arm != 'club' and sex == 'f'")
    own = estimator.fit(rows[["x"]], rows["hours"], treatment=rows["t"])
    assert figures(found.table, "hours", "course", "f", "all") == pytest.approx(
        [own.effect_, own.std_error_], rel=0.01
    )
    # The services share their comparison people, so their gap is surer than if they did not.
    errors = [found.table.loc[("y", arm, "all", "all"), "std_error"] for arm in ("club", "course")]
    assert found.contrasts["std_error"].iloc[0] < 0.9 * np.hypot(*errors)


def test_a_small_subgroup_cannot_be_had_by_subtraction():
    data = trial().assign(region=lambda d: np.where(d.index < 6, "isle", d["sex"]))
    study = RandomizedStudy(data, treatment="t", outcome="y")
    shown = trial_report(study, questions=Questions(by=["region"])).tables["impacts"]
    effects = shown.set_index("group")["effect"]
    assert np.isnan(effects["isle"]) and effects.isna().sum() == 2 and effects.notna()["all"]


def test_missing_covariates_are_filled_and_marked_once():
    data = pd.DataFrame(
        {"a": [1, None, 3, 9, None, 2], "b": ["u", None, "v", "u", None, "u"], "c": 1.0}
    )
    before, filled = data.copy(), fill_missing(data, ["a", "b"])
    assert filled.covariates == ["a", "b", "a missing"]  # b's gaps are a's
    assert filled.table.loc[1, ["a", "b", "a missing"]].tolist() == [2, "u", 1]
    pd.testing.assert_frame_equal(data, before)
    with pytest.raises(ValueError, match="'c' is missing in every row"):
        fill_missing(data.assign(c=np.nan), ["c"])


def test_joined_labels_never_merge_two_sites():
    table = pd.DataFrame({"a": ["x / y", "x"], "b": ["z", "y / z"]})
    with pytest.raises(ValueError, match="would merge two"):
        join_columns(table, ["a", "b"])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"by": ["arm"]}, "No value of 'arm' is in both arms"),
        ({"by": ["x"]}, "'x' has 1,500 different values"),
        ({"outcomes": ["y"]}, "'y' is given two parts"),
        ({"period": "sex"}, "Periods need person"),
        ({"took_part": "hours"}, "'hours' must say who took part"),
    ],
)
def test_questions_that_make_no_sense_are_refused(asked, message):
    with pytest.raises(ValueError, match=message):
        trial_impacts(RandomizedStudy(trial(), treatment="t", outcome="y"), Questions(**asked))
