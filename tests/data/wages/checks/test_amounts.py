import numpy as np
import pytest
from wage_support import build, same_earnings, wages

from riverside.data import Columns, WageFile

CLEAN = wages()
ROW = 14 * 400 + 8  # a participant, in 2020Q3


def changed(rows, amount):
    return CLEAN.assign(earnings=CLEAN["earnings"].mask(CLEAN.index.isin(rows), amount))


@pytest.mark.parametrize(
    ("count", "amount"), [(1, 9_999_999.99), (1, 712_345), (1, -3e6), (300, 99_999), (40, -9)]
)
def test_an_impossible_amount_is_found_and_not_shown(tmp_path, count, amount):
    text = changed(range(ROW, ROW + count), amount).to_csv(index=False)
    (tmp_path / "w.csv").write_text("Wages\n" + text.replace("\n", "\n\n", 1))
    with pytest.raises(ValueError, match=rf"w.csv, line {ROW + 4:,}, column 'earnings'") as stop:
        build(tmp_path / "w.csv")
    assert str(int(amount)) not in str(stop.value).replace(",", "")


def test_a_heavy_tail_a_steady_high_earner_and_a_top_code_are_real():
    rng = np.random.default_rng(0)
    heavy = CLEAN["earnings"] * np.tile(rng.random(400) ** -0.7, 21)
    rich = CLEAN["earnings"] * np.where(CLEAN["person"] == CLEAN["person"][0], 15, 1)
    capped = rng.lognormal(8.5, 1.2, len(CLEAN)).clip(0, 99_999)
    for pay in (heavy, rich, capped):
        assert not build(CLEAN.assign(earnings=pay)).delivery.cautions


def test_a_quarter_in_cents():
    cents = np.where(CLEAN["quarter"] == "2020Q3", 100, 1)
    with pytest.raises(ValueError, match=r"in 2020Q3 than the other amounts.*cents"):
        build(CLEAN.assign(earnings=CLEAN["earnings"] * cents))


@pytest.mark.parametrize("top_code", [9000, "99%"])
def test_top_coding_caps_each_quarters_total(top_code):
    rows = changed([ROW], 9_999_999.99)
    raw = build(rows, accept="amounts").paths
    cap = np.percentile(raw, 99) if top_code == "99%" else top_code
    sample = build(rows, top_code=top_code)
    np.testing.assert_allclose(sample.paths, raw.clip(upper=cap))
    assert sample.delivery.set_aside.to_numpy().sum() == (raw > cap).to_numpy().sum()


@pytest.mark.parametrize(
    ("written", "mark"), [(-9.0, -9), ("-9.00", "-9"), ("Withheld", "WITHHELD")]
)
def test_a_missing_mark_makes_its_quarter_unknown(written, mark):
    rows = CLEAN.astype({"earnings": object})
    rows.loc[ROW, "earnings"] = written
    blank = build(changed([ROW], np.nan))
    same_earnings(build(rows.infer_objects(), Columns(missing=[mark])), blank)
    same_earnings(build(WageFile(rows, missing=mark)), blank)
