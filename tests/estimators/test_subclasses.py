"""New estimators, and settings that change after a fit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import EVERY_ESTIMATOR, people
from sklearn.base import clone
from sklearn.linear_model import Ridge

from riverside import estimators as rs
from riverside.estimators.design.match import Match


@dataclass(eq=False, repr=False)
class ExactMatching(rs.Estimator):
    column: str

    def _match(self, sample, seed):
        cell = sample.cells([self.column])[sample.pattern]
        odds = np.bincount(cell, sample.treated) / np.bincount(cell, ~sample.treated).clip(1)
        return Match(np.where(sample.treated, 1.0, odds[cell]), fate=np.zeros_like(cell))


class WithinCaliper(rs.PropensityMatching):
    def __init__(self, width, **others):
        super().__init__(caliper=width, **others)
        self.width = width


@pytest.mark.parametrize("estimand", ["att", "atu", "ate"])
def test_a_new_estimator_needs_only_its_weights(estimand):
    X, y, d = people(1500)
    covered = {"att": d, "atu": ~d, "ate": d | ~d}[estimand]
    share = X.region[covered].value_counts(normalize=True)
    cells = y.groupby([d, X.region]).agg(["mean", "sem"])
    gaps = cells["mean"].loc[True] - cells["mean"].loc[False]
    std_error = (share**2 @ (cells["sem"] ** 2).groupby("region").sum()) ** 0.5

    new = ExactMatching("region", estimand=estimand, random_state=0)
    fit = clone(new).fit(X, y, treatment=d)
    assert fit.effect_ == pytest.approx(share @ gaps)
    assert fit.std_error_ == pytest.approx(std_error, rel=0.15)  # 3 simulation SEs
    assert (fit.summary().method, fit.inference_) == ("ExactMatching", "bootstrap, 200 replicates")
    by_region = new.by_group(X, y, treatment=d, groups=X.region)
    np.testing.assert_allclose(by_region.effect, gaps)
    table = rs.compare([new, rs.SimpleDifference()], X, y, treatment=d)
    assert table.std_error[repr(new), "y"] == fit.std_error_


def test_a_subclass_may_require_an_argument():
    X, y, d = people()
    own, plain = WithinCaliper(0.5, n_neighbors=2), rs.PropensityMatching(2, caliper=0.5)
    assert (repr(own), clone(own).get_params()) == ("WithinCaliper(width=0.5)", {"width": 0.5})
    assert own.fit(X, y, treatment=d).conf_int() == plain.fit(X, y, treatment=d).conf_int()
    pd.testing.assert_frame_equal(
        *(e.by_group(X, y, treatment=d, groups=X.index % 2) for e in (own, plain))
    )


@pytest.mark.parametrize("name", EVERY_ESTIMATOR)
def test_results_describe_the_fit_and_not_later_settings(name):
    X, y, d = people()
    fit = clone(EVERY_ESTIMATOR[name]).fit(X, y, treatment=d)

    def results():
        return fit.summary(), fit.estimate(y).to_dict(), list(getattr(fit, "fold_", []))

    before = results()
    changes = {"estimand": "atu", "inference": None, "adjust": "common", "slopes": "common"}
    changes |= {"n_neighbors": 2, "kernel": "uniform", "alpha": 1e-9, "n_folds": 3}
    fit.set_params(**{key: changes[key] for key in changes.keys() & fit.get_params().keys()})
    assert results() == before


def test_a_learners_later_settings_reach_only_the_next_fit():
    X, y, d = people()
    fit = rs.DoublyRobust(outcome_model=Ridge()).fit(X, y, treatment=d)
    before = fit.effect_
    fit.set_params(outcome_model__alpha=1e6)
    assert fit.estimate(y).effect.item() == before
    fresh = rs.DoublyRobust(outcome_model=Ridge(1e6)).fit(X, y, treatment=d)
    assert fit.fit(X, y, treatment=d).effect_ == fresh.effect_ != before
