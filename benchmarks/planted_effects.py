"""How the default does on real outcomes with a planted effect; see planted_designs.py.

python benchmarks/planted_effects.py JOB {tuning,unseen} FOLDER [--jobs N] [--only PATTERN]

Each job stores its figures in FOLDER, and `table` sets them side by side.
    average     the experimental estimate, which is the default's average, and the spread
    sites       the default's site effects
    released    the same, in an environment that has riverside 0.2.0, which cannot be told a design
    lme4        the same by lme4, for which Rscript must be on the path
"""

import argparse
import os
import re
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from planted_designs import TUNING, UNSEEN, Design, draw

from riverside.models import FitWarning, HierarchicalTobit, fit_chosen

DESIGNS = {"tuning": TUNING, "unseen": UNSEEN}
SHORT = {"draws": 400, "tune": 200, "chains": 1, "n_jobs": 1, "progress": False}
RUNS = int(os.environ.get("RUNS", 500))  # of the job `average`


def site_runs(design):
    """Fewer where each run gives hundreds of sites."""
    return range(8 if design.outcome.startswith("India") else 40)


def average(design):
    from riverside.models.design.experiment import experimental_estimate, noise_is_known
    from riverside.models.design.heterogeneity import SiteEstimates, spread
    from riverside.models.inputs.reading import read_trial

    def one(run):
        table, roles, sites, truth = draw(design, run)
        found = experimental_estimate(read_trial(table, HierarchicalTobit(**roles).roles)[0])
        own = found.effect, found.steady_error, found.steady_freedom
        measured = (found.steady_error > 0) & noise_is_known(found.std_error, own[2])
        sd = {"lower": np.nan, "upper": np.nan}  # no test, which neither finds nor covers
        if measured.sum() > 1:
            sd = spread(SiteEstimates(*(x[measured] for x in own), any_scale=True), 0.95)
        lower, upper = found.average.interval()
        return {
            "bias": found.average.effect - truth,
            "std_error": found.average.std_error,
            "average_covered": lower <= truth <= upper,
            "variation_claimed": sd["lower"] > 0,
            "spread_covered": sd["lower"] <= round(sites.std(), 6) <= sd["upper"],
        }

    means = pd.DataFrame(map(one, range(RUNS))).mean()
    return {"bias_in_se": means["bias"] / means["std_error"], **means.iloc[2:]}


def sites(design, named=("formula", "treatment", "site", "cluster", "blocks", "weights")):
    warnings.simplefilter("ignore", FitWarning)  # the runs are short on purpose
    tables, misses, failed = [], [], []
    for run in site_runs(design):
        table, roles, truth, overall = draw(design, run)
        model = HierarchicalTobit(**{name: roles[name] for name in named if name in roles})
        fit = fit_chosen(model, table, random_state=run, **SHORT)[0]
        tables.append(fit.site_effects().assign(truth=truth))
        misses.append(fit.average_effect()["effect"] - overall)
        failed.append((fit.effect_checks["verdict"] == "fails").any())
    table = pd.concat(tables)
    return {
        "rmse": np.sqrt(((table["effect"] - table["truth"]) ** 2).mean()),
        "rmse_of_average": np.sqrt(np.mean(np.square(misses))),
        "covered": table["truth"].between(table["lower"], table["upper"]).mean(),
        "check_failed": np.mean(failed),
    }


def released(design):
    return sites(design, ("formula", "treatment", "site"))


def lme4(design):
    trials, roles, truths, _ = zip(*(draw(design, run) for run in site_runs(design)), strict=True)
    formula = f"{roles[0]['formula']} + t + (1 + t | site)"
    formula += "".join(
        f" + (1 | site:{name})" for name in ("cluster", "block") if name in trials[0]
    )
    with tempfile.TemporaryDirectory() as folder:
        given, found = Path(folder, "trials.csv"), Path(folder, "effects.csv")
        pd.concat(dict(enumerate(trials)), names=["run"]).to_csv(given)
        script = Path(__file__).with_name("planted_lme4.R")
        subprocess.run(["Rscript", script, given, found, formula], check=True)
        effects = pd.read_csv(found, index_col=["run", "site"])["effect"]
    truth = pd.concat(dict(enumerate(truths)), names=["run"])
    return {"rmse": np.sqrt(((effects - truth) ** 2).mean())}


def side_by_side(folder, which):
    files = {job: folder / f"{which}_{job}.csv" for job in JOBS}
    found = {job: pd.read_csv(f, index_col=[0, 1, 2]) for job, f in files.items() if f.exists()}
    table = found["sites"].join(found.get("average", []))
    table = table[table.index.isin(DESIGNS[which])]
    for peer in found.keys() & {"released", "lme4"}:
        table[f"rmse_over_{peer}"] = table["rmse"] / found[peer]["rmse"]
    return pd.concat([table, table.agg(["min", "mean", "max"])])


JOBS = {job.__name__: job for job in (average, sites, released, lme4)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("job", choices=[*JOBS, "table"])
    parser.add_argument("which", choices=DESIGNS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--only", default="")
    args = parser.parse_args()
    if args.job == "table":
        table = side_by_side(args.folder, args.which)
    else:
        designs = [
            design for design in DESIGNS[args.which] if re.search(args.only, " ".join(design))
        ]
        rows = Parallel(args.jobs)(delayed(JOBS[args.job])(design) for design in designs)
        table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(designs, names=Design._fields))
        args.folder.mkdir(parents=True, exist_ok=True)
        file = args.folder / f"{args.which}_{args.job}.csv"
        earlier = pd.read_csv(file, index_col=[0, 1, 2]) if args.only and file.exists() else table
        table.combine_first(earlier).to_csv(file)
    print(table.round(3).to_string())
