"""Small simulated trials with known effects, and quick fits of them."""

import warnings

import numpy as np
import pandas as pd
from scipy.stats import norm

from riverside.models import FitWarning, HierarchicalLinear, HierarchicalTobit

JTPA = "earnings ~ male + age + prevearn + married + hsorged + black + hispanic + wkless13"


def make_trial(
    seed=0, sites=8, size=80, rows=1, persistence=0.0, baseline=None, share=0.5, censor=True
):
    """A Tobit trial in dollars. ``truth`` is each row's effect on its expected outcome."""
    rng = np.random.default_rng(seed)
    sizes, shares = np.broadcast_to(size, sites), np.broadcast_to(share, sites)
    site = np.repeat(np.arange(sites), sizes)
    baseline = rng.normal(0, 0.3, sites) if baseline is None else baseline
    treated = [rng.permutation(n) < round(n * p) for n, p in zip(sizes, shares, strict=True)]
    people = pd.DataFrame(
        {
            "id": np.arange(len(site)),
            "site": site + 1,
            "county": np.array(list("ABCD"))[site % 4],
            "treated": np.concatenate(treated).astype(int),
            "age": 35 + 8 * (rng.normal(0, 0.3, sites)[site] + rng.normal(size=len(site))),
            "race": rng.choice(["a", "b", "c"], len(site)),
        }
    )
    lasting = np.sqrt(persistence) * rng.normal(size=len(site))
    control = baseline[site] + rng.normal(0.3, 0.1, sites)[site] * (people["age"] - 35) / 8
    people["mu0"], people["mu1"] = control, control + rng.normal(0.3, 0.15, sites)[site]
    data = people.merge(pd.DataFrame({"quarter": np.arange(rows)}), how="cross")
    mu0, mu1 = data.pop("mu0"), data.pop("mu1")
    error = np.repeat(lasting, rows) + np.sqrt(1 - persistence) * rng.normal(size=len(data))
    latent = np.where(data["treated"] == 1, mu1, mu0) + error
    data["y"] = 1000 * (np.maximum(latent, 0) if censor else latent)
    data["truth"] = 1000 * (_expected(mu1, censor) - _expected(mu0, censor))
    return data


def make_grouped(seed=0, sites=4, blocks=1, units=24, size=1, rows=1, share=0.5, censor=False):
    """A trial that assigns each ``room`` by a lottery within its ``block``, with weights ``w``.

    A site has ``blocks`` blocks of ``units`` rooms, which treat a ``share`` that may differ by
    block. Rooms hold 1 to ``size`` people, who have 1 to ``rows`` rows. Later blocks have higher
    baselines, and people with larger weights gain more. ``truth`` is as in `make_trial`.
    """
    rng = np.random.default_rng(seed)
    shares = np.tile(np.broadcast_to(share, blocks), sites)
    treated = np.concatenate([rng.permutation(units) < round(units * p) for p in shares])
    of_person = np.repeat(np.arange(len(treated)), rng.integers(1, size + 1, len(treated)))
    person = np.repeat(np.arange(len(of_person)), rng.integers(1, rows + 1, len(of_person)))
    room = of_person[person]
    site, block = np.divmod(room // units, blocks)

    def shared(group, sd):
        return rng.normal(0, sd, group.max() + 1)[group]

    age, log_weight = shared(person, 1), shared(person, 0.5)
    mu0 = shared(site, 0.3) + block / blocks + 0.4 * age
    mu1 = mu0 + 0.3 + shared(site, 0.1) + 0.1 * age + 0.4 * log_weight
    error = shared(room, 0.48) + shared(person, 0.36) + rng.normal(0, 0.8, len(room))  # SD 1
    latent = np.where(treated[room], mu1, mu0) + error
    columns = {"site": site + 1, "block": block, "room": room, "id": person}
    return pd.DataFrame(columns).assign(
        treated=treated[room].astype(int),
        age=35 + 8 * age,
        w=np.exp(log_weight),
        y=1000 * (np.maximum(latent, 0) if censor else latent),
        truth=1000 * (_expected(mu1, censor) - _expected(mu0, censor)),
    )


def _expected(mu, censor):
    return mu * norm.cdf(mu) + norm.pdf(mu) if censor else mu


def linear(formula="y ~ age", **settings):
    return HierarchicalLinear(formula, "treated", "site", **settings)


def tobit(formula="y ~ age", **settings):
    return HierarchicalTobit(formula, "treated", "site", **settings)


def quick_fit(model, data, **options):
    """A short run, which may warn that it is short."""
    run = {"draws": 300, "tune": 200, "chains": 2, "random_state": 0, "n_jobs": 1}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        return model.fit(data, **run | options)


# For each design: how `make_grouped` draws it, and what the model is told.
UNEQUAL = {"blocks": 3, "share": [0.25, 0.5, 0.75]}
DESIGNS = {
    "plain": ({"units": 60}, {}),
    "weights": ({"units": 60}, {"weights": "w"}),
    "clusters": ({"size": 9}, {"cluster": "room"}),
    "clusters of people": ({"size": 4, "rows": 3}, {"cluster": "room", "person": "id"}),
    "blocks": (UNEQUAL, {"blocks": "block"}),
    "pairs": ({"blocks": 40, "units": 2}, {"blocks": "block"}),
    "paired clusters": (
        {"blocks": 15, "units": 2, "size": 7},
        {"blocks": "block", "cluster": "room"},
    ),
    "one-arm blocks": ({"blocks": 4, "share": [0, 0.25, 0.5, 1]}, {"blocks": "block"}),
    "whole sites": ({"sites": 1, "units": 30, "size": 25}, {"cluster": "site"}),
    "everything": (
        {"blocks": 4, "share": [0.25, 0.5, 0.75, 1], "units": 12, "size": 3, "rows": 2},
        {"cluster": "room", "person": "id", "blocks": "block", "weights": "w"},
    ),
}


def designed(name, **changes):
    """A trial of one of the `DESIGNS`, and the arguments that state it."""
    shape, stated = DESIGNS[name]
    data = make_grouped(**shape | changes)
    return data.assign(site=data["room"]) if name == "whole sites" else data, stated
