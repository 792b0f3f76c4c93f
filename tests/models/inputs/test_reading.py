"""Stating a design: what is refused, and in what words."""

import numpy as np
import pytest
from trials import designed, linear, make_grouped

from riverside.models.inputs.reading import read_trial

DATA = make_grouped(blocks=2, units=8, size=3, rows=2)
ROW = np.arange(len(DATA))
WHOLE = designed("whole sites")[0]
BY_ARM = DATA.assign(room=2 * (DATA["room"] % 16) + DATA["treated"])


def with_value(column, value):
    return DATA.assign(**{column: DATA[column].where(ROW != 3, value)})


@pytest.mark.parametrize(
    ("stated", "data", "message"),
    [
        ({"cluster": "rooms"}, DATA, "no column 'rooms'"),
        ({"cluster": "room"}, with_value("room", np.nan), "'room' has 1 missing"),
        ({"blocks": "block"}, with_value("block", np.nan), "'block' has 1 missing"),
        ({"weights": "w"}, with_value("w", np.nan), "'w' has 1 missing"),
        ({"weights": "w"}, with_value("w", np.inf), "'w' has 1 infinite"),
        ({"weights": "w"}, with_value("w", 0), "'w' must be above 0, but 1 are not"),
        ({"weights": "w"}, with_value("w", -2), "'w' must be above 0"),
        ({"weights": "w"}, DATA.assign(w="heavy"), "'w' must hold numbers"),
        ({"weights": "y"}, DATA, "'y' cannot also give the weights"),
        ({"cluster": "treated"}, DATA, "'treated' cannot also give the cluster"),
        ({"blocks": "treated"}, DATA, "'treated' cannot also give the blocks"),
        ({"cluster": "block"}, DATA, "'treated' changes within 8 of the ids in 'block'.*one arm"),
        ({"cluster": "site"}, DATA, "'treated' changes within 4 of the ids in 'site'"),
        ({"cluster": "room"}, BY_ARM, "'room' are at several sites of 'site', always in the same"),
        (
            {"cluster": "room", "person": "id"},
            DATA.assign(room=ROW),
            "'room' changes within.*'id'.*one cluster",
        ),
        (
            {"cluster": "room", "blocks": "block"},
            DATA.assign(block=ROW % 2),
            "'block' changes within.*'room'.*one block",
        ),
        ({"blocks": "room"}, DATA, "No block of 'room' has both arms.*cluster='room'"),
        ({}, WHOLE, "does not vary within any 'site'.*cluster='site'"),
        ({"cluster": "id"}, WHOLE, "whole sites were assigned. Name 'site' as the cluster"),
        (
            {"cluster": "site"},
            WHOLE.assign(treated=WHOLE["site"] == 3),
            "One arm of 'treated' has 1 'site' that can be compared",
        ),
        ({}, DATA.assign(treated=ROW == 0), "One arm of 'treated' has 1 row"),
        (
            {"blocks": "block", "pooling": "none"},
            DATA.assign(block=np.where(DATA["site"] == 2, DATA["treated"], 0)),
            "'site', 2 lack an arm",
        ),
    ],
)
def test_a_design_that_cannot_be_names_the_column_and_the_cause(stated, data, message):
    with pytest.raises(ValueError, match=message):
        linear("y ~ 1", independent=True, **stated).fit(data)


def test_people_count_once_by_their_weight_and_ids_are_read_within_sites():
    data, stated = designed("everything")
    data["room"] %= 48
    trial = read_trial(data, linear(site_covariates=["age"], **stated).roles)[0]
    people = data.drop_duplicates("id").eval("total = w * age").groupby("site")
    np.testing.assert_array_equal(trial.size, people.size())
    np.testing.assert_allclose(trial.population, people["w"].sum() / data["w"].mean())
    np.testing.assert_allclose(trial.z[:, 1], people["total"].sum() / people["w"].sum())
    assert (trial.unit.max() + 1, trial.block.max() + 1) == (4 * 48, 4 * 4)
    np.testing.assert_array_equal(trial.compared, data["block"].iloc[trial.position] < 3)
