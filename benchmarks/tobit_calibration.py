"""Simulation-based calibration: the truth's rank among 99 draws should be uniform.

    python benchmarks/tobit_calibration.py [CASE ...] [--runs 300] [--jobs N]

CASE is a position in `CASES`. The two-part model's posterior is the probit's times the amounts'.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats
from tobit_studies import repeat

from riverside.models import LKJ, HierarchicalProbit, HierarchicalTobit, Wishart
from riverside.models.amounts import Amounts
from riverside.models.inputs.scaling import Standardised
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR
from riverside.models.samplers.sampling import Problem, Sampling

PRIORS = {
    "lkj": LKJ().resolve(2, 2, vague=1.0),
    "wishart": replace(Wishart().resolve(2, 2, vague=1.0), d_inverse=np.ones(2)),
}
# The family, the sampler, the prior, and the rows that a person has.
CASES = [
    ("Tobit", "nuts", "lkj", 1),
    ("Tobit", "nuts", "wishart", 3),
    ("Tobit", "gibbs", "wishart", 1),
    ("Tobit", "gibbs", "wishart", 3),
    *(
        (name, "nuts", "lkj", rows)
        for rows in (1, 3)
        for name in ("top-coded", "probit", "amounts")
    ),
]


def from_prior(rng, family, prior, rows):
    """Parameters from the prior and data from them, in standardised units: 6 sites of 16 people.

    Data sets that the model would refuse, or that are absurdly spread, are drawn again. That
    depends on the data alone, so the ranks stay uniform.
    """
    J, M, n = 6, 4, 96 * rows
    person, cell = np.arange(n) // rows, np.arange(n) // (8 * rows)
    while True:
        c = np.column_stack([np.ones(n), rng.normal(size=n)])
        z = np.column_stack([np.ones(J), rng.normal(size=J)])
        if prior.kind == "lkj":
            root = np.zeros((M, M))  # the onion method, where the sampler uses partial correlations
            root[0, 0] = 1
            for i in range(1, M):
                length, direction = (
                    rng.beta(i / 2, prior.shape + (M - 1 - i) / 2),
                    rng.normal(size=i),
                )
                root[i, :i] = np.sqrt(length) * direction / np.linalg.norm(direction)
                root[i, i] = np.sqrt(1 - length)
            root *= np.abs(rng.normal(0, prior.scales))[:, None]
            gamma = rng.normal(0, prior.gamma_precision**-0.5)
        else:
            root = np.linalg.cholesky(
                stats.invwishart.rvs(prior.shape, np.diag(prior.scales**2), random_state=rng)
            )
            gamma = prior.d_inverse[:, None] ** -0.5 * rng.normal(size=(2, M)) @ root.T
        beta = z @ gamma + rng.normal(size=(J, M)) @ root.T
        sd = np.array([np.sqrt(p.ss / rng.chisquare(p.r)) for p in (SIGMA_PRIOR, PERSON_PRIOR)])
        eta = (np.hstack([c, cell[:, None] % 2 * c]) * beta[cell // 2]).sum(axis=1)
        y, side = outcome(rng, family, eta, sd[0], (rows > 1) * sd[1], person)
        low, high = (side < 0).mean(), (side > 0).mean()
        if y.std() < 4 and (family == "amounts" or (0.15 < low < 0.8 and high < 0.8)):
            data = Standardised.plain(c, (y, side), cell, J, person if rows > 1 else None)
            truth = {"beta": beta, "gamma": gamma, "precision": np.linalg.inv(root @ root.T)}
            log_sd = np.log(sd[family == "probit" : 1 + (rows > 1)])
            return replace(data, z=z), truth | {"log_sd": log_sd}


def outcome(rng, family, eta, sigma, omega, person):
    """The y and side of `Standardised`. The amounts' y is their log."""
    if family == "amounts":
        k = sigma**-2  # a gamma variate of small shape underflows, unless it is made in logs
        noise = np.log(rng.gamma(k + 1, 1 / k, len(eta))) - rng.exponential(1 / k, len(eta))
        factor = np.log(omega**2 * rng.gamma(omega**-2 + 1, size=96))[person] if omega else 0
        return eta + noise - factor, np.zeros(len(eta), dtype=int)
    latent = eta + omega * rng.normal(size=96)[person]
    latent += (1 if family == "probit" else sigma) * rng.normal(size=len(eta))
    top = {"Tobit": np.inf, "top-coded": 1.0, "probit": 0.0}[family]
    return latent.clip(0, top), (latent > top).astype(int) - (latent < 0)


def quantities(beta, gamma, precision, log_sd):
    Sigma = np.linalg.inv(precision)
    return {
        "baseline": beta[..., 0, 0],
        "treatment": beta[..., 0, 2],
        "gamma": gamma[..., 1, 2],
        "tau": Sigma[..., 2, 2],
        "correlation": Sigma[..., 0, 2] / np.sqrt(Sigma[..., 0, 0] * Sigma[..., 2, 2]),
        **{f"sd {i}": log_sd[..., i] for i in range(log_sd.shape[-1])},
    }


def calibrate(case, runs, jobs):
    family, sampler, prior, rows = CASES[case]
    kind = {"probit": HierarchicalProbit, "amounts": Amounts}.get(family, HierarchicalTobit)

    def run(rng, seed):
        data, truth = from_prior(rng, family, PRIORS[prior], rows)
        settings = Sampling(sampler, 396, 200, 1, seed, n_jobs=1, progress=False)
        problem = Problem(data, PRIORS[prior], None, np.zeros((6, 4)), np.zeros(0), 1.0)
        draws = kind("y ~ x", "t", "site").sample(problem, settings)
        kept = quantities(**{name: getattr(draws, name)[0, ::4] for name in truth})
        ranks = {k: (kept[k] < v).sum() for k, v in quantities(**truth).items()}
        return pd.DataFrame([ranks]).assign(reweighted="importance_weight" in draws.stats)

    ranks = repeat(run, range(first := 10_000 + 1000 * case, first + runs), jobs)
    print(*CASES[case], f"{ranks.pop('reweighted').mean():.0%} reweighted")
    p = ranks.apply(lambda r: stats.chisquare(np.bincount(r // 10, minlength=10)).pvalue)
    print(f"  90% intervals cover {ranks.isin(range(5, 95)).mean(axis=None):.3f}")
    print("  p of uniformity:", p.round(3).to_dict(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="*", type=int, default=range(len(CASES)))
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    for case in args.cases:
        calibrate(case, args.runs, args.jobs)
