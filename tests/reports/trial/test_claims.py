"""A trial's report claims what the data show, and no more."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pages import Page
from trials import quick_fit

from riverside.models import HierarchicalLinear
from riverside.reports import plot_league, site_report


def trial(slope):
    """Each site's effect is 5, and ``slope`` more for each point of its jobless rate."""
    rng, site = np.random.default_rng(0), np.arange(2000) % 10
    data = pd.DataFrame({"site": [f"office-{j}" for j in site], "jobless": 2.0 + site})
    data = data.assign(t=rng.integers(2, size=2000), x=rng.normal(size=2000))
    return data.assign(y=rng.normal(50 + data["t"] * (5 + slope * data["jobless"]), 10))


def fitted(data, formula="y ~ 1", **settings):
    return quick_fit(HierarchicalLinear(formula, "t", "site", **settings), data, draws=1500)


def test_sites_that_may_not_differ_are_not_named_or_ranked():
    fit = fitted(trial(0))
    report = site_report(fit, quick=True)
    page = Page(report.html())
    assert "may not differ" in page.opening
    largest = float(re.search(r"up to ([\d.]+)", page.opening)[1])
    assert largest == pytest.approx(fit.spread()["upper"], abs=0.05)
    assert "office" not in page.opening and "clear" not in page.opening
    assert "League table" not in page.headings and "Rank" not in page.plot_text
    assert len(report.tables["league"]) == 10 and "league" in report.csv
    assert "No row lacked an outcome" in page.text and "No covariates were given" in page.text
    assert "by construction" in page.text


def test_sites_that_differ_are_ranked_and_their_covariate_is_measured():
    data = trial(2).query("not (site == 'office-9' and t == 0)")
    fit = fitted(data, site_covariates=["jobless"])
    report = site_report(fit, quick=True)
    page = Page(report.html())
    assert "clearly differ" in page.opening and "office-9" not in page.opening
    assert "at 9 sites" in report.finding[0] and "Only one arm is present in 1 site" in page.opening
    assert page.row("League table", "office-9")["Rank"] == ""
    assert len(plot_league(fit).get_yticks()) == 9
    plt.close("all")
    slope = report.tables["site_covariates"].loc["jobless"]
    assert slope["lower"] < 2 < slope["upper"] and "higher for each unit of “jobless”" in page.text


@pytest.mark.parametrize(("share", "status"), [(0.05, "passed"), (0.3, "caution")])
def test_random_loss_has_bounds_beside_the_estimate(share, status):
    data = trial(0)
    data["y"] = data["y"].mask(np.random.default_rng(1).random(2000) < share)
    report = site_report(fitted(data.dropna(), "y ~ x"), quick=True, randomized=data, min_cell=1)
    assert report.status == status and report.tables["impacts"]["reliable"].item()
    assert "raised" in report.finding[0] and "Lee bounds" in report.finding[0]


def test_arms_that_were_not_alike_are_a_caution():
    data = trial(0).assign(x=lambda rows: rows["x"] + 0.4 * rows["t"])
    report = site_report(fitted(data, "y ~ x"), quick=True)
    assert report.status == "caution" and "well beyond chance" in Page(report.html()).opening
    assert report.tables["balance"].loc["x", "smd"] == pytest.approx(0.4, abs=0.1)


def test_whole_sites_get_a_rival_but_no_folds():
    data = trial(0).assign(t=lambda rows: rows["jobless"] % 2)
    data["y"] = (data["y"] - 50).clip(0)
    report = site_report(fitted(data, cluster="site"))
    assert len(report.tables["models"]) == 2 and "Pooling" not in Page(report.html()).headings
    assert "Leaving sites out: Whole sites were assigned" in report.settings["Not made"]
