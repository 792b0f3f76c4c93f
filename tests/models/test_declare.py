"""Every declared PyMC model against the density that NUTS samples."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from densities import differences, parameters, prepared, whitened
from families import Counts, Heavy, outcome_for
from pytensor.graph import vectorize_graph
from scipy.special import logsumexp
from scipy.stats import invgamma, norm
from trials import designed, linear, make_grouped, make_trial, quick_fit, tobit

from riverside.models import (
    LKJ,
    HierarchicalLinear,
    HierarchicalProbit,
    HierarchicalTobit,
    HierarchicalTwoPart,
    Wishart,
)
from riverside.models.effects.free import free_coefficients
from riverside.models.effects.posterior import DIMS
from riverside.models.samplers.sampling import Draws
from riverside.models.variances import variance_prior

INTERCEPTS, LOG_PRECISIONS = np.linspace(-9, 9, 181), np.linspace(-4, 4, 101)


def pymc_values(model, problem, density, x):
    """The free variables of the declared model that x stands for, as a fit works them out."""
    p, labels = parameters(density, x), {"site": range(len(problem.scaling.site_scale))}
    draws = Draws(**{name: values[None, None] for name, values in p.items()})
    labels |= {dim: range(p["beta"].shape[1]) for dim in (*DIMS["Sigma"], "term", "gamma_term")}
    labels |= {"site_term": range(len(p["gamma"])), "shared_term": range(len(p["shared"]))}
    posterior = model.labelled(problem, draws, labels | {"arm": range(2)}, 0)
    q = len(p["gamma"]) - len(problem.scaling.derived)
    covariates = (problem.data.z[:, :q] @ np.linalg.inv(problem.scaling.z_map[:q, :q]))[:, 1:]
    found = free_coefficients(
        posterior, problem.scaling, covariates, model.prior, model.pooling, [""]
    )
    found |= model.free_sds(posterior, problem.scaling.scale)
    return {name: values[0, 0] for name, values in found.items() if "by_cell" not in name}


def coordinates(values):
    free = {"precision_std": np.tril_indices(4)}
    return np.concatenate([np.ravel(np.asarray(v)[free.get(k, ...)]) for k, v in values.items()])


def declared_logp(model, person, cell, weight, centre):
    """The model's log density without PyMC's transforms. The units' intercepts and the precisions
    of cells, which NUTS never sees, are summed out on grids. ``centre`` is the precisions' log."""
    hidden = {"person_draws", "cluster_draws", "precision_by_cell_std"} & set(model.named_vars)
    intercepts = next((name for name in hidden if name.endswith("_draws")), None)
    kept = [rv for rv in model.free_RVs if rv.name not in hidden]
    inputs = {rv.name: model.rvs_to_values[rv] for rv in model.free_RVs}
    rows = model.logp([model["y"]], sum=False)[0]
    # The model weights its rows in one sum, and they are needed by cell. So the weights are applied
    # here, and whatever the model's own sum differs by is added to the rest.
    rest = model.logp(kept, jacobian=False)
    if model.potentials:
        rest += model.potentiallogp - (weight - 1) @ rows
        rows *= weight
    if intercepts:
        draws = inputs.pop(intercepts)
        grid = np.tile(INTERCEPTS[:, None], person.max() + 1)
        rows = vectorize_graph(rows, {draws: pt.as_tensor(grid)})
    outputs = [rest, rows]
    if "precision_by_cell_std" in hidden:
        outputs += model.logp([model["precision_by_cell_std"]], sum=False)
    parts = pytensor.function(
        list(inputs.values()), outputs, mode="FAST_COMPILE", on_unused_input="ignore"
    )

    def by_cell(rows):
        if not intercepts:
            return np.bincount(cell, rows)
        people = rows @ np.eye(person.max() + 1)[person] + norm.logpdf(INTERCEPTS[:, None])
        return np.bincount(cell[np.unique(person, return_index=True)[1]], logsumexp(people, 0))

    def transformed(rv, value):
        if (transform := model.rvs_to_transforms[rv]) is None:
            return value
        return transform.forward(pt.as_tensor(value), *rv.owner.inputs).eval(mode="FAST_COMPILE")

    def at(values):
        point = {rv.name: transformed(rv, values[rv.name]) for rv in kept}
        if "precision_by_cell_std" not in hidden:
            prior, rows = parts(*(point[name] for name in inputs))
            return prior + by_cell(rows).sum()
        cells = []
        for log_precision in LOG_PRECISIONS:
            point["precision_by_cell_std"] = centre + log_precision
            prior, rows, own = parts(*(point[name] for name in inputs))
            cells.append(own.ravel() + by_cell(rows))
        return prior + logsumexp(cells, axis=0).sum()

    return at


