"""``riverside wages``."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from riverside.data import Columns, Windows, build_sample, simulate_missouri
from riverside.data.wages import analysis
from riverside.estimators import RegressionAdjustment
from riverside.reports.cli import main
from riverside.reports.matching import report as matching_report

FILES = "simulated_participants.csv simulated_comparison.csv simulated_wages.csv"
PAPER = (
    "--covariates sex race veteran --categorical area --missing-as-level occupation "
    "--keep '22 <= age <= 64' --drop-missing"
)
QUICK = "--methods regression nearest"


@pytest.fixture(scope="module")
def records():
    return simulate_missouri(scale=0.02, random_state=0)


@pytest.fixture(scope="module")
def raw(records, tmp_path_factory):
    return records.write(tmp_path_factory.mktemp("raw"))[0].parent


@pytest.fixture
def wages(raw, tmp_path, monkeypatch):
    shutil.copytree(raw, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return lambda flags, files=FILES: main(shlex.split(f"wages {files} --out out {flags}"))


def written(name="people"):
    return pd.read_csv(f"out/{name}.csv", dtype={"person": str}, keep_default_na=False)


def require_same_earnings(sample):
    table = written()
    assert table["person"].tolist() == sample.table["person"].tolist()
    names = ["pre_earnings", "post_earnings", "pre_growth", "earnings_lag1", "experience"]
    np.testing.assert_allclose(table[names], sample.table[names], atol=1e-6)
    np.testing.assert_allclose(table.filter(like="earnings_q"), sample.paths, atol=1e-6)


def test_raw_files_become_a_table_and_a_report_without_people(wages, records, capsys):
    assert wages(f"{PAPER} {QUICK} --people out") == 0
    sample, printed = records.sample(), capsys.readouterr()
    require_same_earnings(sample)
    table = sample.table
    own = RegressionAdjustment().fit(
        table[sample.covariates], table["earnings_change"], treatment=table["treated"]
    )
    assert written("estimates")["effect"][0] == pytest.approx(own.effect_)
    np.testing.assert_array_equal(written("flow").set_index("step"), sample.flow)
    listed = len(records.participants) + len(records.comparison)
    assert len(written()) + len(written("people_removed")) == listed
    assert len(written("people_to_check")) == len(sample.unmatched) + len(sample.repeated)
    assert "\r" not in printed.err and "..." not in printed.err  # no progress in a pipe
    shared = [file.read_text() for file in Path("out").iterdir() if "people" not in file.name]
    words = set(" ".join([*shared, printed.out, printed.err]).translate(SPACED).split())
    assert "Kernel" not in words and "Regression" in words
    assert words.isdisjoint(table["person"])


SPACED = str.maketrans(dict.fromkeys("<>,'\"", " "))


def test_the_printed_match_command_gives_the_same_estimates(wages, records, capsys):
    for name in ("participants", "comparison"):
        table = getattr(records, name).rename(columns={"race": "@race of person"})
        table.to_csv(f"simulated_{name}.csv", index=False)
    assert wages(f"{PAPER.replace('race', shlex.quote('@race of person'))} {QUICK} --people p") == 0
    command = capsys.readouterr().out.rpartition("  riverside ")[2].replace("\\\n", "")
    assert main(shlex.split(f"{command} {QUICK}")) == 0
    columns = ["effect", "std_error", "cross_section_effect"]
    np.testing.assert_allclose(written("match/estimates")[columns], written("estimates")[columns])


def test_groups_are_analysed_on_their_own(wages):
    assert wages("--drop-missing --by sex --methods regression --people out") == 0
    assert written("estimates")["group"].tolist() == ["female", "male"]
    columns = ["group", "effect", "lower", "upper", "p_value"]
    impacts = written("impacts").query("period == 'all' and outcome == 'post_earnings'")
    impacts, groups = impacts.astype({"p_value": float}), written("estimates")
    pd.testing.assert_frame_equal(impacts[1:][columns].reset_index(drop=True), groups[columns])
    whole, shares = impacts.iloc[0], groups["n_treated"] / groups["n_treated"].sum()
    assert (whole["group"], whole["people"]) == ("all", len(written()))
    assert whole["effect"] == pytest.approx(shares @ groups["effect"])
    assert whole["std_error"] == pytest.approx(np.linalg.norm(shares * groups["std_error"]))


def test_each_file_has_its_own_format_names_and_options(wages, records):
    with pd.ExcelWriter("lists.xlsx") as book:
        for name in ("participants", "comparison"):
            table = getattr(records, name).rename(columns={"person": "SSN"})
            table.astype({"education": float}).fillna({"education": -9}).to_excel(
                book, sheet_name=name, index=False
            )
    first, second = records.wages[::2], records.wages[1::2]
    first.to_csv("a.csv.gz", index=False, sep=":", decimal=",")
    parts = {"yr": second["quarter"].str[:4], "qtr": second["quarter"].str[-1]}
    second.assign(**parts).rename(columns={"person": "id", "earnings": "pay"}).to_parquet("b.pq")
    flags = (
        "--person ssn --sheet participants comparison --separator : --missing -9 --table-only "
        "--wage-person person id --quarter quarter qtr --year '' yr --earnings earnings pay"
    )
    assert wages(f"{PAPER} {flags}", "lists.xlsx lists.xlsx a.csv.gz b.pq") == 0
    Path("out/people.csv").write_text("person" + Path("out/people.csv").read_text()[3:])
    require_same_earnings(records.sample())
    assert not Path("out/report.html").exists()


def test_windows_and_prices_reach_the_sample(wages, records):
    prices = {year: 100.0 + 5 * (year - 1992) for year in range(1992, 1999)}
    pd.Series(prices, name="cpi").rename_axis("year").to_csv("cpi.csv")
    flags = "--pre -7 -4 --post 2 6 --lags 3 --transition 6 --prices cpi.csv --price-base 1995"
    assert wages(f"{flags} --drop-missing --table-only") == 0
    options = {"windows": Windows((-7, -4), (2, 6), 3, 6), "prices": prices, "price_base": 1995}
    require_same_earnings(build_sample(*FILES.split(), Columns(), drop_missing=True, **options))


def test_ids_and_text_stay_text(wages, records):
    odd = {records.sample().table["person"][0]: "=1+1"}
    for name in ("participants", "comparison", "wages"):
        table = getattr(records, name).replace({"person": odd, "race": {"other": "@SUM(A1)"}})
        table.to_csv(f"simulated_{name}.csv", index=False)
    assert wages(f"{PAPER} --table-only") == 0
    table = written()
    assert table["person"][0] == "'=1+1"
    assert table["person"][1:].str.fullmatch(r"000\d{6}").all()
    assert set(table["race"]) == {"white", "black", "'@SUM(A1)"}


def test_wide_lists_leave_their_unused_columns_behind_without_a_warning(wages, records, capsys):
    for name in ("participants", "comparison"):
        table = getattr(records, name)
        more = pd.DataFrame(np.ones((len(table), 150))).add_prefix("item")
        table.join(more).to_csv(f"simulated_{name}.csv", index=False)
    assert wages("--drop-missing --table-only") == 0
    assert written().filter(like="item").shape[1] == 0
    assert "fragmented" not in capsys.readouterr().err


def test_unknown_earnings_are_dropped_only_when_asked(wages, capsys):
    assert wages("--drop-missing --post 5 10 --table-only") == 2
    assert "--drop-unknown" in capsys.readouterr().err
    assert wages("--drop-missing --post 5 10 --table-only --drop-unknown") == 0
    assert written("flow").set_index("step").loc["Earnings known", "comparison_removed"] > 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--earnings earnigns", "Did you mean 'earnings'"),
        ("--entry entri_date", "Name the right one with --entry."),
        ("--covariates vetran", "Did you mean 'veteran'"),
        ("--by sexx", "Did you mean 'sex'"),
        ("--drop-missing --keep 'agee > 21'", "'agee' is not defined"),
        ("--drop-missing --keep 'age >'", "cannot be applied"),
        ("--sheet Data", "does not apply"),
        ("--earnings a b", "has 2 values"),
        ("--table-only --seed 0", "--seed does not apply"),
        ("--methods regression --replicates 9", "does not apply"),
        ("--replicates 1", "error: --replicates must be"),
        ("--pre -4 -2", "--pre -4 -2 overlaps"),
        ("--day-first --month-first", "--month-first does not go with --day-first"),
        ("--price-base 1995", "only with --prices"),
        ("--prices simulated_comparison.csv", "two columns"),
        ("--pre -4 -1", "overlaps"),
        ("--cost 5", "--years"),
    ],
)
def test_a_slip_is_named_before_any_wage_is_read(wages, monkeypatch, capsys, flags, message):
    monkeypatch.setattr(analysis, "link_wages", lambda *_: pytest.fail("the wages were read"))
    assert wages(flags) == 2
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_mistyped_column_needs_no_heavy_import(wages):
    arguments = f"wages {FILES} --out out --covariates vetran --cost 1 --years 1 --discount 0"
    code = (
        "import sys; from riverside.reports.cli import main;"
        f"print(main({arguments.split()}), {{'numba', 'sklearn', 'duckdb'}} & set(sys.modules))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "2 set()\n"


def test_old_results_outlive_a_run_that_is_stopped(wages, monkeypatch):
    assert wages("--drop-missing --table-only") == 0
    before = {file: file.read_bytes() for file in Path("out").iterdir()}

    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(matching_report, "match_report", stop)
    assert wages(PAPER) == 130
    assert {file: file.read_bytes() for file in Path("out").iterdir()} == before
