import bz2
import csv
import gzip
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from riverside.data import read_table
from riverside.data.reading import tables
from riverside.data.reading.numerals import parse_numbers
from riverside.runtime import memory

CLEAN = pd.DataFrame(
    {
        "id": ["007", "012", "100", "101"],
        "site": ["Río", "Butte", "Río", "None"],
        "treated": [1, 0, 0, 1],
        "earnings": [1200.5, 0.0, -45.25, 1234567.0],
    }
)
CSV = CLEAN.to_csv(index=False, lineterminator="\n")
HEADER, *ROWS = CSV.splitlines()


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


WRITERS = {
    "csv": lambda path: CLEAN.to_csv(path, index=False),
    "TSV": lambda path: CLEAN.to_csv(path, index=False, sep="\t"),
    "xlsx": lambda path: CLEAN.to_excel(path, index=False),
    "xlsm": lambda path: CLEAN.to_excel(path, index=False),
    "old.dta": lambda path: CLEAN.to_stata(path, write_index=False, version=114),
    "zsav": lambda path: pyreadstat.write_sav(CLEAN, path, compress=True),
    "dta": lambda path: CLEAN.to_stata(path, write_index=False, version=118),
    "sav": lambda path: pyreadstat.write_sav(CLEAN, path),
    "xpt": lambda path: pyreadstat.write_xport(CLEAN, path),
    "parquet": lambda path: CLEAN.set_index("id").to_parquet(path),
}
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


@pytest.mark.parametrize("packing", [None, "zip", *PACKERS])
@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_same_table(tmp_path, kind, packing):
    path = plain = tmp_path / f"table.{kind}"
    WRITERS[kind](plain)
    if packing == "zip":
        path = tmp_path / "archive.zip"
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(plain, plain.name)
            archive.writestr(f"__MACOSX/._{plain.name}", "")
    elif packing:
        path = tmp_path / f"{plain.name}.{packing}"
        path.write_bytes(PACKERS[packing](plain.read_bytes()))
    assert_frame_equal(read_table(path), CLEAN)


@pytest.mark.parametrize("kind", ["xls", "ods"])
def test_spreadsheets_that_the_tests_cannot_write(kind):
    """``CLEAN`` below a title, from ``files/make_files.py``."""
    assert_frame_equal(read_table(Path(__file__).parent / "files" / f"clean.{kind}"), CLEAN)


def test_spss_portable_files(tmp_path):
    plain = CLEAN.replace("Río", "Rio")  # the format has no accents, and no lower-case names
    pyreadstat.write_por(plain, tmp_path / "table.por")
    assert_frame_equal(read_table(tmp_path / "table.por", list(plain)), plain)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_number_can_mark_a_missing_value_in_every_format(tmp_path, kind):
    WRITERS[kind](path := tmp_path / f"table.{kind}")
    table = read_table(path, ["earnings", "treated"], missing=["-45.25"])
    assert_frame_equal(table, CLEAN[["earnings", "treated"]].replace(-45.25, np.nan))


@pytest.mark.parametrize("kind", ["csv", "parquet", "dta", "sav"])
def test_a_wrong_name_is_refused_from_the_header(tmp_path, monkeypatch, kind):
    WRITERS[kind](path := tmp_path / f"table.{kind}")
    monkeypatch.setattr(tables, "read_cells", lambda *_: pytest.fail("the rows were read"))
    for option in ("columns", "text", "numeric"):
        with pytest.raises(ValueError, match="Did you mean 'earnings'"):
            read_table(path, **{option: ["earnigns"]})


@pytest.mark.parametrize("kind", ["parquet", "dta"])
def test_choosing_columns_keeps_rows_that_are_filled_elsewhere(tmp_path, kind):
    table = pd.DataFrame({"a": [1, np.nan, np.nan, 4], "b": [1, 2, np.nan, 4]})
    path = tmp_path / f"table.{kind}"
    table.to_parquet(path) if kind == "parquet" else table.to_stata(path, write_index=False)
    np.testing.assert_array_equal(read_table(path, ["a"])["a"], [1, np.nan, 4])