def disagreement(model, data):
    """How far the two log densities are from being equal up to a constant."""
    (density, peak), problem = whitened(model, data), prepared(model, data)
    built, prior = model.build(data), variance_prior(problem.data)
    trial = model.read(data)[1]
    weight = model.likelihood_weights(trial)[np.argsort(trial.position)]
    data = data[weight > 0]  # blocks with one arm are not declared
    cell = data["treated"] + (0 if model.pooling == "complete" else 2 * (data["site"] - 1))
    unit, centre = data[model.roles.unit or "id"], np.log(prior.r / prior.ss).reshape(-1, 2)
    logp = declared_logp(built, unit.to_numpy(), cell.to_numpy(), weight[weight > 0], centre)

    def values(x):
        return pymc_values(model, problem, density, x)

    gaps = []
    for seed in range(4):
        x = peak + np.random.default_rng(seed).normal(0, 0.5, len(peak))
        jacobian = differences(lambda at: coordinates(values(at)), x)
        gaps.append(density(x)[0] - logp(values(x)) - np.linalg.slogdet(jacobian)[1])
    return np.ptp(gaps)


CASES = {
    "lkj": {"prior": LKJ(eta=1.5), "site_covariates": ["age"]},
    "wishart": {"prior": Wishart(smoothing=3, df=4), "site_covariates": ["age"]},
    "none": {"pooling": "none"},
    "complete": {"pooling": "complete"},
    "people": {"person": "id"},
    "shared": {"varying": ["age"], "site_covariates": ["age"]},
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("family", [HierarchicalTobit, HierarchicalLinear])
def test_posterior_is_the_declared_model_under_a_change_of_variables(family, case):
    people, shares = case == "people", np.linspace(0.3, 0.7, 9)
    data = make_trial(0, 9, 10 if people else 30, 1 + 2 * people, 0.4 * people, share=shares)
    root = {"power": 0.5} if (family, case) == (HierarchicalTobit, "lkj") else {}
    formula = "y ~ race + age" if case == "shared" else "y ~ age"
    model = family(formula, "treated", "site", **CASES[case], **root)
    # The Tobit's own quadrature is good to 1e-4 for each of 90 people.
    assert disagreement(model, data) < (90e-4 if people and model.floor == 0 else 1e-5)


@pytest.mark.parametrize(
    ("family", "stated"),
    [
        (tobit, {"weights": "w"}),
        (linear, {"weights": "w", "blocks": "block"}),
        (tobit, {"blocks": "block", "pooling": "none"}),
        (tobit, {"weights": "w", "pooling": "complete"}),
        (linear, {"blocks": "block", "pooling": "complete"}),
    ],
    ids=lambda value: " ".join(value.values()) if isinstance(value, dict) else value.__name__,
)
def test_weights_and_blocks_are_declared_as_they_are_sampled(family, stated):
    data = make_grouped(sites=3, blocks=3, units=12, share=[0.25, 0.6, 1], censor=True)
    assert disagreement(family(**stated), data.sample(frac=1, random_state=0)) < 1e-5


@pytest.mark.parametrize("family", [tobit, linear])
def test_clusters_are_declared_as_they_are_sampled(family):
    data = make_grouped(sites=3, units=10, size=3, rows=2, censor=True)
    gap = disagreement(family(cluster="room", person="id"), data)
    assert gap < (30e-4 if family is tobit else 1e-5)  # 30 rooms


@pytest.mark.parametrize("prior", [LKJ(), Wishart()], ids=["lkj", "wishart"])
def test_sites_of_very_different_scale_are_declared_as_they_are_sampled(prior):
    data = make_trial(sites=5, size=60, censor=False)
    data["y"] *= np.array([0.02, 0.3, 1, 1, 2])[data["site"] - 1]
    scale = prepared(linear(prior=prior), data).data.site_scale
    assert scale.max() > 2 * scale.min()  # or this would test nothing new
    assert disagreement(linear(prior=prior), data) < 1e-5


@pytest.mark.parametrize(
    ("family", "stated"),
    [
        (HierarchicalTobit, {"upper": 900}),
        (HierarchicalTobit, {"upper": 900, "power": 0.5, "weights": "w"}),
        (HierarchicalTobit, {"upper": 900, "cluster": "room"}),
        (HierarchicalProbit, {}),
        (HierarchicalProbit, {"weights": "w", "varying": []}),
        (HierarchicalProbit, {"cluster": "room"}),
        (Counts, {"weights": "w"}),
        (Heavy, {"prior": Wishart()}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, dict) else value.__name__,
)
def test_other_families_are_declared_as_they_are_sampled(family, stated):
    model = family("y ~ age", "treated", "site", **stated)
    data = make_grouped(sites=3, units=10, size=3 if model.cluster else 1, censor=True)
    assert disagreement(model, outcome_for(model, data)) < (30e-4 if model.cluster else 1e-5)


@pytest.mark.parametrize(
    "stated",
    [{"varying": []}, {"weights": "w", "prior": Wishart()}, {"cluster": "room", "pooling": "none"}],
    ids=" ".join,
)
def test_the_two_part_model_is_declared_as_its_parts_are_sampled(stated):
    """Each part's hierarchy is the one tested above, so this takes the likelihood alone."""
    model = HierarchicalTwoPart("y ~ age", "treated", "site", **stated)
    data = make_grouped(sites=2, units=16, size=4 if model.cluster else 1, censor=True)
    fit, built, problem = (
        quick_fit(model, data, draws=4, tune=30),
        model.build(data),
        prepared(model, data),
    )
    rooms, gaps = data["room"].max() + 1, []
    inputs = built.free_RVs
    rows = pm.logp(built["y"], data["y"].to_numpy(), warn_rvs=False)
    function = pytensor.function(
        inputs, [rows, *built.potentials], mode="FAST_COMPILE", on_unused_input="ignore"
    )
    for draw in range(4):
        point = {k: v.to_numpy() for k, v in fit.posterior.isel(chain=0, draw=draw).items()}

        def declared(point=point, **more):
            return function(*({**point, **more}[rv.name] for rv in inputs))

        if model.cluster:  # the parts' intercepts are independent, so each has a grid of its own

            def by_room(factor, intercept, declared=declared):
                each = {"cluster_draws": factor, "rate_cluster_draws": intercept}
                rows = declared(**{name: np.full(rooms, float(x)) for name, x in each.items()})[0]
                return np.bincount(data["room"], rows)

            phi, logs, grid = point["cluster_sd"] ** -2, np.linspace(-7, 7, 57), INTERCEPTS[::3]
            factors = np.exp(logs * min(point["cluster_sd"], 1))
            prior = invgamma.logpdf(factors, phi + 1, scale=phi) + np.log(factors)
            amount = [
                by_room(a, 0) + p for a, p in zip(factors, prior - logsumexp(prior), strict=True)
            ]
            rate = [by_room(1, a) + norm.logpdf(a) for a in grid]
            theirs = (logsumexp(amount, 0) + logsumexp(rate, 0) - by_room(1, 0)).sum()
        else:
            theirs = sum(np.sum(each) for each in declared())
        ours, site = 0.0, [fit.site_draws.at(j) for j in range(2)]
        for i, (part, own) in enumerate(zip(model.part_models, problem.parts, strict=True)):
            coefficients = np.concatenate(
                [s.coefficients[draw, :, 2 * i : 2 * i + 2] for s in site]
            )
            coefficients = coefficients @ np.linalg.inv(own.scaling.c_map).T - [
                own.scaling.centre,
                0,
            ]
            v = np.column_stack([-coefficients, np.ones(4)])[..., None]
            names = [["sigma", "cluster_sd"], ["rate_cluster_sd"]][i]
            log_sd = np.log([point[name] for name in names if name in point]).reshape(-1, 1)
            ours += part.likelihood(own)(v, log_sd)[0].sum()
        gaps.append(ours - theirs)
    assert np.ptp(gaps) < (32e-4 if model.cluster else 1e-6)


def test_weighted_clusters_cannot_be_declared():
    data, stated = designed("everything")
    with pytest.raises(ValueError, match="PyMC cannot declare"):
        linear(**stated).build(data)
