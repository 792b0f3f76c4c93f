"""The tuned log density against PyMC's, and against brute force."""

from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from densities import at_one_point, differences, parameters, prepared, whitened
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats
from trials import make_trial, tobit

from riverside.data import load_rand_hie, simulate_gain
from riverside.models import HierarchicalLinear, HierarchicalTobit, Wishart
from riverside.models.checks.pointwise import Pointwise
from riverside.models.inputs.reading import read_trial
from riverside.models.kernels import moments
from riverside.models.kernels.likelihood import LinearLikelihood, TobitLikelihood
from riverside.models.kernels.panel import PanelTobitLikelihood
from riverside.models.kernels.tables import capped_moment, moment
from riverside.models.samplers.site_draws import SiteDraws
from riverside.models.variances import variance_prior


def design(data):
    return np.hstack([data.c, (data.cell % 2)[:, None] * data.c]), data.cell // 2


def test_likelihood_and_gradient_equal_pm_censored_far_into_both_tails():
    data = make_trial(sites=3, size=700)
    model = tobit("y ~ age + I(age**2) + I(age > 30) + race")
    data = prepared(model, data.assign(age=data["age"].round(1))).data
    x, site = design(data)
    beta, log_sigma = pt.matrix(), pt.vector()
    normal = pm.Normal.dist((x * beta[site]).sum(axis=1), pt.exp(log_sigma[0]))
    logp = pm.logp(pm.Censored.dist(normal, lower=data.y.min()), data.y).sum()
    plain = pytensor.function([beta, log_sigma], [logp, *pt.grad(logp, [beta, log_sigma])])
    rng = np.random.default_rng(0)
    for shift in (0, 3, -3, 9, -9, 39.5, -39.5, 200, -200, 1e4, -1e4):
        point = rng.normal(0, 0.3, (3, 12)) + shift * np.eye(1, 12), rng.normal(0, 0.1, 1)
        for ours, theirs in zip(
            at_one_point(TobitLikelihood, data)(*point), plain(*point), strict=True
        ):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-8)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 1000),
    sites=st.integers(3, 11),
    formula=st.sampled_from(["y ~ 1", "y ~ age"]),
    options=st.sampled_from([{}, {"prior": Wishart()}, {"pooling": "complete"}, {"varying": []}]),
    kind=st.sampled_from(["tobit", "linear", "linear panel"]),
)
def test_gradient_is_the_slope_of_the_density(seed, sites, formula, options, kind):
    data = make_trial(seed, sites, size=12, rows=2, share=np.linspace(0.3, 0.7, sites))
    person = "id" if kind == "linear panel" else None
    linear = HierarchicalLinear(formula, "treated", "site", person=person, **options)
    density, peak = whitened(tobit(formula, **options) if kind == "tobit" else linear, data)
    x = peak + np.random.default_rng(seed).normal(0, 0.5, len(peak))
    for function, point in ((density, x), (density.marginal.copy(), x[: density.marginal.size])):
        slope = differences(lambda at, function=function: function(at)[0], point)
        np.testing.assert_allclose(function(point)[1], slope, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"prior": Wishart()}, {"pooling": "none"}])
def test_an_absurd_point_leaves_no_trace_in_the_working_memory(options):
    density, peak = whitened(tobit(person="id", **options), make_trial(sites=3, size=9, rows=2))
    value, gradient = density.for_a_chain()(peak)
    for absurd in (np.nan, np.inf, 1e6, -1e6):
        assert not density(np.full(density.size, absurd))[0] > value
        assert density(peak)[0] == value
        np.testing.assert_array_equal(density(peak)[1], gradient)


@pytest.mark.parametrize("case", ["skewed", "large"])
def test_the_pilot_reaches_the_peak(case):
    formula = "meddol ~ xage + female + disea + physlm"
    model, data = HierarchicalTobit(formula, "free", "site", power=1 / 3), load_rand_hie()
    if case == "large":
        formula = "earnings ~ children + grade + age + no_earnings_1 + log_earnings_1 + quarter"
        model = tobit(formula, site_covariates=["children", "grade", "age"])
        data = simulate_gain(random_state=1).query("site != 8")
    density, peak = whitened(model, data)
    assert np.abs(density(peak)[1]).max() < 1
    assert np.linalg.cond(parameters(density, peak)["precision"]) < 1e5


def brute_force_people(data, beta, log_sd):
    """Each person's log likelihood, on a dense grid for the intercept."""
    (x, site), (sigma, omega) = design(data), np.exp(log_sd)
    alpha = np.linspace(-12 * omega, 12 * omega, 3001)
    z = (data.y - (x * beta[site]).sum(axis=1) - alpha[:, None]) / sigma
    rows = np.where(
        data.censored,
        special.log_ndtr(-data.side * z),
        -(z**2) / 2 - np.log(sigma * (2 * np.pi) ** 0.5),
    )
    people = np.add.reduceat(rows, np.flatnonzero(np.diff(data.unit, prepend=-1)), axis=1)
    prior = stats.norm.logpdf(alpha, 0, omega) + np.log(alpha[1] - alpha[0])
    return special.logsumexp(people + prior[:, None], axis=0)


