import gc
import os
from pathlib import Path

import pytest

os.environ["MPLBACKEND"] = "Agg"
gc.set_threshold(100_000)  # compiling makes millions of objects, and searches for garbage crawl


@pytest.fixture(scope="session")
def jtpa():
    """The JTPA trial, if it has already been fetched; tests never download it."""
    from riverside.data import fetch_jtpa

    folder = os.environ.get("RIVERSIDE_DATA")
    if not folder or not (Path(folder) / "jtpa.csv.gz").exists():
        pytest.skip("RIVERSIDE_DATA does not name a folder with jtpa.csv.gz")
    return fetch_jtpa()
