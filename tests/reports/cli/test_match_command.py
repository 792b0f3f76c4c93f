"""``riverside match``."""

from contextlib import redirect_stdout

import pandas as pd
import pytest

from riverside import estimators as rs
from riverside.data import load_lalonde
from riverside.reports.cli import main
from riverside.reports.matching.methods import METHODS

COVARIATES = ["age", "educ", "race", "marr", "re74"]


@pytest.fixture
def nsw():
    data = load_lalonde("nsw")
    return data.assign(race=data.black.map({0: "other", 1: "black"}))


@pytest.fixture
def match(nsw, tmp_path):
    nsw.to_csv(tmp_path / "nsw.csv", index=False)

    def run(*flags):
        columns = ["--outcome", "re78", "--treatment", "treat", "--covariates", *COVARIATES]
        return main(
            ["match", str(tmp_path / "nsw.csv"), "--out", str(tmp_path / "out"), *columns, *flags]
        )

    return run


def test_prints_and_writes_every_estimator(match, nsw, tmp_path, capsys):
    assert match() == 0
    table = pd.read_csv(tmp_path / "out" / "estimates.csv", index_col="estimator")
    printed = capsys.readouterr()
    assert len(table) == 12
    assert all(name in printed.out for name in table.index)
    assert "1,794" in printed.out
    assert printed.err == ""
    kernel = rs.KernelMatching(random_state=0).fit(nsw[COVARIATES], nsw.re78, treatment=nsw.treat)
    assert tuple(table.loc["Kernel", ["lower", "upper"]]) == pytest.approx(kernel.conf_int())
    assert "race[black]" in set(pd.read_csv(tmp_path / "out" / "balance.csv").term)


def test_flags_reach_the_estimators(match, nsw, tmp_path, capsys):
    flags = (
        "--baseline re75 --methods nearest --neighbors 2 --exact nodegree --caliper 0.002 --adjust"
    )
    assert match(*flags.split()) == 0
    row = pd.read_csv(tmp_path / "out" / "estimates.csv").squeeze()
    fit = rs.PropensityMatching(2, exact="nodegree", caliper=0.002, adjust=True)
    fit.fit(nsw[[*COVARIATES, "nodegree"]], nsw.re78, treatment=nsw.treat, baseline=nsw.re75)
    assert (row.effect, row.std_error) == pytest.approx((fit.effect_, fit.std_error_))
    assert row.cross_section_effect == pytest.approx(fit.estimate(nsw.re78).effect.item())
    assert f"{len(fit.dropped_)} treated dropped" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--baseline re74", "also among the covariates"),
        ("--covariates treat", "cannot also be a covariate"),
        ("--covariates edu", "Did you mean 'educ'"),
        ("--methods kernel --caliper 0.1", "--caliper applies only"),
        ("--methods nearest --replicates 50", "none of the methods bootstraps"),
        ("--methods nearest --neighbors 999", "--neighbors 999 exceeds the 260"),
        ("--caliper -1", "--caliper must be"),
        ("--methods pairs --estimand ate", "--estimand ate does not go with the method pairs"),
        ("--seed 1 --seed 2", "--seed is given twice"),
    ],
)
def test_bad_input_exits_with_status_2_and_writes_nothing(match, tmp_path, capsys, flags, message):
    assert match(*flags.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_repeated_list_accumulates(match, tmp_path):
    flags = "--methods difference --methods regression --export latex --export markdown"
    assert match(*flags.split()) == 0
    assert len(pd.read_csv(tmp_path / "out" / "estimates.csv")) == 2
    assert len(list((tmp_path / "out").glob("tables.*"))) == 2


def test_one_line_registers_a_method_and_its_flags(match, monkeypatch, tmp_path):
    monkeypatch.setitem(METHODS, "boxcar", ("Boxcar", "KernelMatching", {"kernel": "truncated"}))
    assert match("--methods", "boxcar", "mahalanobis", "--bandwidth", "0.1", "--adjust") == 0
    labels = pd.read_csv(tmp_path / "out" / "estimates.csv")["estimator"].tolist()
    assert labels == ["Boxcar, bandwidth 0.1, adjust", "Mahalanobis neighbours"]


def test_only_an_earlier_reports_files_are_named_as_left_over(match, tmp_path, capsys):
    assert match("--methods", "difference", "--export", "latex", "markdown") == 0
    (tmp_path / "out" / "leave_out.csv").write_text("mine")
    assert match("--methods", "difference") == 0
    assert capsys.readouterr().err.endswith("left in place: tables.md, tables.tex\n")


def test_a_name_that_the_console_cannot_encode_is_escaped(nsw, tmp_path, monkeypatch):
    nsw.rename(columns={"re78": "płaca"}).to_csv(tmp_path / "n.csv", index=False)
    monkeypatch.chdir(tmp_path)
    flags = "--outcome płaca --treatment treat --covariates age --methods regression --out out"
    with open("console", "w", encoding="cp1252") as console, redirect_stdout(console):
        assert main(["match", "n.csv", *flags.split()]) == 0
    assert r"on p\u0142aca" in (tmp_path / "console").read_text("cp1252")
