"""Imports run one way, and each half loads without the other."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("package", "absent"),
    [
        ("data", ["riverside.models", "riverside.estimators", "riverside.reports", "pymc"]),
        ("models", ["riverside.estimators", "riverside.reports", "pymc"]),
        ("estimators", ["riverside.models", "riverside.reports", "pymc"]),
        ("reports.cli", ["pandas", "numba", "pymc"]),
    ],
)
def test_what_an_import_leaves_unloaded(package, absent):
    code = f"import sys, riverside.{package}; print([m for m in {absent} if m in sys.modules])"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "[]"


def test_every_public_report_loads():
    from riverside import reports

    assert all(callable(getattr(reports, name)) for name in reports.__all__)
