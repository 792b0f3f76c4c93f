"""Every declared PyMC model against the density that NUTS samples."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from densities import differences, parameters, prepared, whitened
from pytensor.graph import vectorize_graph
from scipy.special import logsumexp
from scipy.stats import norm
from trials import designed, linear, make_grouped, make_trial, tobit

from riverside.models import LKJ, HierarchicalLinear, HierarchicalTobit, Wishart
from riverside.models.variances import variance_prior

INTERCEPTS, LOG_PRECISIONS = np.linspace(-9, 9, 181), np.linspace(-4, 4, 101)


def pymc_values(problem, density, x, scales):
    """The free variables of the declared model that x stands for."""
    p, kind = parameters(density, x), problem.prior.kind
    values = {
        f"{n}_precision_std": v for n, v in zip(scales, np.exp(-2 * p["log_sd"]), strict=True)
    }
    if len(p["shared"]):
        values["shared_std"] = p["shared"]
    if kind == "fixed":
        return values | {"beta_std": p["beta"]}
    if kind == "lkj":
        L = np.linalg.cholesky(np.linalg.inv(p["precision"]))
        tau = np.linalg.norm(L, axis=1)
        values |= {"tau_std": tau, "correlation_root": L / tau[:, None], "gamma_std": p["gamma"]}
    else:
        L = np.linalg.inv(np.linalg.cholesky(p["precision"])).T
        draws = problem.prior.d_inverse[:, None] ** 0.5 * np.linalg.solve(L, p["gamma"].T).T
        values |= {"precision_std": p["precision"], "gamma_draws": draws}
    offsets = p["beta"] - problem.data.scaled_z @ p["gamma"]  # both in units of the site's scale
    return values | {"site_draws": np.linalg.solve(L, offsets.T).T}


def coordinates(values):
    free = {"correlation_root": np.tril_indices(4, -1), "precision_std": np.tril_indices(4)}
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
    units = model.roles.unit is not None
    scales = ["ratio"] if units else []
    if model.floor == 0:
        scales = ["sigma", f"{model.unit_kind}_sd"] if units else ["sigma"]
    (density, peak), problem = whitened(model, data), prepared(model, data)
    built, prior = model.build(data), variance_prior(problem.data)
    trial = model.read(data)[1]
    weight = model.likelihood_weights(trial)[np.argsort(trial.position)]
    data = data[weight > 0]  # blocks with one arm are not declared
    cell = data["treated"] + (0 if model.pooling == "complete" else 2 * (data["site"] - 1))
    unit, centre = data[model.roles.unit or "id"], np.log(prior.r / prior.ss).reshape(-1, 2)
    logp = declared_logp(built, unit.to_numpy(), cell.to_numpy(), weight[weight > 0], centre)

    def values(x):
        return pymc_values(problem, density, x, scales)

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


def test_weighted_clusters_cannot_be_declared():
    data, stated = designed("everything")
    with pytest.raises(ValueError, match="PyMC cannot declare"):
        linear(**stated).build(data)