@pytest.mark.filterwarnings("ignore:.*was left out")
@pytest.mark.parametrize(
    "last", ["9,x,1,3", "Total,,,8", ",Total,,8", "9,x,1,Total", "9,x,,", ",,,", '9,x,"0,5",1.200']
)
def test_reading_a_few_columns_gives_what_reading_all_does(read, last):
    content = f"a\tb\tc\ty\n1\tx\t1\t5\n2\tx\t2\t3\n{'\t'.join(next(csv.reader([last])))}\n"
    assert_frame_equal(read(content, columns=["y"]), read(content)[["y"]])


def test_a_file_that_cannot_fit_is_refused_unless_few_columns_are_read(read, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: len(CSV))
    with pytest.raises(ValueError, match=r"table\.csv.*memory.*some of its columns"):
        read(CSV)
    assert_frame_equal(read(CSV, columns=["id"]), CLEAN[["id"]])


def test_both_stata_readers_agree(tmp_path):
    table = pd.DataFrame(
        {
            "small": np.array([1, 2, 100], "int8"),
            "gappy": pd.array([1, None, 3], "Int16"),
            "single": np.array([0.1, np.nan, 2], "float32"),
            "word": ["ñ", "", " 7 "],
            "race": pd.Categorical(["white", None, "black"]),
            "quarter": pd.to_datetime(["1995-07-01", None, "1996-01-01"]),
        }
    )
    path = tmp_path / "table.dta"
    table.to_stata(path, write_index=False, version=118, convert_dates={"quarter": "tq"})
    # Naming an encoding hands the file to pyreadstat.
    assert_frame_equal(read_table(path), read_table(path, encoding="utf-8"), check_exact=True)


def test_what_lies_far_down_a_long_column_still_counts(read):
    last = {"code": "007", "word": "x", "money": "$5", "gap": "NA", "part": "1.5", "spaced": " 2 "}
    table = read(",".join(last) + "\n" + "1,1,1,1,1,1\n" * 60_000 + ",".join(last.values()))
    assert table.iloc[-1].fillna("gone").tolist() == ["007", "x", 5, "gone", 1.5, 2]
    assert table.iloc[0].tolist() == ["1", "1", 1, 1, 1, 1]


def test_header_row_reaches_below_a_very_long_title(read, tmp_path):
    assert_frame_equal(read("Notes; more\n" * 600 + CSV, header_row=601), CLEAN)
    CLEAN.to_excel(tmp_path / "low.xlsx", index=False, startrow=600)
    assert_frame_equal(read_table(tmp_path / "low.xlsx", header_row=601), CLEAN)


def test_a_wide_table_below_a_long_title(read):
    table = pd.DataFrame(np.arange(120_000).reshape(-1, 1000)).add_prefix("item")
    assert_frame_equal(read("A line of title\n" * 30 + table.to_csv(index=False)), table)


SAVED = {
    "semicolons": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "bars": CLEAN.to_csv(index=False, sep="|"),
    "Windows-1252": CSV.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "UTF-16": CLEAN.to_csv(index=False, sep="\t").encode("utf-16"),
    "old Mac": CSV.replace("\n", "\r"),
    "title": "Earnings, by site\n\n" + CSV,
    "padded title": "Earnings by site,,,\nExported:,2024-05-01,,\n,,,\n" + CSV,
    "two-line title": '"Earnings\nby site",,,\n' + CSV,
    "separator line": "sep=,\n" + CSV,
    "empty rows": "\n\n" + CSV.replace("\n", "\n,,,\n  \n\n"),
    "empty columns": "".join(f",{line},\n" for line in CSV.splitlines()),
    "separator after rows": HEADER + "\n" + "".join(f"{row},\n" for row in ROWS),
    "spaces": CSV.replace(",", " , "),
    "line break in header": CSV.replace("site", '"site\n"'),
    "yes and no": CSV.replace("o,1,", "o,Yes,").replace("e,1,", "e,YES,").replace(",0,", ",no,"),
    "dollars": CSV.replace("1200.5", '"$1,200.50"').replace("-45.25", "($45.25)"),
}


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(read, way):
    assert_frame_equal(read(SAVED[way]), CLEAN)


