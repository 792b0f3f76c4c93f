"""Many outcomes, arms, subgroups and periods from one command, and the file that repeats it."""

import shlex
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from docx import Document
from openpyxl import load_workbook

from riverside.data import simulate_missouri
from riverside.models import pool_estimates
from riverside.reports import Labels, site_report
from riverside.reports.cli import main

TRIAL = "sites data.csv --outcome y hours --treatment arm --control none --covariates x --out out"
QUICK = "--quick --draws 200 --tune 100 --chains 2 --jobs 1"


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, n = np.random.default_rng(0), 1200
    arm, x = rng.choice(["none", "club", "=course"], n), rng.normal(size=n)
    took = rng.random(n) < np.where(arm != "none", 0.7, 0.1)
    y = 1000 + 100 * x + 300 * took + rng.normal(0, 300, n)
    columns = {"arm": arm, "t": 1 * (arm != "none"), "took": 1 * took, "y": y.round()}
    table = pd.DataFrame(columns).assign(
        hours=(y / 30 + rng.normal(0, 5, n)).round(1),
        x=np.where(rng.random(n) < 0.1, np.nan, x.round(2)),
        sex=rng.choice(["f", "m"], n),
        state=np.arange(n) % 2,
        office=np.arange(n) // 400,
        service=np.where(arm == "none", None, arm),
    )
    table.to_csv("data.csv", index=False)
    return table


def run(words):
    return main(shlex.split(words))


def impacts(folder="out"):
    return pd.read_csv(f"{folder}/impacts.csv", dtype={"group": str, "period": str})


def page():
    return Path("out/report.html").read_text("utf-8")


def test_a_trial_with_no_sites_answers_every_question_and_keeps_everyone():
    words = "--by sex --took-part took --labels arm=Training y=earnings arm:club='the job club'"
    assert run(f"{TRIAL} {words} --units 'y=$ over 30 months' --export excel word") == 0
    table = impacts()
    assert len(table) == 2 * 3 * 3 and table.iloc[0, :4].tolist() == ["y", "all", "all", "all"]
    assert table["people"][0] == 1200 and "lacked a covariate" in page()
    assert (table["p_adjusted"] >= table["p_value"] - 1e-12).all()
    assert f"Training raised earnings by ${table['effect'][0]:.0f} over 30 months" in page()
    assert "the job club raised earnings" in page()
    compliers = pd.read_csv("out/compliers.csv").iloc[0]
    assert compliers["lower"] < 300 < compliers["upper"]
    cells = [cell for row in load_workbook("out/tables.xlsx")["arms"] for cell in row]
    assert {cell.data_type for cell in cells if cell.value == "=course"} == {"s"}
    assert any(cell.value == pytest.approx(table["effect"][0]) for cell in cells)
    assert len(Document("out/tables.docx").tables) >= 5


def test_a_yes_no_outcome_is_in_percentage_points(data):
    assert run("sites data.csv --outcome took --treatment t --out out") == 0
    none, some = data.groupby("t")["took"].mean()
    assert f"by {100 * (some - none):.1f} percentage points" in page()


def test_a_site_may_be_named_by_two_columns():
    assert run(f"{TRIAL} --site state office --took-part took {QUICK}") == 0
    sites = [f"{state} / {office}" for state in range(2) for office in range(3)]
    assert pd.read_csv("out/estimates.csv")["site"].tolist() == sites
    assert set(pd.read_csv("out/compliers.csv")["site"]) == {"all", *sites}
    assert impacts()["effect"][0] == pytest.approx(pd.read_csv("out/average.csv")["effect"][0])


def test_a_missing_outcome_is_an_error_that_need_cost_nobody_else_their_place(data, capsys):
    data.assign(hours=data["hours"].mask(data.index < 30)).to_csv("data.csv", index=False)
    assert run(TRIAL) == 2 and "'hours'" in capsys.readouterr().err
    assert run(f"{TRIAL} --drop-missing-outcomes") == 0 and impacts()["people"][0] == 1170
    assert run(f"{TRIAL} --drop-missing") == 0
    assert impacts()["people"][0] == data["x"][30:].count()


def test_a_covariates_gaps_make_a_subgroup_of_their_own(data):
    data.assign(sex=data["sex"].mask(data["x"].isna())).to_csv("data.csv", index=False)
    assert run(f"{TRIAL} --covariates sex --by sex") == 0
    people = impacts().query("outcome == 'y' and arm == 'all'").set_index("group")["people"]
    assert people["missing"] == data["x"].isna().sum() and people.sum() == 2400


def test_periods_before_and_after_get_a_band_and_a_value(data):
    long = data.reset_index(names="id").merge(pd.DataFrame({"q": [-1, 0, 1, 2]}), how="cross")
    noise = np.random.default_rng(1).normal(0, 100, len(long))
    long["y"] = (500 + long["t"] * long["q"].map({-1: 0, 0: -120, 1: 60, 2: 60}) + noise).round()
    long.to_csv("data.csv", index=False)
    words = "--person id --period q --cost 10 --years 3 --discount 0"
    assert run(f"sites data.csv --outcome y --treatment t {words} --out out") == 0
    table = impacts().set_index("period")
    assert list(table.index) == ["all", "-1", "0", "1", "2"]
    assert pd.read_csv("out/value.csv")["npv"][0] == pytest.approx(table["effect"][2:].sum() - 10)
    assert "first lowered and later raised" in page()


