"""The library's advice, in terms of flags."""

from argparse import Namespace

import pandas as pd
import pytest

from riverside.data import load_lalonde
from riverside.reports.cli import main
from riverside.reports.cli.advice import in_flags

ARGS = Namespace(pooling="partial", inference="auto", person=None, by="x", draws=0, site="s")
ARGS.cluster, ARGS.independent, ARGS.sampler = None, False, "nuts"
ARGS.dash, ARGS.real, ARGS.missing_in = None, [], []


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("The model's fit: try pooling='none', and", "The model's fit: try --pooling none, and"),
        ("Set inference=None for", "Set --inference none for"),
        ("Give person=.", "Give --person."),
        ("set support='treated' to", "set support='treated' to"),
        ("by='Sex (M,F)' makes", "--by 'Sex (M,F)' makes"),
        ("Raise tune and draws or thin.", "Raise --tune and --draws or --thin."),
        ("pass person='ID' or independent=True.", "pass --person ID or --independent."),
        ("pass cluster='Room (A, B)'.", "pass --cluster 'Room (A, B)'."),
        ("pass blocks='Course'.", "pass blocks='Course'."),  # a flag that this command lacks
        ("and prior=Wishart(). Use sampler='nuts'.", "and --smoothing 1. Use --sampler nuts."),
        ("Only average_effect() can", "Only the average effect can"),
        ("Pass dash='zero' or dash='missing'.", "Pass --dash zero or --dash missing."),
        ("pass real=['Pay (net)'].", "pass --real 'Pay (net)'."),
        ("read the file with missing={'x': [-9, 'No idea']}.", "add --missing x=-9 'x=No idea'."),
        ("draws must be positive", "--draws must be positive"),
    ],
)
def test_arguments_become_flags(said, meant):
    assert in_flags(said, ARGS) == meant


@pytest.mark.parametrize("name", ["draws", "inference=None", "HierarchicalLinear", "it's person=1"])
def test_users_names_stay(name):
    message = f"The model's column {name!r} must vary, as must “{name}”."
    assert in_flags(message, ARGS) == message


def test_an_areas_problem_is_reworded_in_every_output(tmp_path, monkeypatch, capsys):
    people = load_lalonde("nsw").assign(area=lambda table: table.index % 4)
    lacking = people.query("area == 0 and treat == 0").index[5:]
    monkeypatch.chdir(tmp_path)
    people.drop(lacking).to_csv("n.csv", index=False)
    flags = "--outcome re78 --treatment treat --covariates age --methods mahalanobis --site area"
    assert main(["match", "n.csv", *flags.split(), "--neighbors", "6", "--out", "."]) == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in (capsys.readouterr().out, pd.read_csv("areas.csv")["problem"][0], page):
        assert "--neighbors 6 exceeds" in text
