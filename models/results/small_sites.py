"""The sites whose figures would give a person away, and a fit's contents without those figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from riverside.data.small_cells import behind_effect, people_behind, to_withhold, too_few
from riverside.models.inputs.scaling import Scaling
from riverside.models.inputs.trial import Trial

# A small site's effect is borrowed if it lies within one typical SD of the typical site's, and its
# own SD is between these many of them. A surer one owes over half of itself to its own people.
NARROWEST, WIDEST = 0.7, 3.0


@dataclass(frozen=True)
class SmallSites:
    """(J,) masks of what to withhold. Each also holds any sites that keep the small ones from
    being had by subtraction."""

    effect: np.ndarray  # the partially pooled effect
    own: np.ndarray  # the site's own estimate and its size, wherever ``effect`` is too
    means: np.ndarray  # each arm's mean, wherever ``own`` is too


def trial_counts(trial: Trial) -> np.ndarray:
    """(J, 2, 3) `people_behind` each arm's mean outcome."""
    return people_behind(trial.y, trial.cell, trial.person, 2 * len(trial.sites)).reshape(-1, 2, 3)


def small_sites(
    counts: Sequence[np.ndarray], effects: np.ndarray, can_borrow: np.ndarray, min_cell: int
) -> SmallSites:
    """``counts`` are as from `trial_counts`, for each set of rows that has totals of its own, and
    ``effects`` (D, J) holds the draws.

    A small site keeps its effect if it ``can_borrow`` from the other sites and did so. One whose
    own people moved it far from the rest, or pinned it down, does not.
    """
    behind = np.hstack([behind_effect(people) for people in counts])
    small = too_few(behind, min_cell).any(axis=1)
    # Draw by draw, or doubt about the level that all sites share would hide how one stands out.
    apart = effects - np.median(effects, axis=1, keepdims=True)
    gap, sd = np.abs(apart.mean(axis=0)), apart.std(axis=0)
    typical = np.hypot(np.median(sd), 1.4826 * np.median(gap))  # as an SD, from the median gap
    usual = (gap <= typical) & (sd >= NARROWEST * typical) & (sd <= WIDEST * typical)
    borrowed = small & can_borrow & usual & (len(small) > 2)  # of two, neither is the typical one
    effect = np.zeros(len(small), dtype=bool)
    effect[~borrowed] = to_withhold(behind[~borrowed], min_cell)
    own = to_withhold(behind, min_cell, also=effect)
    means = to_withhold(np.hstack(counts).reshape(len(small), -1), min_cell, also=own)
    return SmallSites(effect, own, means)


def without_small_sites(
    groups: dict[str, xr.Dataset], scaling: Scaling, small: SmallSites, pooled: bool
) -> tuple[dict[str, xr.Dataset], Scaling]:
    """A fit's groups and scaling with NaN for what is withheld. What a new site takes from a
    fitted one, such as its scale, becomes the mean over the withheld sites.

    If the sites are completely ``pooled``, their coefficients are everyone's.
    """
    posterior, facts = groups["posterior"].copy(), groups["constant_data"].copy()
    effect, own, means = (
        xr.DataArray(m, dims="site") for m in (small.effect, small.own, small.means)
    )
    blank = {"site_effect": effect, "treated_mean": means, "control_mean": means}
    for name, values in posterior.data_vars.items():
        if "site" not in values.dims or (name == "beta" and pooled):
            continue
        merged = name in ("sigma", "benchmark_shift")
        instead = values.isel(site=small.means).mean("site") if merged else np.nan
        posterior[name] = values.where(~blank.get(str(name), means), instead)
    for name, values in facts.data_vars.items():
        if "site" in values.dims:
            facts[name] = values.where(~own)

    def merge(values: np.ndarray) -> np.ndarray:
        return np.where(small.means, values[small.means].mean(), values)

    scaling = replace(
        scaling,
        derived={name: merge(values) for name, values in scaling.derived.items()},
        site_scale=merge(scaling.site_scale),
        site_share=merge(scaling.site_share),
    )
    kept = {name: group for name, group in groups.items() if name == "sample_stats"}
    return kept | {"posterior": posterior, "constant_data": facts}, scaling
