"""The tables of Dehejia (2003), section 5, for a fit of any model and sampler."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from riverside.models import Fit
    from riverside.models.results.fitted import Grouping

MINIMAL_SMOOTHING = 1e-4
ROWS = {
    1: "pooled",
    2: "separate",
    3: "minimally smoothed",
    4: "smoothed",
    5: "one site's people",
    6: "set up afresh",
    7: "site left out",
    8: "group left out",
}


def site_table(
    fit: "Fit",
    *,
    origin: Hashable | None = None,
    group: "Grouping | None" = None,
    rows: Sequence[int] | None = None,
    noise: bool = False,
    data: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """The paper's Table 3: each site's effect under eight sets of assumptions.

    Rows 1 to 3 refit the model with the same sampler settings, and row 5 uses row 3's fit. Row 4 is
    ``fit`` itself, and rows 6 to 8 use its prior, since under minimal smoothing the prior alone
    would set their width.

    Parameters
    ----------
    fit : Fit
        With partial pooling.
    origin : site label, optional
        For row 5: the site whose people are moved to every other.
    group : str or mapping, optional
        For row 8: a grouping of the sites, such as the county.
    rows : list of int, optional
        By default, all that the other arguments allow.
    noise : bool
        Add each person's outcome noise, as the paper does.
    data : DataFrame, optional
        The fitted data, for a fit that was saved without them.

    Returns
    -------
    DataFrame
        Tables of effects, one under another, indexed by the row's name and the site.
    """
    from riverside.models import Wishart

    if fit.model.pooling != "partial":
        raise ValueError("The table starts from a fit with pooling='partial'.")
    lacking = {row for row, given in ((5, origin), (8, group)) if given is None}
    wanted = sorted(set(ROWS) - lacking if rows is None else set(rows))
    if not wanted or set(wanted) - (set(ROWS) - lacking):
        raise ValueError("rows must be among 1 to 8. Row 5 needs origin=, and row 8 needs group=.")
    records = fit.rows(data)
    table = records.table
    if 2 in wanted:
        try:
            replace(fit.model, pooling="none").require_support(records.trial, fit.encoding)
        except ValueError as error:
            raise ValueError(
                f"Leave row 2 out of rows=, since it cannot be made. {error}"
            ) from None

    # The rows that can refuse their arguments come first, before the slow refits.
    parts = {}
    if 5 in wanted:
        fit.position(origin)
    if 8 in wanted:
        parts[8] = fit.leave_out(group, noise=noise, data=data)
    for row, pooling in ((2, "none"), (1, "complete")):
        if row in wanted:
            parts[row] = fit.refit(table, pooling=pooling).site_effects(noise=noise)
    if 3 in wanted or 5 in wanted:
        minimal = fit.refit(table, prior=Wishart(MINIMAL_SMOOTHING))
        if 3 in wanted:
            parts[3] = minimal.site_effects(noise=noise)
        if 5 in wanted:
            parts[5] = minimal.move_people(minimal.sites[fit.position(origin)], noise=noise)
    if 4 in wanted:
        parts[4] = fit.site_effects(noise=noise, data=data)
    if 6 in wanted:
        scratch = replace(fit, idata=fit.idata.copy())  # reimplement stores its draws in idata
        parts[6] = scratch.reimplement(noise=noise, data=data)
    if 7 in wanted:
        parts[7] = fit.leave_out(noise=noise, data=data)
    return _stack({ROWS[row]: parts[row] for row in wanted}, fit, "row")


def smoothing_path(
    fit: "Fit",
    smoothing: Sequence[float] = (MINIMAL_SMOOTHING, 0.01, 0.1, 1, 10, 100),
    data: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Each site's effect from separate to pooled, as the paper's Wishart prior tightens.

    Returns tables of effects indexed by the smoothing and the site. The last is complete pooling,
    at a smoothing of infinity.

    ``fit`` is refitted at each value of ``smoothing``. Give ``data`` if it was saved without them.
    """
    from riverside.models import Wishart

    table, priors = fit.rows(data).table, [Wishart(value) for value in sorted(smoothing)]
    parts = {
        float(prior.smoothing): fit.refit(table, pooling="partial", prior=prior).site_effects()
        for prior in priors
    }
    parts[float("inf")] = fit.refit(table, pooling="complete").site_effects()
    return _stack(parts, fit, "smoothing")


def _stack(parts: dict, fit: "Fit", name: str) -> pd.DataFrame:
    """The columns that every table of effects has, one table under another."""
    tables = {
        key: part.loc[:, :"control_upper"].assign(reliable=part["reliable"]).set_axis(fit.sites)
        for key, part in parts.items()
    }
    return pd.concat(tables, names=[name])
