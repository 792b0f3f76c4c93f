import gzip

import pytest
from wage_support import build, people, same_earnings, wages

from riverside.data import WageFile

CLEAN, LISTED = wages(40), people(40)
LAYOUT = {"person": (1, 9), "name": (10, 15), "quarter": (16, 20), "earnings": (21, 29, 2)}
LINES = [
    f"{row.person}Núñez {row.quarter[-1]}{row.quarter[:4]}{round(100 * row.earnings):09}"
    for row in CLEAN.itertuples()
]


def read(path, **options):
    file = WageFile(path, **{"layout": LAYOUT, "quarter_format": "QYYYY"} | options)
    return build(file, listed=LISTED)


def test_a_fixed_width_file_gives_the_tables_answer(tmp_path):
    text = "\r\n".join(["WAGE EXTRACT", *LINES, "TRAILER 840", "\x1a"])
    (tmp_path / "w.txt.gz").write_bytes(gzip.compress(text.encode("cp1252")))
    same_earnings(read(tmp_path / "w.txt.gz", encoding="cp1252"), build(CLEAN, listed=LISTED))
    with pytest.raises(ValueError, match=r"w\.txt\.gz: it is not UTF-8 text"):
        read(tmp_path / "w.txt.gz")


def test_signs_points_blanks_and_marks(tmp_path):
    amounts = ["00012345-", "   123.45", "", "999999999"]
    lines = [line[:20] + amount for line, amount in zip(LINES, amounts, strict=False)]
    (tmp_path / "w.txt").write_text("\n".join([*lines, *LINES[4:]]), "utf-8")
    sample = read(tmp_path / "w.txt", missing=["999999999"])
    first = sample.paths[-8].set_axis(sample.table["person"].astype(int))[LISTED["person"][:4]]
    assert first.fillna(0).tolist() == [-123.45, 123.45, 0, 0]
    assert first.isna().sum() == 2


def test_a_line_that_is_cut_short(tmp_path):
    (tmp_path / "w.txt").write_text("\n".join([*LINES[:5], LINES[5][:-2], *LINES[6:]]), "utf-8")
    with pytest.raises(ValueError, match=r"In w\.txt: line 6 is shorter"):
        read(tmp_path / "w.txt")


@pytest.mark.parametrize(
    ("field", "message"),
    [((0, 9), "counted from 1"), ((1, 16), "position 16 to both"), ("1-9", "first and a last")],
)
def test_a_faulty_layout(tmp_path, field, message):
    (tmp_path / "w.txt").write_text("\n".join(LINES), "utf-8")
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "w.txt", layout=LAYOUT | {"person": field})
