"""Plots as pictures inside a page: one laid out for paper and desks, and one for phones."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from riverside.reports.page.disclosure import Disclosure, Where

WIDE, NARROW = 7.2, 3.9  # inches

# Text stays text, for the browser's fonts to draw in any script; the salt makes ids repeat.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "riverside", "font.size": 9.5}


@dataclass(frozen=True)
class Picture:
    """Two SVG images as data addresses. An image can run no script, whatever its labels hold."""

    caption: str
    wide: str
    narrow: str


@dataclass(frozen=True)
class Figure:
    """A plot of some ``numbers``. ``draw`` gets them once they are screened, with an axes or a
    list of ``panels`` of them, and must take no other figure from elsewhere.

    Panels stand two abreast, or on a phone one under another, and each is ``height`` inches tall.
    """

    caption: str
    numbers: pd.DataFrame
    draw: Callable[[pd.DataFrame, Any], object]
    height: float = 3.6
    panels: int | None = None
    where: Where | None = None

    def drawn(self, disclosure: Disclosure) -> Picture:
        draw = partial(self.draw, disclosure.screen(self.numbers, self.where))
        return _picture(self.caption, draw, self.height, self.panels)


def _picture(
    caption: str, draw: Callable[[Any], object], height: float, panels: int | None
) -> Picture:
    import matplotlib.figure
    import matplotlib.style

    def picture(width: float, abreast: int) -> str:
        count = panels or 1
        columns = min(count, abreast)
        rows = -(-count // columns)
        canvas = matplotlib.figure.Figure((width, height * rows), layout="constrained")
        axes = [canvas.add_subplot(rows, columns, n + 1) for n in range(count)]
        draw(axes if panels else axes[0])
        canvas.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
        return f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"

    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        return Picture(caption, picture(WIDE, 2), picture(NARROW, 1))
