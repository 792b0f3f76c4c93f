"""Value labels, marks for a missing value, dates, dashes, ticks, stray bytes, and R's files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from riverside.data import read_table
from riverside.data.checks import as_numbers, as_treatment
from riverside.data.reading.dates import as_dates

FILES = Path(__file__).parent / "files"


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.fixture(params=["dta", "sav"])
def labelled(tmp_path, request):
    def read(values, labels, **options):
        path, write = tmp_path / f"t.{request.param}", getattr(pyreadstat, f"write_{request.param}")
        table = pd.DataFrame({"x": values, "n": range(len(values))})
        write(table, path, variable_value_labels={"x": labels})
        return read_table(path, **options)["x"]

    return read


def listed(column):
    return column.astype(object).where(column.notna(), None).tolist()


@pytest.mark.parametrize(
    ("labels", "treated"),
    [
        ({0: "Treatment", 1: "Control"}, [True, False]),
        ({0: "Yes", 1: "No"}, [True, False]),
        ({0: "No treatment", 1: "Treatment"}, [False, True]),
        ({0: "Leaflet", 1: "Job club"}, [False, True]),
        ({1: "Program group", 2: "Comparison group"}, [True, False]),
    ],
)
def test_labels_say_which_arm_is_treated(labelled, labels, treated):
    assert as_treatment(labelled(list(labels), labels)).tolist() == treated


@pytest.mark.parametrize("labels", [{0: "Job club", 1: "Control"}, {0: "Treatment A"}])
def test_labels_that_cast_doubt_on_the_usual_coding_ask_which_is_treated(labelled, labels):
    with pytest.raises(ValueError, match="do not say who was treated"):
        as_treatment(labelled([0, 1], labels))


def test_codes_that_share_a_label_stay_apart(labelled):
    labels = {0: "Salem", 1: "SALEM", 2: "Dayton"}
    assert listed(labelled([0, 1, 2], labels)) == ["Salem (0)", "SALEM (1)", "Dayton"]


@pytest.mark.parametrize(("code", "label"), [(99999, "Refused"), (-1, "keine Angabe"), (7, "DK")])
def test_a_code_for_no_answer_cannot_pass_for_an_amount(labelled, code, label):
    values, labels = [5, code, 300], {code: label}
    with pytest.raises(ValueError, match=f"{code}, labelled '{label}', in 1 row, at row 2"):
        labelled(values, labels, numeric=["x"])
    with pytest.raises(ValueError, match="must hold numbers"):
        as_numbers(labelled(values, labels))
    for missing in ([code], [label.upper()], {"X": code}):
        assert listed(labelled(values, labels, missing=missing)) == [5, None, 300]
    assert listed(labelled(values, labels, real=["x"])) == values


@pytest.mark.parametrize(
    "labels", [{99: "99 or more"}, {99: "Top-coded"}, {1: "Not at all", 9: "Extremely"}]
)
def test_a_labelled_top_code_or_end_of_a_scale_is_an_amount(labelled, labels):
    values = [1, 2, 8, max(labels)]
    assert listed(labelled(values, labels, numeric=["x"])) == values


def test_a_labelled_scale_gives_its_codes_on_request(labelled):
    labels = {1: "Poor", 2: "Fair", 3: "Good", 8: "Don't know"}
    assert listed(labelled([3, 1, 8], labels)) == ["Good", "Poor", "Don't know"]
    assert listed(labelled([3, 1, 2], labels, numeric=["x"])) == [3, 1, 2]
    assert listed(labelled([3, 1, 8], labels, numeric=["x"], missing=[8])) == [3, 1, None]
    assert listed(labelled([1, 2], {1: "Yes", 2: "No"}, numeric=["x"])) == [1, 0]
    assert listed(labelled([1, 2], {1: "10", 2: "35"}, numeric=["x"])) == [10, 35]


SPELLINGS = st.sampled_from(["{}", "{}.0", "{}.00", "{}.000000", " {} ", "{}e0"])


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(code=st.sampled_from([-9, 99, -999, 99999]), cell=SPELLINGS, mark=SPELLINGS)
def test_a_mark_matches_however_the_number_is_written(tmp_path_factory, code, cell, mark):
    path = tmp_path_factory.mktemp("marks") / "t.csv"
    path.write_text(f"x,n\n{cell.format(code)},1\n{code}1,2\n{-code},3\n")
    found = read_table(path, missing=[mark.format(code)])["x"]
    assert listed(found) == [None, int(f"{code}1"), -code]


def test_marks_in_codes_money_and_single_precision(read, tmp_path):
    table = read('a,b,c\n-9.0,"$99,999",099\nx,$5,12\n', missing=[-9, 99999, 99], text=["a"])
    assert [listed(table[name]) for name in "abc"] == [[None, "x"], [None, 5], [None, 12]]
    assert listed(read("x;y\n9.000;0,5\n9,0;1\n", missing=[9])["x"]) == [9000, None]
    pd.DataFrame({"x": np.float32([99.9, 2])}).to_stata(tmp_path / "t.dta")
    assert listed(read_table(tmp_path / "t.dta", missing=["99.9"])["x"]) == [None, 2]


def test_a_columns_own_marks_add_to_the_usual_ones_and_touch_no_other(read):
    table = read("age,pay\n99,99\nNA,5\n30,NA\n", missing={"age": [99]})
    assert [listed(table[name]) for name in table] == [[None, None, 30], [99, 5, None]]


# 16 August 2014 is day 19,951 from 1960, and day 157,726 from 14 October 1582.
@pytest.mark.parametrize(
    ("kind", "style", "count", "date"),
    [
        *[("dta", f, 19951, "2014-08-16") for f in ("%td", "%tdDD/NN/CCYY", "%-td", "%dD_m_Y")],
        ("dta", "%tcDDmonCCYY_HH:MM", 19951.5 * 86_400_000, "2014-08-16 12:00"),
        ("dta", "%tw", 54 * 52 + 1, "2014-01-08"),
        ("dta", "%tmCCYY-NN", 54 * 12 + 7, "2014-08-01"),
        ("dta", "%tq", -1, "1959-10-01"),
        ("dta", "%th", 109, "2014-07-01"),
        *[("sav", f, 157_726 * 86_400, "2014-08-16") for f in ("ADATE10", "MOYR8", "QYR8")],
        *[("xpt", f, 19951, "2014-08-16") for f in ("DATE9.", "MMDDYYS10.", "YYQ6.", "WORDDATE.")],
        ("xpt", "DATEAMPM.", 19951 * 86_400, "2014-08-16"),
    ],
)
def test_dates_in_each_programs_formats(tmp_path, kind, style, count, date):
    write = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav}.get(kind)
    table, path = pd.DataFrame({"d": [count, np.nan], "n": [1, 2]}), tmp_path / f"t.{kind}"
    (write or pyreadstat.write_xport)(table, path, variable_format={"d": style})
    assert listed(read_table(path)["d"]) == [pd.Timestamp(date), None]


@pytest.mark.parametrize(
    ("kind", "style"),
    [(".dta", "%9.0g"), (".dta", "%ty"), (".sav", "DOLLAR8"), (".sav", "DTIME9"), (".xpt", "YEN8")],
)
def test_other_formats_stay_numbers(kind, style):
    assert as_dates(pd.Series([2014]), kind, style).tolist() == [2014]


@pytest.mark.parametrize(
    "content",
    [
        'race,y\n"1,2",0.25\n1,3\n',
        'race,y\n"1,2",1\n"3,1",3\n',
        "race;y\n1,2;1\n2,3;3\n",
        "race\ty\n1,2\t1.234\n2\t3\n",
    ],
)
def test_ticked_boxes_are_not_decimals(read, content):
    assert read(content)["race"][0] == read(content, columns=["race"])["race"][0] == "1,2"
    assert read(content)["y"].max() == 3
    with pytest.raises(ValueError, match="commas may part several answers"):
        read(content, numeric=["race"])
    assert read(content, columns=["race"], decimal=",")["race"][0] == 1.2


@pytest.mark.parametrize("content", ["x;y\n1,2;0,25\n2;3\n", "x;y\n1,2;1\n2,1;3\n"])
def test_decimal_commas_that_look_like_ticks(read, content):
    assert read(content)["x"][0] == 1.2


def test_a_dash_in_an_accounting_column(read):
    assert listed(read('y,n\n" $1,200.00 ",1\n $-   ,2\n')["y"]) == [1200, 0]
    assert listed(read("y;n\n1.200,50 €;1\n-   €;2\n")["y"]) == [1200.5, 0]
    content = 'y,n\n"1,200.00",1\n - ,2\nNA,3\n'
    with pytest.raises(ValueError, match=r"dash in 1 row, at line 3.*dash='zero'"):
        read(content, numeric=["y"])
    assert listed(read(content)["y"]) == ["1,200.00", "-", None]
    assert listed(read(content, dash="zero")["y"]) == [1200, 0, None]
    for options in ({"dash": "missing"}, {"missing": {"y": "-"}}):
        assert listed(read(content, **options)["y"]) == [1200, None, None]
    assert listed(read(content + "0.00,4\n")["y"]) == [1200, None, None, 0]
    assert listed(read("age,n\n30,1\n-,2\n")["age"]) == [30, None]


@pytest.mark.parametrize("stray", [b"\xe9", b"\x81", b"\0"])
@pytest.mark.parametrize("rows", [3, 90_000])
def test_a_stray_byte_in_another_column_changes_nothing(read, stray, rows):
    content = ("año,site,note\n" + "1,Río,plain\n" * rows).encode() + b"2,Kern,x%b\n,,y\n" % stray
    table = read(content, columns=["año", "site"])
    assert listed(table["site"][-3:]) == ["Río", "Kern", None]


@pytest.mark.parametrize("kind", ["dta", "sav"])
def test_a_stray_byte_in_another_column_of_a_statistical_file(tmp_path, kind):
    table, path = pd.DataFrame({"site": ["Río", "Kern"], "note": "QQ"}), tmp_path / f"t.{kind}"
    getattr(pyreadstat, f"write_{kind}")(table, path)
    path.write_bytes(path.read_bytes().replace(b"QQ", b"\xe9Q"))
    assert_frame_equal(read_table(path, ["site"]), table[["site"]])


def test_a_stray_byte_in_a_column_that_is_used_names_it(read):
    with pytest.raises(ValueError, match="column 'site' is not all UTF-8"):
        read("y,site\n1,Río\n2,Río\n".encode() + b"3,R\xedo\n", columns=["site"])


def test_rs_files():
    """The table of ``files/make_files.R``."""
    table = read_table(FILES / "people.rds")
    assert {name: listed(column) for name, column in table.items()} == {
        "site": ["Río", None, "Butte"],
        "rating": ["good", "poor", None],
        "visits": [1, None, 3],
        "pay": [1200.5, None, 0],
        "veteran": [1, 0, None],
        "id": ["007", None, "012"],
        "entry": [pd.Timestamp("2014-08-16"), None, pd.Timestamp("1969-12-31")],
        "seen": [pd.Timestamp("2014-08-16 10:30"), None, pd.Timestamp("2014-08-17")],
        "arm": ["Treatment", "Control", None],
    }
    assert listed(read_table(FILES / "people.rds", numeric=["rating"])["rating"]) == [3, 1, None]
    assert_frame_equal(read_table(FILES / "study.RData", sheet="people"), table)
    with pytest.raises(ValueError, match="data frames 'people', 'offices'"):
        read_table(FILES / "study.RData")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Secret,4321,1\nOther,5,0\n", {"columns": ["y", "t"]}, "that there is a header"),
        ("Secret,treated\nOther,control\n", {"columns": ["y", "treated"]}, "there is a header"),
        ("Title\n\nid,y\n1,2\n\n2,Secret\n", {"numeric": ["y"]}, "text in 1 row, at line 6"),
        ('id,y\n"a\nb",2\nSecret,4321,1\nc,3\n', {}, "line 4 has 3 fields"),
        ("id;y\n1;5\n2;4.321\n", {}, "like '1.200' at line 3"),
        ("id,y\n1,2\n2,3\nNote: Secret left,\n", {}, "starts 'Note:'"),
    ],
)
def test_no_message_shows_a_persons_row(read, content, options, message):
    with pytest.raises((ValueError, UserWarning), match=message) as raised:
        read(content, **options)
    assert not any(part in str(raised.value) for part in ("Secret", "321"))


def test_a_sheets_row_is_named_as_the_sheet_numbers_it(tmp_path):
    table = pd.DataFrame({"id": [1, None, 3], "y": [5, None, "Secret"]})
    table.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    with pytest.raises(ValueError, match="text in 1 row, at row 6"):
        read_table(tmp_path / "t.xlsx", numeric=["y"])
