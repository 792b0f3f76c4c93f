"""Reading a results folder as someone would who may not see the people in it.

Each study has a few people with telltale values in a tiny cell.
"""

import base64
import re
import stat
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import wage_support
import xarray as xr
from pages import Page

from riverside.reports.cli import main
from riverside.reports.page.blocks import Section, Table
from riverside.reports.page.disclosure import Disclosure, Rule
from riverside.reports.page.figures import Figure

EVERY_EXPORT = "--export latex markdown --cost 100 --years 2 --discount 0.03 --jobs 1 --out out"
TELLTALE = [4321.87, 1234.56]
SECRETS = "987654320", "Zzyzx"


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def everything(capsys):
    """All the text that was printed or written, the pictures' included, and all its numbers."""
    texts, numbers = list(capsys.readouterr()), []
    for file in Path("out").iterdir():
        if file.suffix == ".nc":
            tree = xr.load_datatree(file)
            texts.append(str(tree.attrs))
            facts = tree["constant_data"].data_vars.values()
            numbers += [x for values in facts for x in values.to_numpy().ravel()]
        elif not file.name.startswith("."):
            pictures = re.split(r'base64,([^"]+)', file.read_text("utf-8"))
            texts += [*pictures[::2], *(base64.b64decode(p).decode() for p in pictures[1::2])]
    figures = [text for text in texts if not text.startswith("<?xml")]
    found = re.findall(r"\d[\d,]*\.\d+", re.sub(r",(?!\d{3}\b)", " ", " ".join(figures)))
    return " ".join(texts), np.abs([*numbers, *(float(x.split(",")[-1]) for x in found)])


def assert_unseen(capsys, values):
    text, numbers = everything(capsys)
    assert len(numbers) > 100 and not any(secret in text for secret in SECRETS)
    assert not any(np.isclose(numbers, value, rtol=0, atol=0.002).any() for value in values)
    return " ".join(text.split())


def table(name, *index):
    return pd.read_csv(f"out/{name}.csv", index_col=list(index) or 0)


def people():
    n, rng = 600, np.random.default_rng(0)
    columns = {"id": 987654321 + np.arange(n), "site": np.repeat(list("ABCDE"), [80, *[130] * 4])}
    data = pd.DataFrame(columns).assign(t=rng.integers(2, size=n), age=rng.integers(20, 60, n))
    data = data.assign(job=rng.choice(["clerk", "cook", "nurse"], n), name="Smith")
    data["before"] = rng.normal(2500, 900, n).round(2)
    data["y"] = (0.3 * data["before"] + rng.normal(2000, 900, n)).round(2)
    solo = data[:2].assign(id=[987654320, 7], site="Solo", t=[1, 0], y=TELLTALE, name="Zzyzx")
    data.loc[data.groupby("t").sample(3, random_state=0).index, "job"] = "pilot"
    return pd.concat([data, solo], ignore_index=True)


def wage_files(factor=1):
    """The first two people, one of each arm, are a small group, whose pay has this factor."""
    listed, wages = wage_support.people(), wage_support.wages()
    listed = listed.assign(name="Zzyzx", group=np.where(listed.index < 2, "small", "large"))
    wages.loc[wages["person"].isin(listed["person"][:2]), "earnings"] *= factor
    wages.to_csv("w.csv", index=False)
    for name, treated in (("p.csv", 1), ("c.csv", 0)):
        listed[listed["treated"] == treated].to_csv(name, index=False)
    return "p.csv", "c.csv", "w.csv"


def test_a_trial_shows_nothing_of_a_lone_pair(capsys):
    (data := people()).to_csv("t.csv", index=False)
    roles = "t.csv --outcome y --treatment t --site site --covariates age job --draws 200"
    assert main(["sites", *roles.split(), "--save-fit", *EVERY_EXPORT.split()]) == 0
    gap = TELLTALE[0] - TELLTALE[1]
    text = assert_unseen(capsys, [*TELLTALE, gap, np.mean(TELLTALE)])
    assert "own estimate, size and means at the sites 'A', 'Solo'" in text

    sites = table("estimates")
    assert sites["effect"].notna().all() and table("impacts")["people"].iloc[0] == len(data)
    for name in ("estimates", "leave_out"):
        shown = table(name)[["experimental", "experimental_se", "people", "control"]].notna()
        assert shown.any(axis=1).tolist() == shown.all(axis=1).tolist() == [0, 1, 1, 1, 1, 0]
    assert sorted(table("league")["raw_rank"].dropna()) == [1, 2, 3, 4]
    assert table("spread")["raw_sd"].item() == pytest.approx(sites["experimental"].std())
    assert table("balance")["treated_mean"].isna().sum() == 2  # the pilots, and one more job
    page = Page(Path("out/report.html").read_text("utf-8"))
    assert page.row("Each site", "Solo")["People"] == "*" and "Withheld" in page.headings

    # No share stands for a few people, and nor does what is left of a total.
    checks = table("checks", "statistic", "arm", "site")["observed"].sort_index()
    for arm, rows in data.groupby(data["t"].map({0: "control", 1: "treated"})):
        size = rows["site"].value_counts()
        counts = checks["upper tail", arm] * pd.concat([size, pd.Series({"all sites": len(rows)})])
        rest = 2 * counts["all sites"] - counts.sum()
        assert not pd.Series([*counts, rest]).round().between(1, 4).any()
        assert size[checks["mean", arm].drop("all sites").isna()].sum() >= 5


