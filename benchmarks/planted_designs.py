"""Real trials with the treatment drawn afresh and a known effect planted in the outcome.

The people, sites and outcomes are real. JTPA, India and microcredit are read from the folder that
RIVERSIDE_DATA names, as jtpa.csv.gz, india.csv.gz and microcredit.csv.gz.
"""

import os
import zlib
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from riverside.data import load_rand_hie

JTPA = ["male", "age", "prevearn", "married", "hsorged", "black", "hispanic", "wkless13"]
RAND = ["xage", "female", "disea", "physlm"]
# By name: the file, the outcome, the site, the treated share and the covariates.
OUTCOMES = {
    "JTPA": ("jtpa", "earnings", "site", 2 / 3, []),
    "JTPA, covariates": ("jtpa", "earnings", "site", 2 / 3, JTPA),
    "RAND": ("rand", "meddol", "site", 1 / 3, []),
    "RAND, covariates": ("rand", "meddol", "site", 1 / 3, RAND),
    "India": ("india", "spending", "village", 0.6, []),
    "India, covariates": ("india", "spending", "village", 0.6, ["insured"]),
    "microcredit": ("microcredit", "profit_usd", "study", 0.5, []),
    "RAND visits": ("rand", "mdvis", "site", 1 / 3, RAND),
    "JTPA earlier earnings": ("jtpa", "prevearn", "site", 0.5, ["male", "age"]),
}
PLAIN = ["JTPA", "RAND", "India", "microcredit"]


class Design(NamedTuple):
    outcome: str
    effect: str
    assignment: str = "people"


# The model was developed on TUNING alone.
TUNING = [
    *map(Design._make, product(list(OUTCOMES)[:5], ["none", "prop", "vary", "wide"], ["people"])),
    *(Design("microcredit", effect) for effect in ("none", "prop", "vary", "wide")),
    *map(Design._make, product(["JTPA", "India"], ["vary"], ["clusters", "blocks", "weights"])),
    Design("India", "none", "blocks"),
    *(Design("JTPA, covariates", effect, "all") for effect in ("prop", "wide")),
    *(Design(name, "none", "all") for name in ("India", "JTPA earlier earnings")),
]
UNSEEN = [
    *(Design(name, "constant") for name in PLAIN),
    *(Design(name, effect) for name in list(OUTCOMES)[-2:] for effect in ("none", "vary", "wide")),
    *(Design("India, covariates", effect) for effect in ("none", "prop")),
    *map(Design._make, product(PLAIN, ["none"], ["clusters", "blocks", "weights", "pairs"])),
    *map(
        Design._make, product(["RAND", "microcredit"], ["vary"], ["clusters", "blocks", "weights"])
    ),
    *map(
        Design._make,
        product(["JTPA, covariates", "RAND, covariates"], ["prop", "wide"], ["pairs", "all"]),
    ),
    *(Design(name, "none", "blocks") for name in list(OUTCOMES)[-2:]),
    *(Design(name, "none", "all") for name in ("India, covariates", "RAND visits")),
    Design("India", "constant", "all"),
    *(Design(name, "vary", "all") for name in ("JTPA", "microcredit")),
    Design("JTPA earlier earnings", "wide", "all"),
]
UNSEEN = [design for design in UNSEEN if design not in TUNING]


@cache
def real(outcome):
    file, y, site, _, covariates = OUTCOMES[outcome]
    if file == "rand":
        table = load_rand_hie().query("year == 1")
    else:
        table = pd.read_csv(Path(os.environ["RIVERSIDE_DATA"]) / f"{file}.csv.gz")
    sites = pd.factorize(table[site], sort=True)[0]
    return table[covariates].assign(site=sites, y=table[y].astype(float)).reset_index(drop=True)


def draw(design, run):
    """The trial, the model's arguments, each site's true effect, and the true average."""
    rng = np.random.default_rng([zlib.crc32(repr(tuple(design)).encode()), run])
    table, (*_, share, covariates) = real(design.outcome).copy(), OUTCOMES[design.outcome]
    table["gain"] = planted(design.effect, table, rng)
    sites, average = table.groupby("site")["gain"].mean(), table["gain"].mean()
    uses = {"all": "weights clusters blocks"}.get(design.assignment, design.assignment)
    roles = {}
    if "weights" in uses:  # those with low outcomes are likelier to be surveyed
        chance = 0.9 - 0.6 * table["y"].rank(pct=True)
        table = table.assign(w=1 / chance)[rng.random(len(table)) < chance]
        roles["weights"] = "w"

    # Clusters and blocks are of people with like outcomes, as families and classrooms are.
    likeness = table["y"].rank(pct=True) + rng.normal(0, 0.2, len(table))
    table = table.iloc[np.lexsort((likeness, table["site"]))].reset_index(drop=True)
    starts = table["site"].diff().ne(0)
    unit = (starts | (rng.random(len(table)) < (0.25 if "clusters" in uses else 1))).cumsum() - 1
    units = table.groupby(unit.to_numpy())["site"].first().to_frame()
    place, count = units.groupby("site").cumcount(), units.groupby("site")["site"].transform("size")
    units["block"] = place // {"pairs": 2}.get(uses, 12 if "blocks" in uses else len(units))
    units["share"] = 0.5 if uses == "pairs" else share
    if "blocks" in uses:  # blocks with higher outcomes treat more, and one in twenty treats all
        units["share"] = 0.25 + 0.5 * np.minimum(12 * (units["block"] + 0.5) / count, 1)
        lot = units.groupby(["site", "block"]).ngroup()
        units.loc[(rng.random(lot.max() + 1) < 0.05)[lot], "share"] = 1.0
    lottery = units.assign(lot=rng.random(len(units))).groupby(["site", "block"])["lot"]
    treated = lottery.rank() <= (units["share"] * lottery.transform("size")).round()

    table["t"] = treated.to_numpy()[unit].astype(int)
    table["y"] += table["t"] * table.pop("gain")
    if "clusters" in uses:
        table["cluster"], roles["cluster"] = unit, "cluster"
    if "blocks" in uses or uses == "pairs":
        table["block"], roles["blocks"] = units["block"].to_numpy()[unit], "block"
    roles |= {"formula": f"y ~ {' + '.join(covariates) or 1}", "treatment": "t", "site": "site"}
    return table, roles, sites.loc[table["site"].unique()], average


def planted(effect, table, rng):
    """Each person's gain from the program."""
    y, sd = table["y"], table["y"].std()
    luck = rng.standard_normal(table["site"].max() + 1)[table["site"]]
    return {
        "none": 0 * y,
        "constant": 0 * y + 0.1 * sd,
        "prop": 0.25 * y,
        "vary": (0.15 + 0.15 * luck) * y,
        "wide": 0 * y + sd * (0.1 + 0.4 * luck),
    }[effect]
