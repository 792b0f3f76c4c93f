"""Weighted likelihoods and their gradients, against brute force."""

from dataclasses import replace

import numpy as np
import pytest
from densities import at_one_point, differences, prepared
from scipy import special, stats
from trials import linear, make_grouped, tobit

from riverside.models.kernels.likelihood import LinearLikelihood, TobitLikelihood
from riverside.models.kernels.panel import PanelTobitLikelihood
from riverside.models.variances import variance_prior

TABLE = make_grouped(sites=2, units=20, size=3, rows=2, censor=True)
TABLE["age"] = (TABLE["age"] / 15).round()  # so that neighbouring zeros are merged
POINT = np.random.default_rng(0).normal(0, 0.3, 10)  # two sites' beta, and then the log SDs


def residuals(data, beta):
    site, treated = np.divmod(data.cell, 2)
    x = np.hstack([data.c, (treated - data.site_share[site])[:, None] * data.c])
    return data.y - data.site_scale[site] * (x * beta[site]).sum(axis=1)


def log_densities(data, residual, sigma):
    z = residual / sigma
    return np.where(data.censored, special.log_ndtr(z), stats.norm.logpdf(z) - np.log(sigma))


def split_weights(data):
    """Each unit's mean weight, and a matrix that sums its rows by their weights relative to it."""
    member = np.eye(data.unit.max() + 1)[data.unit]
    of_unit = data.weight @ member / member.sum(axis=0)
    return of_unit, data.weight[:, None] * member / of_unit


def assert_same(kind, data, exact, tolerance):
    likelihood, point = at_one_point(kind, data), POINT[: 8 + len(kind(data).priors)]

    def brute_force(at):
        return exact(at[:8].reshape(2, 4), at[8:])

    value, *slopes = likelihood(point[:8].reshape(2, 4), point[8:])
    assert value == pytest.approx(brute_force(point), abs=tolerance)
    slope = differences(brute_force, point)
    np.testing.assert_allclose(np.append(*slopes), slope, atol=10 * tolerance)


def test_tobit():
    data = prepared(tobit(weights="w"), TABLE).data

    def exact(beta, log_sd):
        return data.weight @ log_densities(data, residuals(data, beta), np.exp(log_sd[0]))

    assert_same(TobitLikelihood, data, exact, 1e-7)


def exact_panel(data, beta, log_sd):
    (of_unit, within), (sigma, omega) = split_weights(data), np.exp(log_sd)
    alpha = omega * np.linspace(-7, 7, 351)[:, None]
    units = log_densities(data, residuals(data, beta) - alpha, sigma) @ within
    prior = stats.norm.logpdf(alpha, 0, omega) + np.log(alpha[1] - alpha[0])
    return of_unit @ special.logsumexp(units + prior, axis=0)


def test_tobit_with_clusters():
    data = prepared(tobit(weights="w", cluster="room"), TABLE).data
    # The quadrature is good to 1e-4 for each of 40 rooms.
    assert_same(PanelTobitLikelihood, data, lambda *at: exact_panel(data, *at), 40e-4)


def test_tobit_with_clusters_as_large_as_sites():
    table = make_grouped(sites=2, units=4, size=300, censor=True)
    table["y"] *= table["room"] > 0  # and one in which nobody earns
    data = prepared(tobit(weights="w", cluster="room"), table).data
    assert_same(PanelTobitLikelihood, data, lambda *at: exact_panel(data, *at), 8e-3)


@pytest.mark.parametrize("cluster", [None, "room"])
def test_linear(cluster):
    data = prepared(linear(weights="w", cluster=cluster), TABLE).data
    data = replace(data, site_scale=np.array([0.4, 1.5]), site_share=np.array([0.3, 0.6]))
    prior, log_precision = variance_prior(data), np.linspace(-4, 4, 161)[:, None]

    def exact(beta, log_sd):
        residual, ratio = residuals(data, beta), np.exp(2 * log_sd).sum()
        variance = np.exp(-log_precision) / (1 + ratio)
        rows = stats.norm.logpdf(residual, 0, np.sqrt(variance))
        cells = (data.weight * rows) @ np.eye(4)[data.cell]
        if cluster:  # log E exp(a b - a^2 n / 2), for an intercept a in units of sigma
            of_unit, within = split_weights(data)
            b, n = residual @ within / np.sqrt(variance), within.sum(axis=0)
            gain = (b**2 / (n + 1 / ratio) - np.log1p(n * ratio)) / 2
            cells += (of_unit * gain) @ np.eye(4)[data.cell[within.argmax(axis=0)]]
        cells += stats.chi2.logpdf(np.exp(log_precision), prior.r, scale=1 / prior.ss)
        return special.logsumexp(cells + log_precision + np.log(0.05), axis=0).sum()

    assert_same(LinearLikelihood, data, exact, 1e-7)
