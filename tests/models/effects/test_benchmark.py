"""Site effects that add up to the experimental estimate, on sites of any scale."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from trials import designed, linear, make_trial, quick_fit, tobit

from riverside.models import fit_chosen
from riverside.models.design.experiment import Average
from riverside.models.effects.benchmark import benchmark_shift

pytestmark = pytest.mark.filterwarnings("ignore::riverside.models.FitWarning")
RUN = {"draws": 300, "tune": 150, "chains": 2, "random_state": 0, "n_jobs": 1}


def skewed():
    """A long tail, with weights that differ by site too."""
    data = make_trial(sites=12, size=np.arange(20, 80, 5), share=np.linspace(0.3, 0.7, 12))
    rng = np.random.default_rng(0)
    y = (1 + data["treated"]) * rng.lognormal(5, 1.8, len(data))
    return data.assign(y=y * (data["y"] > 0), w=data["site"] * rng.uniform(1, 3, len(data)))


def by_hand(data, weights):
    """Each site's share of the population, and the average of their differences in means."""
    data = data.assign(w=data[weights] if weights else 1).eval("total = w * y")
    cells = data.groupby(["site", "treated"])[["total", "w"]].sum()
    means = (cells["total"] / cells["w"]).unstack()
    share = data.groupby("site")["w"].sum() / data["w"].sum()
    return share, share @ (means[1] - means[0])


def assert_adds_up(fit, share, expected):
    average, sites = fit.average_effect(), fit.site_effects()
    assert [average["effect"], share @ sites["effect"]] == pytest.approx([expected] * 2)
    np.testing.assert_allclose(sites["effect"], sites["treated"] - sites["control"])
    ends = average[["lower", "upper"]].astype(float)
    np.testing.assert_allclose(ends, fit.experiment.interval(), atol=0.03 * average["sd"])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("pooling", ["partial", "complete", "none"])
def test_the_linear_models_sites_add_up_to_the_difference_in_means(pooling, weights):
    data = skewed()
    fit = quick_fit(linear("y ~ 1", pooling=pooling, weights=weights), data)
    assert_adds_up(fit, *by_hand(data, weights))
    if weights:
        np.testing.assert_allclose(fit.site_effects()["share"], by_hand(data, weights)[0])


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", ["HierarchicalTobit", "HierarchicalLinear"])
def test_so_do_those_of_whichever_model_is_chosen(kind, weights):
    data = skewed() if kind == "HierarchicalLinear" else make_trial(1, size=300)
    data["w"] = data["site"] + data["id"] % 3
    fit, choice = fit_chosen(tobit("y ~ 1", weights=weights), data, **RUN)
    assert type(choice.model).__name__ == kind
    assert fit.model == choice.model
    assert_adds_up(fit, *by_hand(data, weights))


def test_a_plain_tobit_keeps_its_own_answer():
    data = skewed()
    own, moved = (quick_fit(tobit("y ~ 1", benchmark=b), data) for b in (False, True))
    assert_adds_up(moved, *by_hand(data, None))
    assert own.posterior["beta"].equals(moved.posterior["beta"])
    t = own.posterior["beta"].cumsum("term") / own.posterior["sigma"]
    means = own.posterior["sigma"] * (t * stats.norm.cdf(t) + stats.norm.pdf(t))
    expected = means.diff("term").mean(["chain", "draw", "term"])
    np.testing.assert_allclose(own.site_effects()["effect"], expected, rtol=1e-6)
    assert own.average_effect()["effect"] != pytest.approx(own.experiment.effect, rel=0.02)


def test_later_questions_keep_the_benchmark():
    fit = quick_fit(tobit("y ~ 1", benchmark=True), skewed())
    plain, noisy = fit.average_effect(), fit.average_effect(noise=True)
    assert noisy["effect"] == pytest.approx(plain["effect"], abs=0.15 * noisy["sd"])
    np.testing.assert_allclose(fit.move_people(3)["effect"], fit.site_effects()["effect"])
    assert fit.next_site()["effect"] == pytest.approx(plain["effect"], abs=plain["sd"])


def test_the_average_adds_up_over_people_in_blocks_with_one_arm_too():
    data, stated = designed("everything")
    fit = quick_fit(linear(**stated), data)
    people = data.query("block < 3").drop_duplicates("id").groupby("site")["w"].sum()
    average = np.average(fit.site_effects()["effect"], weights=people)
    assert average == pytest.approx(fit.experiment.effect)


def test_precise_sites_move_less_and_draws_keep_their_order():
    sd = np.array([0.1, 4, 8])
    means = np.random.default_rng(0).normal(0, sd[:, None], (2000, 3, 2))
    shift = benchmark_shift(means, np.array([2, 1, 1]), Average(10, 1, 7), 50)
    before, after = (np.diff(x)[..., 0] @ [0.5, 0.25, 0.25] for x in (means, means + shift))
    assert stats.kstest(after, stats.t(7, 10, 1).cdf).statistic < 1e-3
    np.testing.assert_array_equal(before.argsort(), after.argsort())
    assert (means + shift)[..., 0].mean(axis=0) @ [0.5, 0.25, 0.25] == pytest.approx(50)
    moved = np.diff(shift)[..., 0].mean(axis=0)
    np.testing.assert_allclose(moved / moved[1], sd / sd[1], rtol=0.1)


@pytest.fixture(scope="module")
def tiny():
    """Site 1's outcome has an SD of about 3, where the others' have SDs from 300 to 2,000."""
    data = make_trial(sites=7, size=400, censor=False)
    scale = np.array([0.003, 0.3, 0.5, 1, 1, 1.5, 2])[data["site"] - 1]
    return data.assign(y=scale * data["y"], truth=scale * data["truth"])


def test_a_site_of_tiny_scale_is_recovered(tiny):
    fit = quick_fit(linear(), tiny, draws=1000)
    sites, truth = fit.site_effects(), tiny.groupby("site")["truth"].mean()
    assert ((sites["effect"] - truth).abs() < 3 * sites["sd"]).all()
    assert sites.loc[1, "sd"] == pytest.approx(sites.loc[1, "experimental_se"], rel=0.25)
    assert fit.check().ok


@pytest.mark.parametrize("miss", ["far off", "far too unsure"])
def test_the_check_fails_a_fit_that_misses_such_a_site(tiny, miss):
    fit = quick_fit(linear(), tiny, draws=200)
    posterior = fit.posterior.copy(deep=True)
    effect = posterior["site_effect"].to_numpy()[..., 0]
    effect += 15 if miss == "far off" else 70 * (effect - effect.mean())
    idata = fit.idata.copy()
    idata["posterior"] = posterior
    check = replace(fit, idata=idata).check()
    assert fit.effect_checks["verdict"].iloc[1] == "agrees"
    assert check.table.loc[("effect", 1, "both"), "verdict"] == "fails"
    assert not check.ok


def test_the_check_fails_a_tobit_whose_one_sigma_cannot_suit_such_a_site(tiny):
    fit = quick_fit(tobit(), tiny.assign(y=tiny["y"].clip(0)))
    assert fit.effect_checks.loc[("effect", 1, "both"), "verdict"] == "fails"
