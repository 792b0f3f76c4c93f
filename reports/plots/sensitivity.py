"""The plot of hidden bias: what would remove an effect, beside what was measured."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riverside.reports.style import BLUE, GREY, ORANGE, axes, tick

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from riverside.estimators import Sensitivity

_LINES = {"robustness": ("Effect is zero", "-"), "robustness_of_interval": ("Could be zero", "--")}
_MARKERS = "os^Dv<>P"


def plot_sensitivity(sensitivity: "Sensitivity", ax: "Axes | None" = None) -> "Axes":
    """The strengths at which a hidden factor could remove the effect, and the covariates' own.

    ``sensitivity`` is the result of an estimator's ``sensitivity()``, and ``ax`` is drawn on.
    """
    return draw_sensitivity(sensitivity_points(sensitivity), ax)


def sensitivity_points(sensitivity: "Sensitivity") -> pd.DataFrame:
    """The benchmarks, after a row for a factor that is just strong enough."""
    value = sensitivity.robustness
    enough = pd.DataFrame([[value, value, abs(sensitivity.effect), 0.0, 1.0]], ["(just enough)"])
    table = sensitivity.benchmarks
    table = pd.concat([enough.set_axis(table.columns, axis=1), table]).rename_axis("covariate")
    return table.assign(**{name: getattr(sensitivity, name) for name in _LINES})


def draw_sensitivity(points: pd.DataFrame, ax: "Axes | None") -> "Axes":
    """`plot_sensitivity` of `sensitivity_points`."""
    from matplotlib.ticker import PercentFormatter

    ax, measured = axes(ax), points.iloc[1:]
    least = max(2.5 * points["robustness"].iloc[0], 0.01)
    right, top = (
        min(max(1.15 * points[c].max(), least), 1) for c in ("treatment_share", "outcome_share")
    )
    d = np.geomspace(1e-6, min(right, 0.999), 600)
    for name, (label, style) in _LINES.items():
        if (value := points[name].iloc[0]) > 0:
            # The bias is the same wherever y d / (1 - d) is.
            y = np.minimum(value**2 / max(1 - value, 1e-9) * (1 - d) / d, 2 * top)
            ax.plot(d, y, style, color=ORANGE if style == "-" else GREY, label=label)
            if style == "-":
                ax.fill_between(d, y, 2 * top, color=ORANGE, alpha=0.1, linewidth=0)
    for number, (name, row) in enumerate(measured.iterrows()):
        marker = _MARKERS[number % len(_MARKERS)]
        place = row["treatment_share"], row["outcome_share"]
        ax.plot(*place, marker, color=BLUE, clip_on=False, label=f" {tick(name)}")
    ax.set(xlim=(0, right), ylim=(0, top))
    ax.set(xlabel="Share of taking part that it explains", ylabel="Share of the outcome")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.xaxis.get_major_locator().set_params(nbins=5)  # type: ignore[call-arg]
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize=9, framealpha=0.8, edgecolor="none")
    return ax
