"""Simulation studies of the hierarchical models. Designs and seeds are fixed in this file.

python benchmarks/tobit_studies.py {shares,panel,skew,check,new_sites,varying} [JOBS]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

from riverside.models import LKJ, FitWarning, HierarchicalTobit, fit_chosen

SHORT = {"draws": 300, "tune": 150, "chains": 1, "n_jobs": 1, "progress": False}


def people(rng, sizes, shares, rows=1):
    site = np.repeat(np.arange(len(sizes)), sizes)
    treated = [rng.permutation(n) < round(n * p) for n, p in zip(sizes, shares, strict=True)]
    x = rng.normal(0, 0.3, len(sizes))[site] + rng.normal(size=len(site))
    table = pd.DataFrame({"site": site, "t": np.concatenate(treated).astype(int), "x": x})
    return table.loc[table.index.repeat(rows)].reset_index(names="id")


def tobit_trial(rng, data, baseline, persistence=0.0, power=1.0):
    """Add a Tobit outcome ``y``, and each row's true effect on it."""
    site, sites = data["site"].to_numpy(), len(baseline)
    mu0 = baseline[site] + rng.normal(0.3, 0.1, sites)[site] * data["x"].to_numpy()
    mu1 = mu0 + rng.normal(0.25, 0.15, sites)[site]
    lasting = rng.normal(size=data["id"].max() + 1)[data["id"]]
    error = np.sqrt(persistence) * lasting + np.sqrt(1 - persistence) * rng.normal(size=len(data))

    def expected(mu):
        cdf, pdf = stats.norm.cdf(mu), stats.norm.pdf(mu)
        return {1.0: mu * cdf + pdf, 0.5: (mu**2 + 1) * cdf + mu * pdf}[power]

    y = np.maximum(np.where(data["t"] == 1, mu1, mu0) + error, 0) ** (1 / power)
    return data.assign(y=1000 * y, truth=1000 * (expected(mu1) - expected(mu0)))


def tobit(**settings):
    return HierarchicalTobit("y ~ x", "t", "site", **settings)


def against(table, truth, **labels):
    """One record for each interval."""
    return pd.DataFrame(
        {
            **labels,
            "truth": truth,
            "error": table["effect"] - truth,
            "covered": (table["lower"] <= truth) & (truth <= table["upper"]),
            "width": table["upper"] - table["lower"],
        }
    )


def average(fit):
    return fit.average_effect().to_frame().T.infer_objects()


def by_site(data):
    return data.groupby("site")["truth"].mean()


def repeat(run, seeds, jobs):
    def quietly(seed):
        warnings.simplefilter("ignore", FitWarning)  # the runs are short on purpose
        return run(np.random.default_rng(seed), seed)

    return pd.concat(Parallel(jobs)(delayed(quietly)(seed) for seed in seeds), ignore_index=True)


def report(records, *by):
    summary = records.groupby(list(by), sort=False).agg(
        intervals=("error", "size"),
        truth=("truth", "mean"),
        bias=("error", "mean"),
        bias_se=("error", "sem"),
        rmse=("error", lambda error: np.sqrt((error**2).mean())),
        coverage=("covered", "mean"),
        width=("width", "mean"),
    )
    print(summary.round(3).to_string(), flush=True)


def shares(jobs):
    """60 sites of 20 people, whose treated shares rise from 20% to 80% with their baselines."""

    def run(rng, seed):
        baseline = rng.uniform(-0.6, 0.6, 60)
        data = tobit_trial(rng, people(rng, [20] * 60, 0.5 + baseline / 2), baseline)
        records = [
            against(
                average(tobit(pooling=p).fit(data, random_state=seed, **SHORT)),
                data["truth"].mean(),
                pooling=p,
            )
            for p in ("partial", "complete")
        ]
        return pd.concat(records)

    report(repeat(run, range(1000, 1150), jobs), "pooling")


def panel(jobs):
    """24 sites of 60 people over 13 quarters, 70% zeros, with a persistence of 0.7."""

    def run(rng, seed):
        data = people(rng, [60] * 24, rng.uniform(0.5, 0.8, 24), rows=13)
        data = tobit_trial(rng, data, rng.normal(-0.7, 0.2, 24), persistence=0.7)
        models = {"person=": tobit(person="id"), "as published": tobit(independent=True)}
        fits = {name: m.fit(data, random_state=seed, **SHORT) for name, m in models.items()}
        return pd.concat(against(f.site_effects(), by_site(data), model=n) for n, f in fits.items())

    report(repeat(run, range(2000, 2050), jobs), "model")


def skewed_trial(rng, design):
    """10 sites of 100 to 400 people, two thirds treated, with outcomes that are not Tobit."""
    data = people(rng, rng.integers(100, 401, 10), [2 / 3] * 10)
    site, x = data["site"].to_numpy(), data["x"].to_numpy()
    level, lift = rng.normal(0, 0.2, 10)[site] + 0.3 * x, rng.normal(0.2, 0.1, 10)[site]
    arms = np.array([[0], [1]])
    if design == "two-part":  # the treatment gets people into work, and leaves their pay alone
        works, mean = stats.norm.cdf(level + arms * lift), np.exp(level / 2) * np.ones((2, 1))
        outcomes = (rng.random(len(x)) < works) * rng.gamma(2, mean / 2)
        expected = works * mean
    elif design == "log-normal":  # the treatment multiplies spending with a long tail
        mu = level + arms * lift
        outcomes = (rng.random(len(x)) < 0.75) * np.exp(mu + 1.3 * rng.normal(size=len(x)))
        expected = 0.75 * np.exp(mu + 1.3**2 / 2)
    else:  # the treatment widens the latent outcome, and leaves its mean alone
        sd = np.exp(arms * 1.5 * lift)
        outcomes = np.maximum(level + sd * rng.normal(size=len(x)), 0)
        expected = level * stats.norm.cdf(level / sd) + sd * stats.norm.pdf(level / sd)
    y = np.where(data["t"] == 1, outcomes[1], outcomes[0])
    return data.assign(y=1000 * y, truth=1000 * (expected[1] - expected[0]))


