"""The Gibbs sampler by Geweke's joint-distribution test, and against NUTS."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from scipy import stats
from trials import JTPA, designed, make_grouped, make_trial, quick_fit, tobit

from riverside.models import HierarchicalTobit, Wishart, cross_check
from riverside.models.inputs.scaling import Standardised
from riverside.models.samplers.gibbs.chains import gibbs_data, sweeps
from riverside.models.samplers.gibbs.state import Prior, State
from riverside.models.samplers.gibbs.variates import normal_below

J, M, LOWER = 3, 4, 0.2
PERSON = np.repeat(np.arange(9), [1, 2, 2, 1, 3, 1, 2, 1, 2])
CELL = np.array([0, 0, 1, 2, 3, 3, 4, 5, 5])[PERSON]
C = np.column_stack([np.ones(15), np.linspace(-1, 1, 15)[np.argsort(np.arange(15) % 4)]])
X = np.hstack([C, CELL[:, None] % 2 * C])
Z = np.array([[1, -1.0], [1, 0.2], [1, 0.8]])
PRIOR = Prior(
    12.0, np.diag([2.0, 1, 1, 1]), np.array([1.0, 2]), np.array([10.0, 12]), np.array([9.0, 6])
)


def from_prior(rng, z, people):
    precision = np.diag([3.0, 5, 5, 5])
    if z.size:
        precision = stats.wishart.rvs(PRIOR.rho, np.linalg.inv(PRIOR.k_inverse), random_state=rng)
    root = np.linalg.cholesky(np.linalg.inv(precision))
    q = z.shape[1]
    gamma = PRIOR.d_inverse[:q, None] ** -0.5 * rng.normal(size=(q, M)) @ root.T
    sigma, omega = np.sqrt(PRIOR.ss / rng.chisquare(PRIOR.r))
    beta, alpha = z @ gamma + rng.normal(size=(J, M)) @ root.T, rng.normal(0, omega, 9 * people)
    return State(beta, gamma, precision, sigma, people * (omega / sigma) ** 2, alpha)


def given_parameters(state, rng, z, people):
    mean = (X * state.beta[CELL // 2]).sum(axis=1) + (state.alpha[PERSON] if people else 0)
    y = np.maximum(mean + state.sigma * rng.normal(size=15), LOWER)
    data = Standardised.plain(C, (y, -1 * (y == LOWER)), CELL, J, PERSON if people else None)
    return gibbs_data(replace(data, z=z))


def features(state):
    values = [*state.beta[0], state.beta[2, 0], np.log(state.sigma), *state.alpha[:2]]
    if state.gamma.size:
        values += [
            *state.gamma[:, 0],
            state.gamma[1, 2],
            *state.precision[0, :2],
            state.precision[3, 3],
        ]
    values += [np.log(state.ratio)] if state.ratio else []
    return [*values, *np.square(values), state.beta[0, 0] * state.beta[1, 0]]


def geweke(prior, z, people, steps):
    """Alternating data and parameter draws must leave the prior unchanged. Returns z scores."""
    rng = np.random.default_rng(0)
    direct = np.array([features(from_prior(rng, z, people)) for _ in range(steps // 3)])
    state, chain = from_prior(rng, z, people), []
    for _ in range(steps):
        state = sweeps(given_parameters(state, rng, z, people), prior, state, rng, 1)
        chain.append(features(state))
    chain = np.array(chain)
    error = np.array([az.mcse(column[None]) for column in chain.T])
    error = np.hypot(error, direct.std(axis=0) / np.sqrt(len(direct)))
    return (chain.mean(axis=0) - direct.mean(axis=0)) / error


@pytest.mark.parametrize(
    ("z", "people"), [(Z, False), (Z, True), (Z[:, :0], False)], ids=["paper", "people", "separate"]
)
def test_geweke(z, people):
    prior = PRIOR._replace(d_inverse=PRIOR.d_inverse[: z.shape[1]])
    assert np.abs(geweke(prior, np.ascontiguousarray(z), people, 45_000)).max() < 3.7


def test_geweke_rejects_the_papers_degrees_of_freedom():
    as_printed = PRIOR._replace(rho=PRIOR.rho - M - Z.shape[1])  # J - M + rho
    assert np.abs(geweke(as_printed, Z, False, 3000)).max() > 10


@pytest.mark.parametrize("bound", [-30, -2, -0.41, 0, 2])
def test_truncated_normal(bound):
    rng = np.random.default_rng(0)
    draws = [normal_below(float(bound), rng) for _ in range(3000)]
    assert stats.kstest(draws, stats.truncnorm(-np.inf, bound).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    "options",
    [
        {"site_covariates": ["age"]},
        {"person": "id", "power": 0.5},
        {"pooling": "none"},
        {"pooling": "complete", "person": "id"},
    ],
    ids=["paper", "people", "separate", "pooled people"],
)
def test_agrees_with_nuts(options):
    data = make_trial(4, size=40, rows=4, persistence=0.6, share=np.linspace(0.4, 0.8, 8))
    data, model = (
        data.sample(frac=0.8, random_state=0),
        tobit(prior=Wishart(), independent=True, **options),
    )
    nuts, gibbs = (quick_fit(model, data, sampler=s, draws=1000) for s in ("nuts", "gibbs"))
    assert cross_check(nuts, gibbs).ok
    assert nuts.posterior.coords.equals(gibbs.posterior.coords)
    assert list(nuts.posterior) == list(gibbs.posterior)


@pytest.mark.parametrize("design", ["clusters of people", "whole sites"])
def test_agrees_with_nuts_on_clusters(design):
    data, stated = designed(design, censor=True)
    model = tobit(prior=Wishart(), **stated)
    nuts, gibbs = (quick_fit(model, data, sampler=s, draws=1000) for s in ("nuts", "gibbs"))
    result = cross_check(nuts, gibbs)
    assert result.ok
    assert "cluster_sd" in result.table.index.unique("variable")


def test_agrees_with_nuts_on_blocks_that_treat_one_share():
    data, model = make_grouped(blocks=3, censor=True), tobit(prior=Wishart(), blocks="block")
    nuts, gibbs = (quick_fit(model, data, sampler=s, draws=600) for s in ("nuts", "gibbs"))
    assert cross_check(nuts, gibbs).ok


@pytest.mark.parametrize("design", ["weights", "blocks"])
def test_rows_that_need_weighting_are_refused(design):
    data, stated = designed(design, censor=True)
    with pytest.raises(ValueError, match=r"cannot weight rows.*sampler='nuts'"):
        tobit(prior=Wishart(), **stated).fit(data, sampler="gibbs")


def test_agrees_with_nuts_on_jtpa(jtpa):
    model = HierarchicalTobit(JTPA, "assignmt", "site", site_covariates=["age"], prior=Wishart())
    nuts, gibbs = (quick_fit(model, jtpa, sampler=s, draws=600) for s in ("nuts", "gibbs"))
    assert cross_check(nuts, gibbs).ok


def test_cross_check_sees_a_different_prior():
    data = make_trial()
    loose, tight = (quick_fit(tobit(prior=Wishart(s)), data, sampler="gibbs") for s in (1, 4))
    result = cross_check(loose, tight)
    assert not result.ok
    assert "DIFFER" in repr(result)
