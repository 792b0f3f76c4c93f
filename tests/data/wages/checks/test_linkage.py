import numpy as np
import pandas as pd
import pytest
from wage_support import build, people, same_earnings, wages

CLEAN, LISTED = wages(), people()
PARTICIPANTS = LISTED.query("treated == 1")["person"]


def without(ids):
    return CLEAN[~CLEAN["person"].isin(ids)]


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        (PARTICIPANTS, "^No participant has a wage record"),
        (PARTICIPANTS[:30], r"70 of 100 participants \(70%\) and 300 of 300"),
        (LISTED.query("treated == 0")["person"][:100], "200 of 300 in the comparison group"),
        (LISTED["person"][:300], "25 of 100 participants"),
    ],
)
def test_failed_linkage_stops_the_build(lost, message):
    with pytest.raises(ValueError, match=message):
        build(without(lost))
    assert "accepted" in build(without(lost), accept="linkage").delivery.cautions[0]


def test_a_slight_gap_is_a_caution_and_a_few_idle_people_are_nothing():
    delivery = build(without(PARTICIPANTS[:9])).delivery
    assert delivery.linkage["share"].tolist() == [0.91, 1]
    assert "Linkage may have failed" in delivery.cautions[0]
    assert not build(without(LISTED["person"][:40])).delivery.cautions


def with_first_ids(*ids):
    listed = LISTED.astype({"person": str})
    listed.loc[4 * np.arange(len(ids)), "person"] = ids
    return listed


@pytest.mark.parametrize(
    "ids",
    [["999-99-9999"], ["123456789"], ["000000000"], ["Unknown"] * 2, ["#REF!"], ["4815162342"] * 6],
)
def test_a_placeholder_is_a_missing_id(ids):
    with pytest.raises(
        ValueError, match=r"participant list.*'person'.*placeholder.*position 0"
    ) as stop:
        build(CLEAN, listed=with_first_ids(*ids))
    assert ids[0] not in str(stop.value)
    sample = build(CLEAN, listed=with_first_ids(*ids), drop_missing=True)
    same_earnings(sample, build(CLEAN, listed=LISTED.drop(4 * np.arange(len(ids)))))
    assert sample.delivery.set_aside.to_numpy().tolist() == [[len(ids), 0]]


def test_an_id_that_gathers_strangers_pay():
    strangers = CLEAN.sample(400, random_state=0).assign(person=LISTED["person"][1])
    rows = pd.concat([CLEAN, strangers])
    with pytest.raises(ValueError, match=r"comparison list.*far more wage records"):
        build(rows)
    same_earnings(build(rows, drop_missing=True), build(CLEAN, listed=LISTED.drop(1)))
    assert len(build(rows, accept=["ids", "amounts"], drop_missing=True).table) == 400


def test_serial_numbers_are_no_placeholders():
    serial = dict(zip(LISTED["person"], (f"{k:09}" for k in range(400)), strict=True))
    rows, listed = (table.assign(person=table["person"].map(serial)) for table in (CLEAN, LISTED))
    same_earnings(build(rows, listed=listed), build(CLEAN))
