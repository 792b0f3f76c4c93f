"""The threshold rule, and what it must add so that subtraction gives nothing back."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from riverside.data.small_cells import people_behind, rare_terms, to_withhold

COUNTS = arrays(int, st.tuples(st.integers(1, 8), st.integers(1, 3)), elements=st.integers(0, 12))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(COUNTS, st.integers(1, 8))
def test_neither_a_shown_cell_nor_the_rest_is_small(people, least):
    withheld = to_withhold(people, least)
    assert all(n == 0 or n >= least for n in people[~withheld].ravel())
    for rest, total in zip(people[withheld].sum(axis=0), people.sum(axis=0), strict=True):
        assert rest == 0 or rest >= least or rest == total
    assert withheld.any() == any(0 < n < least for n in people.ravel())


def test_the_smallest_cell_that_helps_keeps_a_small_one_company():
    people = np.array([[40, 2], [7, 0], [30, 30], [9, 8]])
    assert to_withhold(people, 5).tolist() == [True, False, False, True]
    assert to_withhold(np.array([[3], [3], [50]]), 5).tolist() == [True, True, False]


def test_a_mean_rests_on_people_and_not_on_rows_or_zeros():
    person = np.arange(40) // 4
    earnings = np.where(person == 7, 100.0 + np.arange(40), 0)
    assert people_behind(earnings, person // 5, person, 2).tolist() == [[5, 0, 5], [5, 1, 5]]
    assert people_behind(earnings > 0, person // 5, person, 2).tolist() == [[5, 0, 5], [5, 1, 4]]


def test_a_rare_category_hides_another_even_if_it_has_no_dummy():
    job = np.repeat([0, 1, 2, 3], [2, 50, 20, 28])
    age, windfall, female = 20.0 + np.arange(100), 900.0 * (np.arange(100) < 3), np.arange(100) % 2
    columns = np.array([age, job == 1, job == 2, job == 3, female, windfall])
    groups = np.array([job >= 0, np.arange(100) >= 3])
    assert rare_terms(columns, groups, None, 5).tolist() == [
        [False, False, True, False, False, True],
        [False] * 6,
    ]
