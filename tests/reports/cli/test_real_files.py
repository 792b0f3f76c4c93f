"""Labels, codes and dropped rows, through the commands."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from riverside.reports.cli import main

COMMANDS = {
    "match": "--covariates educ --methods regression",
    "sites": "--covariates educ --site site --quick --model linear --draws 20 --tune 20 --chains 2",
}
BOTH = pytest.mark.parametrize("command", COMMANDS)


@pytest.fixture
def people():
    rng, row = np.random.default_rng(0), np.arange(600)
    table = pd.DataFrame({"site": row // 150, "educ": rng.integers(8, 18, 600), "t": row % 2})
    return table.assign(y=(600 * table.educ + 500 * table.t + rng.normal(0, 300, 600)).round())


@pytest.fixture
def run(tmp_path, capsys):
    """Gives the headline effect, or None after a stop, and all that was printed."""

    def run(command, table, flags="", **labels):
        path = tmp_path / ("t.dta" if labels else "t.csv")
        if labels:
            table.to_stata(path, write_index=False, value_labels=labels, version=118)
        else:
            path.write_text("A title\n\n" + table.to_csv(index=False))
        flags = shlex.split(f"--outcome y --treatment t {COMMANDS[command]} {flags}")
        status = main([command, str(path), "--out", str(tmp_path / "out"), *flags])
        printed = " ".join(" ".join(capsys.readouterr()).split())
        assert status in (0, 2)
        return None if status else pd.read_csv(tmp_path / "out/impacts.csv").effect[0], printed

    return run


def test_labels_or_flags_say_who_was_treated(run, people):
    clean = run("match", people)[0]
    assert clean == pytest.approx(500, abs=60)
    flipped, arms = people.assign(t=1 - people.t), {0: "Job club", 1: "Leaflet"}
    assert run("match", flipped, t={0: "Treatment", 1: "Control"})[0] == clean
    for flags in ("--treated 'job club'", "--control Leaflet", "--treated 0 --control 1"):
        assert run("match", flipped, flags, t=arms)[0] == clean
    assert "no level" in run("match", flipped, "--treated 0", t={0: "Yes", 1: "No"})[1]
    assert "--treated or --control" in run("match", people.assign(t=people.t + 1))[1]


@BOTH
def test_a_pair_of_arms_is_compared_and_each_loss_is_counted(run, people, command, tmp_path):
    table = people.assign(t=people.t.map({1: "A", 0: "B"}).mask(people.index % 10 < 2, "C"))
    table.loc[[2, 4, 6, 3, 0], "y"], table.loc[5, "t"] = np.nan, None
    assert "--treated and --control" in run(command, table, "--drop-missing")[1]
    effect, printed = run(command, table, "--treated A --control B --drop-missing")
    kept = people[table.t.isin(["A", "B"]) & table.y.notna()]
    page = (tmp_path / "out/report.html").read_text()
    for sentence in (
        "set aside: 120",
        "1 of 239 treated rows and 3 of 240 control rows, and 1 with",
    ):
        assert sentence in printed
        assert sentence in page
    assert effect == pytest.approx(run(command, kept)[0])


@BOTH
def test_the_advice_on_a_code_settles_it(run, people, command):
    table = people.assign(educ=people.educ.mask(people.index % 50 == 7, 99), site=people.site + 97)
    effect, printed = run(command, table)
    assert effect is None
    assert "99 in 12 rows, the first at line 11" in printed
    missing, real = re.search(r"add (--missing .*)\. If it is real, pass (.*)\.", printed).groups()
    clean = run(command, table[table.educ < 99])[0]
    assert run(command, table, f"{missing} --drop-missing")[0] == pytest.approx(clean)
    assert run(command, table, real)[0] is not None


@BOTH
def test_a_deciding_row_is_named_by_its_line(run, people, command):
    people.loc[3, "educ"], people.loc[20, "y"] = np.nan, 4_321_000
    effect, printed = run(command, people, "--drop-missing")
    assert effect is None
    assert re.search(r"At line 24, column 'y'.*--real y", printed)
    assert "321" not in printed


def test_a_stata_files_row_is_named_by_its_number(run, people):
    people.loc[20, "y"] = 4_321_000
    assert "At row 21, column 'y'" in run("match", people, "--encoding utf-8", t={1: "Yes"})[1]


def test_a_labelled_outcome(run, people):
    rated, words = people.assign(y=people.educ // 4 + people.t), dict(enumerate("abcdef"))
    assert "--numeric y" in run("match", rated, y=words)[1]
    assert run("match", rated, "--numeric y", y=words)[0] == run("match", rated)[0]
    refused = people.assign(educ=people.educ.mask(people.index < 9, 97))
    assert "--missing educ=Refused" in run("match", refused, educ={97: "Refused"})[1]


def test_site_names_are_made_one_unless_they_are_real(run, people):
    names = [f"{'Site ' if row % 3 else 'SITE'}{site}" for row, site in people.site.items()]
    assert "at 4 sites" in run("sites", people.assign(site=names))[1]
    assert "at 8 sites" in run("sites", people.assign(site=names), "--real site")[1]


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("sites", "--person name"),
        ("match", "--person name --cluster site"),
        ("match", "--covariates name"),
        ("match", "--covariates id"),
        ("match", "--covariates name --categorical name"),
        ("match", "--baseline name"),
    ],
)
def test_no_stop_shows_an_id_or_a_name(run, people, command, flags):
    letters = [chr(97 + k % 301 // 26) + chr(97 + k % 301 % 26) for k in people.index]
    people["name"] = ["SECRET aa", *(f"Secret {pair}" for pair in letters[1:])]
    people["id"] = [f"004321{k}" for k in people.index]
    effect, printed = run(command, people, flags)
    assert effect is None
    assert not re.search("(?i)secret|4321", printed)
