"""``riverside wages`` on faulty deliveries, and the period of its effects."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from wage_support import build, people, wages

from riverside.data import Windows
from riverside.estimators import SimpleDifference
from riverside.models import CostBenefit
from riverside.reports import Study, earnings_paths, estimates_table
from riverside.reports.cli import main

CLEAN, LISTED = wages(), people()
LATE = CLEAN["quarter"] == "2021Q1"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(flags, rows=CLEAN, listed=LISTED, file="w.csv"):
        rows.to_csv("w.csv", index=False)
        for name, treated in (("p", 1), ("c", 0)):
            listed[listed["treated"] == treated].to_csv(f"{name}.csv", index=False)
        return main(shlex.split(f"wages p.csv c.csv {file} --out out {flags}"))

    return run


def test_the_period_and_the_data_are_stated_with_the_effect(run, capsys):
    flags = "--post 3 4 --resent latest --methods difference --cost 900 --years 1 --discount 0"
    assert run(flags, pd.concat([CLEAN, CLEAN[CLEAN["quarter"] == "2020Q1"]])) == 0
    printed, page = " ".join(capsys.readouterr().out.split()), Path("out/report.html").read_text()
    for text in (printed, page):
        assert "for participants in quarters 3 to 4 after entry" in text
        assert "100 wage records of participants and 300 of the comparison group" in text
    assert "The data</h2>" in page
    impacts = pd.read_csv("out/impacts.csv").query("outcome == 'post_earnings'").set_index("period")
    assert list(impacts.index) == ["all", *map(str, range(-8, 5))]
    whole = impacts.iloc[0]
    assert whole["lower"] < 1000 < whole["upper"]
    assert impacts["effect"][["3", "4"]].sum() == pytest.approx(whole["effect"])
    first_year = impacts["effect"][["0", "1", "2", "3"]].sum()
    assert pd.read_csv("out/value.csv")["npv"][0] == pytest.approx(first_year - 900)
    quarters = pd.read_csv("out/quarters.csv", index_col="quarter")
    assert quarters.loc["2020Q1"].tolist() == [800, 100, 100, 300, 300, "delivered again"]


def test_a_studys_tables_carry_their_period_to_the_costs():
    rows = CLEAN.assign(earnings=CLEAN["earnings"].mask(CLEAN.index == 4000))  # in quarter 2
    study = Study.from_sample(build(rows, windows=Windows(post=(4, 4))))
    table = estimates_table(study, [SimpleDifference()])
    value = CostBenefit(100, years=1, discount=0).evaluate(table.tail(1))
    assert value["npv"].item() == pytest.approx(4 * table["effect"].iloc[-1] - 100)
    with pytest.raises(ValueError, match="per_year must be 4 for an effect over 3 months"):
        CostBenefit(100, years=1, discount=0, per_year=1).evaluate(table)
    paid = rows.query("quarter == '2019Q3'")["earnings"][::4]
    assert earnings_paths(study, [SimpleDifference()])["treated"].iloc[10] == pytest.approx(
        paid.mean()
    )


@pytest.mark.parametrize(
    ("rows", "flags"),
    [
        (pd.concat([CLEAN, CLEAN[LATE]]), "--resent latest"),
        (CLEAN[~LATE | (CLEAN.index % 10 == 0)], "--accept quarters"),
        (CLEAN[CLEAN.index % 4 > 0], "--accept linkage"),
        (
            CLEAN.assign(earnings=CLEAN["earnings"].mask(CLEAN.index == 7, 8765432)),
            "--top-code 9e4",
        ),
        (CLEAN.assign(earnings=["Jo Doe", *CLEAN["earnings"][1:]]), "--missing 'jo doe'"),
    ],
    ids=["resent", "partial", "unlinked", "spike", "word"],
)
def test_each_stop_names_a_flag_that_settles_it(run, capsys, rows, flags):
    assert run("--table-only", rows) == 2
    message = capsys.readouterr().err
    assert flags.split()[0] in message and "=" not in message
    assert not any(secret in message for secret in ("Doe", "8765432", "8,765,432", "50000"))
    assert run(f"--table-only --drop-unknown {flags}", rows) == 0


def test_a_layout_births_and_exits(run):
    lines = [
        f"{row.person}{3 * int(row.quarter[-1]):02}{row.quarter[:4]}{round(100 * row.earnings):9}"
        for row in CLEAN.itertuples()
    ]
    Path("w.dat").write_text("\n".join(lines))
    Path("layout.csv").write_text(
        "Name,Start,Width,Decimals\nperson,1,9,\nquarter,10,6,\nearnings,16,9,2\n"
    )
    listed = LISTED.drop(columns="age").assign(
        entry_date="01152019", dob="07041980", left="06302019"
    )
    flags = "--layout layout.csv --quarter-format MMYYYY --date-format MMDDYYYY --birth dob"
    assert run(f"{flags} --exit left --post 4 7 --table-only", listed=listed, file="w.dat") == 0
    table = pd.read_csv("out/people.csv")
    np.testing.assert_allclose(table["earnings_change"], build(CLEAN).table["earnings_change"])
    assert set(table["age"]) == {38}
