"""Baseline balance, against every lottery that could have been drawn."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

from riverside.models.design.balance import baseline_balance
from riverside.models.inputs.reading import read_trial
from riverside.models.inputs.roles import Roles


def balance(data, right="a + b", **design):
    trial, encoding = read_trial(data.assign(y=0.0), Roles(f"y ~ {right}", "t", "s", **design))
    return baseline_balance(trial, encoding.terms.names[1:])


def test_over_all_lotteries_each_statistic_has_its_nominal_mean():
    rng = np.random.default_rng(0)
    room = np.repeat(np.arange(9), rng.integers(1, 6, 9))
    data = pd.DataFrame(rng.gamma(2, size=(len(room), 3)), columns=["a", "b", "w"])
    data = data.assign(s=0, room=room, block=room >= 4)
    statistics = []
    for first, second in product(combinations(range(4), 1), combinations(range(4, 9), 3)):
        drawn = data.assign(t=data["room"].isin(first + second))
        found = balance(drawn, cluster="room", blocks="block", weights="w")
        statistics.append([*chi2.isf(found.table["p_value"], 1), found.statistic])
    assert np.mean(statistics, axis=0) == pytest.approx([1, 1, 2])


def test_one_lottery_gives_the_textbook_figures():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"s": 0, "t": rng.integers(2, size=300), "b": rng.normal(size=300)})
    data["a"] = rng.normal(0.3 * data["t"])
    found, arms = balance(data), data.groupby("t")["a"]
    row = found.table.loc["a"]
    assert row[["control_mean", "treated_mean"]].tolist() == pytest.approx(arms.mean().tolist())
    assert row["smd"] == pytest.approx(arms.mean().diff()[1] / arms.var(ddof=0).mean() ** 0.5)
    assert row["p_value"] == pytest.approx(chi2.sf(299 * data["a"].corr(data["t"]) ** 2, 1))
    x = data[["a", "b"]].assign(one=1)
    r2 = 1 - np.linalg.lstsq(x, data["t"])[1].item() / (300 * data["t"].var(ddof=0))
    assert found.p_value == pytest.approx(chi2.sf(299 * r2, 2))


def test_what_the_design_balances_is_no_imbalance():
    person = np.arange(400) // 4
    data = pd.DataFrame({"id": person, "s": person // 50, "quarter": np.arange(400) % 4})
    data = data.assign(t=person % 50 < 10 + 30 * data["s"], urban=0.1 + data["s"])
    found = balance(data, "urban + quarter", person="id")
    assert found.table["smd"].tolist() == pytest.approx([0, 0], abs=1e-9)
    assert found.freedom == 0 and found.table["p_value"].isna().all()
