"""``riverside sites``, and the tables and plots of site effects."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pages import Page
from trials import make_trial, quick_fit, tobit

from riverside.models import load_fit
from riverside.reports import (
    plot_check,
    plot_forest,
    plot_pooling,
    plot_smoothing_path,
    site_table,
    smoothing_path,
)
from riverside.reports.cli import main
from riverside.reports.cli.output import publishing

DATA = make_trial(size=150)
pytestmark = pytest.mark.filterwarnings("ignore::riverside.models.FitWarning")


def command(tmp_path, data, *more):
    data.to_csv(tmp_path / "trial.csv", index=False)
    roles = ["--outcome", "y", "--treatment", "treated", "--site", "site", "--covariates", "age"]
    run = ["--draws", "200", "--tune", "150", "--chains", "2", "--jobs", "1", "--quick"]
    return [
        "sites",
        str(tmp_path / "trial.csv"),
        *roles,
        *run,
        "--out",
        str(tmp_path / "out"),
        *more,
    ]


def test_the_command_writes_what_the_library_gives(tmp_path, capsys):
    data = DATA.round(2)
    assert main(command(tmp_path, data, "--model", "tobit", "--save-fit", "--group", "county")) == 0
    written = pd.read_csv(tmp_path / "out" / "estimates.csv", index_col="site")
    expected = quick_fit(tobit(), data, draws=200, tune=150).site_effects()
    pd.testing.assert_frame_equal(written, expected)
    pd.testing.assert_frame_equal(load_fit(tmp_path / "out" / "fit.nc").site_effects(), expected)
    assert len(pd.read_csv(tmp_path / "out" / "leave_out.csv")) == 8
    assert "Each site" in Page((tmp_path / "out" / "report.html").read_text("utf-8")).headings
    printed = capsys.readouterr()
    assert "all sites" in printed.out
    assert "NOT RELIABLE" in printed.out  # too short a run
    assert "--draws" in Page((tmp_path / "out" / "report.html").read_text("utf-8")).opening
    assert printed.err == ""


@pytest.mark.parametrize(
    ("data", "more", "said"),
    [
        (make_trial(size=1000), [], "The Tobit leads"),
        (make_trial(censor=False), [], "The linear model leads"),
        (DATA, ["--power", "0.5", "--sampler", "gibbs"], "square-root Tobit was asked for"),
        (make_trial(rows=2), ["--model", "linear", "--person", "id"], "linear model was asked for"),
    ],
)
def test_the_command_says_which_model_and_why(tmp_path, capsys, data, more, said):
    assert main(command(tmp_path, data, *more)) == 0
    assert said in capsys.readouterr().out


def test_odd_names_stay_text(tmp_path):
    data = DATA.assign(site=DATA["site"].astype(str).replace({"1": "=1+1", "2": "007"}))
    data = data.assign(**{"pay (in $) + tips": np.sin(data["id"])})
    assert main(command(tmp_path, data, "--covariates", "pay (in $) + tips", "race")) == 0
    sites = pd.read_csv(tmp_path / "out" / "estimates.csv", dtype=str)["site"]
    assert {"'=1+1", "007"} <= set(sites)


@pytest.mark.parametrize(
    ("data", "more", "message"),
    [
        (DATA.rename(columns={"age": "ages"}), [], "'age'.*'ages'"),
        (
            DATA.assign(y=DATA["y"] - 0.5),
            ["--model", "tobit"],
            "'y' has .* below the censoring point",
        ),
        (DATA, ["--covariates", "treated"], "'treated' is the treatment"),
        (DATA, ["--group", "race"], "'race' splits the sites"),
        (DATA, ["--model", "linear", "--power", "0.5"], "apply to the Tobit"),
        (DATA.assign(site=1), [], "Use --pooling complete"),
        (DATA, ["--thin", "2"], "--thin does not apply to --sampler nuts"),
        (DATA, ["--model", "linear", "--sampler", "gibbs"], "--model linear has no Gibbs"),
    ],
)
def test_bad_input_exits_with_2_and_keeps_old_results(tmp_path, capsys, data, more, message):
    with publishing(tmp_path / "out") as draft:
        draft.file("estimates.csv").write_text("old")
    assert main(command(tmp_path, data, *more)) == 2
    assert pd.Series([capsys.readouterr().err]).str.contains(message).item()
    assert (tmp_path / "out" / "estimates.csv").read_text() == "old"


@pytest.fixture(scope="module")
def fit():
    data = make_trial(size=100, sites=6)
    data["site"] = data["site"].astype(str).replace({"1": r"$\broken{$"})
    return quick_fit(tobit("y ~ 1"), data, draws=1000)


def test_the_forest_shows_the_table_and_its_warning(fit):
    table, ax = fit.site_effects().sort_values("effect", ascending=False), plot_forest(fit)
    ax.figure.canvas.draw()  # would fail if the label were typeset
    np.testing.assert_allclose(ax.lines[1].get_xdata(), table["effect"])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table[["lower", "upper"]])
    assert "NOT RELIABLE" in plot_forest(table.assign(reliable=False)).get_xlabel()
    assert "NOT RELIABLE" not in plot_forest(table.assign(reliable=True)).get_xlabel()
    assert len(plot_check(fit.check())) == 4
    plt.close("all")


def test_the_papers_table_and_figure(fit):
    table = site_table(fit, origin="2", group="county")
    sd, effect = (table[name].unstack("row") for name in ("sd", "effect"))
    assert sd.shape == (6, 8)
    order = ["pooled", "smoothed", "separate"]
    assert sd.mean()[order].is_monotonic_increasing
    assert effect.std()[order].is_monotonic_increasing
    assert sd.mean()["smoothed"] < sd.mean()["set up afresh"] < sd.mean()["site left out"]
    assert effect.loc["2", "one site's people"] == pytest.approx(
        effect.loc["2", "minimally smoothed"]
    )
    assert [ax.get_title() for ax in plot_pooling(table)] == [
        "Pooled",
        "Minimally smoothed",
        "Smoothed",
    ]
    plt.close("all")
    with pytest.raises(ValueError, match="Row 5 needs origin"):
        site_table(fit, rows=[5])


def test_the_smoothing_path_runs_from_separate_to_pooled(fit):
    path = smoothing_path(fit, [1e-4, 1, 100])
    assert path["effect"].groupby("smoothing").std().is_monotonic_decreasing
    assert len(plot_smoothing_path(path).lines) == 6
    plt.close("all")


def test_the_papers_table_leaves_the_callers_predictions(fit):
    fit.predict_sites(DATA.assign(site="new"))
    site_table(fit, rows=[6])
    assert fit.idata["predictions"]["site"].to_numpy().tolist() == ["new"]
