"""Formulas that are easy to misread."""

import numpy as np
import pandas as pd
import pytest

from riverside.models.inputs.formula import Terms, sum_of

TABLE = pd.DataFrame({"g": list("abca"), "1": [3.0, 1, 4, 2]})


@pytest.mark.parametrize("contrast", ["contr.sum", "contr.sum()"])
def test_sum_contrasts(contrast):
    terms, matrix = Terms.learn(f"C(g, {contrast})", TABLE)
    np.testing.assert_array_equal(matrix[:, 1:], [[1, 0], [0, 1], [-1, -1], [1, 0]])
    np.testing.assert_array_equal(terms.matrix(TABLE.iloc[2:]), matrix[2:])


def test_a_column_named_1_is_not_lost_in_the_constant():
    np.testing.assert_array_equal(Terms.learn(sum_of(["1"]), TABLE)[1][:, 1], TABLE["1"])
    for right in ("g + `1`", "g:`1`"):
        with pytest.raises(ValueError, match=r"Write it as I\(`1`\)"):
            Terms.learn(right, TABLE)
