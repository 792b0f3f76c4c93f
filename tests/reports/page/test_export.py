"""Tables as text, LaTeX and Markdown, and files that are replaced only when complete."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from riverside.reports import to_latex, to_markdown
from riverside.reports.cli.output import write_csv
from riverside.reports.page.export import rounded

ODD = [r"\input{x}", "[a] 5% & #1_$2$", "*<b>~^|", "line\nbreak", "site-1"]
TABLE = pd.DataFrame(
    {
        "effect": [1794.34, -0.2, -712.6, np.nan, 3.0],
        "std_error": 671.0,
        "prob_positive": [0.9999, 0.5, 0.001, np.nan, 0.25],
        "people": [1200, 3, 4, 5, 6],
        "reliable": True,
    },
    pd.Index(ODD, name="my_site"),
)


def test_numbers_are_rounded_to_their_uncertainty():
    text = rounded(TABLE)
    assert text.iloc[0].tolist() == ["1,794", "671", ">0.99", "1,200", "yes"]
    assert text["effect"].tolist()[1:4] == ["0", "-713", ""]
    assert rounded(TABLE[["effect", "std_error"]] / 1e5).iloc[0].tolist() == ["0.0179", "0.0067"]


def test_latex_escapes_labels_and_sets_minus_signs():
    text = to_latex(TABLE)
    assert r"\textbackslash{}input\{x\}" in text and r"my\_site" in text
    assert "$-$713" in text and "site-1" in text
    assert r"\begin{tabular}{lrrrrl}" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(tmp_path):
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(start + to_latex(TABLE) + r"\end{document}")
    run = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.text(r"a \|*_`[]<>$&!~" + "\n", min_size=1))
def test_markdown_keeps_any_label_in_its_cell(label):
    lines = to_markdown(pd.DataFrame({"effect": [1.0]}, [label])).split("\n")
    assert len(lines) == 3
    assert not re.search(r"[|*_`\[\]<>$&]", re.sub(r"\\.", "", lines[2]).replace("|", "", 3))
    cell = lines[2].removeprefix("| ").rpartition(" | ")[0]
    assert re.sub(r"\\(.)", r"\1", cell) == " ".join(label.split())


def test_a_spreadsheet_reads_text_as_text(tmp_path):
    table = pd.DataFrame(
        {"=head": [-1.5, 2], "note": ["@x", " +1"]}, pd.Index(["=1+1", "-a"], name="s")
    )
    write_csv(table, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split("\n")[:3] == [
        "s,'=head,note",
        "'=1+1,-1.5,'@x",
        "'-a,2.0,' +1",
    ]


@pytest.mark.parametrize("pair", [["effect", "std_error"], ["experimental", "experimental_se"]])
def test_a_precise_row_among_large_ones_shows_its_uncertainty(pair):
    table = pd.DataFrame([[-0.34, 0.2], [1794.3, 671], [900.2, 512]], columns=pair).assign(sd=600.0)
    assert rounded(table)[pair].to_numpy().tolist()[:2] == [["-0.34", "0.20"], ["1,794", "671"]]