def test_match_takes_services_subgroups_and_gaps(data):
    words = "--outcome y hours --treatment t --covariates x --by service sex --methods augmented"
    assert run(f"match data.csv {words} --out out") == 0
    table = impacts()
    assert set(table["arm"]) == {"all", "club", "'=course"} and table["people"][0] == 1200
    assert "x missing" in pd.read_csv("out/balance.csv")["term"].tolist()
    assert "not the values that are missing" in page()


def test_wages_gives_quarters_employment_services_and_matchs_choices():
    files = simulate_missouri(scale=0.04, random_state=0).write(".")
    listed = pd.read_csv(files[0], dtype=str)
    listed.assign(service=np.where(listed.index % 2, "class", "job")).to_csv(files[0], index=False)
    words = "--covariates occupation --by service sex --methods nearest augmented --neighbors 2"
    assert run(f"wages {shlex.join(map(str, files))} {words} --lags 2 --out out") == 0
    table = impacts()
    assert set(table["outcome"]) == {"post_earnings", "post_employment"}
    assert set(table["arm"]) == {"all", "class", "job"}
    whole = table.query("outcome == 'post_earnings' and arm == 'all' and group == 'all'")
    effects = whole.set_index("period")["effect"]
    assert effects[["5", "6", "7", "8"]].sum() == pytest.approx(effects["all"]) and "-8" in effects
    assert "neighbors 2" in page() and "lacked a covariate" in page()
    first = Path("out/impacts.csv").read_bytes()
    assert run("run out/study.toml --out again") == 0
    assert Path("again/impacts.csv").read_bytes() == first


def test_a_second_outcome_that_parted_before_entry_gets_a_caution():
    files = simulate_missouri(scale=0.04, random_state=0).write(".")
    listed = pd.read_csv(files[0], dtype=str)[::2]
    early = pd.PeriodIndex(listed["entry_date"], freq="Q") - 7
    odd_jobs = listed[["person"]].assign(quarter=early, employer=1, earnings=20)
    odd_jobs.to_csv(files[2], mode="a", header=False, index=False)
    words = "--methods augmented --lags 2 --labels post_employment=jobs --out out"
    assert run(f"wages {shlex.join(map(str, files))} {words}") == 0
    assert "jobs already parted in quarter -7" in page()


def test_the_study_file_repeats_the_run_and_notices_new_data(data, capsys, monkeypatch):
    assert run(f"{TRIAL} --missing x=-99 --title 'A “study”' --labels y=pay --min-cell 7") == 0
    first, text = impacts(), Path("out/study.toml").read_text("utf-8")
    assert tomllib.loads(text)["file"] == "../data.csv" and str(Path.cwd()) not in text
    monkeypatch.chdir("out")
    assert run("run study.toml") == 0 and "changed" not in capsys.readouterr().err
    pd.testing.assert_frame_equal(impacts("."), first)
    assert Path("study.toml").read_text("utf-8") == text

    data[:900].to_csv("../data.csv", index=False)
    Path("study.toml").write_text(edited := f"# mine\n{text}", "utf-8-sig")
    assert run("run study.toml") == 0 and "data.csv has changed" in capsys.readouterr().err
    assert impacts(".")["people"][0] == 900 and Path("study-as-run.toml").exists()
    assert Path("study.toml").read_text("utf-8-sig") == edited


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("command = 'sites'\nfile = ", "is not TOML"),
        ("file = 'data.csv'", "needs command ="),
        ("command = 'sites'\nout = 'o'", "lacks the key 'file'"),
        ("command = 'sites'\n[model]\npower = 1", "only labels, units and checksums"),
        (
            "command='sites'\nfile='data.csv'\nout='o'\noutcome='y'\ntreatment='t'\ncolour='a'",
            "'colour' is no setting of sites",
        ),
    ],
)
def test_a_faulty_study_file_is_explained(text, message, capsys):
    Path("study.toml").write_text(text)
    assert run("run study.toml") == 2 and message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model tobit", "--model applies only with --site"),
        ("--labels wage=pay", "label for 'wage'"),
        ("--period office", "Periods need --person"),
        ("--outcome y", "names a column twice"),
    ],
)
def test_flags_that_cannot_apply_are_refused(flags, message, capsys):
    assert run(f"{TRIAL} {flags}") == 2 and message in capsys.readouterr().err
    assert not Path("out").exists()


def test_pooled_estimates_get_a_report():
    table = pd.DataFrame({"effect": [28, 18, 30, 17, 9, 21], "std_error": [5, 4, 6, 5, 4, 5]})
    fit = pool_estimates(table, random_state=0)
    report = site_report(fit, labels=Labels({"treatment": "Coaching", "outcome": "scores"}))
    assert report.title.startswith("Coaching raised scores by")
    assert report.tables["impacts"]["effect"][0] == pytest.approx(fit.average_effect()["effect"])
