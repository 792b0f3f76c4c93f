"""Which method leads a report, what is said of the others, and what happens when one fails."""

import numpy as np
import pandas as pd
import pytest
from estimators.methods.test_balancing import curved
from pages import Page

from riverside import estimators as rs
from riverside.data import simulate_missouri
from riverside.reports import Study, match_report, plot_sensitivity, regression_table, sample_table
from riverside.reports.cli import main

FEW = {
    "Regression": rs.RegressionAdjustment(),
    "Weights": rs.InverseWeighting(),
    "Neighbours": rs.MahalanobisMatching(),
    "Lead": rs.AugmentedBalancing(),
}
pytestmark = pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")


def linear(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "earlier"])
    table["t"] = rng.logistic(size=n) < table.a - 1
    table["job"], table["g"] = rng.choice(["clerk", "cook"], n), rng.choice(["one", "two"], n)
    return table.assign(y=table.a + table.b + table.t + rng.normal(size=n))


def report_of(table, estimators=FEW, lead=None, site=None, **roles):
    roles.setdefault("covariates", ["a", "b", "job"])
    study = Study(table, treatment="t", outcome="y", random_state=0, **roles)
    return match_report(study, estimators=estimators, lead=lead, site=site)


def said(report, status):
    return " ".join(check.text for check in report.checks if check.status == status)


def test_it_says_when_the_linear_methods_miss_a_curve():
    X, y, d = curved()
    table = X.assign(y=y, t=d)
    report = report_of(table, covariates=list(X))
    headline = report.tables["impacts"].iloc[0]
    assert headline.lower < 1 < headline.upper < 1.2
    assert "not linear in the covariates" in report.finding[1]
    assert report.ok
    named = report_of(table, covariates=list(X), lead="Weights")
    assert "misses a curve in the outcome, which “Lead” sees" in said(named, "failed")
    assert named.finding[0].startswith("A check failed")
    assert "linear" not in " ".join(report_of(linear()).finding)


def test_the_range_leaves_out_a_method_that_failed_balance():
    table = linear().assign(t=lambda t: t.t | (t.a > 0.6) & (t.index % 4 > 0))
    report = report_of(table, FEW | {"Pairs": rs.PropensityMatching(replace=False)})
    estimates = report.tables["estimates"]
    assert estimates.worst_smd["Pairs"] > 0.25
    assert "The 3 methods" in report.finding[1]
    assert "leaves out 1 method that failed to balance" in report.finding[1]


def test_a_method_that_fails_is_reported_and_the_rest_go_on():
    table = linear()
    table.loc[table.index[table.t][:2], "job"] = "pilot"
    report = report_of(table, lead="Weights")
    assert list(report.tables["failures"].index) == ["Regression", "Weights"]
    assert "“Lead” leads, since “Weights” gives no estimate" in said(report, "caution")
    assert "the 2 treated people there are compared" in said(report, "caution")
    assert report.tables["impacts"].effect[0] == report.tables["estimates"].effect["Lead"]


def test_a_group_that_fails_is_reported_and_the_rest_go_on():
    table = linear()
    table.loc[:39, "g"], table.loc[:39, "a"] = "apart", 4 * table.t - table.a.abs().clip(upper=1)
    table.loc[40:59, ["g", "t"]] = "treated only", True
    report = report_of(table, by="g")
    assert list(report.tables["impacts"].group) == ["all", "one", "two"]
    assert report.tables["impacts"].people[0] == len(table) - 60
    assert "no estimate where “g” is “apart”" in said(report, "caution")
    assert "no estimate where “g” is “treated only”" in said(report, "caution")
    assert "in the groups that are shown" in report.finding[0]


def test_the_reviewers_table_marks_what_was_not_matched_on():
    table = linear().assign(before=lambda t: t.earlier + 0.6 * t.t, tag=lambda t: t.index < 3)
    report = report_of(table, baseline="before", balance_on=["earlier", "tag"])
    found = report.tables["unmatched"]
    fit = rs.AugmentedBalancing().fit(table[["a", "b", "job"]], treatment=table.t)
    weighted = np.average(table.before[~table.t], weights=fit.weights_[~table.t])
    gap = (table.before[table.t].mean() - weighted) / table.before[table.t].std()
    assert found.smd_after["before"] == pytest.approx(gap)
    assert fit.balance(table.before).smd_after["before"] == pytest.approx(gap)
    assert found.mark["before"] == ">0.25"
    assert found.loc["tag"].isna().all()
    assert "A reviewer would not take them to be alike" in said(report, "caution")


