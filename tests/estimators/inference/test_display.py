"""Estimators in Jupyter, and among scikit-learn's tools."""

import pytest
import sklearn
from bs4 import BeautifulSoup
from estimators.matching_support import people
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr

from riverside import estimators as rs


def test_a_fit_shows_its_summary_as_a_table_and_names_stay_text():
    X, y, d = people()
    X, y = X[["a"]].rename(columns={"a": "<i>$a$</i>"}), y.rename("<b>pay</b>")
    fit = rs.DoublyRobust(estimand="ate").fit(X, y, treatment=d)
    html = fit._repr_mimebundle_()["text/html"]
    assert html == fit._repr_html_() == fit.summary()._repr_html_()
    page = BeautifulSoup(html, "html.parser")
    facts = {row.th.text: row.td.text for row in page("tr")}
    assert float(facts["Average effect"]) == pytest.approx(fit.effect_, abs=0.001)
    assert facts["Outcome"] == "<b>pay</b>"
    assert not page(["b", "i"])


def test_an_unfitted_estimator_keeps_the_diagram_and_text_mode_is_respected():
    X, _, d = people()
    estimator = rs.PropensityMatching()
    assert "sk-estimator" in estimator._repr_mimebundle_()["text/html"]
    assert "no outcome was given" in estimator.fit(X, treatment=d)._repr_html_()
    with sklearn.config_context(display="text"):
        assert estimator._repr_mimebundle_() == {"text/plain": "PropensityMatching()"}


def test_pipelines_and_nested_settings():
    X, y, d = people()
    X = X[["a", "b"]]
    pipeline = make_pipeline(StandardScaler(), rs.DoublyRobust(outcome_model=Ridge()))
    pipeline.set_params(doublyrobust__outcome_model__alpha=0)
    effect = pipeline.fit(X, y, doublyrobust__treatment=d)[-1].effect_
    assert effect == pytest.approx(2, abs=0.4)
    assert "DoublyRobust" in estimator_html_repr(pipeline)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline[-1].set_fit_request(treatment=True)
        assert pipeline.fit(X, y, treatment=d)[-1].effect_ == effect