@pytest.mark.parametrize("persistence", [1e-4, 0.3, 0.7, 0.95])
@pytest.mark.parametrize("trend", [0.02, 0.6], ids=["alike rows", "spread rows"])
@pytest.mark.parametrize("upper", [None, 700.0, 1e-9], ids=["one side", "two sides", "probit"])
def test_person_quadrature_matches_a_dense_grid(persistence, trend, upper):
    table = make_trial(1, sites=2, size=12, rows=13, persistence=persistence)
    table = table.sample(frac=0.7, random_state=0)  # an unbalanced panel
    table["y"] = table["y"].clip(upper=upper)
    data = prepared(tobit("y ~ quarter", person="id"), table).data
    data = replace(data, side=data.side + (data.y == data.y.max()) * bool(upper))
    data = replace(data, y=0 * data.y) if data.censored.all() else data
    point = np.array(
        [-0.2, trend, 0.3, 0, 0.1, -trend, 0.2, 0, *np.log([1 - persistence, persistence]) / 2]
    )

    def exact(at):
        return brute_force_people(data, at[:8].reshape(2, 4), at[8:]).sum()

    value, d_beta, d_log_sd = at_one_point(PanelTobitLikelihood, data)(
        point[:8].reshape(2, 4), point[8:]
    )
    assert value == pytest.approx(exact(point), abs=24 * 1e-4)  # 1e-4 for each person
    slope = differences(exact, point)
    np.testing.assert_allclose(np.append(d_beta, d_log_sd), slope, rtol=1e-3, atol=24 * 1e-3)


@pytest.mark.parametrize("trend", [5, 30])
def test_person_quadrature_finds_the_peak_of_rows_that_are_far_apart(trend):
    data = prepared(tobit("y ~ quarter", person="id"), make_trial(1, 2, 12, rows=3)).data
    data = replace(data, y=0 * data.y, side=2 * (data.unit % 2) - 1)
    beta, log_sd = np.array([[0.0, trend, 0, 0]] * 2), np.log([1.0, 2 * trend])
    value = at_one_point(PanelTobitLikelihood, data)(beta, log_sd)[0]
    assert value == pytest.approx(brute_force_people(data, beta, log_sd).sum(), abs=24 * 1e-3)


@pytest.mark.parametrize("options", [{}, {"prior": Wishart()}])
def test_unrolled_loops_give_the_same_density(options):
    model, data = tobit(**options), make_trial(sites=100, size=8)
    unrolled, peak = whitened(model, data)
    plain = unrolled.marginal.copy()
    assert len(plain.fixed.unrolled) == 4
    plain.fixed = plain.fixed._replace(unrolled=())
    x = peak[: plain.size] + np.random.default_rng(0).normal(0, 0.3, plain.size)
    for one, other in zip(unrolled.marginal(x), plain.copy()(x), strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-9)


def test_people_of_every_kind_share_lanes():
    table = make_trial(2, sites=2, size=45, rows=4, persistence=0.6, share=[0.5, 1])
    table = table.sample(frac=0.6, random_state=0)
    data = prepared(tobit("y ~ age + quarter", person="id"), table).data
    point = np.random.default_rng(0).normal(0, 0.2, 14)

    def exact(at):
        return brute_force_people(data, at[:12].reshape(2, 6), at[12:]).sum()

    value, *slopes = at_one_point(PanelTobitLikelihood, data)(point[:12].reshape(2, 6), point[12:])
    assert value == pytest.approx(exact(point), abs=2e-3)
    np.testing.assert_allclose(np.append(*slopes), differences(exact, point), atol=2e-2)


@pytest.mark.parametrize("person", [None, "id"])
def test_linear_likelihood_is_a_multivariate_t_in_each_cell(person):
    table = make_trial(2, sites=3, size=10, rows=3, censor=False).sample(frac=0.8, random_state=0)
    data = prepared(HierarchicalLinear("y ~ age", "treated", "site", person=person), table).data
    beta, log_sd = np.random.default_rng(0).normal(size=(3, 4)), np.log([0.8] if person else [])
    (x, site), prior = design(data), variance_prior(data)
    residual, expected = data.y - (x * beta[site]).sum(axis=1), 0.0
    for cell in range(6):
        own = data.cell == cell
        shape = np.eye(own.sum())
        if person:
            shape += 0.8**2 * (data.unit[own] == data.unit[own, None])
        t = stats.multivariate_t(shape=shape / shape[0, 0] * prior.ss[cell] / prior.r, df=prior.r)
        expected += t.logpdf(residual[own])
    assert at_one_point(LinearLikelihood, data)(beta, log_sd)[0] == pytest.approx(
        expected, rel=1e-10
    )


