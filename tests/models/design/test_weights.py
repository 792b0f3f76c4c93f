"""The powers to which weights and blocks raise the rows' likelihoods."""

import numpy as np
import pytest
from trials import designed, linear, make_grouped

from riverside.models.design.experiment import experimental_estimate
from riverside.models.design.weights import likelihood_weights
from riverside.models.inputs.reading import read_trial


def powers(data, stated, credit_blocks=False):
    trial = read_trial(data, linear("y ~ 1", **stated).roles)[0]
    return data.iloc[trial.position].assign(power=likelihood_weights(trial, credit_blocks)), trial


@pytest.mark.parametrize("design", ["plain", "clusters of people", "pairs", "whole sites"])
def test_rows_count_once_where_nothing_needs_weighting(design):
    np.testing.assert_allclose(powers(*designed(design))[0]["power"], 1)


def test_each_cell_is_worth_its_effective_number_of_people():
    for _, cell in powers(*designed("weights"))[0].groupby(["site", "treated"]):
        assert cell["power"].sum() == pytest.approx(cell["w"].sum() ** 2 / (cell["w"] ** 2).sum())
        assert np.ptp(cell["power"] / cell["w"]) < 1e-12


@pytest.mark.parametrize("design", ["blocks", "one-arm blocks", "pairs"])
def test_weighted_means_that_ignore_the_blocks_give_the_blocked_estimate(design):
    data, trial = powers(*designed(design))
    cells = data.eval("total = power * y").groupby(["site", "treated"])[["total", "power"]].sum()
    means = (cells["total"] / cells["power"]).unstack()
    np.testing.assert_allclose(means[1] - means[0], experimental_estimate(trial).effect)


@pytest.mark.parametrize("design", ["paired clusters", "everything"])
def test_blocks_cannot_pass_for_an_effect_when_each_cluster_counts_once(design):
    data, stated = designed(design, sites=30)
    data["y"] = 100.0 * (data["block"] % 2) + 1e-3 * data["age"]  # so a room's rows are all alike
    rooms = powers(data, stated)[0].groupby(["site", "treated", "room"])[["power", "y"]].mean()
    cells = rooms.eval("total = power * y").groupby(["site", "treated"]).sum()
    means = (cells["total"] / cells["power"]).unstack()
    np.testing.assert_allclose(means[1], means[0], atol=1)


def test_pairs_are_credited_with_the_variance_that_they_explain():
    data, rng = make_grouped(blocks=3000, units=2), np.random.default_rng(0)
    data["y"] = rng.normal(0, np.sqrt(3), 12_000)[data["id"] // 2] + rng.normal(size=len(data))
    power = powers(data, {"blocks": "block"}, credit_blocks=True)[0]["power"]
    np.testing.assert_allclose(power, 3 + 1, rtol=0.15)
