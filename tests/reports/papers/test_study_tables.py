"""The study's tables and figures, against direct calculations and simulated truths."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import people
from scipy import stats

from riverside import estimators as rs
from riverside.data import simulate_missouri
from riverside.estimators.scores import propensity as score_module
from riverside.reports import regression_table, side_by_side
from riverside.reports.papers import study_tables as tables
from riverside.reports.papers.paper_rows import paper_estimators
from riverside.reports.papers.study import CROSS_SECTION, DIFFERENCES, Study
from riverside.reports.plots import matching as plots

pytestmark = pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")
COVARIATES = ["a", "b", "region"]
NEAREST = {"nearest": rs.PropensityMatching()}


@pytest.fixture
def table():
    X, y, d = people(900)
    rng = np.random.default_rng(5)
    table = X.assign(y=y, d=d, before=X.a + rng.normal(size=900), growth=rng.normal(size=900))
    table["sex"] = rng.choice(["f", "m"], 900)
    return table.set_axis(np.arange(900) // 2)  # labels repeat, so only positions will do


def study_of(table, **changes):
    roles = {
        "treatment": "d",
        "outcome": "y",
        "baseline": "before",
        "growth": "growth",
        "by": "sex",
    }
    paths = table[["before", "a", "y"]].set_axis([-1, 0, 1], axis=1)
    return Study(
        table, **{"covariates": COVARIATES, "paths": paths, "random_state": 0} | roles | changes
    )


@pytest.fixture
def study(table):
    yield study_of(table)
    plt.close("all")


@pytest.fixture
def men(table):
    return table[table.sex == "m"]


def test_sample_table(study, men):
    column = tables.sample_table(study)["m", "treated"]
    treated = men[men.d]
    assert column["number of people"] == len(treated)
    assert column["region[west]"] == pytest.approx((treated.region == "west").mean())
    assert column["y - before"] == pytest.approx((treated.y - treated.before).mean())
    scores = rs.PropensityMatching().fit(men[COVARIATES], treatment=men.d).scores_
    assert column["propensity score"] == pytest.approx(scores[men.d].mean())


@pytest.mark.parametrize("number", range(2, 9))
def test_each_cell_of_a_papers_table_is_that_estimator_on_that_group(study, men, number):
    rows = paper_estimators(number, inference="bootstrap", n_bootstrap=4)
    estimates = tables.estimates_table(study, rows)
    for name, estimator in rows.items():
        estimator.set_params(random_state=0)
        estimator.fit(men[COVARIATES], men.y, treatment=men.d, baseline=men.before)
        row = estimates.loc["m", name, DIFFERENCES]
        assert (row.effect, row.std_error) == pytest.approx(
            (estimator.effect_, estimator.std_error_)
        )


def test_table_4_fits_one_score_for_each_group_and_replicate(study, monkeypatch):
    fits, original = [], score_module._logit
    monkeypatch.setattr(score_module, "_logit", lambda *a: fits.append(1) or original(*a))
    estimates = tables.estimates_table(
        study, paper_estimators(4, inference="bootstrap", n_bootstrap=5)
    )
    tables.specification_tests(study)
    assert side_by_side(estimates).shape == (13, 4)
    assert len(fits) == 2 * (1 + 5)


@pytest.mark.parametrize(
    ("level", "growth", "supports"),
    [(0, 0, "both"), (3, 0, DIFFERENCES), (0, 3, CROSS_SECTION), (3, 3, "neither")],
)
def test_reading_of_the_specification_tests(table, level, growth, supports):
    table = table.assign(
        before=table.before + level * table.d, growth=table.growth + growth * table.d
    )
    tests = tables.specification_tests(study_of(table, by=None), NEAREST)
    assert list(tests.effect) == pytest.approx([level, growth], abs=0.35)
    assert tables.read_tests(tests, alpha=0.01).supports.item() == supports


def test_without_growth_differences_are_not_called_supported(table):
    study = study_of(table.assign(before=table.before + 3 * table.d), growth=None)
    assert set(tables.read_tests(tables.specification_tests(study)).supports) == {
        f"{DIFFERENCES}, untested"
    }


@pytest.mark.parametrize("placebo", ["before", "growth"])
def test_a_placebo_that_was_matched_on_is_refused(table, placebo):
    with pytest.raises(ValueError, match=f"placebo outcome '{placebo}' was matched on"):
        tables.specification_tests(study_of(table, covariates=["a", placebo]))
    with pytest.raises(ValueError, match="matched on, through 'a', 'b'"):
        tables.specification_tests(study_of(table.assign(**{placebo: table.a - table.b})))


def test_benchmarks(study):
    estimates = tables.estimates_table(study, NEAREST)
    ours = estimates.loc["m", "nearest", CROSS_SECTION]
    given = pd.DataFrame(
        {
            "group": list("mmf"),
            "name": ["early", "late", "early"],
            "effect": [1, 2.5, 3],
            "std_error": 0.3,
        }
    )
    beside = tables.benchmark_table(estimates, given)
    row = beside.loc["m", "nearest", CROSS_SECTION, "late"]
    z = (ours.effect - 2.5) / np.hypot(ours.std_error, 0.3)
    assert (row.difference, row.p_value) == pytest.approx(
        (ours.effect - 2.5, 2 * stats.norm.sf(abs(z)))
    )
    assert side_by_side(beside).loc["late", ("m", DIFFERENCES)] == "2.50 (0.30)"
    assert list(tables.benchmark_table(estimates, 2).difference) == list(estimates.effect - 2)
    with pytest.raises(ValueError, match="differ in the group 'f'"):
        tables.benchmark_table(estimates, given[:2])


def test_regression_table_is_least_squares_with_hc2_errors(table, men):
    study = study_of(table.assign(twice=2 * table.a), covariates=[*COVARIATES, "twice"])
    ours = regression_table(study).xs(("m", DIFFERENCES), level=["group", "design"])
    A = np.column_stack(
        [men.d, pd.get_dummies(men[COVARIATES], drop_first=True), np.ones(len(men))]
    )
    A, y = A.astype(float), (men.y - men.before).to_numpy()
    solver = np.linalg.pinv(A)
    error = y - A @ solver @ y
    assert np.isnan(ours.coefficient["twice"])
    np.testing.assert_allclose(ours.coefficient.dropna(), solver @ y)
    np.testing.assert_allclose(
        ours.std_error.dropna() ** 2, solver**2 @ (error**2 / (1 - np.diag(A @ solver)))
    )
    assert ours.adjusted_r2["d"] == pytest.approx(1 - error.var(ddof=6) / y.var(ddof=1))


def test_dropping_covariates_refits_without_them(table, men):
    study = study_of(table, covariates={"history": ["a"], "place": "region", "other": ["b"]})
    dropped = tables.drop_covariates(study, NEAREST, ["history", "place"]).loc["m"].effect
    kept = {"all": COVARIATES, "without history": ["b", "region"], "without all of these": ["b"]}
    for name, columns in kept.items():
        direct = rs.PropensityMatching().fit(men[columns], men.y, treatment=men.d)
        assert dropped[name, "nearest", CROSS_SECTION] == pytest.approx(direct.effect_)
    with pytest.raises(ValueError, match="'plaice' is neither"):
        tables.drop_covariates(study, NEAREST, ["plaice"])


def test_shrinking_gives_the_spread_that_theory_predicts(table):
    shrunk = tables.shrink_samples(study_of(table, by=None), rs.SimpleDifference(), repetitions=800)
    treated, others = table.y[table.d], table.y[~table.d]
    rows = shrunk.xs(CROSS_SECTION, level="design")
    tenth = round(len(treated) / 10)
    assert list(rows.treated) == [len(treated), len(treated), tenth, tenth]
    assert list(rows.comparison) == [
        len(others),
        len(treated),
        len(others),
        round(len(others) / 10),
    ]
    expected = np.sqrt(treated.var() / rows.treated + others.var() / rows.comparison)
    np.testing.assert_allclose(rows.std_error, expected, rtol=0.08)  # 3 simulation SEs
    np.testing.assert_allclose(rows.effect, treated.mean() - others.mean(), atol=0.05)


def test_paths_are_weighted_means(study, men):
    paths = tables.earnings_paths(study, NEAREST)
    gap = (paths.treated - paths.comparison).xs(1, level="period")["m"]
    assert gap["Before matching"] == pytest.approx(men.y[men.d].mean() - men.y[~men.d].mean())
    direct = rs.PropensityMatching().fit(men[COVARIATES], men.y, treatment=men.d)
    assert gap["nearest"] == pytest.approx(direct.effect_)
    drawn = plots.plot_paths(paths)[3]
    assert drawn.get_title() == "nearest: m"
    assert drawn.lines[1].get_ydata()[-1] - drawn.lines[2].get_ydata()[-1] == pytest.approx(
        direct.effect_
    )


def test_overlap_and_love_plots_draw_the_fit_and_keep_labels_as_text(table):
    fit = rs.KernelMatching().fit(
        table[COVARIATES].rename(columns={"a": "$x^$"}), treatment=table.d
    )
    figure, (left, right) = plt.subplots(1, 2)
    assert plots.plot_overlap({"$\\oops$": fit}, ax=left) == [left]
    assert [patch.get_data().values.sum() for patch in left.patches] == pytest.approx(
        [100, -100, -100]
    )
    plots.plot_balance(fit, ax=right)
    assert sorted(right.lines[-1].get_xdata()) == pytest.approx(sorted(fit.balance().smd_after))
    figure.canvas.draw()  # either label would be a syntax error as mathematics
    with pytest.raises(ValueError, match="needs a method that uses them"):
        plots.plot_overlap(rs.SimpleDifference())
    plt.close(figure)


def test_errors_name_the_column_and_the_group(table):
    with pytest.raises(ValueError, match="Did you mean 'region'"):
        study_of(table, covariates=["regoin"])
    with pytest.raises(ValueError, match=r"'sex' has .* missing"):
        study_of(table.assign(sex=table.sex.where(table.a < 2)))
    with pytest.raises(ValueError, match="Where sex is 'm': The treatment 'd' must take two"):
        tables.estimates_table(study_of(table.assign(d=table.d & (table.sex == "f"))), NEAREST)


@pytest.mark.parametrize("scenario", ["permanent", "transitory"])
def test_the_simulated_scenarios(scenario):
    records = simulate_missouri(scenario, scale=0.4, random_state=1)
    study = Study.from_sample(records.sample(), random_state=0)
    estimates = tables.estimates_table(study, NEAREST).loc["all"].loc["nearest"]
    missed = (estimates.effect - records.effect) / estimates.std_error
    verdict = tables.read_tests(tables.specification_tests(study, NEAREST)).supports.item()
    if scenario == "permanent":
        assert abs(missed[CROSS_SECTION]) > 4
        assert abs(missed[DIFFERENCES]) < 2.5
        assert verdict == DIFFERENCES
    else:
        assert missed[DIFFERENCES] > 4
