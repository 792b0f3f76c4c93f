"""What every command does: quick answers, quiet pipes, and a clean stop."""

import subprocess
import sys

import pytest
from trials import make_trial

RUN = "import sys; from riverside.reports.cli import main\ntry: sys.exit(main())\nfinally: {}"
LOADED = "print('LOADED', *{'pymc', 'numba', 'sklearn', 'matplotlib'} & set(sys.modules))"
COLUMNS = ["--outcome", "y", "--treatment", "treated", "--covariates", "age"]


def riverside(*words, after="pass"):
    command = [sys.executable, "-c", RUN.format(after), *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("command", ["sites", "match", "wages"])
def test_help_has_examples_and_loads_nothing_heavy(command):
    printed, _ = riverside(command, "--help", after=LOADED).communicate()
    assert f"examples:\n  riverside {command}" in printed and printed.endswith("LOADED\n")


@pytest.mark.parametrize("command", ["sites", "match"])
def test_a_mistyped_column_is_named_before_anything_heavy_loads(command, tmp_path):
    make_trial().to_csv(tmp_path / "t.csv")
    flags = [*COLUMNS, "--site", "sight", "--out", tmp_path / "out"]
    run = riverside(command, tmp_path / "t.csv", *flags, after=LOADED)
    printed, said = run.communicate()
    assert (run.returncode, printed) == (2, "LOADED\n") and "'sight'" in said
