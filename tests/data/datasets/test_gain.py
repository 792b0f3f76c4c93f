"""The GAIN simulator against the paper's design and its own stated truth."""

import numpy as np
import pandas as pd
import pytest

from riverside.data import simulate_gain


def test_has_the_papers_design():
    data = simulate_gain(random_state=0)
    people = data.drop_duplicates("person")
    assert len(data) == 13 * len(people) == 13 * 31_175
    sites = {
        "Alameda": 1,
        "Butte": 1,
        "Los Angeles": 5,
        "Riverside": 4,
        "San Diego": 8,
        "Tulare": 5,
    }
    assert people.groupby("county")["site"].nunique().to_dict() == sites
    shares = people.groupby("county")["treated"].mean()
    np.testing.assert_allclose(shares, [0.501, 0.789, 0.637, 0.773, 0.828, 0.701], atol=0.002)
    assert 0.70 < (data["earnings"] == 0).mean() < 0.78


def test_the_experiment_recovers_the_stated_truth():
    data, truth = simulate_gain(random_state=1, return_truth=True)
    cells = data.groupby(["site", "treated"])["earnings"]
    person_means = data.groupby(["site", "treated", "person"])["earnings"].mean()
    error = np.sqrt((person_means.groupby(["site", "treated"]).sem() ** 2).groupby("site").sum())
    z = (cells.mean().unstack().diff(axis=1)[1] - truth.site_effects) / error
    assert abs(z.mean()) < 3 / np.sqrt(24)
    assert z.abs().max() < 3.5


def test_the_bonus_reaches_only_riverside():
    with_bonus, without = (
        simulate_gain(0.1, riverside_bonus=bonus, random_state=0, return_truth=True)[1].site_effects
        for bonus in (400, 0)
    )
    gain = with_bonus - without
    assert gain.loc[2:5].between(80, 160).all()
    assert (gain.drop([2, 3, 4, 5]) == 0).all()


def test_persistence_links_a_persons_quarters_and_keeps_the_margins():
    plain, linked = (simulate_gain(0.3, persistence=p, random_state=0) for p in (0, 0.7))
    assert linked["earnings"].mean() == pytest.approx(plain["earnings"].mean(), rel=0.06)
    plain, linked = (
        d.pivot(index="person", columns="quarter", values="earnings") for d in (plain, linked)
    )
    assert plain[1].corr(plain[9]) < 0.15 < 0.5 < linked[1].corr(linked[9])


def test_a_seed_repeats():
    pd.testing.assert_frame_equal(*(simulate_gain(0.01, random_state=3) for _ in range(2)))