def test_min_cell_one_withholds_nothing(capsys):
    people().to_csv("t.csv", index=False)
    roles = "t.csv --outcome y --treatment t --site site --quick --draws 100 --min-cell 1"
    assert main(["sites", *roles.split(), *EVERY_EXPORT.split()]) == 0
    text, numbers = everything(capsys)
    assert np.isin(TELLTALE, numbers).all() and "ithheld" not in text


def test_bounds_that_trim_a_few_people_are_withheld(capsys):
    data = people()[:-2]
    data.assign(y=data["y"].mask(data.index == data["t"].idxmax())).to_csv("t.csv", index=False)
    roles = "t.csv --outcome y --treatment t --site site --quick --draws 100 --drop-missing"
    assert main(["sites", *roles.split(), *EVERY_EXPORT.split()]) == 0
    assert table("bounds").loc["Lee bounds"].isna().all()
    assert table("attrition")["share_lost"].isna().tolist() == [False, True]
    assert "lost only a few and the control arm 0.0%" in assert_unseen(capsys, [])


@pytest.mark.parametrize("where", ["C", "all sites"])
def test_one_arms_mean_and_the_effect_do_not_give_a_lone_earner(where, capsys):
    data = people()[:-2]
    idle = (data["t"] == 1) & ((data["site"] == where) | (where == "all sites"))
    data["y"] = data["y"].mask(idle | (data.index % 3 == 0), 0)
    data.loc[idle.idxmax(), "y"] = TELLTALE[0]
    data.to_csv("t.csv", index=False)
    roles = "t.csv --outcome y --treatment t --site site --model linear --quick --draws 100"
    command = ["sites", *roles.split(), *EVERY_EXPORT.split()]
    assert main(command) == 0
    checks = table("checks", "site", "statistic", "arm")["observed"].sort_index()
    assert checks[where, "mean"].isna().all() and checks[where, "effect"].notna().all()
    if where == "all sites":
        assert main([*command, "--save-fit"]) == 2
        assert "a saved fit would give them away" in capsys.readouterr().err


def test_a_finding_that_is_bounds_which_trim_too_few_is_refused(capsys):
    data = people()[:-2]
    lost = (data["t"] == 1) & (data["t"].cumsum() % 12 == 0)
    data.assign(y=data["y"].mask(lost)).to_csv("t.csv", index=False)
    roles = "t.csv --outcome y --treatment t --site site --quick --draws 100 --drop-missing"
    assert main(["sites", *roles.split(), "--min-cell", "30", *EVERY_EXPORT.split()]) == 2
    assert "they trim fewer than 30 people" in capsys.readouterr().err


def test_sentences_quote_no_withheld_cell_of_a_match(capsys):
    data = people()[:-2]
    data = data[(data["t"] == 0) | (data["t"].cumsum() <= 12)]
    data = data.assign(veteran=data["t"] * (data["t"].cumsum() > 4))
    data.to_csv("m.csv", index=False)
    roles = "m.csv --outcome y --treatment t --covariates age --exact veteran --lead difference"
    methods = "--methods difference mahalanobis"
    assert main(["match", *roles.split(), *methods.split(), *EVERY_EXPORT.split()]) == 0
    text = assert_unseen(capsys, [])
    assert "in a term that is withheld" in text and not re.search(r"\bnan\b", text)
    thin = table("estimates").iloc[1]
    assert pd.isna(thin["effect"]) and thin["n_dropped"] == 8 and "dropped" in thin["cautions"]


def test_an_area_is_small_if_its_match_keeps_only_a_few():
    data = people()[:-2]
    few = data[data["site"] == "A"].groupby("t").head(14).assign(site="Few", job="cook")
    few.loc[few[few["t"] == 1].index[:6], "job"] = "nurse"
    pd.concat([data[data["job"] != "pilot"], few]).to_csv("m.csv", index=False)
    roles = "m.csv --outcome y --treatment t --covariates age --exact job --site site --min-cell 10"
    assert main(["match", *roles.split(), "--methods", "mahalanobis", *EVERY_EXPORT.split()]) == 0
    area = table("areas").loc["Few"]
    assert area["n_dropped"] == 6 and pd.isna(area["raw"])


