"""Models stop at a grouping that they were not told of, and at nothing in real trials."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from trials import linear, make_grouped, make_trial, tobit

from riverside.data import load_lalonde, load_rand_hie
from riverside.data.grouping import UnstatedDesign
from riverside.models import HierarchicalLinear, choose_model, fit_chosen

PANEL = make_trial(rows=6, persistence=0.6)
ROOMS = make_grouped(sites=10, units=8, size=12, rows=3)


@pytest.mark.parametrize(
    "call",
    [
        tobit().fit,
        linear().build,
        lambda data: choose_model(tobit(), data),
        lambda data: fit_chosen(tobit(), data),
    ],
    ids=["fit", "build", "choose_model", "fit_chosen"],
)
def test_repeated_people_stop_every_way_in(call):
    with pytest.raises(UnstatedDesign, match=r"'id' makes 640 groups.*person='id'.*independent="):
        call(PANEL)


@pytest.mark.parametrize("stated", [{"person": "id"}, {"cluster": "id"}, {"independent": True}])
def test_each_remedy_in_the_message_works(stated):
    assert len(tobit(**stated).read(PANEL)[1].y) == len(PANEL)


def test_rooms_are_found_above_the_people_who_were_stated():
    data = ROOMS.assign(room=ROOMS["room"] % 8)  # numbered afresh at each site
    with pytest.raises(UnstatedDesign, match="'room' makes 80 groups"):
        linear(person="id").read(data.sample(frac=1, random_state=0))
    assert linear(person="id", cluster="room").read(data)[1].unit.max() == 79


def test_districts_are_found_above_whole_sites():
    data = make_grouped(sites=1, units=24, size=100)
    data = data.assign(site=4 * data["room"] + data["id"] % 4)
    with pytest.raises(UnstatedDesign, match="'room' makes 24 groups"):
        linear(cluster="site").read(data)
    assert linear(cluster="room").read(data)[1].unit.max() == 23


def test_a_grouping_that_the_covariates_explain_does_not_matter():
    data = make_trial(rows=6, censor=False)
    data["y"] += 200 * data["age"]
    with pytest.raises(UnstatedDesign):
        linear("y ~ 1").read(data)
    assert len(linear("y ~ age").read(data)[1].y) == len(data)


def test_weights_that_undo_each_sites_treated_share_are_no_grouping():
    data = make_trial(1, sites=16, size=700, share=np.linspace(0.2, 0.45, 16))
    data["w"] = 700 / data.groupby(["site", "treated"])["y"].transform("size")
    assert len(linear(weights="w").read(data)[1].y) == len(data)


def from_folder(name):
    path = Path(os.environ.get("RIVERSIDE_DATA", "")) / f"{name}.csv.gz"
    if not path.exists():
        pytest.skip(f"RIVERSIDE_DATA does not name a folder with {path.name}")
    return pd.read_csv(path)


REAL = {
    "jtpa": ("assignmt", "site", ["earnings", "training", "prevearn", "age"]),
    "india": ("offered", "village", ["spending", "insured"]),
    "microcredit": ("treatment", "study", ["profit_usd"]),
    "jobcorps": ("assignment", "everywhere", ["earny4", "earnq4", "pworky4", "trainy1"]),
    "rand": ("free", "site", ["meddol", "outpdol", "mdvis", "coins", "income"]),
    "lalonde": ("treat", "everywhere", ["re78", "re75", "educ"]),
}


@pytest.mark.parametrize("name", REAL)
def test_real_trials_are_not_stopped(name):
    bundled = {"rand": lambda: load_rand_hie().query("year == 1"), "lalonde": load_lalonde}
    data = (bundled[name]() if name in bundled else from_folder(name)).assign(everywhere=1)
    treatment, site, outcomes = REAL[name]
    for outcome in outcomes:
        trial = HierarchicalLinear(f"{outcome} ~ 1", treatment, site).read(data)[1]
        assert len(trial.y) == len(data)


def test_rands_person_years_are_stopped():
    with pytest.raises(UnstatedDesign, match="person='zper'"):
        HierarchicalLinear("mdvis ~ 1", "free", "site").read(load_rand_hie())
