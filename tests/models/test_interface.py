"""Specifying, building and fitting a model, as a user does."""

from html import escape

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from trials import make_trial, quick_fit, tobit

from riverside.models import LKJ, FitWarning, HierarchicalLinear, Wishart, cross_check
from riverside.models.inputs.reading import read_trial
from riverside.models.samplers.site_draws import SiteDraws

DATA = make_trial(sites=11, size=40, share=np.linspace(0.4, 0.7, 11))
SAMPLERS = pytest.mark.parametrize("sampler", ["nuts", "gibbs"])


@SAMPLERS
def test_output_is_labelled_and_the_callers_table_is_untouched(sampler):
    data = DATA.assign(site="office " + DATA["site"].astype(str)).set_axis([7] * len(DATA))
    before = data.copy()
    fit = quick_fit(tobit("y ~ age + C(race)", prior=Wishart()), data, sampler=sampler, draws=50)
    pd.testing.assert_frame_equal(data, before)
    assert fit.posterior["beta"].dims == ("chain", "draw", "site", "term")
    assert list(fit.site_effects().index) == [f"office {j}" for j in range(1, 12)]
    assert "treated:C(race)[T.b]" in fit.posterior["term"]
    assert len(az.summary(fit.idata, var_names=["site_effect", "average_effect", "sigma"])) == 13
    np.testing.assert_array_equal(fit.idata["observed_data"]["y"], data["y"])
    data["y"] = 0.0  # nor does a later change of theirs reach the fit
    assert fit.rows().table["y"].max() > 0


@SAMPLERS
def test_a_seed_repeats_exactly_for_any_threads_row_order_and_label_type(sampler):
    def draws(data, **options):
        fit = quick_fit(tobit(prior=Wishart()), data, sampler=sampler, draws=20, tune=30, **options)
        return fit.posterior["site_effect"].to_numpy()

    first = draws(DATA)
    assert not np.array_equal(first[0], first[1])
    assert not np.array_equal(first, draws(DATA, random_state=1))
    np.testing.assert_array_equal(first, draws(DATA, n_jobs=2))
    np.testing.assert_array_equal(first, draws(DATA.sample(frac=1, random_state=0)))
    for kind in (str, "category", float, "string[pyarrow]"):
        np.testing.assert_array_equal(first, draws(DATA.astype({"site": kind})))
    np.testing.assert_array_equal(first, draws(DATA.astype(object)))
    words = DATA["treated"].map({1: "Yes", 0: "no"})
    np.testing.assert_array_equal(first, draws(DATA.assign(treated=words).convert_dtypes()))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    dollars=st.sampled_from([1e-6, 0.01, 3.0, 1e7]),
    years=st.sampled_from([1e-4, 12.0, 1e5]),
    origin=st.floats(-3000, 3000),
    power=st.sampled_from([1, 0.5]),
)
def test_units_do_not_reach_the_sampler(dollars, years, origin, power):
    model = tobit(site_covariates=["age"], power=power)
    other = DATA.assign(y=dollars * DATA["y"], age=years * (DATA["age"] + origin))
    (a, rows_a), (b, rows_b) = (
        (model.prepare(trial, encoding), np.argsort(trial.position))
        for trial, encoding in (read_trial(data, model.roles) for data in (DATA, other))
    )
    np.testing.assert_allclose(a.data.y[rows_a], b.data.y[rows_b], atol=1e-6)
    np.testing.assert_allclose(a.data.c[rows_a], b.data.c[rows_b], atol=1e-6)
    np.testing.assert_allclose(a.data.z, b.data.z, atol=1e-6)
    np.testing.assert_allclose(a.prior.gamma_precision, b.prior.gamma_precision, rtol=1e-6)


def test_effects_come_back_in_the_users_units():
    first = quick_fit(tobit(site_covariates=["age"]), DATA, draws=800)
    moved = DATA.assign(y=DATA["y"] / 1000 - 5, age=12 * DATA["age"] + 24_000)
    second = quick_fit(tobit(site_covariates=["age"], lower=-5), moved, draws=800)
    for table in ("site_effects", "reimplement"):
        a, b = getattr(first, table)(), getattr(second, table)()
        np.testing.assert_allclose((a["effect"] - 1000 * b["effect"]) / a["sd"], 0, atol=0.15)
        np.testing.assert_allclose(a["control"], 1000 * (b["control"] + 5), rtol=0.1)


def test_gamma_and_sigma_describe_the_site_coefficients():
    data = make_trial(sites=30, size=60, share=np.linspace(0.3, 0.8, 30))
    posterior = quick_fit(tobit(site_covariates=["age"]), data).posterior
    z = data.groupby("site")[["age", "treated"]].mean().assign(one=1)[["one", "age", "treated"]]
    offsets = posterior["beta"].to_numpy() - z.to_numpy() @ posterior["gamma"].to_numpy()
    distance = np.vecdot(offsets @ np.linalg.inv(posterior["Sigma"].to_numpy()), offsets)
    assert distance.mean() == pytest.approx(4, rel=0.1)  # chi-squared on M = 4


