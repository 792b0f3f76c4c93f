"""Run notebooks from top to bottom, and save each in place with its new outputs.

python notebooks/execute.py [NOTEBOOK ...]    # all of them by default
"""

import argparse
import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

from riverside.runtime.atomic import replacing

FOLDER = Path(__file__).parent


def execute(notebook: nbformat.NotebookNode, folder: Path) -> None:
    """Fill in the outputs, from a new kernel that works in ``folder``. An error stops the run."""
    # No progress bars in the saved outputs, and plots inline whatever the shell has chosen.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    config = Config({"KernelManager": {"transport_encryption": "auto"}})  # or the kernel warns
    client = NotebookClient(notebook, config=config, record_timing=False, coalesce_streams=True)
    client.execute(cwd=str(folder), env=environment | {"TQDM_DISABLE": "1"})
    notebook.metadata.language_info = {"name": "python"}  # the rest differs between machines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(FOLDER.glob("*.ipynb")))
    for path in parser.parse_args().notebooks:
        print(path.name, flush=True)
        notebook = nbformat.read(path, as_version=4)
        execute(notebook, path.parent)
        with replacing(path) as draft:
            nbformat.write(notebook, draft)


if __name__ == "__main__":
    main()
