"""Terms that all sites share, against least squares and against a known truth."""

import numpy as np
import pandas as pd
import pytest
from trials import linear, make_trial, quick_fit, tobit

from riverside.models import Wishart, load_fit
from riverside.models.inputs.formula import Terms

DATA = make_trial(size=300, share=np.linspace(0.4, 0.7, 8))
DATA["pay"] = 5000 + 900 * np.random.default_rng(1).normal(size=len(DATA))


@pytest.fixture(scope="module")
def fit():
    return quick_fit(tobit("y ~ pay + age + race", site_covariates=["age"], varying="age"), DATA)


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        (None, "111111"),
        ([], "100000"),
        (["race"], "111000"),
        (["C(race)[T.c]", "pay"], "101001"),
        (["poly(age, 2)"], "100110"),
    ],
)
def test_terms_are_named_by_label_term_or_column(chosen, expected):
    terms = Terms.learn("C(race) + poly(age, 2) + pay", DATA)[0]
    assert "".join(str(int(each)) for each in terms.among(chosen)) == expected


def test_without_pooling_it_is_least_squares_with_common_slopes():
    rng = np.random.default_rng(0)
    data = DATA.assign(
        y=DATA.eval("site * age + pay * (1 + treated)") + rng.normal(0, 500, len(DATA))
    )
    fit = quick_fit(linear("y ~ pay + age", varying=["age"], pooling="none"), data, draws=1000)
    own = np.column_stack(
        [np.ones(len(data)), data["age"], data["treated"], data.eval("age * treated")]
    )
    by_site = (np.eye(8)[data["site"] - 1][:, :, None] * own[:, None]).reshape(len(data), -1)
    x = np.column_stack([by_site, data["pay"], data.eval("pay * treated")])
    draws = np.dstack(
        [fit.posterior["beta"].to_numpy().reshape(2, 1000, -1), fit.posterior["shared"]]
    )
    error = 500 * np.sqrt(np.diag(np.linalg.inv(x.T @ x)))
    assert np.abs((draws.mean(axis=(0, 1)) - np.linalg.lstsq(x, data["y"])[0]) / error).max() < 0.3
    np.testing.assert_allclose(draws.std(axis=(0, 1)), error, rtol=0.2)


def test_the_draws_are_labelled_and_find_the_truth(fit):
    assert list(fit.posterior.indexes["term"]) == ["Intercept", "age", "treated", "treated:age"]
    shared = ["pay", "race[T.b]", "race[T.c]"]
    assert list(fit.posterior.indexes["shared_term"]) == shared + [f"treated:{x}" for x in shared]
    assert "only [1, age] vary" in repr(fit.model)
    effects = fit.site_effects()
    assert (
        (effects["effect"] - DATA.groupby("site")["truth"].mean()).abs() < 3 * effects["sd"]
    ).all()
    assert len(fit.group_r2("county")) == 4
    assert (fit.check().table["verdict"] == "agrees").all()
    left_out = fit.leave_out("county", n_jobs=1).loc[[2, 6]]
    plain = quick_fit(fit.model, DATA.query("county != 'B'")).predict_sites(DATA).loc[[2, 6]]
    assert ((left_out["effect"] - plain["effect"]).abs() < 0.3 * plain["sd"]).all()


@pytest.mark.parametrize("family", [tobit, linear])
def test_nothing_depends_on_where_a_shared_terms_zero_is(family):
    data = DATA.assign(y=(DATA["y"] + DATA["pay"] * DATA["treated"] / 9) * 1.5 ** DATA["site"])
    model, found = family("y ~ pay + age", site_covariates=["age"], varying=[]), []
    for shift in (0, 1e5):
        fit = quick_fit(model, moved := data.assign(pay=data["pay"] + shift))
        tables = fit.site_effects(), fit.predict_sites(moved), fit.site_covariate_effects()
        found.append(pd.concat(tables))
    assert ((found[0]["effect"] - found[1]["effect"]).abs() < 0.3 * found[0]["sd"]).all()
    np.testing.assert_allclose(found[0]["sd"], found[1]["sd"], rtol=0.25)


def test_a_saved_fit_keeps_its_shared_terms(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = load_fit(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    pd.testing.assert_frame_equal(loaded.predict_sites(DATA), fit.predict_sites(DATA))


def test_more_terms_can_be_shared_than_can_vary():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(DATA), 120))).add_prefix("x")
    data, formula = DATA.join(noise), f"y ~ {' + '.join(noise)}"
    with pytest.raises(
        ValueError, match=r"121 terms differ by site, and the limit is 100.*varying"
    ):
        linear(formula).fit(data)
    data["y"] += 500 * data["x7"]
    slope = quick_fit(linear(formula, varying=[]), data, draws=100).posterior["shared"][..., 7]
    assert abs(slope.mean() - 500) < 3 * slope.std() < 100


@pytest.mark.parametrize(
    ("varying", "sampler", "message"),
    [
        (["grade"], "nuts", "'grade' cannot vary by site: the terms are 'age'"),
        ([], "gibbs", "lets every term vary"),
    ],
)
def test_what_is_refused(varying, sampler, message):
    with pytest.raises(ValueError, match=message):
        tobit(varying=varying, prior=Wishart()).fit(DATA, sampler=sampler)
