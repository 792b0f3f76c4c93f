"""One look for every plot: colour-blind-safe colours (Okabe and Ito) and quiet axes."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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
