"""Seconds for pooling, league tables, decisions, plots, reports and whole commands.

python benchmarks/report_speed.py calls       # in one warm process
python benchmarks/report_speed.py commands    # each in a new process
python benchmarks/report_speed.py covariates  # a trial with 5 covariates, and with 50
python benchmarks/report_speed.py study       # one outcome, and ten in four subgroups
python benchmarks/report_speed.py impacts     # such a study's calls, in one warm process
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tobit_sweep import trial

from riverside import data, models, reports


def seconds(call, *arguments, **options):
    start = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - start


def drawn(plot, fit):
    plot(fit).figure.canvas.draw()
    plt.close()


def pooling(sites, folder):
    rng = np.random.default_rng(sites)
    table = pd.DataFrame({"std_error": rng.uniform(1, 5, sites), "x": rng.normal(size=sites)})
    table["effect"] = rng.normal(table["x"], np.hypot(1, table["std_error"]))
    fit, plan = models.pool_estimates(table, "x"), models.CostBenefit(1, years=30, discount=0.03)
    times = {"pool_estimates": seconds(models.pool_estimates, table, "x")}
    for name in ("site_effects", "league_table", "prob_beats", "spread", "next_site"):
        times[name] = seconds(getattr(fit, name))
    return times | {
        "predict_sites": seconds(fit.predict_sites, table),
        "CostBenefit.evaluate": seconds(plan.evaluate, fit),
        "save": seconds(fit.save, folder / "fit.nc"),
        "load_fit": seconds(models.load_fit, folder / "fit.nc"),
        "plot_forest": seconds(drawn, reports.plot_forest, fit),
        "plot_league": seconds(drawn, reports.plot_league, fit),
        "plot_shrinkage": seconds(drawn, reports.plot_shrinkage, fit),
        "to_latex": seconds(reports.to_latex, fit.site_effects()),
    }


def calls(folder):
    pooling(8, folder)
    print(pd.DataFrame({sites: pooling(sites, folder) for sites in (6, 100, 1000)}).round(2))


def run(folder, name, words):
    command = ["riverside", *words.split(), "--out", "out"]
    taken = seconds(subprocess.run, command, cwd=folder, capture_output=True, check=False)
    made = "--help" in words or name.startswith("mistyped") or (folder / "out/report.html").exists()
    print(f"{name:<52}{taken:6.1f}{'' if made else ' FAILED'}", flush=True)
    (folder / "out/report.html").unlink(missing_ok=True)


def commands(folder):
    data.load_rand_hie().query("year == 1").to_csv(folder / "rand.csv", index=False)
    data.load_lalonde("cps").to_csv(folder / "cps.csv", index=False)
    sample = data.simulate_missouri(random_state=0).sample()
    people = sample.table.assign(office=np.arange(len(sample.table)) % 100)
    people.to_csv(folder / "missouri.csv", index=False)
    rand = "sites rand.csv --outcome outpdol --treatment free --site site --covariates xage female"
    cps = "match cps.csv --outcome re78 --treatment treat --covariates age educ black marr re75"
    missouri = "match missouri.csv --outcome post_earnings --baseline pre_earnings "
    missouri += f"--treatment treated --covariates {' '.join(sample.covariates)}"
    for name, words in {
        "--help": "sites --help",
        "mistyped column": f"{rand} diseas",
        "sites --quick, RAND": f"{rand} disea physlm --quick",
        "sites, RAND": f"{rand} disea physlm",
        "match, LaLonde's CPS": cps,
        f"match, {len(people):,} people": missouri,
        f"match --site, {len(people):,} people in 100 areas": f"{missouri} --site office",
    }.items():
        run(folder, name, words)


def study(folder):
    """One outcome beside ten outcomes in four subgroups, by each command that takes them."""
    rng, others = np.random.default_rng(0), [f"y{k}" for k in range(9)]

    def widened(table, outcome):
        more = {
            name: (table[outcome] * rng.lognormal(0, 0.5, len(table))).round(2) for name in others
        }
        return table.assign(**more, part=rng.integers(4, size=len(table)))

    sample = data.simulate_missouri(scale=0.55, random_state=0).sample()
    trial, terms = "--treatment treated --covariates age grade", " ".join(sample.covariates)
    gain = data.simulate_gain(6, quarters=1, random_state=0)
    rand, cps = data.load_rand_hie().query("year == 1"), data.load_lalonde("cps")
    cases = {
        "sites, RAND": (rand, "outpdol", "--treatment free --site site --covariates xage female"),
        "sites --quick": (gain, "earnings", f"{trial} --site site --quick"),
        "sites, with no site": (gain, "earnings", trial),
        "match, CPS": (cps, "re78", "--treatment treat --covariates age educ black marr re75"),
        "match": (sample.table, "post_earnings", f"--treatment treated --covariates {terms}"),
    }
    for name, (table, outcome, words) in cases.items():
        widened(table, outcome).to_csv(folder / "study.csv", index=False)
        words = f"{name[:5]} study.csv {words} --outcome {outcome}"
        if name in ("sites, RAND", "match, CPS"):
            run(folder, "(a first run, which may compile)", words)
        run(folder, f"{name}, {len(table):,} people", words)
        run(folder, "  ten outcomes, four subgroups", f"{words} {' '.join(others)} --by part")


def study_calls(people, folder):
    """Ten outcomes, two arms and twelve subgroups, with gaps in a covariate."""
    rng, outcomes, x = np.random.default_rng(people), [f"y{k}" for k in range(10)], list("abcde")
    table = pd.DataFrame(rng.gamma(2, size=(people, 15)), columns=outcomes + x)
    counts = {"t": 2, "arm": 2, "sex": 2, "region": 10, "office": 5}
    table = table.assign(**{name: rng.integers(n, size=people) for name, n in counts.items()})
    table["a"] = table["a"].where(rng.random(people) > 0.1)
    filled = data.fill_missing(table, x)
    roles = {"treatment": "t", "outcome": "y0", "covariates": filled.covariates}
    asked = reports.Questions(outcomes=outcomes[1:], arms="arm", by=["sex", "region"])
    randomized = reports.RandomizedStudy(filled.table, **roles)
    report = reports.trial_report(randomized, questions=asked)
    return {
        "fill_missing": seconds(data.fill_missing, table, x),
        "join_columns": seconds(data.join_columns, table, ["region", "office"]),
        "trial_impacts": seconds(
            lambda: (
                reports.trial_impacts(reports.RandomizedStudy(filled.table, **roles), asked).table
            )
        ),
        "match_impacts": seconds(
            lambda: reports.match_impacts(reports.Study(filled.table, **roles), asked).table
        ),
        "trial_report": seconds(reports.trial_report, randomized, questions=asked),
        "to_excel": seconds(report.to_excel, folder / "tables.xlsx"),
        "to_word": seconds(report.to_word, folder / "tables.docx"),
    }


def impacts(folder):
    study_calls(2000, folder)
    print(pd.DataFrame({n: study_calls(n, folder) for n in (2000, 20_000, 200_000)}).round(2))


def covariates(folder):
    for count in (5, 50):
        trial(24, 500, 1, count + 2, 0.5).to_csv(folder / "trial.csv", index=False)
        words = "sites trial.csv --outcome y --treatment treated --site site --covariates "
        words += " ".join(f"x{i}" for i in range(count))
        run(folder, f"sites --quick, {count} covariates", f"{words} --quick")
        run(folder, f"sites, {count} covariates", words)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {job.__name__: job for job in (calls, commands, covariates, study, impacts)}
        jobs[sys.argv[1]](Path(scratch))