def test_printing_shows_the_resolved_priors():
    assert "LKJ(3)" in repr(tobit(prior=LKJ(eta=3, scale=2)))
    assert "0.5 for the treatment" in repr(tobit(prior=LKJ(scale=2)))
    assert "0.025 for the treatment" in repr(tobit(prior=Wishart(smoothing=100)))
    assert "only to partial pooling" in repr(tobit(pooling="none"))
    assert "person_sd" in repr(tobit(person="id"))


@pytest.mark.parametrize(
    "model",
    [
        tobit(),
        tobit(prior=Wishart(), person="id"),
        HierarchicalLinear("y ~ age", "treated", "site", person="id"),
    ],
    ids=["lkj", "wishart", "linear"],
)
def test_pymc_draws_the_built_model_and_simulates_from_it(model):
    data = make_trial(sites=4, size=10, rows=2)
    built = model.build(data)
    assert {"beta", "gamma", "Sigma", "sigma", "y"} <= set(built.named_vars)
    assert "gamma" in pm.model_to_graphviz(built).source
    prior = pm.sample_prior_predictive(20, built, compile_kwargs={"mode": "FAST_COMPILE"})
    assert prior["prior_predictive"]["y"].shape == (1, 20, 80)
    assert (prior["prior_predictive"]["y"].min() == 0) == (model.floor == 0)


@pytest.mark.parametrize("kind", ["tobit", "linear"])
def test_pymc_samples_the_built_model_to_the_same_posterior(kind):
    data, model = make_trial(sites=6, size=40), tobit("y ~ 1")
    if kind == "linear":
        data = make_trial(sites=2, size=30, rows=3, persistence=0.4)
        model = HierarchicalLinear("y ~ 1", "treated", "site", person="id", pooling="none")
    names = ["beta", "sigma", "gamma" if kind == "tobit" else "person_ratio"]
    fits = (quick_fit(model, data, draws=1000, tune=400, sampler=name) for name in ("nuts", "pymc"))
    assert (result := cross_check(*fits)).ok
    assert set(result.table.index.unique("variable")) >= {"site_effect", *names}


def test_a_short_run_warns_and_marks_its_tables():
    with pytest.warns(FitWarning, match="effective draws, under 400. Raise draws"):
        fit = tobit().fit(DATA, draws=30, tune=50, chains=1, random_state=0)
    assert not fit.site_effects()["reliable"].any()
    assert "NOT RELIABLE" in repr(fit)


def test_divergences_are_reported():
    with pytest.warns(FitWarning, match="diverged.*Raise target_accept"):
        tobit().fit(DATA, draws=100, tune=100, chains=2, target_accept=0.02, random_state=0)