def test_a_title_as_wide_as_the_table(read):
    table = read("Made by,Research unit\nYear,2024\n\nid,y\n1,5\n2,6\n3,7\n")
    assert table.to_dict("list") == {"id": [1, 2, 3], "y": [5, 6, 7]}


def test_no_row_of_words_is_taken_for_the_header(read):
    assert read(",a,b\nx,y,z\nu,v,w\n").shape == (2, 3)
    assert list(read("id,1994,1995\nx,NA,NA\ny,1,2\n").columns) == ["id", "1994", "1995"]
    assert read("y\n1\n2\n")["y"].tolist() == [1, 2]


def test_windows_text_far_down_a_file(read):
    table = read(("a,b\n" + "1,plain text\n" * 150_000 + "2,café\n").encode("cp1252"))
    assert table["b"].iloc[-1] == "café"


def test_options_settle_what_cannot_be_guessed(read):
    content = "\n".join(["1994:1995", "ЖЮЯ:2"]).encode("cp1251")
    table = read(content, encoding="cp1251", separator=":", header_row=1)
    assert table.to_dict("list") == {"1994": ["ЖЮЯ"], "1995": [2]}


@pytest.mark.parametrize("footer", ["Total,,2,1235722.25", "Source: payroll,,,", "Note: draft"])
def test_a_footer_is_left_out_aloud(read, footer):
    with pytest.warns(UserWarning, match="was left out"):
        assert_frame_equal(read(f"{CSV}\n{footer}\n"), CLEAN)


def test_total_as_a_label_is_kept(read):
    assert len(read("kind,y\nPart,1\nTotal,2\nPart,3\nTotal,4\n")) == 4


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('y,x\n"1,200",1\n950,2\n', [1200, 950]),
        ("y,x\n1.200,1\n950,2\n", [1.2, 950]),
        ("y\tx\n1.200\t1\n950\t2\n", [1.2, 950]),
        ("y;x\n1.200;0,5\n950;2\n", [1200, 950]),
        ("y;x\n1,200;0.5\n950;2\n", [1200, 950]),
        ("y;x\n$1,200;1\n$950;2\n", [1200, 950]),
        ("y;x\n1.200,50 €;1\n1 950;2\n", [1200.5, 1950]),
    ],
)
def test_the_file_shows_its_decimal_mark(read, content, expected):
    assert read(content)["y"].tolist() == expected


@pytest.mark.parametrize("content", ["y;x\n1.200;1\n", "y\tx\n1,200\t1\n", 'y,x\n1.200,"1,5"\n'])
def test_an_ambiguous_number_asks_for_the_mark(read, content):
    with pytest.raises(ValueError, match=r"'y' has .* '1.200' at line 2.*decimal"):
        read(content)
    assert {read(content, decimal=mark)["y"][0] for mark in ".,"} == {1.2, 1200}
    assert list(read(content, columns=["x"])) == ["x"]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    cents=st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=20),
    marks=st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
    positive=st.sampled_from(["{}", "${}", "{} €", "+{}"]),
    negative=st.sampled_from(["-{}", "(${})", "{}-", "-${}", "$-{}", "\u2212{}"]),
)
def test_any_written_amount_reads_back(cents, marks, positive, negative):
    digits = [f"{abs(c) / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents]
    text = [(negative if c < 0 else positive).format(d) for c, d in zip(cents, digits, strict=True)]
    assert parse_numbers(pd.Series(text), marks[1]).tolist() == [c / 100 for c in cents]


def test_near_numbers_are_not_numbers():
    text = ["1_000", "1,20", "1.2.3", "12-15", "--5", "(5", "0x1F", "1995-07", "5 kg", "$", "e5"]
    assert np.isnan(parse_numbers(pd.Series(text))).all()


def test_floats_come_back_to_the_last_bit(read):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=500) * 10.0 ** rng.integers(-30, 30, 500)})
    table["b"] = rng.uniform(1, 2, 500)
    assert_frame_equal(read(table.to_csv(index=False)), table, check_exact=True)