def test_the_variance_prior_firms_up_for_heavy_tails_but_not_for_unequal_sites():
    model, data = (
        HierarchicalLinear("y ~ 1", "treated", "site"),
        make_trial(size=4000, censor=False),
    )
    rng = np.random.default_rng(0)
    unequal = data.assign(y=20 * data["site"] + rng.normal(0, data["site"] * (1 + data["treated"])))
    problem = prepared(model, unequal)
    prior = variance_prior(problem.data)
    assert 2000 / (2000 + prior.r) == pytest.approx(1, rel=0.05)  # the say of a cell's own rows
    typical = problem.scaling.scale**2 * prior.ss / prior.r
    sd = np.arange(1, 9)
    np.testing.assert_allclose(typical, np.outer(sd, [1, 2]).ravel() ** 2, rtol=0.05)
    heavy = variance_prior(prepared(model, data.assign(y=rng.exponential(size=len(data)))).data)
    assert 2000 / (2000 + heavy.r) == pytest.approx(2 / (9 - 1), rel=0.15)  # a kurtosis of 9


@pytest.mark.parametrize("power", [1, 0.5])
def test_pointwise_log_likelihood_is_that_of_the_outcome_itself(power, monkeypatch):
    monkeypatch.setattr("riverside.models.checks.pointwise.BLOCK", 7)  # several blocks in each cell
    table = make_trial(3, sites=2, size=10, rows=4, persistence=0.5)
    model = tobit("y ~ quarter", person="id", power=power)
    trial, encoding = read_trial(table, model.roles)
    sd = 700**power
    beta = sd * np.random.default_rng(0).normal(0, 0.2, (2, 4))
    draws = SiteDraws(beta[None], np.full((1, 2, 2), sd), np.array([0.9]))
    ours = np.vstack(list(Pointwise(model, trial, draws)))[:, 0]
    raw = replace(model.prepare(trial, encoding).data, c=trial.c, y=trial.y**power)
    positive = np.where(trial.y > 0, trial.y, np.nan)
    slope = np.log(((positive * (1 + 1e-7)) ** power - positive**power) / (positive * 1e-7))
    expected = brute_force_people(raw, beta, np.log([sd, 0.9 * sd]))
    np.testing.assert_allclose(
        ours, expected + np.bincount(trial.person, np.nan_to_num(slope)), atol=1e-4
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(t=st.floats(-45, 120), k=st.sampled_from([0.0, 1.0, 4 / 3, 2.0, 3.0, 6.0]))
def test_expected_outcomes_match_quadrature(t, k):
    def integrand(x):
        return x**k * stats.norm.pdf(x - t)

    exact = integrate.quad(integrand, max(t - 12, 0), max(t, 0) + 12, epsabs=1e-13, epsrel=1e-11)[0]
    assert moment(k, np.array([t]))[0] == pytest.approx(exact, rel=1e-8, abs=1e-11)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(t=st.floats(-4, 50), cap=st.floats(0.05, 60), k=st.sampled_from([1.0, 10 / 9, 2.0, 6.0]))
def test_top_coded_outcomes_match_quadrature(t, cap, k):
    low, high = np.clip([t - 12, t + 12], 0, cap)
    below = integrate.quad(lambda x: x**k * stats.norm.pdf(x - t), low, high, epsabs=1e-13)[0]
    exact = below + cap**k * stats.norm.sf(cap - t)
    assert capped_moment(k, np.array([t]), np.array([cap]))[0] == pytest.approx(exact, rel=1e-4)


@pytest.mark.parametrize(("sd", "expanded"), [(0.005, True), (0.3, False)])
def test_mean_outcomes_are_expanded_only_where_that_is_accurate(sd, expanded):
    rng = np.random.default_rng(0)
    c, weight = np.column_stack([np.ones(300), rng.normal(size=(300, 2))]), rng.random(300)
    index = rng.normal([[-0.5, 0.3, 0.2], [-0.3, 0.3, 0.1]], sd, (500, 2, 3))
    t = index @ c.T
    exact = (t * stats.norm.cdf(t) + stats.norm.pdf(t)) @ weight / weight.sum()
    error = np.abs(moments.mean_over_rows(partial(moment, 1.0), c, weight, index) - exact).max()
    assert (error > 1e-10) == expanded
    assert error < 0.01 * exact.std(axis=0).min()


def test_a_few_rows_correct_an_expansion_that_fails():
    rng = np.random.default_rng(0)
    c, weight = np.column_stack([np.ones(6000), rng.normal(size=6000)]), np.ones(6000)
    index = rng.normal([0.3, 0.1], [0.12, 0.02], (500, 2, 2))
    exact = np.exp(index @ c.T).mean(axis=-1)
    errors = np.abs(moments.mean_over_rows(np.exp, c, weight, index) - exact)
    assert 1e-10 < errors.max() < 0.001 * exact.std(axis=0).min()  # the quadratic's is 0.08


def test_two_predictors_are_expanded_with_their_cross_term():
    rng = np.random.default_rng(0)
    c, weight = np.column_stack([np.ones(300), rng.normal(size=300)]), np.ones(300)
    first, second = rng.normal(0.3, 0.02, (2, 500, 2, 2))
    exact = (np.exp(first @ c.T) * stats.norm.cdf(second @ c.T)).mean(axis=-1)
    ours = moments.mean_over_rows(lambda a, t: np.exp(a) * moment(0, t), c, weight, first, second)
    assert 1e-10 < np.abs(ours - exact).max() < 0.01 * exact.std(axis=0).min()