def with_value(column, value):
    return DATA.assign(**{column: DATA[column].where(DATA.index != 3, value)})


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({}, with_value("age", np.nan), "'age' has 1 missing"),
        ({}, with_value("y", np.inf), "'y' has 1 infinite"),
        ({}, with_value("site", np.nan), "'site' has 1 missing"),
        ({}, with_value("y", -1.0), "'y' has 1 values below the censoring point 0"),
        ({"lower": 10}, DATA, "below the censoring point 10"),
        ({}, with_value("treated", 2), "'treated' must take two values"),
        ({}, DATA.assign(treated=1), "'treated' must take two values"),
        ({}, DATA.assign(y="a lot"), "'y' must hold numbers"),
        ({}, DATA.assign(y=0.0), "'y' is 0 in every row"),
        ({}, DATA.assign(y=DATA["y"] * DATA["treated"]), "'y' is censored in every control row"),
        ({}, DATA.iloc[:0], "no rows"),
        ({}, DATA.to_numpy(), "must be a pandas or polars DataFrame"),
        ({}, DATA.rename(columns={"age": "Age"}), "no column 'age'.*'Age'"),
        ({}, DATA.assign(age=40), "'age' does not vary"),
        ({}, DATA.assign(age=pd.Timestamp("2020-01-01")), "'age' must hold numbers"),
        ({}, DATA.assign(age=DATA["treated"]), "'age' does not vary across the control rows"),
        ({}, DATA.assign(site=1), "'site' holds one site"),
        ({}, DATA.assign(treated=DATA["site"] % 2), "'treated' does not vary within any 'site'"),
        ({"formula": "y ~ age + treated"}, DATA, "'treated' is the treatment"),
        ({"formula": "y ~ age + np.log1p(y)"}, DATA, "'y' is the outcome"),
        ({"formula": "y ~ age + C(site)"}, DATA, "'site' is the site"),
        ({"site_covariates": ["y"]}, DATA, "'y' is the outcome"),
        (
            {"formula": "y ~ age + months"},
            DATA.eval("months = 12 * age"),
            "'months' is collinear with 'age'",
        ),
        ({"formula": "y ~ np.log(quarter)"}, DATA, r"'np.log\(quarter\)' has 440 infinite"),
        ({"formula": "y ~ C(id)"}, DATA, r"terms differ by site, and the limit is 100"),
        ({"formula": "y ~ race"}, DATA.assign(race="a"), "'race' is 'a' in every row"),
        ({"formula": "np.log(y) ~ age"}, DATA, "one plain column"),
        ({"formula": "y ~ 0 + age"}, DATA, "must keep its constant"),
        ({"formula": "y ~ age + (1 | site)"}, DATA, "site"),
        ({"formula": "y ~ I(age - age.mean())"}, DATA, "may use only columns"),
        ({"site_covariates": ["age", "race"]}, DATA.query("site < 5"), "4 sites.*at most 2"),
        ({"site_covariates": ["quarter"]}, DATA, "'quarter' does not vary across the sites"),
        ({"person": "id"}, DATA, "No 'id' has more than one row"),
        ({"person": "id"}, DATA.assign(id=DATA["id"] % 40), "'site' changes within.*'id'"),
        ({"person": "id"}, DATA.assign(id=DATA["id"] // 2), "'treated' changes within.*'id'"),
        ({"pooling": "none"}, DATA.query("site > 1 or treated == 1"), "'site', 1 lack an arm"),
        ({"pooling": "some"}, DATA, "pooling must be"),
        ({"power": 0}, DATA, "power must"),
    ],
)
def test_bad_input_names_the_column_and_the_cause(settings, data, message):
    with pytest.raises(ValueError, match=message):
        tobit(**settings).fit(data)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tobit().fit(DATA, sampler="gibbs"), r"prior=Wishart\(\)"),
        (lambda: tobit().fit(DATA, thin=3), "thin does not apply"),
        (lambda: tobit().fit(DATA, sampler="gibbs", target_accept=0.9), "does not apply"),
        (lambda: tobit().fit(DATA, sampler="hmc"), "sampler must be"),
        (lambda: tobit().fit(DATA, draws=0), "draws must be"),
        (
            lambda: HierarchicalLinear("y ~ 1", "treated", "site").fit(DATA, sampler="gibbs"),
            "no Gibbs",
        ),
        (lambda: Wishart(df=4.5), "whole number"),
        (lambda: Wishart(smoothing=0), "smoothing must be"),
    ],
)
def test_settings_that_cannot_apply_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_arviz_summary_labels_every_cell_as_its_own():
    fit = quick_fit(tobit(site_covariates=["age"]), make_trial(sites=4), draws=20, tune=20)
    means = az.summary(fit.idata, kind="stats", round_to="none")["mean"]
    for name in ("gamma", "beta", "Sigma"):
        for at, value in fit.posterior[name].mean(("chain", "draw")).to_series().items():
            assert means[f"{name}[{at[0]}, {at[1]}]"] == pytest.approx(value)


def test_a_model_shows_the_same_lines_in_jupyter_and_recasts():
    model = tobit("y ~ I(age < 30)", power=0.5, person="id", prior=Wishart(2))
    page = model._repr_html_()
    assert all(escape(x.strip()) in page for x in repr(model).splitlines() if "Priors," not in x)
    linear = model.recast(HierarchicalLinear)
    assert type(linear) is HierarchicalLinear
    assert linear.recast(type(model), power=0.5) == model


def test_shares_that_differ_by_chance_cannot_move_effects_but_still_guard_baselines():
    def prior_sds(data):
        model = tobit()
        return model.prepare(*read_trial(data, model.roles)).prior.gamma_precision[-1] ** -0.5

    coin = make_trial(size=400).assign(treated=np.random.default_rng(0).random(3200) < 0.6)
    by_design = make_trial(size=400, share=np.linspace(0.3, 0.8, 8))
    np.testing.assert_allclose(prior_sds(by_design), [1, 0.15, 0.25, 0.075], rtol=0.05)
    np.testing.assert_allclose(prior_sds(coin), [1, 0.15, 0.0025, 0.00075])


def test_the_linear_models_short_cut_for_noise_equals_simulating_each_row():
    model, rng, D = tobit().recast(HierarchicalLinear), np.random.default_rng(0), 20_000
    c, person = np.column_stack([np.ones(7), np.arange(7)]), np.array([4, 4, 4, 5, 6, 6, 7])
    sigma = np.tile([1.0, 3.0], (D, 1, 1))
    draws = SiteDraws(np.tile([1.0, 2, 3, 4], (D, 1, 1)), sigma, np.full(D, 1.5))
    short = model.simulated_mean(c, person, draws.at(0), rng, np.ones(7))
    for arm in (0, 1):
        long = model.simulate(c, person, draws.at(0), arm, rng).mean(axis=1)
        assert ks_2samp(short[:, arm], long).pvalue > 0.01