def test_a_rule_that_fails_on_a_value_does_not_quote_it(capsys):
    rule = ["--keep", "name.astype('int') > 2"]
    assert main(["wages", *wage_files(), *rule, "--table-only", "--out", "out"]) == 2
    error = capsys.readouterr().err
    assert "cannot be applied" in error and "Zzyzx" not in error


def test_a_match_shows_no_rare_category_and_no_one_left_out(capsys):
    data = people()
    data.loc[600, "before"] = 7654.32  # so far out that a caliper drops this one person
    data.to_csv("m.csv", index=False)
    roles = (
        "m.csv --outcome y --treatment t --covariates age job before --site site --paths before y"
    )
    methods = "--methods difference mahalanobis nearest --caliper 0.02"
    assert main(["match", *roles.split(), *methods.split(), *EVERY_EXPORT.split()]) == 0
    text = assert_unseen(capsys, [*TELLTALE, 7654.32])
    assert "balance of 'job[" in text and "at the area 'Solo'" in text

    balance, used = table("balance", "estimator", "term"), table("estimates")["n_treated"]
    assert balance.xs("job[pilot]", level="term").isna().all(axis=None)
    few_dropped = used.index[(data["t"].sum() - used).between(1, 4)]
    assert len(few_dropped) and balance.loc[few_dropped, "treated_after"].isna().all()
    solo = table("areas").loc["Solo"]
    assert solo[["people", "n_treated", "problem"]].isna().all() and np.isfinite(solo["effect"])


def test_a_small_groups_wages_reach_no_output(capsys):
    def run(factor):
        files = wage_files(factor)
        flags = ["--by", "group", "--methods", "difference", "mahalanobis", *EVERY_EXPORT.split()]
        assert main(["wages", *files, *flags]) == 0
        return capsys.readouterr(), {
            file.name: file.read_bytes().split(b"[checksums]")[0]
            for file in Path("out").glob("[!.]*")
        }

    said, files = run(1)
    assert (said, files) == run(1.5) and not any(name.startswith("people") for name in files)
    assert "All results where 'group' is 'small'" in " ".join(said.out.split())
    assert set(table("impacts")["group"]) == {"all", "large"}
    # Less those whom the balance table shows as employed, these would be the small group.
    assert table("quarters")[["rows", "participants_paid", "comparison_paid"]].isna().all(axis=None)


def test_files_about_people_go_only_where_asked_and_hold_only_what_was_used(capsys):
    files = wage_files()
    flags = ["--methods", "difference", "--out", "out", "--people", "secure"]
    assert main(["wages", *files, *flags]) == 0
    assert "riverside match secure/people.csv" in capsys.readouterr().out
    assert not list(Path("out").glob("people*")) and len(list(Path("secure").glob("people*"))) == 3
    columns = set(pd.read_csv("secure/people.csv"))
    assert {"person", "education", "post_earnings"} <= columns
    assert not columns & {"name", "entry_date", "group"}
    assert main(["wages", *files, "--table-only", "--out", "table"]) == 0
    if sys.platform != "win32":
        private = ["secure", *Path("secure").glob("people*"), *Path("table").glob("people*")]
        assert [stat.S_IMODE(Path(p).stat().st_mode) for p in private] == [0o700, *[0o600] * 6]


def test_a_rerun_takes_the_people_out_of_a_folder_from_0_2(capsys):
    (out := Path("out")).mkdir()
    (out / "report.html").write_text("<!DOCTYPE html>\n<dd>2026-12-01, by riverside 0.2.0</dd>")
    (out / "people.csv").write_text("person,pre_earnings,pre_growth,post_earnings\n")
    (out / "people_removed.csv").write_text("my own list\n")
    assert main(["wages", *wage_files(), "--methods", "difference", "--out", "out"]) == 0
    assert [file.name for file in out.glob("people*")] == ["people_removed.csv"]
    assert "removed an earlier run's rows about people: people.csv" in capsys.readouterr().err


def test_a_new_table_or_plot_is_covered_without_being_told():
    gate = Disclosure(5, [Rule(pd.Index(["Solo"], name="site"))])
    new = pd.DataFrame(
        {"median": [1.0, 4321.87], "best": [2, 9]}, pd.Index(["A", "Solo"], name="site")
    )
    drawn = []
    figure = Figure("", new, lambda numbers, ax: drawn.append(numbers))
    section = Section("New", [Table("new", "", new), figure], details={"more": new}).screened(gate)
    for shown in (section.blocks[0].numbers, section.details["more"], *drawn):
        assert shown.isna().to_numpy().tolist() == [[False, False], [True, True]]
    with pytest.raises(NotImplementedError, match="household"):
        Section("New", [Table("new", "", new.rename_axis("household"))]).screened(gate)
