"""The hierarchical models on real trials, and the paper's Table 3 on simulated GAIN data.

python benchmarks/tobit_real.py {outcomes,jtpa,gain} [FOLDER FOR FIGURES]
"""

import os
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd
from tobit_released import gain_model

from riverside.data import fetch_jtpa, load_rand_hie, simulate_gain
from riverside.models import (
    FitWarning,
    HierarchicalLinear,
    HierarchicalProbit,
    HierarchicalTobit,
    HierarchicalTwoPart,
    compare,
    fit_chosen,
)
from riverside.reports import plot_pooling, site_table

JTPA = HierarchicalTobit(
    "earnings ~ male + age + prevearn + married + hsorged + black + hispanic + wkless13",
    "assignmt",
    "site",
    site_covariates=["age", "prevearn"],
)
RAND = HierarchicalTobit("meddol ~ xage + female + disea + physlm", "free", "site")
RUN = {"draws": 600, "tune": 200, "chains": 2, "random_state": 0}


def real_trials():
    """India and Job Corps are read from the folder that RIVERSIDE_DATA names."""
    rand, jtpa = load_rand_hie().query("year == 1"), fetch_jtpa()
    india, corps = (
        pd.read_csv(Path(os.environ["RIVERSIDE_DATA"]) / f"{name}.csv.gz")
        for name in ("india", "jobcorps")
    )
    of_india = HierarchicalTobit("spending ~ 1", "offered", "village", real=True)
    formula = "earny4 ~ female + age + educ + black + hispanic"
    of_corps = HierarchicalTobit(formula, "assignment", "all", pooling="complete", real=True)
    for name, model, data, outcomes in [
        ("JTPA", JTPA, jtpa, ["earnings", "any"]),
        ("RAND", RAND, rand, ["meddol", "outpdol", "mdvis", "any"]),
        ("India", of_india, india.dropna(subset="spending"), ["spending"]),
        ("Job Corps", of_corps, corps.assign(all=1), ["earny4", "any"]),
    ]:
        data = data.assign(any=data[outcomes[0]] > 0)
        for outcome in outcomes:
            yield name, replace(model, formula=f"{outcome} ~ {model.roles.right}"), data


def outcomes(folder):
    """Which model leads and why, and each family's LOO and its own gap to the experiment."""
    for name, model, data in real_trials():
        choice = fit_chosen(model, data, **RUN)[1]
        print(f"\n{name}, {model.roles.outcome}: {choice.reason}")
        rivals = [model, replace(model, power=0.5), model.recast(HierarchicalTwoPart)]
        if model.roles.outcome == "any":
            rivals = [model.recast(HierarchicalProbit)]
        fits = {m.name: m.fit(data, **RUN) for m in (*rivals, model.recast(HierarchicalLinear))}
        rows = pd.DataFrame({name: fit.average_effect() for name, fit in fits.items()}).T
        table = compare(fits)[["elpd_diff", "dse"]].join(choice.candidates["sd_gap"])
        table["gap"] = (rows["effect"] - rows["experimental"]) / rows["experimental_se"]
        print(rows.iloc[0][["experimental", "experimental_se"]].to_dict())
        print(table.astype(float).round(2).to_string(), flush=True)


def summary(table):
    rows = table.assign(width=table["upper"] - table["lower"], clear=table["lower"] > 0)
    columns = {"effect": "mean", "width": "mean", "clear": "sum"}
    return rows.groupby("row", sort=False).agg(columns).round(0).to_string()


def jtpa(folder):
    data = fetch_jtpa()
    fit = JTPA.fit(data, **RUN)
    table = site_table(fit, origin="IN", rows=range(1, 7))
    print(summary(table), flush=True)
    plot_pooling(table)[0].figure.savefig(folder / "jtpa.png")
    fits = {"partial": fit, "complete": fit.refit(pooling="complete")}
    print(compare(fits).round(2).to_string())
    print(compare(fits, leave_out="site").round(2).to_string())


def gain(folder):
    data, truth = simulate_gain(random_state=1, return_truth=True)
    fit = gain_model().fit(data, **RUN)
    table = site_table(fit, origin=19, rows=range(1, 7))  # tobit_speed.py story has rows 7 and 8
    print(summary(table))
    riverside = table.loc[pd.IndexSlice[:, [2, 3, 4, 5]], ["effect", "lower", "upper"]]
    print(riverside.unstack("site").round(0).to_string())
    print("truth", truth.site_effects.loc[2:5].round().tolist())
    print(fit.group_r2("county").round(2).to_string())
    plot_pooling(table)[0].figure.savefig(folder / "gain.png")


if __name__ == "__main__":
    warnings.simplefilter("ignore", FitWarning)
    jobs = {job.__name__: job for job in (outcomes, jtpa, gain)}
    if len(sys.argv) < 2 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    figures = Path(sys.argv[2] if len(sys.argv) > 2 else "results")
    figures.mkdir(parents=True, exist_ok=True)
    jobs[sys.argv[1]](figures)
