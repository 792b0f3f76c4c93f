"""Drafts and temporary folders: their permissions, their errors, and that none outlives a run."""

import os
import stat
import subprocess
import sys

import pytest

from riverside.runtime import compiled
from riverside.runtime.atomic import replacing
from riverside.runtime.scratch import clear_abandoned, private_folder

posix = pytest.mark.skipif(sys.platform == "win32", reason="permissions and signals differ")
HOLD = """
import sys
from pathlib import Path
from riverside.runtime.atomic import replacing
from riverside.runtime.scratch import private_folder
folder = Path(sys.argv[1])
with private_folder(folder) as scratch, replacing(folder / "people.csv", private=True) as draft:
    (scratch / "spill").write_text("rows")
    draft.write_text("rows")
    print("holding", flush=True)
    input()
"""


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def write(path, text="new", **options):
    with replacing(path, **options) as draft:
        draft.write_text(text)


@posix
def test_a_file_keeps_its_permissions_and_a_new_one_takes_the_usual(tmp_path):
    (usual := tmp_path / "usual").touch()
    write(file := tmp_path / "a.csv", "old")
    assert mode(file) == mode(usual)
    file.chmod(0o460)
    os.utime(file, (0, 0))
    write(file)
    assert (mode(file), file.read_text()) == (0o460, "new") and file.stat().st_mtime > 0
    write(file, private=True)
    assert mode(file) == 0o600 and sorted(os.listdir(tmp_path)) == ["a.csv", "usual"]


@posix
def test_a_link_is_followed(tmp_path):
    (link := tmp_path / "link").symlink_to(file := tmp_path / "file")
    write(link)
    assert link.is_symlink() and file.read_text() == "new"


def test_what_a_killed_run_left_is_cleared_and_a_live_one_is_not(tmp_path):
    (tmp_path / ".riverside-notes").write_text("the user's")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as run:
        run.stdout.readline()
        clear_abandoned(tmp_path)
        assert len(os.listdir(tmp_path)) == 3
        run.kill()
    with private_folder(tmp_path) as scratch:
        assert sys.platform == "win32" or mode(scratch) == 0o700
    assert os.listdir(tmp_path) == [".riverside-notes"]


def test_a_function_compiles_where_nothing_can_be_kept():
    source = {}
    exec("def double(x): return 2 * x", source)  # numba has no place for a function with no file
    assert compiled.compiled()(source["double"])(21) == 42
