"""What every command does: quick answers, quiet pipes, and a clean stop."""

import signal
import subprocess
import sys
import time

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


@pytest.mark.skipif(sys.platform == "win32", reason="signals differ")
def test_ctrl_c_stops_cleanly_and_keeps_the_old_results(tmp_path):
    make_trial().to_csv(tmp_path / "t.csv")
    (out := tmp_path / "out").mkdir()
    (out / "report.html").write_text("old")
    flags = [*COLUMNS, "--site", "site", "--tune", "100000", "--out", out]
    run = riverside("sites", tmp_path / "t.csv", *flags)
    while run.poll() is None and not list(out.glob(".draft-*")):
        time.sleep(0.1)
    time.sleep(3)
    run.send_signal(signal.SIGINT)
    assert run.communicate() == ("", "riverside: stopped\n") and run.returncode == 130
    assert [file.read_text() for file in out.iterdir()] == ["old"]
