"""What a site covariate does to the effect, against a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from trials import linear, make_trial, quick_fit, tobit

from riverside.models import pool_estimates

pytestmark = pytest.mark.filterwarnings("ignore::riverside.models.FitWarning")
SLOPE = -60  # of the latent effect, for each point of unemployment


def trial(censor):
    """Unemployment lowers the effect and goes with the treated share; rain does nothing."""
    rng = np.random.default_rng(0)
    jobless, rain = rng.normal(8, 3, 30), rng.normal(900, 200, 30)
    share = np.clip(0.5 + 0.03 * (jobless - 8) + rng.normal(0, 0.08, 30), 0.2, 0.8)
    data = make_trial(sites=30, size=300, share=share)[["site", "treated", "age"]]
    data = data.assign(jobless=jobless[data["site"] - 1], rain=rain[data["site"] - 1])
    old = data["age"] - data["age"].mean()
    effect = 500 + (SLOPE + 3 * old) * (data["jobless"] - jobless.mean())  # at average age: SLOPE
    latent = -400 + 30 * old + data["treated"] * effect + rng.normal(0, 1000, len(data))
    return data.assign(y=latent.clip(0) if censor else latent)


@pytest.mark.parametrize(("family", "truth"), [(linear, SLOPE), (tobit, SLOPE * norm.cdf(0.1))])
def test_slopes_are_in_the_outcomes_units_at_average_people(family, truth):
    data = trial(censor=family is tobit)
    table = quick_fit(family(site_covariates=["jobless", "rain"]), data).site_covariate_effects()
    assert list(table.index) == ["jobless", "rain"]
    assert ((table["effect"] - [truth, 0]).abs() < 2.5 * table["sd"]).all()
    assert table.loc["jobless", "sd"] < 0.25 * abs(truth)
    sites = data.groupby("site")[["jobless", "rain"]].mean()
    np.testing.assert_allclose(table["site_sd"], sites.std())


def test_pooled_estimates_give_the_weighted_regressions_slope():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"jobless": rng.normal(8, 3, 80), "std_error": 50.0})
    table["effect"] = rng.normal(500 + SLOPE * table["jobless"], 80)
    ours = pool_estimates(table, "jobless", random_state=0).site_covariate_effects().loc["jobless"]
    line, covariance = np.polyfit(table["jobless"], table["effect"], 1, cov=True)
    assert ours["effect"] == pytest.approx(line[0], abs=0.1 * ours["sd"])
    assert ours["sd"] == pytest.approx(np.sqrt(covariance[0, 0]), rel=0.07)
    assert ours["lower"] < SLOPE < ours["upper"]
    assert pool_estimates(table, random_state=0).site_covariate_effects().empty


def test_a_fit_without_site_covariates_has_none_to_report():
    fit = quick_fit(tobit(), make_trial(), draws=20, tune=30)
    assert fit.site_covariate_effects().empty
    with pytest.raises(ValueError, match="only under pooling='partial'"):
        fit.refit(pooling="none").site_covariate_effects()
