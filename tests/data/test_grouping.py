"""Noticing rows that were assigned in groups."""

import re

import numpy as np
import pandas as pd
import pytest

from riverside.data.grouping import UnstatedDesign, refuse_unstated_groups


def classrooms(rooms=60, size=10, correlation=0.5):
    """Each row's room, arm and outcome."""
    rng, room = np.random.default_rng(0), np.arange(rooms).repeat(size)
    shared, own = rng.normal(size=rooms)[room], rng.normal(size=len(room))
    y = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    return room, rng.permutation(rooms)[room] < rooms // 2, y


def message(columns, treated, y, **codes):
    """Why the table is refused, or nothing."""
    try:
        refuse_unstated_groups(pd.DataFrame(columns), treated, y, "Name {name}.", **codes)
    except UnstatedDesign as error:
        return str(error)
    return ""


ROOM, TREATED, Y = classrooms()


def test_the_widening_is_the_ratio_of_the_two_standard_errors():
    def variance(values, arms):
        return sum(values[arms == arm].var(ddof=1) / (arms == arm).sum() for arm in (0, 1))

    ratio = np.sqrt(variance(Y.reshape(60, 10).mean(axis=1), TREATED[::10]) / variance(Y, TREATED))
    found = message({"room": ROOM}, TREATED, Y)
    assert re.search(rf"600 rows.*'room' makes 60 groups.* {ratio:.1f} times.*Name room\.$", found)


@pytest.mark.parametrize(("correlation", "stops"), [(0, False), (0.04, False), (0.09, True)])
def test_a_grouping_matters_from_a_quarter_wider(correlation, stops):
    room, treated, y = classrooms(2000, 10, correlation)  # 1.25^2 = 1 + 9 * 0.0625
    assert bool(message({"room": room}, treated, y)) == stops


@pytest.mark.parametrize("kind", [float, str, "category", object, "Int64", "datetime64[s]"])
def test_ids_of_any_type_are_seen_and_never_shown(kind):
    found = message({"room": pd.Series(ROOM + 77_000).astype(kind)}, TREATED, Y)
    assert "'room' makes 60 groups" in found
    assert "770" not in found


@pytest.mark.parametrize("names", [["room"], ["pupil", "room"], ["room", "room"]])
def test_an_id_in_the_index_is_seen(names):
    levels = [ROOM if name == "room" else np.arange(600) for name in names]
    table = pd.DataFrame(index=pd.MultiIndex.from_arrays(levels, names=names))
    assert "'room' makes 60 groups" in message(table, TREATED, Y)


def test_ids_may_be_used_afresh_at_each_site():
    assert "60 groups" in message({"room": ROOM % 6}, TREATED, Y, site=ROOM // 6)
    assert not message({"room": ROOM % 6}, TREATED, Y)


def test_a_miscoded_row_does_not_hide_the_groups():
    room, treated, y = classrooms(rooms=200)
    treated[7] = not treated[7]
    assert "'room' makes" in message({"room": room}, treated, y)


def test_one_room_in_each_arm_of_each_site_is_seen():
    assert "'room' makes 60 groups" in message({"room": ROOM}, ROOM % 2 == 1, Y, site=ROOM // 2)


def test_of_columns_that_make_the_same_groups_the_id_is_named():
    assert "Name room." in message({"size": np.sqrt(ROOM), "room": ROOM}, TREATED, Y)


def test_some_ids_may_be_missing():
    room = pd.Series(ROOM).where(ROOM >= 3)
    assert "'room' makes" in message({"room": room}, TREATED, Y)


def test_the_grouping_that_matters_most_is_named_first():
    found = message({"desk": np.arange(600) // 5, "room": ROOM}, TREATED, Y)
    assert re.search("column 'room'.*So do those of 'desk'", found)


def test_stated_units_and_what_lies_within_them_pass():
    assert not message({"room": ROOM, "desk": np.arange(600) // 5}, TREATED, Y, unit=ROOM)
    assert "'room'" in message({"room": ROOM}, TREATED, Y, unit=np.arange(600) // 2)


def ordinary_columns():
    rng = np.random.default_rng(1)
    treated, track = rng.random(2000) < 0.5, rng.integers(5, size=2000)
    y = np.round(rng.normal(size=2000) + treated * (20 + track), 1)  # the arms do not overlap
    columns = {
        "id": np.arange(2000),
        "age": rng.integers(18, 65, 2000),
        "the treatment in words": np.where(treated, "offered", "not"),
        "the outcome in cents": 100 * y,
        "the outcome reversed": -np.exp(y),
        "a few plans in each arm": 5 * treated + track,
        "a dose that is 0 for controls": treated * (y + track).round(),
        "a track that is blank for controls": pd.Series(track).where(treated),
        "empty": np.nan,
        "lists": [[n % 3] for n in range(2000)],
    }
    return pd.DataFrame(columns), treated, y


@pytest.mark.parametrize("name", ordinary_columns()[0])
def test_ordinary_columns_pass(name):
    table, treated, y = ordinary_columns()
    assert not message(table[[name]], treated, y, site=np.arange(2000) % 8)


def test_an_outcome_that_never_varies_passes():
    assert not message({"room": ROOM}, TREATED, np.ones(600))
