"""The results folder: what a run may replace, and what it leaves when it is stopped."""

import os
import signal
import subprocess
import sys
import time

import pytest
from trials import make_trial

from riverside.reports.cli import main
from riverside.reports.cli.output import MANIFEST, publishing

posix = pytest.mark.skipif(sys.platform == "win32", reason="signals and limits differ")
SITES = "sites t.csv --outcome y --treatment treated --site site --quick --jobs 1 --out new/out"
MAIN = "import sys; from riverside.reports.cli import main; sys.exit(main())"
PAGE_0_2 = "<!DOCTYPE html>\n<dd>2026-12-01, by riverside 0.2.0</dd>"


def publish(folder, files, inputs=()):
    with publishing(folder, inputs) as draft:
        for name, text in files.items():
            draft.file(name).write_text(text)
    return draft


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir() if file.name != MANIFEST}


def test_nothing_is_replaced_until_everything_is_complete(tmp_path):
    publish(tmp_path, {"a.csv": "old"})
    with pytest.raises(KeyboardInterrupt), publishing(tmp_path) as draft:
        draft.file("a.csv").write_text("new")
        raise KeyboardInterrupt
    with pytest.raises(ValueError, match="replace the input"):
        publish(tmp_path, {"b.csv": "new", "a.csv": "new"}, [tmp_path / "a.csv"])
    assert contents(tmp_path) == {"a.csv": "old"}
    assert publish(tmp_path, {"b.csv": "new"}).left_over == ["a.csv"]
    assert publish(tmp_path, {"a.csv": "new", "b.csv": "newer"}).left_over == []
    assert contents(tmp_path) == {"a.csv": "new", "b.csv": "newer"}


@pytest.mark.parametrize("earlier", [{}, {"report.html": "ours"}, {"estimates.csv": "ours"}])
def test_a_file_that_the_user_wrote_or_changed_survives(tmp_path, earlier):
    publish(tmp_path, earlier)
    (tmp_path / "estimates.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"estimates\.csv, which riverside did not write"):
        publish(tmp_path, {"report.html": "new", "estimates.csv": "new"})
    assert contents(tmp_path) == earlier | {"estimates.csv": "mine"}


def test_a_folder_from_0_2_is_known_by_its_files(tmp_path):
    old = {"report.html": PAGE_0_2, "checks.csv": "statistic,site,arm,observed,fitted\n"}
    for name, text in (old | {"balance.csv": "account,amount\n"}).items():
        (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=r"balance\.csv, which riverside did not write"):
        publish(tmp_path, {"report.html": "new", "balance.csv": "new"})
    assert publish(tmp_path, {"report.html": "new"}).left_over == ["checks.csv"]
    publish(tmp_path, {"checks.csv": "new"})


def test_the_users_file_stops_a_command_before_the_fit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_trial().to_csv("t.csv")
    (out := tmp_path / "new/out").mkdir(parents=True)
    (out / "estimates.csv").write_text("mine")
    assert main([*SITES.split(), "--tune", "100000"]) == 2
    assert "change --out" in capsys.readouterr().err and contents(out) == {"estimates.csv": "mine"}


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_stopped_run_leaves_nothing(tmp_path, monkeypatch, stop):
    """The run waits with a spill and a draft open, as if it were reading and writing."""
    slow = """
import signal, sys, time
from riverside.data.reading.sql import large_database
from riverside.reports.cli import main, output, sites
def run(args):
    with large_database(), output.publishing(args.out) as draft:
        draft.file("people.csv", private=True).write_text("rows")
        print("holding", flush=True)
        time.sleep(60)
sites.run = run
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
sys.exit(main())
"""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    run = subprocess.Popen([sys.executable, "-c", slow, *SITES.split()], **pipes)
    assert run.stdout.readline() == "holding\n" and len(os.listdir()) == 2
    run.send_signal(number := signal.Signals[stop])
    said = run.communicate()[1]
    if stop != "SIGKILL":
        assert (said, run.returncode, os.listdir()) == ("riverside: stopped\n", 128 + number, [])
        return
    subprocess.run([sys.executable, "-c", MAIN, *SITES.split()], **pipes)  # there is no t.csv
    assert os.listdir() == ["new"]
    publish(tmp_path / "new/out", {})
    assert os.listdir("new/out") == [MANIFEST]


@posix
def test_ctrl_c_stops_a_fit_and_keeps_the_old_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_trial().to_csv("t.csv")
    publish(out := tmp_path / "new/out", {"report.html": "old"})
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    start += (
        "from riverside.reports.cli import sites; sites.step = lambda s: print(s, flush=True)\n"
    )
    command = [sys.executable, "-c", start + MAIN, *SITES.split(), "--tune", "100000"]
    run = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    run.stdout.readline()
    time.sleep(3)
    run.send_signal(signal.SIGINT)
    assert run.communicate() == ("", "riverside: stopped\n") and run.returncode == 130
    assert contents(out) == {"report.html": "old"}


@posix
def test_a_fit_that_cannot_be_written_is_a_plain_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_trial().to_csv("t.csv")
    limit = """
import resource
from riverside.models import Fit
def save(*args, save=Fit.save, **options):
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    save(*args, **options)
Fit.save = save
"""
    command = [sys.executable, "-c", limit + MAIN, *SITES.split(), "--draws", "100", "--save-fit"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.stderr == "riverside: error: File too large: new/out/fit.nc\n"
    assert run.returncode == 2 and os.listdir() == ["t.csv"]
