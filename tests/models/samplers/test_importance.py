"""The stand-in and its correction, against brute force and against the exact density."""

from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from arviz_stats.base import array_stats
from densities import RUN, posterior_of, prepared
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax
from trials import linear, make_trial, quick_fit, tobit

from riverside.models import Wishart
from riverside.models.samplers import importance
from riverside.models.samplers.density import Marginal
from riverside.models.samplers.stand_in import covering

FEW_EARN = make_trial(sites=1, size=40, baseline=np.array([-0.9]))
POOLED = tobit("y ~ 1", pooling="complete")


def by_grid():
    """The posterior mean and SD of the two coefficients and log sigma, summed on a grid."""
    problem = prepared(POOLED, FEW_EARN)
    data, axis = problem.data, np.linspace(-1, 1, 61)
    level, effect, log_sd = points = np.reshape(
        np.meshgrid(4 * axis, 4 * axis, 1.5 * axis), (3, -1)
    )
    z = (data.y[:, None] - level - data.cell[:, None] * effect) / np.exp(log_sd)
    rows = stats.norm.logcdf(z[data.censored]), stats.norm.logpdf(z[~data.censored]) - log_sd
    prior = -(level**2 + effect**2) / (2 * problem.prior.scales[0] ** 2)
    prior += stats.chi2.logpdf(0.5 * np.exp(-2 * log_sd), 2) - 2 * log_sd
    weight = softmax(np.vstack(rows).sum(axis=0) + prior)
    mean = points @ weight
    return mean, np.sqrt(points**2 @ weight - mean**2)


def shifted(posterior, sds):
    """Make the stand-in wrong, by so many of its own SDs in the first coefficient."""
    old = posterior.marginal
    h = old.stand_in.h.copy()
    h[0, 0] += sds * np.sqrt(old.stand_in.H[0, 0, 0])
    prior = prepared(POOLED, FEW_EARN).prior
    posterior.marginal = Marginal(
        old.stand_in._replace(h=h), old.target, prior, old.centre, old.basis
    )
    return posterior


@pytest.mark.parametrize(("sds", "reweighted"), [(0, True), (0.3, True), (3, False)])
def test_a_skewed_posterior_is_exact_however_wrong_the_stand_in(sds, reweighted):
    draws = shifted(posterior_of(POOLED, FEW_EARN), sds).sample(RUN)
    assert ("importance_weight" in draws.stats) == reweighted
    found = np.moveaxis(np.dstack([draws.beta[:, :, 0], draws.log_sd]), -1, 0)
    for values, mean, sd in zip(found, *by_grid(), strict=True):
        assert abs(values.mean() - mean) < 3.5 * az.mcse(values)
        assert abs(values.std() - sd) < 3.5 * az.mcse(values, method="sd")


@pytest.mark.parametrize(
    "model",
    [tobit("y ~ age + race", varying=["age"]), linear(prior=Wishart())],
    ids=["tobit", "linear"],
)
def test_reweighted_draws_agree_with_the_exact_density_at_small_sites(model):
    posterior, run = posterior_of(model, make_trial(sites=20, size=12)), replace(RUN, draws=500)
    both = posterior.reweighted(run), posterior.exact(run)
    for name in ("beta", "gamma", "shared", "log_sd"):
        one, other = (getattr(draws, name) for draws in both)
        if one.size:
            error = np.hypot(
                *(
                    x.std(axis=(0, 1)).ravel() / array_stats.ess(x, 0, 1).ravel() ** 0.5
                    for x in (one, other)
                )
            )
            assert np.abs((one - other).mean(axis=(0, 1)).ravel() / error).max() < 4


