"""The bundled data against published figures, and the JTPA download against a local server."""

import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pandas as pd
import pytest

from riverside.data import fetch_jtpa, load_lalonde, load_rand_hie
from riverside.data.datasets import real as datasets


def difference(data, outcome, treatment):
    return data.groupby(treatment)[outcome].mean().diff().iloc[1]


@pytest.mark.parametrize(
    ("comparison", "rows", "gap"),
    [("nsw", 260, 1794.34), ("cps", 15_992, -8497.52), ("psid", 2490, -15204.78)],
)
def test_lalonde(comparison, rows, gap):
    data = load_lalonde(comparison)
    assert data["treat"].value_counts().to_dict() == {1: 185, 0: rows}
    assert difference(data, "re78", "treat") == pytest.approx(gap, abs=0.005)


def test_rand():
    data = load_rand_hie()
    assert (len(data), data["site"].nunique(), data.isna().sum().sum()) == (20_190, 6, 0)
    assert difference(data, "meddol", "free") == pytest.approx(39.98, abs=0.005)


def test_jtpa(jtpa):
    assert (len(jtpa), jtpa["site"].nunique()) == (11_204, 16)
    assert difference(jtpa, "earnings", "assignmt") == pytest.approx(1159.4333)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A stand-in for the public file, on this machine."""
    original = tmp_path / "public" / "jtpa.dta"
    original.parent.mkdir()
    dates = pd.to_datetime(["1960-02-03", "1989-05-16"])
    rows = pd.DataFrame({"bdate": dates, "radate": dates, "sex": [0, 1], "site": ["NE", "LC"]})
    rows.to_stata(original, write_index=False, convert_dates={"bdate": "td", "radate": "td"})
    server = HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=original.parent)
    )
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(datasets, "JTPA_URL", f"http://127.0.0.1:{server.server_port}/jtpa.dta")
    monkeypatch.setattr(datasets, "JTPA_SHA256", hashlib.sha256(original.read_bytes()).hexdigest())
    monkeypatch.setenv("RIVERSIDE_DATA", str(tmp_path / "home"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield original
    server.shutdown()
    server.server_close()


def test_fetch_keeps_only_the_cleaned_copy_and_downloads_once(served, tmp_path):
    first = fetch_jtpa()
    assert first.to_dict("list") == {
        "radate": ["1960-02-03", "1989-05-16"],
        "male": [0, 1],
        "site": ["NE", "LC"],
    }
    assert [path.name for path in (tmp_path / "home").iterdir()] == ["jtpa.csv.gz"]
    served.unlink()
    pd.testing.assert_frame_equal(fetch_jtpa(), first)


def test_a_wrong_or_missing_download_keeps_nothing(served, tmp_path):
    served.write_bytes(b"something else")
    with pytest.raises(ValueError, match="SHA256"):
        fetch_jtpa()
    served.unlink()
    with pytest.raises(OSError, match="Could not download"):
        fetch_jtpa()
    assert not (tmp_path / "home").exists()
