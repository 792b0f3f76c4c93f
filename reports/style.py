"""One look for every plot: colour-blind-safe colours (Okabe and Ito) and quiet axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Panels = Axes | Sequence[Axes] | None

BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#767676",
)


def axes(ax: "Axes | None", size: tuple[float, float] = (7, 4.2)) -> "Axes":
    """The caller's axes, or those of a new figure, in the project's style."""
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def panel_axes(
    ax: Panels, count: int, columns: int, size: tuple[float, float], share: str = ""
) -> "list[Axes]":
    """The caller's ``count`` axes, or a new grid of them that may ``share`` "x" or "xy"."""
    if ax is None:
        import matplotlib.pyplot as plt

        rows = -(-count // columns)
        figure = plt.figure(figsize=size, layout="constrained")
        first = figure.add_subplot(rows, columns, 1)
        shared = {f"share{axis}": first for axis in share}
        ax = [first, *(figure.add_subplot(rows, columns, n, **shared) for n in range(2, count + 1))]
        for n, panel in enumerate(ax):
            panel.tick_params(labelleft="y" not in share or n % columns == 0)
    given = np.array(ax, dtype=object).ravel()
    if len(given) != count:
        raise ValueError(f"This plot has {count} panels, but ax holds {len(given)}.")
    return [axes(panel) for panel in given]


def plain(label: object) -> str:
    """A user's label as literal text; matplotlib would typeset what lies between dollar signs."""
    return "".join(c if c.isprintable() else " " for c in str(label)).replace("$", r"\$")


def tick(label: object, most: int = 26) -> str:
    """`plain`, without the middle of a label so long that it would crowd out the plot."""
    text = str(label)
    return plain(text if len(text) <= most else f"{text[: most - 11]}…{text[-10:]}")


def legend_above(ax: "Axes") -> None:
    """A legend in one line, where it hides no point."""
    spacing: dict = {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 1, "borderpad": 0}
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, **spacing)
