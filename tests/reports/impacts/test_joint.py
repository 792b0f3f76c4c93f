"""Statements about several estimates at once, against brute force and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from riverside.models import CostBenefit
from riverside.reports.impacts.estimate import Estimate, Joint
from riverside.reports.impacts.joint import band, equality, holm, ratio, step_down
from riverside.reports.impacts.value import path_value


def joint_of(effects, covariance, freedom=np.inf):
    rows = np.linalg.cholesky(covariance)
    return Joint(
        [
            Estimate.of(effect, np.linalg.norm(row), freedom, sparse.csr_array(row[None]))
            for effect, row in zip(effects, rows, strict=True)
        ]
    )


def chained(count, rho):
    return rho ** np.abs(np.subtract.outer(range(count), range(count)))


@pytest.mark.parametrize("rho", [0.0, 0.5, 0.95])
def test_adjusted_p_values_and_the_band_match_brute_force(rho):
    z, covariance = np.array([0.3, 2.9, 2.1, -2.4, 1.0, -1.7]), chained(6, rho)
    null = np.abs(np.random.default_rng(0).multivariate_normal(0 * z, covariance, 400_000))
    order = np.argsort(-np.abs(z))
    steps = [(null[:, order[n:]].max(axis=1) >= abs(z[j])).mean() for n, j in enumerate(order)]
    joint = joint_of(z, covariance)
    np.testing.assert_allclose(step_down(joint)[order], np.maximum.accumulate(steps), rtol=0.04)
    np.testing.assert_allclose(
        band(joint)[:, 1] - z, np.quantile(null.max(axis=1), 0.95), rtol=0.01
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(z=st.lists(st.floats(-6, 6), min_size=1, max_size=8), rho=st.floats(-0.9, 0.99))
def test_adjusted_p_values_lie_between_the_plain_ones_and_holms(z, rho):
    joint = joint_of(z, chained(len(z), rho))
    plain, adjusted = joint.column("p_value"), step_down(joint)
    assert (plain - 1e-12 <= adjusted).all() and (adjusted <= holm(plain) + 1e-12).all()


def test_equality_of_separate_groups_is_welchs_anova():
    rng = np.random.default_rng(0)
    groups = [rng.normal(mean, sd, n) for mean, sd, n in [(0, 1, 9), (1, 3, 14), (0.5, 2, 30)]]
    estimates = [
        Estimate.of(x.mean(), stats.sem(x), len(x) - 1, sparse.csr_array(row[None]))
        for x, row in zip(groups, np.eye(3), strict=True)
    ]
    assert equality(Joint(estimates)) == pytest.approx(stats.f_oneway(*groups, equal_var=False)[1])
    two = stats.ttest_ind(*groups[:2], equal_var=False)[1]
    assert equality(Joint(estimates[:2])) == pytest.approx(two)


def test_a_ratios_interval_holds_every_value_that_is_not_rejected():
    covariance = np.array([[4.0, 0.05], [0.05, 0.01]])
    joint = joint_of([5.0, 0.3], covariance)
    found, grid = ratio(*joint.estimates, joint.correlation[0, 1]), np.linspace(-50, 150, 200_001)
    variance = covariance[0, 0] - 2 * grid * covariance[0, 1] + grid**2 * covariance[1, 1]
    kept = grid[np.abs(5 - 0.3 * grid) < stats.norm.ppf(0.975) * np.sqrt(variance)]
    assert [found["lower"], found["upper"]] == pytest.approx([kept[0], kept[-1]], abs=2e-3)
    weak = ratio(*joint_of([5.0, 0.1], covariance).estimates, 0.25)
    assert np.isnan(weak["effect"]) and weak["upper"] == np.inf


def test_the_paths_value_counts_early_losses_and_carries_the_last_year_on():
    path, costs = (
        joint_of([-100.0, 50, 80], np.eye(3)),
        CostBenefit(40, years=5, discount=0.05, decay=0.5),
    )
    flows = np.array([-100, 50, 80, 40, 20])
    found = path_value(costs, 1, path)
    assert found["npv"] == pytest.approx(flows @ 1.05 ** -np.arange(1, 6) - 40)
    assert flows @ (1 + found["irr"]) ** -np.arange(1.0, 6) == pytest.approx(40)