def test_the_marginal_is_the_gaussian_integral_over_gamma_and_beta():
    model, data = linear("y ~ 1"), make_trial(sites=4, share=[0.3, 0.4, 0.6, 0.7])
    marginal, prior = posterior_of(model, data).marginal, prepared(model, data).prior
    H, h, z = marginal.stand_in.H, marginal.stand_in.h, np.kron(marginal.fixed.z, np.eye(2))
    noise = np.einsum("jk,jmn->jmkn", np.eye(4), np.linalg.inv(H)).reshape(8, 8)
    flat = Marginal(
        marginal.stand_in._replace(H=0 * H, h=0 * h), marginal.target, prior, np.zeros(0), np.eye(0)
    )
    gaps = []
    for x in np.random.default_rng(0).normal(size=(3, 3)):
        ours = marginal(x)[0] - flat(x)[0]  # less Sigma's prior
        between = np.kron(np.eye(4), np.linalg.inv(marginal.precision))
        covariance = noise + between + z / prior.gamma_precision.ravel() @ z.T
        gaps.append(ours - stats.multivariate_normal(cov=covariance).logpdf(noise @ h.ravel()))
    assert np.ptp(gaps) < 1e-8


@settings(max_examples=30, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), sd=st.floats(0, 3), chains=st.integers(1, 4))
def test_resampling_keeps_chains_and_order_and_follows_the_weights(seed, sd, chains):
    rng = np.random.default_rng(seed)
    weight = rng.lognormal(0, sd, (chains, 50))
    picks = importance.resample(weight, rng)
    assert (picks // 50 == np.arange(chains)[:, None]).all() and (np.diff(picks) >= 0).all()
    copies = np.bincount(picks.ravel(), minlength=weight.size).reshape(weight.shape)
    assert (np.abs(copies - weight / weight.mean(axis=1, keepdims=True)) < 1 + 1e-9).all()


def test_ess_tells_the_real_error_of_resampled_draws():
    rng = np.random.default_rng(0)
    proposed = rng.standard_normal((400, 2, 500))
    runs = [x.ravel()[importance.resample(np.exp(0.7 * x), rng)] for x in proposed]  # N(0.7, 1)
    real = 1 / np.mean((np.mean(runs, axis=(1, 2)) - 0.7) ** 2)
    assert real < 500  # of 1,000 draws
    assert np.median(array_stats.ess(np.stack(runs))) == pytest.approx(real, rel=0.25)


@pytest.mark.parametrize("efficiency", [0.5, 1.1], ids=["reweighted", "exact"])
def test_a_seed_fixes_the_draws_on_any_number_of_threads(efficiency, monkeypatch):
    monkeypatch.setattr(importance, "MIN_EFFICIENCY", efficiency)
    run = {"draws": 300 if efficiency < 1 else 20, "tune": 30}
    one, two = (quick_fit(tobit(), make_trial(), n_jobs=jobs, **run) for jobs in (1, 2))
    assert ("importance_weight" in one.idata["sample_stats"]) == (efficiency < 1)
    assert one.posterior.equals(two.posterior)


@pytest.mark.parametrize("seed", range(3))
def test_the_long_tail_of_a_loosely_known_sd_is_not_missed(seed):
    data = make_trial(sites=2, size=30, rows=3, persistence=0.4)
    posterior = posterior_of(linear("y ~ 1", person="id", pooling="none"), data)
    run = replace(RUN, seed=seed)
    quick, exact = (np.exp(way(run).log_sd) for way in (posterior.sample, posterior.exact))
    assert (quick < 0.25).mean() == pytest.approx((exact < 0.25).mean(), abs=0.035)
    assert quick.std() == pytest.approx(exact.std(), rel=0.12)


def test_a_likelihood_that_overflows_in_a_tail_does_not_draw_the_stand_in_there():
    data = make_trial(sites=2, size=30, rows=3, persistence=0.4)
    posterior = posterior_of(linear("y ~ 1", person="id", pooling="none"), data)
    marginal, peak = covering(
        posterior.marginal, posterior.peak, lambda x: np.append(np.inf, np.zeros(len(x) - 1))
    )
    assert marginal.common(peak) == pytest.approx(
        posterior.marginal.common(posterior.peak), abs=0.05
    )