def test_ids_stay_as_written(read):
    table = read("a,b,c\n12345678901234567891,1.10,08\n2,1.1,12\n", text=["B"], numeric=["c"])
    assert table.to_dict("list") == {
        "a": ["12345678901234567891", "2"],
        "b": ["1.10", "1.1"],
        "c": [8, 12],
    }


def test_missing_values_keep_their_rows(read):
    content = "a,b\n1,NA\n2,\n3,.\n4,-99\n"
    assert read(content)["b"].isna().tolist() == [True, True, True, False]
    assert read(content, missing=["-99"])["b"].isna().tolist() == [False, True, False, True]


def test_columns_come_under_the_names_asked_for(read):
    content = " Total Pay ,AGE,age\n1,2,3\n"
    assert read(content, columns=["age", "total_pay"]).to_dict("list") == {
        "age": [3],
        "total_pay": [1],
    }
    with pytest.raises(ValueError, match="More than one column is named 'Age'"):
        read(content, columns=["Age"])
    with pytest.raises(ValueError, match="Did you mean 'Total Pay'"):
        read(content, columns=["totl pay"])


def test_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["See the next sheet"]}).to_excel(
            book, sheet_name="Notes", index=False
        )
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Earnings by site"
    assert_frame_equal(read_table(path), CLEAN)
    with pd.ExcelWriter(path, mode="a") as book:
        CLEAN.head(2).to_excel(book, sheet_name="Old", index=False)
    with pytest.raises(ValueError, match="several sheets: 'Data', 'Old'"):
        read_table(path)
    assert len(read_table(path, sheet="old")) == 2
    with pytest.raises(ValueError, match="no sheet 'New'"):
        read_table(path, sheet="New")


def test_value_labels_mark_categories(tmp_path):
    table = pd.DataFrame(
        {"race": [1, 2], "treated": [0, 1], "age": [30, 90], "quarter": [142, 143]}
    )
    labels = {"race": {1: "white", 2: "black"}, "treated": {0: "ES", 1: "JTPA"}, "age": {90: "90+"}}
    path = tmp_path / "table.dta"
    pyreadstat.write_dta(
        table, path, variable_value_labels=labels, variable_format={"quarter": "%tq"}
    )
    assert read_table(path).to_dict("list") == {
        "race": ["white", "black"],
        "treated": [0, 1],
        "age": [30, 90],
        "quarter": [pd.Timestamp("1995-07-01"), pd.Timestamp("1995-10-01")],
    }


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("a,b\n", {}, "no rows below the header"),
        ("1,2\n3,4\n", {}, "no header"),
        ("a,b\n1,2\n3,4,5\n6,7\n", {}, "line 3 has 3 fields"),
        ("a,b,c\n1,2,3\n1,2,3\n4,5", {}, "line 4 has 2 fields"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, "line 3 has a quotation mark"),
        ('a,b,c\n1,"x,1\n2,y,1\n3,"z,1\n4,w,1\n', {}, "line 2 has a quotation mark"),
        (
            "a,b\n1,x\n",
            {"numeric": ["b"]},
            "'b' must hold numbers, but has text in 1 row, at line 2",
        ),
        (b"PK\3\4\0\0", {}, "not utf-8 text"),
        (CSV, {"sheet": "Data"}, "sheet does not apply"),
        (CSV, {"decimal": ";"}, "decimal must be"),
        (gzip.compress(CSV.encode())[:-9], {"name": "cut.csv.gz"}, "Cannot read cut.csv.gz"),
        *[
            (CSV, {"name": f"t.{k}"}, f"Cannot read t.{k}")
            for k in ("xlsx", "dta", "sas7bdat", "zip")
        ],
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_files_name_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_a_cell_may_hold_a_line_break(read):
    assert read('a,b\n1,"x,\ny"\n2,z\n')["b"].tolist() == ["x,\ny", "z"]


def test_readers_load_only_when_needed():
    heavy = {"duckdb", "pyreadstat", "python_calamine", "bs4", "scipy"}
    code = f"import sys, riverside.data; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
