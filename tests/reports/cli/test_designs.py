"""The commands under a design that is stated, or that should have been."""

import numpy as np
import pandas as pd
import pytest
from pages import Page
from scipy.stats import ttest_ind

from riverside.models import load_fit
from riverside.reports.cli import main, other_columns

COLUMNS = "outcome arm group period effect std_error lower upper p_value p_adjusted people reliable"


def classrooms():
    """Whole rooms are assigned, and the program does nothing. Each site numbers them afresh."""
    rng, room = np.random.default_rng(0), np.arange(960) // 12
    treated = np.concatenate([rng.permutation(10) < 5 for _ in range(8)])
    y = rng.normal(0, 30, 80)[room] + rng.normal(500, 30, 960)
    columns = {"s": room // 10, "Room No": room % 10, "t": 1 * treated[room], "y": y.round()}
    return pd.DataFrame(columns).assign(x=rng.normal(size=960).round(2))


def individuals(n=1200):
    rng = np.random.default_rng(1)
    columns = {"s": np.arange(n) % 4, "t": rng.integers(2, size=n), "x": rng.normal(size=n)}
    return pd.DataFrame(columns).assign(y=rng.normal(1000, 300, n)).round(2)


@pytest.fixture
def sites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(data, *flags, name="trial.csv"):
        if data is not None:
            data.to_csv(name, index=False)
        roles = "--outcome y --treatment t --site s --quick --jobs 1 --out out"
        return main(["sites", name, *roles.split(), *flags])

    return run


def headline():
    table = pd.read_csv("out/impacts.csv")
    assert list(table) == COLUMNS.split()
    return table.iloc[0]


def page():
    with open("out/report.html", encoding="utf-8") as file:
        return Page(file.read())


def test_rooms_stop_the_run_until_they_are_named(sites, capsys):
    data = classrooms()
    assert sites(data) == 2
    said = capsys.readouterr().err
    assert all(f in said for f in ("--cluster 'Room No'", "--person 'Room No'", "--independent."))
    assert sites(data, "--cluster", "Room No") == 0
    rooms, row = data.groupby(["s", "t", "Room No"])["y"].mean().groupby(["s", "t"]), headline()
    assert row["effect"] == pytest.approx(rooms.mean().unstack().diff(axis=1)[1].mean())
    assert row["std_error"] == pytest.approx((rooms.var() / 5).sum() ** 0.5 / 8)
    assert row[:4].tolist() == ["y", "all", "all", "all"] and row["people"] == 960
    assert row["p_adjusted"] == row["p_value"] > 0.05 and row["reliable"]
    assert f"{row['lower']:.1f} to {row['upper']:.1f}" in page().opening
    assert "80 clusters of “Room No”" in page().text and "may not differ" in page().opening
    assert sites(data, "--independent") == 0 and headline()["std_error"] < row["std_error"] / 2


@pytest.mark.parametrize("name", ["p.csv", "p.csv.gz", "p.parquet", "p.dta", "p.xlsx"])
def test_a_repeated_id_is_found_in_any_format_and_row_order(sites, capsys, monkeypatch, name):
    people = individuals(800).assign(id=[f"p{i}" for i in range(800)])
    data = people.loc[people.index.repeat(3)].sample(frac=1, random_state=0).sort_values("t")
    data = data.assign(y=(data["y"] + np.arange(2400) % 50).mask(np.arange(2400) % 97 == 0))
    data = data[["s", "t", "y", "id", "x"]].reset_index(drop=True)
    monkeypatch.setattr(other_columns, "MOST_CELLS", 2400)
    write = {"parquet": data.to_parquet, "dta": data.to_stata, "xlsx": data.to_excel}
    write.get(name.split(".")[1], data.to_csv)(name)
    assert sites(None, "--drop-missing", name=name) == 2
    assert "--person id." in capsys.readouterr().err


def test_blank_rows_and_bad_bytes_do_not_hide_the_rooms(sites, capsys):
    data = classrooms().assign(note="n" * 1200)  # so that the last row lies beyond the first look
    lines = data.to_csv(index=False).encode().splitlines()
    lines[5:5] = [b",,,,,"] * 7
    with open("trial.csv", "wb") as file:
        file.write(b"\n".join(lines) + b"\xe9\n")
    assert sites(None) == 2 and "--cluster 'Room No'" in capsys.readouterr().err


def test_other_columns_change_nothing_and_appear_nowhere(sites, capsys, tmp_path):
    data = individuals()
    assert sites(data) == 0
    plain = headline()
    secrets = {
        "secret_course": np.where(data["t"], "secret" + (data.index % 5).astype(str), "NA"),
        "secret_date": "2020-13-45",
        "secret_amount": ["1,5", "1.5", "inf", None] * 300,
    }
    assert sites(data.assign(**secrets), "--save-fit") == 0
    pd.testing.assert_series_equal(headline(), plain)
    assert capsys.readouterr().err == ""
    assert not any(b"secret" in file.read_bytes() for file in (tmp_path / "out").iterdir())


def test_blocks_and_weights_reach_the_estimate_and_the_page(sites):
    data, rng = individuals(), np.random.default_rng(2)
    data = data.assign(course=data.index % 40, w=rng.uniform(0.5, 2, 1200).round(2))
    data["t"] = 1 * (data.index // 40 < 6 + data["course"] // 2) | (data["course"] == 0)
    data["y"] += 50 * data["course"] + 100 * data["t"]
    assert sites(data, "--blocks", "course", "--weights", "w", "--save-fit") == 0
    used = data[data["course"] > 0].assign(wy=lambda rows: rows["w"] * rows["y"])
    sums = used.groupby(["course", "t"])[["wy", "w"]].sum().astype(float).unstack()
    means, row = (sums["wy"] / sums["w"]).to_numpy(), headline()
    assert row["effect"] == pytest.approx(
        np.average(means @ [-1, 1], weights=sums["w"].sum(axis=1))
    )
    assert row["lower"] < 100 < row["upper"] and row["people"] == 1170
    assert row["std_error"] == load_fit("out/fit.nc").experiment.std_error
    assert "1 block, with 30 people" in page().opening
    assert "40 blocks of “course”" in page().text and "weighted by “w”" in page().text


def test_whole_sites_give_only_the_average(sites, capsys, tmp_path):
    data = classrooms().assign(t=lambda rows: rows["s"] % 2).drop(columns="Room No")
    assert sites(data) == 2 and "--cluster s." in capsys.readouterr().err
    assert sites(data, "--cluster", "s", "--group", "s") == 2
    assert sites(data, *["--cluster", "s", "--cost", "5", "--years", "2", "--discount", "0"]) == 0
    means = data.groupby("s")["y"].mean()
    welch = ttest_ind(means[1::2], means[::2], equal_var=False)
    assert headline()["effect"] / headline()["std_error"] == pytest.approx(welch.statistic)
    assert "960 people at 8 sites" in page().opening and "Few clusters" in page().opening
    assert "new site" not in page().text and "the trial" not in page().labels
    for file in (tmp_path / "out").glob("*.csv"):
        assert file.stem not in ("estimates", "league") and "the trial" not in file.read_text()


def test_loss_from_one_arm_puts_the_bounds_first(sites, capsys):
    data = individuals()
    data["y"] = data["y"].mask((data["t"] == 1) & (data["y"] < 800))
    data.loc[data.dropna().query("t == 0").index[:3], "x"] = np.nan
    assert sites(data, "--drop-missing", "--covariates", "x") == 0
    row, bounds = headline(), pd.read_csv("out/bounds.csv", index_col=0).loc["Lee bounds"]
    assert not row["reliable"] and row["lower"] < 0 < row["upper"] and row["p_value"] > 0.05
    assert row[["lower", "upper"]].tolist() == bounds[["lower", "upper"]].tolist()
    assert "can only be placed between" in capsys.readouterr().out.splitlines()[0]
    assert "raised" not in page().opening and "new site" not in page().opening
    counts = pd.read_csv("out/attrition.csv", index_col="arm")
    assert counts["no_outcome"].tolist() == [0, data["y"].isna().sum()]
    assert counts["dropped"].tolist() == [3, 0]
    assert not pd.read_csv("out/estimates.csv")["reliable"].any()


def test_a_failed_fit_leads_with_the_experiment(sites, capsys):
    data = individuals()
    data["y"] = (data["y"] + 200 * data["t"] - 1000).clip(0)
    flags = "--model tobit --draws 20 --cost 50 --years 1 --discount 0 --save-fit"
    assert sites(data, *flags.split()) == 0
    row, experiment = headline(), load_fit("out/fit.nc").experiment
    assert row[["effect", "lower", "upper"]].tolist() == pytest.approx(
        [experiment.effect, *experiment.interval()]
    )
    assert row["reliable"] and "by the experiment alone" in page().opening
    assert f"by about {experiment.effect:.0f} " in capsys.readouterr().out.splitlines()[0]
    assert "differ" not in page().soup.select(".finding")[-1].text
    assert "new site" not in page().opening and len(pd.read_csv("out/value.csv")) == 1


@pytest.mark.parametrize("areas", [[], ["--site", "s"]])
def test_matching_counts_a_person_once(tmp_path, monkeypatch, capsys, areas):
    monkeypatch.chdir(tmp_path)
    people = individuals(400).assign(id=[f"p{i}" for i in range(400)])
    people.to_csv("people.csv", index=False)
    people.loc[people.index.repeat(6)].assign(k=np.arange(2400)).to_csv("rows.csv", index=False)

    def match(name, *flags):
        roles = "--outcome y --treatment t --covariates x --methods regression --out out"
        return main(["match", name, *roles.split(), *areas, *flags])

    assert match("people.csv") == 0
    once = headline()
    assert match("rows.csv") == 2 and "--cluster id." in capsys.readouterr().err
    assert match("rows.csv", "--person", "id", "--cluster", "k") == 2
    assert match("rows.csv", "--person", "id") == 0 and headline()["people"] == 400
    assert headline()["std_error"] == pytest.approx(once["std_error"], rel=0.05)
    assert match("rows.csv", "--independent") == 0
    assert headline()["std_error"] < once["std_error"] / 2


@pytest.mark.parametrize("command", ["sites --site s --quick", "match --covariates x"])
def test_a_miscoded_row_does_not_hide_the_people(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    people = individuals(200).assign(id=[f"p{i}" for i in range(200)])
    rows = people.loc[people.index.repeat(4)].reset_index(drop=True)
    rows = rows.assign(x=np.random.default_rng(0).normal(size=800), y=rows["y"] + rows.index % 50)
    rows.loc[5, "t"] = 1 - rows.loc[5, "t"]
    rows.to_csv("rows.csv", index=False)
    name, *flags = command.split()
    assert main([name, "rows.csv", "--outcome", "y", "--treatment", "t", "--out", "o", *flags]) == 2
    assert "--cluster id." in capsys.readouterr().err


def test_many_covariates_share_their_slopes_unless_named(sites, capsys):
    data = individuals().assign(kind=np.arange(1200) % 9).astype({"kind": str})
    data["kind"] = "k" + data["kind"]  # eight dummies
    short = "--draws", "50", "--tune", "50", "--model", "linear", "--covariates", "kind"
    for flags, varying in (([], None), (["x"], "[1]"), (["x", "--varying", "x"], "[1, x]")):
        assert sites(data, *short, *flags) == 0
        assert ("9 terms, so the sites share" in " ".join(capsys.readouterr().out.split())) == (
            varying == "[1]"
        )
        assert f"only {varying} vary" in page().text if varying else "of c, only" not in page().text
    assert sites(data, *short, "--varying", "x") == 2
    assert "'x' cannot vary by site" in capsys.readouterr().err
