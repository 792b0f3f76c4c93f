"""Bars appear in a terminal and in a notebook, and nowhere else."""

import io
import sys

import pytest

from riverside.runtime.progress import progress_bar


def draw(show=True):
    with progress_bar(4, "Folds", show) as bar:
        bar.delay = bar.mininterval = 0
        bar.update(2)


@pytest.mark.parametrize(("terminal", "show"), [(True, True), (True, False), (False, True)])
def test_only_a_terminal_gets_a_bar(monkeypatch, terminal, show):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    draw(show)
    assert ("2/4" in stream.getvalue()) == (terminal and show)


def test_a_notebook_shows_a_bar_and_keeps_nothing_of_it(monkeypatch):
    display, shown = pytest.importorskip("IPython.display"), []

    class Handle:
        def __init__(self, bundle, **_):
            self.update(bundle)

        def update(self, bundle, **_):
            shown.append(bundle)

    stream = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(display, "display", Handle)
    draw()
    assert "2/4" in shown[0]["text/plain"]
    assert shown[-1] == {}
    assert stream.getvalue() == ""
