"""The notebooks run at a reduced size, and their saved outputs are those of one clean run."""

import ast
import re
import runpy
from pathlib import Path

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError

FOLDER = Path(__file__).parents[1] / "notebooks"
NAMES = sorted(path.stem for path in FOLDER.glob("*.ipynb"))
execute = runpy.run_path(str(FOLDER / "execute.py"))["execute"]

# What replaces each notebook's cell of sizes.
SMALL = {
    "01_why_pool": {"DRAWS": 100, "TRIALS": 1},
    "02_gibbs_by_hand": {"SWEEPS": 400, "DRAWS": 250, "SMOOTHING": [10]},
    "03_riverside_miracle": {
        "SCALE": 0.1,
        "QUARTERS": 2,
        "DRAWS": 100,
        "SITES": [1, 2, 3, 4, 5, 19, 20, 21, 22],
    },
    "04_jtpa_trial": {"SITES": 4, "DRAWS": 100},
    "05_matching_lalonde": {"REPLICATES": 10, "SHUFFLES": 3},
    "06_wage_records": {"SCALE": 0.1, "REPLICATES": 10},
    "07_ranking_areas": {"STATES": 2},
    "08_pymc_counties": {"SCALE": 0.05, "DRAWS": 100},
}
CROSS_SECTION = "estimates.loc['female', 'Kernel matching', 'cross-section']"
DIFFERENCED = "estimates.loc['female', 'Kernel matching', 'difference-in-differences']"
# Lessons that hold at the reduced size too, asserted in the notebook's own namespace.
LESSONS = {
    "01_why_pool": [
        "effects['complete'].std() < effects['partial'].std() < effects['none'].std()",
    ],
    "02_gibbs_by_hand": [
        "gaps(by_hand)['gap'].abs().max() < 4.5 < gaps(as_printed)['gap'].abs().max()",
    ],
    "03_riverside_miracle": ["summary['width']['set up afresh'] > summary['width']['smoothed']"],
    "04_jtpa_trial": ["np.ptp(averages.effect) < 2 * averages.experimental_se.min()"],
    "05_matching_lalonde": ["blind.estimate(cps['re78'])['effect'].item() < 0 < match.effect_"],
    # For women, differencing finds the true effect, the cross-section overstates it, and the
    # report quotes the first. The men are too few at this size.
    "06_wage_records": [
        f"0 < {DIFFERENCED}.lower < records.effect < {DIFFERENCED}.upper",
        f"records.effect < {CROSS_SECTION}.lower",
        f"'by about %.0f on average' % {DIFFERENCED}.effect in page.read_text('utf-8')",
    ],
    "07_ranking_areas": ["pooled.site_effects()['effect'].std() < own['effect'].std()"],
    "08_pymc_counties": ["fit.changed and not plain.changed"],
}
MACHINE_PATH = re.compile(
    r"(?<![\w.])/(home|Users|root|tmp|var|work|opt|usr)/|\b[A-Z]:\\|site-packages|ipykernel_"
)


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def plots(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@pytest.mark.parametrize("name", NAMES)
def test_runs_at_a_reduced_size(name, request, tmp_path):
    if "jtpa" in name:
        request.getfixturevalue("jtpa")  # skips without a copy, so that nothing is downloaded
    notebook = read(name)
    (sizes,) = (c for c in notebook.cells if "parameters" in c.metadata.get("tags", []))
    assert {line.targets[0].id for line in ast.parse(sizes.source).body} == set(SMALL[name])
    sizes.source = "\n".join(f"{size} = {value!r}" for size, value in SMALL[name].items())
    notebook.cells += [nbformat.v4.new_code_cell(f"assert {lesson}") for lesson in LESSONS[name]]

    execute(notebook, tmp_path)

    assert plots(notebook) == plots(read(name))
    # Short chains and small samples earn our own warnings, but nobody else's.
    stderr = "".join(o.text for o in outputs(notebook) if o.get("name") == "stderr")
    stderr = stderr.replace("UserWarning: At least one parameter has an ESS below", "")  # ArviZ's
    assert set(re.findall(r"\w+Warning(?=:)", stderr)) <= {"FitWarning", "MatchingWarning"}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", NAMES)
def test_saved_outputs_are_of_one_clean_run(name):
    notebook = read(name)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert plots(notebook)
    for output in outputs(notebook):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        shown = output.get("data", {"text/plain": output.get("text")})
        assert set(shown) <= {"text/plain", "text/html", "image/png"}
        text = shown.get("text/plain", "") + shown.get("text/html", "")
        assert text.strip() and "\r" not in text and "<script" not in text
        assert not MACHINE_PATH.search(text)
    assert "widgets" not in notebook.metadata
    assert (FOLDER / f"{name}.ipynb").stat().st_size < 600_000


@pytest.mark.parametrize("name", NAMES)
def test_is_listed_links_to_real_files_and_ends_with_exercises(name):
    notebook = read(name)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    assert f"({name}.ipynb)" in (FOLDER / "README.md").read_text()
    for target in re.findall(r"\]\(([^)#:]+)[)#]", prose):
        assert (FOLDER / target).exists()
    assert "## Exercises" in notebook.cells[-1].source


def test_a_failing_cell_stops_the_run(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1 / 0")])
    with pytest.raises(CellExecutionError, match="ZeroDivisionError"):
        execute(notebook, tmp_path)
