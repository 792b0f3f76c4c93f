"""Every fast search against a slow one, with ties and duplicates."""

import numpy as np
import pandas as pd
import pytest
from estimators.matching_support import (
    check_match,
    found_pairs,
    mahalanobis_distances,
    people,
    slow_nearest,
    slow_pairs,
)
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from riverside import estimators as rs
from riverside.estimators.inputs import encoding
from riverside.estimators.inputs.encoding import distinct_rows
from riverside.estimators.search import optimal
from riverside.estimators.search.shortlist import candidates

pytestmark = pytest.mark.filterwarnings("ignore::riverside.estimators.MatchingWarning")
quick = settings(max_examples=120, deadline=None, derandomize=True, database=None)


@st.composite
def problems(draw):
    """An estimator class, its data, and the treated-by-control distances."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    dimensions = draw(st.sampled_from([0, 0, 1, 2, 3, 9]))  # 0 stands for a score
    sizes = draw(st.sampled_from([(4, 9), (15, 12), (30, 60), (40, 25), (170, 330)]))
    treated = rng.permutation(np.repeat([True, False], sizes))
    grid = draw(st.sampled_from([1, 3, 1000]))
    shift = draw(st.sampled_from([0, 1.5]))
    values = np.round(
        grid * (rng.normal(size=(len(treated), max(dimensions, 1))) + shift * treated[:, None])
    )
    X = pd.DataFrame(values).add_prefix("x")
    options, scores = {"inference": None}, None
    if draw(st.booleans()):
        X["cell"], options["exact"] = (
            rng.integers(0, 2, len(X)) * rng.integers(1, 3, len(X)),
            "cell",
        )
    if dimensions:
        centred = X - X.groupby(treated).transform("mean")
        assume(np.linalg.matrix_rank(centred) == X.shape[1])
        kind, distance = rs.MahalanobisMatching, mahalanobis_distances(X, treated)
    else:
        scores = 0.5 + values[:, 0] / (20 * grid)
        assume(np.ptp(scores) > 0 and scores[treated].min() <= scores[~treated].max())
        assume(scores[treated].max() >= scores[~treated].min())
        kind, distance = rs.PropensityMatching, np.abs(scores[:, None] - scores)
    if "exact" in options:
        distance[X.cell.to_numpy()[:, None] != X.cell.to_numpy()] = np.inf
    distance = distance[treated][:, ~treated]
    assume(np.isfinite(distance).any())
    y = rng.normal(size=len(X))

    def match(**more):
        fit = kind(adjust=False, **options, **more).fit(X, y, treatment=treated, scores=scores)
        check_match(fit, y)
        return fit

    return match, distance, None if scores is None else scores[treated]


def a_caliper(distance):
    return float(np.quantile(distance[np.isfinite(distance)], 0.1, method="lower")) + 1e-7


@quick
@given(problems(), st.integers(1, 5), st.booleans())
def test_neighbours_with_replacement(problem, k, with_caliper):
    match, distance, _ = problem
    caliper = a_caliper(distance) if with_caliper else None
    expected = {p for p in slow_nearest(distance, k) if distance[p] <= (caliper or np.inf)}
    assert found_pairs(match(n_neighbors=k, caliper=caliper)) == expected


@quick
@given(problems(), st.integers(1, 3))
def test_first_of_tied_neighbours(problem, k):
    match, distance, _ = problem
    ranked = np.argsort(distance.round(8), axis=1, kind="stable")[:, :k]
    expected = {(i, j) for i, row in enumerate(ranked) for j in row if distance[i, j] < np.inf}
    assert found_pairs(match(n_neighbors=k, ties="first")) == expected


@quick
@given(
    problems(),
    st.sampled_from(["closest", "data", "largest", "smallest"]),
    st.sampled_from([None, "after", "during"]),
)
def test_pairs_without_replacement(problem, order, when):
    match, distance, scores = problem
    if scores is None and order in ("largest", "smallest"):
        order = "closest"
    turns = None if order == "closest" else np.arange(len(distance))
    if order in ("largest", "smallest"):
        turns = np.argsort(-scores if order == "largest" else scores, kind="stable")
    caliper = a_caliper(distance) if when else np.inf
    searched = np.where(distance > caliper, np.inf, distance) if when == "during" else distance
    expected = {pair for pair in slow_pairs(searched, turns) if distance[pair] <= caliper}
    assume(expected)
    limits = {"caliper": caliper, "caliper_when": when} if when else {}
    assert found_pairs(match(replace=False, order=order, ties="first", **limits)) == expected


@quick
@given(problems())
def test_optimal_pairs_have_the_least_total_distance(problem):
    match, distance, _ = problem
    best = distance[linear_sum_assignment(np.minimum(distance, 1e5))]
    pairs = match(replace=False, order="optimal", random_state=0).matches_
    assert len(pairs) == np.isfinite(best).sum()
    assert pairs.distance.sum() == pytest.approx(best[np.isfinite(best)].sum(), abs=1e-6)


@pytest.mark.parametrize("kind", [rs.MahalanobisMatching, rs.PropensityMatching])
def test_optimal_with_two_matches_each(kind):
    X, _, d = people(300, intercept=-1.8)
    X = X[["a", "b"]]
    fit = kind(2, replace=False, order="optimal").fit(X, treatment=d)
    distance = mahalanobis_distances(fit.scores_.to_frame() if hasattr(fit, "scores_") else X, d)
    twice = np.repeat(distance[d][:, ~d], 2, axis=0)
    ours = distance[fit.matches_.treated_row, fit.matches_.control_row].sum()
    assert ours == pytest.approx(twice[linear_sum_assignment(twice)].sum())


def test_optimal_refuses_a_problem_past_its_limit(monkeypatch):
    monkeypatch.setattr(optimal, "MAX_CANDIDATE_PAIRS", 1000)
    X, _, d = people()
    with pytest.raises(ValueError, match="order='closest'"):
        rs.MahalanobisMatching(replace=False, order="optimal").fit(X, treatment=d)


@pytest.mark.parametrize("seed", range(5))
def test_the_papers_modified_method_is_closest_first(seed):
    X, _, d = people(150, seed, intercept=-0.6)
    distance = mahalanobis_distances(X[["a", "b"]], d)[d][:, ~d]
    holder, waiting = {}, list(np.random.default_rng(seed).permutation(len(distance)))
    while waiting:  # a closer claimant breaks an earlier pair, and the loser tries again
        i = waiting.pop()
        for j in np.argsort(distance[i]):
            if j not in holder or distance[i, j] < distance[holder[j], j]:
                waiting += [holder[j]] if j in holder else []
                holder[j] = i
                break
    fit = rs.MahalanobisMatching(replace=False).fit(X[["a", "b"]], treatment=d)
    assert found_pairs(fit) == {(i, j) for j, i in holder.items()}


def test_random_order_is_the_standard_method_in_a_shuffled_order():
    # Two treated people want the same control, so each should get it half of the time.
    X, d, scores = np.arange(4.0), [1, 1, 0, 0], [0.5, 0.6, 0.52, 0.1]
    fits = [
        rs.PropensityMatching(replace=False, order="random", random_state=s) for s in range(200)
    ]
    wins = [f.fit(X, treatment=d, scores=scores).matches_.control[0] == 2 for f in fits]
    assert 75 < sum(wins) < 125


@pytest.mark.parametrize("order", ["closest", "random", "data", "largest", "optimal"])
def test_row_position_does_not_break_ties(order):
    X, d, scores = np.arange(4.0), [1, 0, 0, 0], [0.5, 0.5, 0.5, 0.1]
    fits = [rs.PropensityMatching(replace=False, order=order, random_state=s) for s in range(100)]
    firsts = [f.fit(X, treatment=d, scores=scores).weights_[1] for f in fits]
    assert 33 < sum(firsts) < 67


def test_trimming_drops_the_worst_pairs():
    X, y, d = people(800)
    everyone = rs.MahalanobisMatching(replace=False).fit(X, treatment=d).matches_
    fit = rs.MahalanobisMatching(replace=False, trim=0.05).fit(X, y, treatment=d)
    check_match(fit, y)
    assert set(fit.dropped_.index) == set(
        everyone.nlargest(round(0.05 * d.sum()), "distance").treated
    )


def test_a_shortlist_misses_nobody_within_its_radius():
    # Far from the origin and tightly packed, where single precision is at its worst.
    rng = np.random.default_rng(0)
    points = rng.normal(size=(900, 12)) * 0.01 + rng.choice([-300, 300], (900, 1))
    near, radius = candidates(points[:100], points[100:], 8)
    distance = np.linalg.norm(points[:100, None] - points[100:], axis=2)
    np.put_along_axis(distance, near, np.inf, axis=1)
    assert (distance.min(axis=1) >= radius).all()


def test_rows_that_share_a_digest_stay_apart(monkeypatch):
    monkeypatch.setattr(encoding, "_digest", lambda columns, rows: np.zeros(rows))
    columns = np.array([[1.0, 2, 1, 3], [5, 5, 5, 5]])
    example, pattern = distinct_rows(columns, columns.shape[1])
    assert len(example) == 3
    np.testing.assert_array_equal(columns[:, example[pattern]], columns)


def test_the_hash_that_orders_the_patterns_is_splitmix64():
    # Were pandas to change its hash, every seeded fold and resample would change with it.
    def splitmix64(bits):
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    columns = np.random.default_rng(0).normal(size=(2, 30))
    hashes = [splitmix64(splitmix64(a) ^ b) for a, b in columns.view(np.uint64).T.tolist()]
    assert list(distinct_rows(columns, 30)[0]) == sorted(range(30), key=hashes.__getitem__)