def skew(jobs):
    """The command's default beside the plain Tobit."""
    for first, design in ((3000, "two-part"), (4000, "log-normal"), (5000, "spread")):

        def run(rng, seed, design=design):
            data = skewed_trial(rng, design)
            chosen, _ = fit_chosen(tobit(), data, random_state=seed, **SHORT)
            plain, truth = tobit().fit(data, random_state=seed, **SHORT), data["truth"].mean()
            labels = {"design": design, "led": chosen.model.name}
            records = [
                against(average(chosen), truth, what="default, average", **labels),
                against(chosen.site_effects(), by_site(data), what="default, sites", **labels),
                against(average(plain), truth, what="plain Tobit, average", **labels),
            ]
            return pd.concat(records)

        records = repeat(run, range(first, first + 200), jobs)
        report(records, "design", "what")
        print("led:", records["led"].value_counts(normalize=True).round(2).to_dict(), flush=True)


def check(jobs):
    """check() with default sampler settings, on three correctly specified designs in turn."""

    def run(rng, seed):
        design = ("Tobit", "square root", "panel")[seed % 3]
        rows, power = 4 if design == "panel" else 1, 0.5 if design == "square root" else 1.0
        data = people(rng, rng.integers(20, 200, 8), rng.uniform(0.4, 0.8, 8), rows)
        data = tobit_trial(rng, data, rng.normal(-0.2, 0.3, 8), 0.5 * (rows > 1), power)
        model = tobit(power=power, person="id" if rows > 1 else None)
        result = model.fit(data, random_state=seed, n_jobs=1, progress=False).check()
        detected = (result.table["verdict"] != "agrees").any()
        record = {"ok": result.ok, "converged": result.convergence.ok, "misfit detected": detected}
        return pd.DataFrame([{"design": design, **record}])

    records = repeat(run, range(6000, 6120), jobs)
    print(records.groupby("design").mean().to_string())
    print(records.drop(columns="design").mean().to_string())


def new_sites(jobs):
    """Fit 6 or 20 sites of 100 people, and predict 10 more from their people alone."""

    def run(rng, seed):
        fitted = (6, 20)[seed % 2]
        data = people(rng, [100] * (fitted + 10), rng.uniform(0.5, 0.8, fitted + 10))
        mean_x = data.groupby("site")["x"].mean().to_numpy()
        data = tobit_trial(rng, data, rng.normal(mean_x / 2 - 0.2, 0.3))
        old, new = data[data["site"] < fitted], data[data["site"] >= fitted]
        records = []
        for scale in (1.0, 0.5, 2.0) if fitted == 6 else (1.0,):
            model = tobit(site_covariates=["x"], prior=LKJ(scale=scale))
            fit = model.fit(old, random_state=seed, **SHORT | {"draws": 600})
            table = fit.predict_sites(new[["site", "x"]])
            records.append(against(table, by_site(new), sites=fitted, scale=scale))
        return pd.concat(records)

    report(repeat(run, range(7000, 7200), jobs), "sites", "scale")


def varying(jobs):
    """The command's rule, which shares the slopes of 9 covariates, beside letting all vary. There
    are 12 sites of 200 people. Each slope differs by site with an SD of none, half or all of its
    mean, and so does its interaction with the treatment."""
    names = [f"x{i}" for i in range(9)]
    models = {
        name: HierarchicalTobit(f"y ~ {' + '.join(names)}", "t", "site", varying=terms)
        for name, terms in {"all vary": None, "shared": []}.items()
    }

    def run(rng, seed):
        spread, data = (0, 0.5, 1)[seed % 3], people(rng, [200] * 12, [0.5] * 12)
        site = data["site"].to_numpy()
        x = rng.normal(0, 0.3, (12, 9))[site] + rng.normal(size=(len(site), 9))
        slopes, gains = (size * rng.normal(1, spread, (12, 9))[site] for size in (0.2, 0.04))
        mu0 = rng.normal(0, 0.3, 12)[site] + np.vecdot(x, slopes)
        mu1 = mu0 + rng.normal(0.25, 0.15, 12)[site] + np.vecdot(x, gains)
        y = np.maximum(np.where(data["t"] == 1, mu1, mu0) + rng.normal(size=len(site)), 0)
        control, treated = (mu * stats.norm.cdf(mu) + stats.norm.pdf(mu) for mu in (mu0, mu1))
        data = data.assign(y=1000 * y, truth=1000 * (treated - control))
        data[names], records = x, []
        for name, model in models.items():
            table = fit_chosen(model, data, random_state=seed, **SHORT)[0].site_effects()
            records.append(against(table, by_site(data), spread=spread, slopes=name))
        return pd.concat(records)

    report(repeat(run, range(8001, 8076), jobs), "spread", "slopes")


if __name__ == "__main__":
    studies = {s.__name__: s for s in (shares, panel, skew, check, new_sites, varying)}
    if len(sys.argv) < 2 or sys.argv[1] not in studies:
        sys.exit(__doc__)
    studies[sys.argv[1]](int(sys.argv[2]) if len(sys.argv) > 2 else -1)
