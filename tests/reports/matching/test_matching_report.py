"""The report of a matching study, with and without local areas."""

import numpy as np
import pandas as pd
import pytest
from pages import HOSTILE, Page

from riverside import estimators as rs
from riverside.models import CostBenefit, pool_estimates
from riverside.reports import Study, match_report, specification_tests
from riverside.reports.cli import main

FEW = {
    "Difference": rs.SimpleDifference(),
    "Neighbours": rs.MahalanobisMatching(),
    "Weights": rs.InverseWeighting(),
}
pytestmark = pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")


def make_people(seed=0, dip=0.0, n=3000):
    """The effect is 500. Richer areas enrol more, and the first has no comparison people."""
    rng = np.random.default_rng(seed)
    area, x, z = rng.integers(6, size=n), rng.normal(size=n), rng.normal(size=n)
    treated = (rng.logistic(size=n) < 0.5 * x + 0.5 * area - 2) | (area == 0) & (np.arange(n) < 300)
    keep = treated | (area > 0)
    level = 5000 + 1000 * x + 600 * area
    people = pd.DataFrame(
        {"x": x, "<i>z</i>": z, "treated": treated, "area": np.array(HOSTILE)[area]}
    )
    people["before"] = level + rng.normal(0, 500, n) - dip * treated
    people["growth"] = rng.normal(0, 500, n) - dip * treated
    people["y"] = level + 500 * treated + rng.normal(0, 500, n)
    people["wealth"], people["sex"] = area, rng.choice(["men", "women"], n)
    return people[keep].set_axis([f"person-{i}" for i in range(keep.sum())])


def study_of(people, **roles):
    covariates = roles.pop("covariates", ["x", "<i>z</i>", "wealth"])
    return Study(
        people, treatment="treated", outcome="y", covariates=covariates, random_state=0, **roles
    )


def test_it_has_every_part_and_the_librarys_numbers():
    people = make_people()
    study = study_of(people, baseline="before", growth="growth", paths=people[["before", "y"]])
    flow = pd.DataFrame({"participants": [9, 8]}, pd.Index(["Listed", "<b>Old</b>"], name="step"))
    report = match_report(
        study,
        estimators=FEW,
        lead="Neighbours",
        flow=flow,
        costs=CostBenefit(900, years=2, discount=0),
    )
    page = Page(report.html())
    assert page.headings == [
        "The impacts",
        "Over time",
        "Methods",
        "All methods",
        "Does it pay?",
        "The sample",
        "Overlap and balance",
        "Before and after",
        "Specification tests",
        "Hidden bias",
        "Settings",
    ]
    fit = rs.MahalanobisMatching().fit(
        people[study.covariates],
        people["y"],
        treatment=people["treated"],
        baseline=people["before"],
    )
    assert f"raised “y” by about {fit.effect_:.0f} on average" in page.opening
    assert page.row("All methods", "Neighbours")["Std. error"] == f"{fit.std_error_:.0f}"
    pd.testing.assert_frame_equal(
        report.tables["tests"], specification_tests(study, FEW).loc["all"]
    )
    assert "<i>z</i>" in page.labels & page.plot_text and not page.soup.select("b, i")
    assert "person-" not in page.text and report.ok


def test_the_lead_does_not_depend_on_the_outcome():
    people = make_people()
    reports = [
        match_report(study_of(people.assign(y=sign * people["y"])), estimators=FEW)
        for sign in (1, -1)
    ]
    best = reports[0].tables["estimates"]["worst_smd"].idxmin()
    assert all(f"by the method “{best}”" in report.finding[1] for report in reports)
    assert "lowered" in reports[1].finding[0]


def test_a_dip_before_the_program_fails_the_checks():
    study = study_of(make_people(dip=400), baseline="before", growth="growth")
    report = match_report(study, estimators=FEW)
    assert not report.ok and "speaks against" in Page(report.html()).opening
    assert not report.tables["impacts"]["reliable"].item()


def test_an_unbalanced_comparison_fails_the_checks():
    assert not match_report(study_of(make_people()), estimators=[rs.SimpleDifference()]).ok


