"""An edit to one kernel reaches the cached kernels that call it from other files."""

import shutil
import subprocess
import sys
from pathlib import Path

from riverside.models.kernels import jit

CALLER = "from jit import kernel\nfrom callee import number\n@kernel\ndef f(): return number()"
CALLEE = "from jit import step\n@step\ndef number(): return {}"


def test_an_edited_callee_in_another_folder_is_recompiled(tmp_path):
    kernels, samplers = tmp_path / "kernels", tmp_path / "samplers"
    for folder in (kernels, samplers):
        folder.mkdir()
    shutil.copy(Path(jit.__file__), kernels)
    (kernels / "caller.py").write_text(CALLER)
    code = "import sys; sys.path += ['../samplers']; import caller; print(caller.f())"
    for number in (1, 22):
        (samplers / "callee.py").write_text(CALLEE.format(number))
        printed = subprocess.check_output([sys.executable, "-c", code], cwd=kernels, text=True)
        assert int(printed) == number
    assert list(kernels.glob("__pycache__/caller.f*.nbi"))  # so it was cached