def test_with_areas_the_balance_is_that_of_the_match_within_them():
    """Across areas everyone has a match. Within each, the treated lie above the rest."""
    rng = np.random.default_rng(0)
    table = linear(2400).assign(area=np.arange(2400) % 12, t=rng.random(2400) < 0.3)
    table["a"] = rng.uniform(size=2400) + 0.75 * table.t + 0.1 * table.area
    across = report_of(table, {"Lead": FEW["Lead"]})
    assert across.tables["lead_balance"].smd_after.abs().max() < 0.1
    within = report_of(table, {"Lead": FEW["Lead"]}, site="area")
    assert within.tables["lead_balance"].smd_after["a"] > 0.25
    assert "The groups compared differ" in said(within, "failed")
    assert "In 12 areas, with 100% of the people" in said(within, "caution")


def test_the_section_on_hidden_bias_is_the_estimators():
    table = linear()
    report = report_of(table)
    found = rs.AugmentedBalancing().fit(table[["a", "b", "job"]], table.y, treatment=table.t)
    found = found.sensitivity()
    assert report.finding[-1] == found.sentence()
    shown = report.tables["sensitivity"].loc[found.benchmarks.index, found.benchmarks.columns]
    np.testing.assert_allclose(shown, found.benchmarks)
    assert "Effect is zero" in Page(report.html()).plot_text
    line = plot_sensitivity(found).lines[0]
    d, y = line.get_xydata()[-1]
    assert found.bias(y, d) == pytest.approx(found.effect)


def test_a_wage_studys_quarters_add_up_and_its_earlier_ones_are_reviewed():
    sample = simulate_missouri(scale=0.03, random_state=0).sample()
    report = match_report(Study.from_sample(sample), estimators={"Lead": FEW["Lead"]})
    effects = (
        report.tables["impacts"].query("outcome == 'post_earnings'").set_index("period").effect
    )
    assert effects.loc[[5, 6, 7, 8]].sum() == pytest.approx(effects["all"])
    terms = set(report.tables["unmatched"].index)
    assert {"pre_earnings", "earnings in period -5"} <= terms
    assert "earnings in period -1" not in terms


def test_the_command_takes_weights_overlap_and_other_columns(tmp_path):
    table = linear().assign(w=lambda t: 1 + (t.b > 0) * 2.5)
    table.to_csv(tmp_path / "people.csv", index=False)
    flags = "--outcome y --treatment t --covariates a b --weights w --balance-on earlier job"
    words = ["match", str(tmp_path / "people.csv"), *flags.split(), "--out", str(tmp_path / "out")]
    assert main([*words, "--estimand", "ato"]) == 0
    fit = rs.InverseWeighting(estimand="ato")
    fit.fit(table[["a", "b"]], table.y, treatment=table.t, sample_weight=table.w)
    assert pd.read_csv(tmp_path / "out/impacts.csv").effect[0] == pytest.approx(fit.effect_)
    terms = pd.read_csv(tmp_path / "out/unmatched.csv").term
    assert list(terms) == ["earlier", "job[clerk]", "job[cook]"]


def test_the_papers_tables_take_the_weights():
    table = linear().assign(w=lambda t: 1 + t.index % 3)
    roles = {"treatment": "t", "outcome": "y", "covariates": ["a", "job"]}
    weighted = Study(table, weights="w", **roles)
    repeated = Study(table.loc[table.index.repeat(table.w)], independent=True, **roles)
    pd.testing.assert_frame_equal(sample_table(weighted)[:-1], sample_table(repeated)[:-1])
    found = regression_table(weighted)
    np.testing.assert_allclose(found.coefficient, regression_table(repeated).coefficient)
    fit = rs.RegressionAdjustment("common")
    fit.fit(table[["a", "job"]], table.y, treatment=table.t, sample_weight=table.w)
    assert found.std_error.iloc[0] == pytest.approx(fit.std_error_)
