"""Net present value, the rate of return, and the chance that a program pays."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from riverside.data import load_lalonde
from riverside.estimators import SimpleDifference
from riverside.models import CostBenefit, pool_estimates

PLAN = CostBenefit(2500, years=30, discount=0.03)


@pytest.mark.parametrize(
    ("timing", "percent"),
    [({}, 30), ({"start": 2}, 24), ({"decay": 1 - 1 / 1.3}, 7), ({"decay": 0.3}, 0)],
)
def test_the_papers_example(timing, percent):
    plan = CostBenefit(2500, years=30, discount=0.03, **timing)
    assert round(100 * plan.evaluate(750)["irr"].item()) == percent


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    effect=st.floats(1, 1e4),
    years=st.integers(1, 60),
    discount=st.floats(0, 0.2),
    decay=st.floats(0, 0.9),
    start=st.floats(0.5, 5),
    per_year=st.sampled_from([0.4, 1, 4]),
)
def test_values_agree_with_a_ledger(effect, **timing):
    def benefits(rate):
        total, benefit = 0.0, effect * timing["per_year"]
        for year in range(timing["years"]):
            total += benefit / (1 + rate) ** (timing["start"] + year)
            benefit *= 1 - timing["decay"]
        return total

    row = CostBenefit(2500, **timing).evaluate(effect).iloc[0]
    assert row["npv"] + 2500 == pytest.approx(benefits(timing["discount"]))
    assert benefits(row["irr"]) == pytest.approx(2500, rel=1e-5)
    assert row["prob_pays"] == (row["npv"] > 0)


def test_an_estimate_is_taken_as_normal():
    people = load_lalonde("nsw")
    fit = SimpleDifference().fit(people[["age"]], people["re78"], treatment=people["treat"])
    plan = CostBenefit(9000, years=5, discount=0.05)
    row = plan.evaluate(fit).iloc[0]
    assert row["prob_pays"] == pytest.approx(
        norm.sf(plan.break_even, fit.effect_, fit.std_error_), abs=1e-3
    )
    assert row["npv_lower"] == pytest.approx(
        plan.evaluate(fit.conf_int()[0])["npv"].item(), rel=2e-3
    )


def test_known_sites_and_new_ones():
    table = pd.DataFrame(
        {"effect": [-300, 100, 130, 600, np.nan], "std_error": 30.0}, list("abcde")
    )
    fit = pool_estimates(table, random_state=0)
    known, new = PLAN.evaluate(fit), PLAN.evaluate(fit, new=True)
    assert list(known.index) == [*"abcde", "all sites"]
    assert known.loc["a", ["prob_pays", "irr"]].tolist() == [0, -1]
    assert known.loc["d", "prob_pays"] == 1
    assert new["prob_pays"].item() == pytest.approx(known.loc["e", "prob_pays"], abs=0.04)
    draws = fit.posterior["site_effect"].sel(site="b")
    np.testing.assert_allclose(
        PLAN.evaluate(draws).iloc[0, :7].astype(float), known.iloc[1, :7].astype(float)
    )
    assert PLAN.evaluate(table).loc["e"].iloc[:7].isna().all()
    assert list(PLAN.evaluate(fit, new=table.head(2)).index) == ["a", "b"]
    with pytest.raises(ValueError, match="one effect"):
        PLAN.evaluate(fit.posterior["site_effect"])
    with pytest.raises(ValueError, match="new= needs a fit"):
        PLAN.evaluate(750, new=True)


@pytest.mark.parametrize(
    "bad",
    [{"cost": 0}, {"years": 2.5}, {"discount": 3}, {"decay": 30}, {"start": 0}, {"years": "9"}],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        CostBenefit(**{"cost": 1, "years": 5, "discount": 0.03} | bad)
