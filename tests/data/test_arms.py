import pandas as pd
import pytest

from riverside.data import choose_arms

TRIAL = pd.DataFrame({"arm": ["Job club", "Leaflet", "Course", None] * 5, "y": range(20)})


def test_either_label_of_a_pair_says_which_is_which():
    table = pd.DataFrame({"arm": [1.0, 2.0, 2.0]})
    assert choose_arms(table, "arm", treated="2")["arm"].tolist() == [0, 1, 1]
    assert choose_arms(table, "arm", control=2)["arm"].tolist() == [1, 0, 0]
    assert table["arm"].tolist() == [1, 2, 2]


def test_other_arms_are_set_aside_aloud_and_rows_with_no_arm_stay():
    with pytest.warns(UserWarning, match="“Course”, were set aside: 5"):
        chosen = choose_arms(TRIAL, "arm", treated="JOB CLUB", control="Leaflet")
    assert chosen["arm"].fillna(-1).tolist() == [1, 0, -1] * 5
    assert chosen["y"].tolist() == [k for k in range(20) if k % 4 != 2]


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ({"control": "Leaflet"}, "has 3 levels.*Name two"),
        ({"treated": "Club"}, "'Club' is no level.*'Job club', 'Leaflet', 'Course'"),
        ({"treated": "Course", "control": "course"}, "cannot both be"),
        ({}, "Name the treated"),
    ],
)
def test_what_is_no_pair_is_refused(levels, message):
    with pytest.raises(ValueError, match=message):
        choose_arms(TRIAL, "arm", **levels)
