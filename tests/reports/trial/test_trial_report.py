"""The report of a trial."""

from dataclasses import replace
from unittest.mock import create_autospec

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from pages import HOSTILE, Page
from trials import make_trial, quick_fit, tobit

from riverside.models import (
    CostBenefit,
    Fit,
    FitWarning,
    HierarchicalLinear,
    Wishart,
    load_fit,
    selection,
    specification,
)
from riverside.reports import site_report
from riverside.reports.cli.output import publishing
from riverside.reports.cli.reporting import write_report
from riverside.reports.page.effect_sections import effect_sentence
from riverside.reports.trial import report as trial_report
from riverside.reports.trial import sections

DATA = make_trial(sites=6, size=150)
DATA["site"] = DATA["site"].map(dict(enumerate(HOSTILE, 1)))
DATA["id"] = "person-" + DATA["id"].astype(str)


@pytest.fixture(scope="module")
def fit():
    return quick_fit(tobit("y ~ 1"), DATA, draws=1000)


@pytest.fixture(scope="module")
def report(fit):
    costs = CostBenefit(600, years=5, discount=0.03)
    return site_report(fit, costs=costs, cross_check=True, notes={"<i>": "<b>"})


def test_it_has_every_part_and_opens_with_the_finding(fit, report):
    page, average = Page(report.html()), fit.average_effect()
    assert page.headings == [
        "The impacts",
        "Methods",
        "Each site",
        "League table",
        "Does it pay?",
        "Will it work at the next site?",
        "The design",
        "Attrition",
        "Baseline balance",
        "Pooling",
        "Model comparison",
        "Fit checks",
        "Sampler",
        "NUTS against Gibbs",
        "Withheld",
        "Settings",
    ]
    assert f"raised “y” by about {average['effect']:.0f} on average" in page.opening
    assert "NUTS and Gibbs agree" in page.opening
    row = page.row("Each site", "all sites")
    assert row["95% interval"] == f"{average['lower']:.0f} to {average['upper']:.0f}"
    assert len(report.tables["models"]) == 4
    pd.testing.assert_frame_equal(report.tables["leave_out"], fit.leave_out())
    assert "pymc" in page.soup.find("dt", string="Versions").find_next("dd").text
    assert "predictions" not in fit.idata.children and not plt.get_fignums()


def test_users_text_stays_text_and_people_stay_out(report):
    page = Page(report.html())
    assert set(HOSTILE) <= page.labels
    assert {*HOSTILE[:4], "東京 "} <= page.plot_text
    assert not page.soup.select("b, i") and "person-" not in page.text
    assert "<script>" not in report._repr_html_() + report.to_markdown()
    assert max(map(len, report.tables.values())) < len(DATA) / 10


def test_an_unreliable_fit_says_so_first(tmp_path):
    report = site_report(quick_fit(tobit(), DATA, draws=20), tmp_path / "r.html", quick=True)
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert not report.ok and "Do not rely" in page.opening and "effective draws" in page.opening
    assert "Model comparison" not in page.headings


def test_parts_that_the_data_cannot_support_are_named():
    data = make_trial(sites=4, size=[60, 60, 60, 3], share=[0.5, 0.5, 0.5, 1], censor=False)
    report = site_report(quick_fit(HierarchicalLinear("y ~ 1", "treated", "site"), data))
    assert (
        "no pooling" in report.settings["Not made"] and "lack an arm" in report.settings["Not made"]
    )
    assert "size and means at the sites 1, 4" in Page(report.html()).text


@pytest.mark.parametrize("pooling", ["none", "complete"])
def test_other_pooling_makes_no_forecast(pooling, tmp_path):
    quick_fit(tobit("y ~ 1", pooling=pooling), DATA).save(tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="saved without them"):
        site_report(load_fit(tmp_path / "fit.nc"))
    report = site_report(load_fit(tmp_path / "fit.nc"), data=DATA, quick=True)
    page = Page(report.html())
    assert "new site" not in page.opening
    assert ("league" in report.tables) == (pooling == "none")


@pytest.mark.parametrize(
    ("numbers", "said"),
    [
        ((5, 1, 9), "raised “y” by about 5"),
        ((-5, -9, -1), "lowered “y” by about 5"),
        ((5, -1, 11), "could be zero"),
        ((5, float("nan"), float("nan")), "not computed"),
    ],
)
def test_the_finding_claims_no_more_than_its_interval(numbers, said):
    row = pd.Series(numbers, ["effect", "lower", "upper"])
    assert said in effect_sentence("t", "y", "for all", row)


def test_a_gibbs_fit_gets_its_linear_rival():
    fit = quick_fit(tobit("y ~ 1", prior=Wishart()), DATA, sampler="gibbs")
    assert "linear model, partial pooling" in site_report(fit).tables["models"].index


def test_each_table_of_the_fit_is_computed_once(fit, monkeypatch):
    spies = []
    for name in ("site_effects", "league_table", "next_site"):
        spies.append(create_autospec(getattr(Fit, name), side_effect=getattr(Fit, name)))
        monkeypatch.setattr(Fit, name, spies[-1])
    site_report(fit, quick=True)
    assert [spy.call_count for spy in spies] == [1, 1, 1]


def test_a_full_report_reads_and_screens_the_rows_once(monkeypatch):
    spies = {}
    for module, name in ((specification, "read_trial"), (selection, "_gaps")):
        spies[name] = create_autospec(getattr(module, name), side_effect=getattr(module, name))
        monkeypatch.setattr(module, name, spies[name])
    run = {"draws": 50, "tune": 50, "chains": 2, "random_state": 0}
    with pytest.warns(FitWarning):
        fit, _ = selection.fit_chosen(tobit("y ~ 1"), DATA, **run)
    assert len(site_report(fit).tables["models"]) == 4
    assert spies["read_trial"].call_count == 1
    assert spies["_gaps"].call_count == len(selection.POWERS) + 1  # and the two-part model


TOY = """
from riverside.reports.page.blocks import Section, Table, Verdict

CSV = ["toy"]

def section(evidence):
    table = Table("toy", "People.", evidence.sites.effects[["people"]])
    verdict = Verdict("caution", "Only a toy.")
    return Section("Toy", [table], ["A toy."], [verdict], settings={"Toys": "one"})
"""


def test_a_section_is_one_file_and_one_line(fit, tmp_path, monkeypatch):
    (tmp_path / "toy.py").write_text(TOY)
    monkeypatch.setattr(sections, "__path__", [*sections.__path__, str(tmp_path)])
    outline = replace(trial_report.OUTLINE, names=[*trial_report.OUTLINE.names, "toy"])
    monkeypatch.setattr(trial_report, "OUTLINE", outline)
    with publishing(tmp_path) as draft:
        write_report(site_report(fit, quick=True), draft)
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert "A toy." in page.opening and "Only a toy." in page.opening
    assert "Toy" in page.headings and "Toys" in page.text
    assert pd.read_csv(tmp_path / "toy.csv")["people"].tolist() == [150] * 6
