"""``riverside match``."""

import pandas as pd
import pytest

from riverside import estimators as rs
from riverside.data import load_lalonde
from riverside.reports.cli import main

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
    assert len(table) == 10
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
        ("--neighbors 999", "exceeds the 260"),
    ],
)
def test_bad_input_exits_with_status_2_and_writes_nothing(match, tmp_path, capsys, flags, message):
    assert match(*flags.split()) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
