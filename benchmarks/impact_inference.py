"""The family-wise error, the band's coverage and the complier interval's, with a known truth.

    python benchmarks/impact_inference.py [RUNS] [DESIGN ...]

Outcomes are real: Job Corps' earnings in four years and its weeks worked, from jobcorps.csv.gz in
the folder that RIVERSIDE_DATA names. The treatment is drawn afresh, so the offer does nothing but
what is planted. In `matched`, enrolment follows age and education.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from riverside.reports import Questions, RandomizedStudy, Study, match_impacts, trial_impacts

YEARS, COVARIATES = ["earnq4", "earny2", "earny3", "earny4"], ["age", "educ"]
# By name: people, how many are assigned together, and the gap in take-up.
DESIGNS = {
    "2,000 people": (2000, 1, 0.35),
    "200 people": (200, 1, 0.35),
    "40 clusters": (800, 20, 0.35),
    "weak take-up": (2000, 1, 0.05),
    "matched": (2000, 1, 0.0),
}
EFFECT = 100.0  # of taking part


def one_run(everyone, design, run):
    (n, size, gap), rng = DESIGNS[design], np.random.default_rng([2020, run])
    data = everyone.sample(n, random_state=rng).sort_values("mwearn", ignore_index=True)
    data = data.assign(id=data.index, room=data.index // size)  # so that a room's people are alike
    data["t"] = (rng.permutation(n // size) % 2)[data["room"]]
    asked = Questions(outcomes=[*YEARS[1:], "pworky4"], by=["female"], real=True)
    roles = {"treatment": "t", "covariates": COVARIATES, "independent": True, "real": True}
    if design == "matched":
        data["t"] = rng.random(n) < expit(0.2 * (data["age"] - 21) + 0.2 * (data["educ"] - 10))
        paths = data[YEARS].set_axis(range(4), axis=1)
        found = match_impacts(Study(data, outcome=YEARS[0], paths=paths, **roles), asked)
        return errors(found) | covered(found.table)
    roles["cluster"] = "room" if size > 1 else None
    found = errors(trial_impacts(RandomizedStudy(data, outcome=YEARS[0], **roles), asked))
    long = data.melt(["id", "room", "t", *COVARIATES], YEARS, "year", "y")
    study = RandomizedStudy(long, outcome="y", person="id", **roles)
    found |= covered(trial_impacts(study, Questions(period="year")).table)
    keen = (data["earny4"].rank() / n + rng.random(n)).rank() / n  # who takes part is not random
    data["took"] = keen < 0.2 + gap * data["t"]
    study = RandomizedStudy(
        data.assign(y=data["earny4"] + EFFECT * data["took"]), outcome="y", **roles
    )
    row = trial_impacts(study, Questions(took_part="took")).compliers.iloc[0]
    return found | {
        "compliers": row["lower"] <= EFFECT <= row["upper"],
        "unlimited": row["upper"] == np.inf,
    }


def errors(impacts):
    table = impacts.table.query("period == 'all'")
    whole, groups = table.query("group == 'all'"), table.query("group != 'all'")
    return {
        "unadjusted": (whole["p_value"] < 0.05).any(),
        "outcomes": (whole["p_adjusted"] < 0.05).any(),
        "subgroups": (groups["p_adjusted"] < 0.05).any(),
        "differences": (impacts.differences["p_adjusted"] < 0.05).any(),
    }


def covered(table):
    rows = table.query("period != 'all' and group == 'all'")
    return {
        "intervals": ((rows["lower"] < 0) & (rows["upper"] > 0)).all(),
        "band": ((rows["band_lower"] < 0) & (rows["band_upper"] > 0)).all(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    people = pd.read_csv(Path(os.environ["RIVERSIDE_DATA"]) / "jobcorps.csv.gz")
    for name in sys.argv[2:] or DESIGNS:
        runs = [one_run(people, name, run) for run in range(int([*sys.argv, 1000][1]))]
        print(name, (100 * pd.DataFrame(runs).mean()).round(1).to_dict(), flush=True)
