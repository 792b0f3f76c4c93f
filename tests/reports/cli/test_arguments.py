import argparse
import subprocess
import sys

import pytest

from riverside.reports.cli.arguments import add_table_arguments, complete_rows, read_columns


@pytest.fixture
def read(tmp_path):
    def read(content, names, *flags, labels=()):
        path = tmp_path / "table.csv"
        path.write_text(content)
        parser = argparse.ArgumentParser()
        add_table_arguments(parser)
        parser.set_defaults(outcomes=[], by=[], site_columns=[])
        usual = [str(path), "--outcome", "y", "--treatment", "d", "--out", str(tmp_path)]
        args = parser.parse_args([*usual, *flags])
        (args.outcome,) = args.outcome
        return complete_rows(args, read_columns(args, names, labels), []).table

    return read


def test_columns_come_under_the_typed_names(read):
    table = read(' Y ;D;other\n"1,5";Yes;\n2;no;\n', ["d", "y", "d"])
    assert table.to_dict("list") == {"d": [1, 0], "y": [1.5, 2]}


def test_a_mistyped_column_gets_a_hint(read):
    with pytest.raises(ValueError, match="Did you mean 'earnings'"):
        read("earnings,d\n1,0\n", ["earnigns"])


def test_labels_keep_their_spelling(read):
    content = "a,b,c,e\n007,10,1.10,x1\n7,2,1.1,X1\n"
    assert read(content, [], labels=list("abce")).to_dict("list") == {
        "a": ["007", "7"],
        "b": [10, 2],
        "c": ["1.10", "1.1"],
        "e": ["x1", "X1"],
    }


def test_missing_values_are_counted_or_dropped_aloud(read, capsys):
    content = "y,d,x\n1,0,\n,1,NA\n3,1,5\n"
    with pytest.raises(ValueError, match=r"'y' has 1 missing, 'x' has 2 missing.*--drop-missing"):
        read(content, ["y", "d", "x"])
    assert read(content, ["y", "d", "x"], "--drop-missing")["y"].tolist() == [3]
    assert "Dropped 2 of 3 rows" in capsys.readouterr().err
    with pytest.raises(ValueError, match="Every row has a missing value"):
        read("y,x\n1,\n2,\n", ["y", "x"], "--drop-missing")


def test_a_stray_word_does_not_make_categories(read):
    content = "y,x\n1,30\n2,41\n3,refused\n"
    with pytest.raises(ValueError, match=r"'x' holds mostly numbers, but also 'refused' in 1 "):
        read(content, ["y", "x"])
    assert read(content, ["x"], "--missing", "refused", "--drop-missing")["x"].tolist() == [30, 41]
    assert read(content, ["x"], "--categorical", "x")["x"].tolist() == ["30", "41", "refused"]
    with pytest.raises(ValueError, match="'y' must hold numbers, but has text in 1 row, at line 3"):
        read("y,d\n1,0\nx,1\n", ["y"])


def test_leading_zeros_may_be_codes_or_quantities(read):
    content = "y,x\n010,08\n020,12\n"
    with pytest.raises(ValueError, match=r"--categorical x.*--numeric x"):
        read(content, ["y", "x"])
    assert read(content, ["y", "x"], "--numeric", "x").to_dict("list") == {
        "y": [10, 20],
        "x": [8, 12],
    }


def test_names_are_not_categories(read):
    with pytest.raises(ValueError, match="101 different values"):
        read("y,x\n" + "".join(f"1,name {k}\n" for k in range(101)), ["x"])


def test_letter_case_does_not_split_a_level(read, capsys):
    table = read("x,site\nmale,BUTTE\n" + "Male,Butte\n" * 4, ["x"], labels=["site"])
    assert table.nunique().tolist() == [1, 1]
    assert "'male' was read as 'Male'" in capsys.readouterr().err


def test_a_row_of_totals_is_announced(read, capsys):
    assert len(read("id,y\n1,5\n2,6\nTotal,11\n", ["y"])) == 2
    assert "'Total' is not data" in capsys.readouterr().err


def test_a_type_for_an_unused_column_is_refused(read):
    with pytest.raises(ValueError, match="not among the columns used"):
        read("y,x\n1,2\n", ["y"], "--categorical", "x")


def test_the_module_imports_nothing_heavy():
    code = "import sys, riverside.reports.cli.arguments; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
