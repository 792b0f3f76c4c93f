"""Small simulated trials with known effects, and quick fits of them."""

import warnings

import numpy as np
import pandas as pd
from scipy.stats import norm

from riverside.models import FitWarning, HierarchicalTobit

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

    def expected(mu):
        return mu * norm.cdf(mu) + norm.pdf(mu) if censor else mu

    data["y"] = 1000 * (np.maximum(latent, 0) if censor else latent)
    data["truth"] = 1000 * (expected(mu1) - expected(mu0))
    return data


def tobit(formula="y ~ age", **settings):
    return HierarchicalTobit(formula, "treated", "site", **settings)


def quick_fit(model, data, **options):
    """A short run, which may warn that it is short."""
    run = {"draws": 300, "tune": 200, "chains": 2, "random_state": 0, "n_jobs": 1}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        return model.fit(data, **run | options)
