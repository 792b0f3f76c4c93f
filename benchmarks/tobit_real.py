"""The hierarchical models on real trials, and the paper's Table 3 on simulated GAIN data.

python benchmarks/tobit_real.py {outcomes,jtpa,gain} [FOLDER FOR FIGURES]
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import pandas as pd
from tobit_released import gain_model

from riverside.data import fetch_jtpa, load_rand_hie, simulate_gain
from riverside.models import FitWarning, HierarchicalTobit, compare, fit_chosen
from riverside.reports import plot_pooling, site_table

JTPA = HierarchicalTobit(
    "earnings ~ male + age + prevearn + married + hsorged + black + hispanic + wkless13",
    "assignmt",
    "site",
    site_covariates=["age", "prevearn"],
)
RAND = HierarchicalTobit("meddol ~ xage + female + disea + physlm", "free", "site", person="zper")
RUN = {"draws": 600, "tune": 200, "chains": 2, "random_state": 0}


def outcomes(folder):
    """The plain Tobit and the command's default, beside the experiment."""
    cases = [(JTPA, fetch_jtpa())] + [
        (replace(RAND, formula=RAND.formula.replace("meddol", name)), load_rand_hie())
        for name in ("meddol", "outpdol", "mdvis")
    ]
    for model, data in cases:
        chosen, choice = fit_chosen(model, data, **RUN)
        print(f"\n{model.roles.outcome}: {choice.reason}")
        for name, fit in (("plain Tobit", model.fit(data, **RUN)), ("default", chosen)):
            row = fit.average_effect()
            print(
                f"  {name}: {row['effect']:.4g} ({row['lower']:.4g} to {row['upper']:.4g}); "
                f"experiment {row['experimental']:.4g} (SE {row['experimental_se']:.3g}); "
                f"{fit.effect_checks['verdict'].iloc[0]}",
                flush=True,
            )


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
