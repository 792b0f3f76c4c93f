from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from riverside.data import Columns, build_sample, simulate_missouri


@cache
def study(scenario):
    records = simulate_missouri(scenario, random_state=0)
    return records, records.sample()


def regression(sample, outcome):
    """The coefficient on treatment, and its robust standard error."""
    terms = pd.get_dummies(sample.table[["treated", *sample.covariates]], drop_first=True)
    X, y = terms.assign(constant=1).to_numpy(float), sample.table[outcome].to_numpy()
    projection = np.linalg.solve(X.T @ X, X.T)
    residual = y - X @ (projection @ y)
    return projection[0] @ y, np.linalg.norm(projection[0] * residual)


def test_cleaning_leaves_the_papers_sizes():
    records, sample = study("permanent")
    sizes = sample.table.groupby(["sex", "treated"]).size()
    assert sizes.tolist() == [52895, 6395, 45339, 2802]
    assert (sample.flow["comparison_removed"].iloc[1:] > 0).all()
    assert set(records.effects.index) == set(sample.table.query("treated == 1")["person"])
    assert not sample.table[sample.covariates].isna().any(axis=None)


def test_participants_earnings_dip_before_entry():
    _, sample = study("permanent")
    path = sample.paths[sample.table["treated"] == 1].mean()
    assert path[-1] < path[-2] < path[-3] < path[-4] < 0.9 * path[-5]


def test_differencing_removes_a_permanent_trait():
    records, sample = study("permanent")
    level, error = regression(sample, "pre_earnings")
    assert level > 5 * error
    cross_section, error = regression(sample, "post_earnings")
    assert cross_section - records.effect > 5 * error
    difference, error = regression(sample, "earnings_change")
    assert abs(difference - records.effect) < 3 * error


def test_a_transitory_shock_defeats_differencing():
    records, sample = study("transitory")
    difference, error = regression(sample, "earnings_change")
    assert difference - records.effect > 10 * error


def test_the_true_effect_is_what_the_program_adds():
    none, some = (simulate_missouri(scale=0.02, effect=e, random_state=1) for e in (0, 500))
    before, after = (records.sample().table.set_index("person") for records in (none, some))
    added = after["post_earnings"] - before["post_earnings"]
    # Each of four quarters is rounded to the cent, in both runs.
    np.testing.assert_allclose(added[some.effects.index], some.effects, atol=0.04)
    assert (added[after["treated"] == 0] == 0).all()
    assert after["pre_earnings"].equals(before["pre_earnings"])
    assert some.effect == pytest.approx(500)


def test_the_written_files_give_the_same_sample(tmp_path):
    records = simulate_missouri(scale=0.02, random_state=2)
    columns = Columns(
        covariates=["sex", "race", "veteran"], categories=["area"], missing_as_level=["occupation"]
    )
    rules = {"Aged 22 to 64": "22 <= age <= 64"}
    sample = build_sample(*records.write(tmp_path), columns, rules=rules, drop_missing=True)
    assert_frame_equal(sample.table, records.sample().table)


@pytest.mark.parametrize("options", [{"scenario": "other"}, {"scale": 0}, {"effect": -1e6}])
def test_impossible_settings(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        simulate_missouri(**{"scale": 0.01, **options})