def test_each_group_has_its_own_finding():
    report = match_report(study_of(make_people(), by="sex"), estimators=FEW)
    assert "“men”" in report.finding[1] and "“women”" in report.finding[2]
    assert {"men", "women"} <= Page(report.html()).plot_text
    impacts = report.tables["impacts"].set_index("group")
    sizes = make_people()["sex"].value_counts()
    assert impacts["people"].to_dict() == {"all": sizes.sum(), **sizes}
    assert f"about {impacts['effect'].iloc[0]:.0f} " in report.finding[0]


def test_only_the_group_that_fails_a_check_is_unreliable():
    people = make_people()
    people["growth"] -= 400 * (people["treated"] & (people["sex"] == "women"))
    study = study_of(people, by="sex", baseline="before", growth="growth")
    impacts = match_report(study, estimators=FEW, lead="Neighbours").tables["impacts"]
    assert impacts["reliable"].tolist() == [False, True, False]


def test_areas_are_matched_within_and_pooled(tmp_path, capsys):
    people = make_people().round(3)
    people.to_csv(tmp_path / "people.csv", index=False)
    flags = "--outcome y --treatment treated --covariates x --site area --methods mahalanobis"
    flags += " --cost 900 --years 2 --discount 0 --export latex markdown"
    assert (
        main(["match", str(tmp_path / "people.csv"), "--out", str(tmp_path), *flags.split()]) == 0
    )
    areas = pd.read_csv(tmp_path / "areas.csv", index_col="area")
    own = rs.MahalanobisMatching().by_group(
        people[["x"]], people["y"], treatment=people["treated"], groups=people["area"]
    )
    expected = pool_estimates(own, random_state=0).overview()
    np.testing.assert_allclose(areas["effect"], expected["effect"])
    assert areas.loc["all sites", "lower"] < 500 < areas.loc["all sites", "upper"]
    assert pd.read_csv(tmp_path / "estimates.csv")["lower"].item() > 800  # confounded by area
    assert "0 comparison people" in areas.loc[HOSTILE[0], "problem"] and "'=1+1" in areas.index

    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert page.headings[2:4] == ["Each area", "Do the areas differ?"]
    assert set(HOSTILE) <= page.labels and "may not differ" in page.opening
    assert all(words in page.text for words in ("Q = ", "I²", "population of areas"))
    assert pd.read_csv(tmp_path / "league.csv")["rank"].isna().sum() == 1
    columns, impacts = ["effect", "lower", "upper"], pd.read_csv(tmp_path / "impacts.csv")
    assert impacts.loc[0, columns].tolist() == areas.loc["all sites", columns].tolist()
    assert "No usable comparison in 1 area" in page.opening and "a different answer" in page.opening
    assert str(tmp_path) not in page.text and "a new site" in page.labels
    assert r"\toprule" in (tmp_path / "tables.tex").read_text("utf-8")
    assert "## Areas" in (tmp_path / "tables.md").read_text("utf-8")
    assert "no usable comparison" in capsys.readouterr().err


def test_the_areas_are_tested_within_areas():
    study = study_of(make_people(), covariates=["x"], baseline="before", growth="growth")
    report = match_report(study, estimators=FEW, site="area", site_covariates="wealth")
    level = report.tables["tests"].xs("level", level="test")["p_value"]
    assert level["Within areas, pooled"] > 0.05 > level["Neighbours"] and report.ok
    slope = report.tables["site_covariates"].loc["wealth"]
    assert slope["lower"] < 0 < slope["upper"] and "no clear link" in Page(report.html()).text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lead": "Kernel"}, "lead must be one of"),
        ({"site": "aera"}, "Did you mean 'area'"),
        ({"site": "treated"}, "cannot also describe the areas"),
        ({"site": "x"}, "Is it an id"),
        ({"site_covariates": ["x"]}, "only with site"),
    ],
)
def test_bad_arguments_are_refused_and_the_old_page_stays(tmp_path, options, message):
    (tmp_path / "r.html").write_text("old")
    with pytest.raises(ValueError, match=message):
        match_report(study_of(make_people()), tmp_path / "r.html", estimators=FEW, **options)
    assert (tmp_path / "r.html").read_text() == "old"
