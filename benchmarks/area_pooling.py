"""Does pooling areas cut the error and keep its coverage? Matching by area, then pooling.

python benchmarks/area_pooling.py [RUNS] [METHOD ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd

from riverside.estimators import MatchingWarning
from riverside.models import pool_estimates
from riverside.reports.matching.methods import build

AREAS = 30
# By design: the SD of true effects across areas, and whether earnings are skewed, with zeros.
DESIGNS = {"normal": (500, False), "skewed": (500, True), "skewed, alike": (0, True)}


def simulate(seed, spread, skewed):
    """People choose the program by their past earnings and age, at a rate that varies by area.
    The first two areas have no comparison people."""
    rng = np.random.default_rng(seed)
    sizes = np.clip(rng.lognormal(np.log(250), 0.8, AREAS), 40, None).astype(int)
    area = np.repeat(np.arange(AREAS), sizes)
    wealth, uptake = rng.normal(0, 0.3, (2, AREAS))
    past, age = rng.normal(size=(2, len(area)))
    odds = -1 - 0.7 * past - 0.3 * age + (uptake - wealth)[area]
    treated = (rng.logistic(size=len(area)) < odds) | (area < 2)
    index, luck = wealth[area] + 0.5 * past + 0.2 * age - 0.1 * age**2, rng.normal(size=len(area))
    if skewed:
        untreated = 5000 * np.exp(0.6 * (index + luck)) * (rng.random(len(area)) > 0.2)
    else:
        untreated = 6000 + 3500 * (index + luck)
    truth = 750 + spread * rng.normal(size=AREAS)
    people = pd.DataFrame({"past": past, "age": age, "area": area, "treated": treated})
    return people.assign(y=untreated + treated * truth[area]), truth


def one_run(method, seed, design):
    people, truth = simulate(seed, *DESIGNS[design])
    estimator = build(method)[1].set_params(random_state=seed)
    own = estimator.by_group(
        people[["past", "age"]], people["y"], treatment=people["treated"], groups=people["area"]
    )
    fit = pool_estimates(own, random_state=seed)
    table, average = fit.league_table().sort_index(), fit.average_effect()
    seen, true_average = table["raw"].notna(), np.average(truth, weights=own["people"])
    covered = (table["lower"] <= truth) & (truth <= table["upper"])
    place = pd.Series(truth)[seen].rank(ascending=False)
    return {
        "own error": ((table["raw"] - truth)[seen] ** 2).mean(),
        "pooled error": ((table["effect"] - truth)[seen] ** 2).mean(),
        "own cover": ((own["lower"] <= truth) & (truth <= own["upper"]))[seen].mean(),
        "pooled cover": covered[seen].mean(),
        "predicted cover": covered[~seen].mean(),
        "rank cover": place.between(table["rank_lower"][seen], table["rank_upper"][seen]).mean(),
        "average bias": average["effect"] - true_average,
        "average cover": average["lower"] <= true_average <= average["upper"],
    }


def main(runs="200", *methods):
    warnings.simplefilter("ignore", MatchingWarning)
    rows = {
        (method, design): pd.DataFrame(one_run(method, s, design) for s in range(int(runs))).mean()
        for method in methods or ("augmented", "mahalanobis", "regression", "doubly-robust")
        for design in DESIGNS
    }
    table = pd.DataFrame(rows).T
    table[["own error", "pooled error"]] **= 0.5
    print(table.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main(*sys.argv[1:])
