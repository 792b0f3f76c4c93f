"""Did the sampler converge, and do two runs agree?"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from riverside.models.checks.mixing import worst_mixing
from riverside.models.effects.free import FREE, role_of
from riverside.runtime.display import card

MAX_R_HAT = 1.01
MIN_ESS = 400
# Not diagnosed, to save time: tau stands in for Sigma, and the effects for the arms' means.
SKIPPED = ["Sigma", "treated_mean", "control_mean", "benchmark_shift"]


@dataclass(frozen=True)
class Convergence:
    """The worst R-hat and ESS of each variable, and what to do about any failure."""

    table: pd.DataFrame
    divergences: int
    problems: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems

    def _repr_html_(self) -> str:
        title = "The sampler converged" if self.ok else "The sampler did NOT converge"
        return card(title, [("Divergences", f"{self.divergences:,}")], self.table, self.problems)


def convergence(idata: xr.DataTree) -> Convergence:
    worst = {name: worst_mixing(draws.to_numpy()) for name, draws in _diagnosed(idata).items()}
    table = pd.DataFrame.from_dict(worst, "index", columns=["r_hat", "ess_bulk", "ess_tail"])
    table.index.name = "variable"

    problems, nuts = [], "sample_stats" in idata.children
    divergences = int(idata["sample_stats"]["diverging"].sum()) if nuts else 0
    if divergences:
        problems.append(
            f"{divergences:,} draws diverged, so NUTS may have missed part of the posterior. "
            "Raise target_accept, to 0.99 if need be, or use fewer terms."
        )
    more = "draws" if nuts else "draws or thin"
    r_hat = table["r_hat"].fillna(np.inf)
    if r_hat.max() > MAX_R_HAT:
        problems.append(
            f"The chains disagree: R-hat is {r_hat.max():.3f} for {r_hat.idxmax()}, above "
            f"{MAX_R_HAT}. Raise tune and {more}."
        )
    ess = table[["ess_bulk", "ess_tail"]].fillna(0).min(axis=1)
    if ess.min() < MIN_ESS:
        problems.append(
            f"{ess.idxmin()} has only {ess.min():.0f} effective draws, under {MIN_ESS}. "
            f"Raise {more}."
        )
    return Convergence(table, divergences, problems)


@dataclass(frozen=True, repr=False)
class CrossCheck:
    """How far two fits differ, in Monte Carlo standard errors.

    Attributes
    ----------
    table : DataFrame
        For each quantity, the two posterior means and SDs, and their differences as ``z_mean``
        and ``z_sd``.
    limit : float
        The largest absolute z that chance would exceed in 1 of 1,000 comparisons of this size.
    """

    table: pd.DataFrame
    limit: float

    @property
    def largest(self) -> float:
        return float(self.table[["z_mean", "z_sd"]].abs().max(axis=None, skipna=False))

    @property
    def ok(self) -> bool:
        return self.largest <= self.limit

    def __repr__(self) -> str:
        return (
            f"The fits {'agree' if self.ok else 'DIFFER'}: over the means and SDs of "
            f"{len(self.table):,} quantities, the largest gap is {self.largest:.1f} Monte Carlo "
            f"standard errors, and chance allows {self.limit:.1f}."
        )

    def _repr_html_(self) -> str:
        gap = self.table[["z_mean", "z_sd"]].abs().max(axis=1).to_numpy()
        widest = self.table.iloc[np.argsort(-gap)[:5]]
        return card(repr(self), table=widest, notes=["The widest gaps; .table has them all."])


class Sampled(Protocol):
    @property
    def idata(self) -> xr.DataTree: ...


def cross_check(first: Sampled, second: Sampled) -> CrossCheck:
    """Compare two fits of one model: the ``first`` by NUTS, say, and the ``second`` by Gibbs."""
    import arviz as az

    a, b = _diagnosed(first.idata), _diagnosed(second.idata)
    for dim in ("site", "term"):
        if dim in a.dims and dim in b.dims and not a.indexes[dim].equals(b.indexes[dim]):
            raise ValueError(f"The two fits must have the same {dim}s.")
    rows = []
    for name in (name for name in a if name in b and a[name].shape[2:] == b[name].shape[2:]):
        columns = {}
        for moment, summarise in (("mean", xr.DataArray.mean), ("sd", xr.DataArray.std)):
            one, other = (summarise(x[name], ("chain", "draw")).to_numpy() for x in (a, b))
            error = np.hypot(*(np.asarray(az.mcse(x[name], method=moment)) for x in (a, b)))
            columns[f"{moment}_first"], columns[f"{moment}_second"] = one.ravel(), other.ravel()
            columns[f"z_{moment}"] = np.ravel((one - other) / error)
        places = [a[dim].to_numpy().astype(str) for dim in a[name].dims[2:]]
        labels = pd.MultiIndex.from_product(places).map(", ".join) if places else [""]
        rows.append(pd.DataFrame(columns, pd.MultiIndex.from_product([[name], labels])))
    table = pd.concat(rows).rename_axis(["variable", "at"])
    return CrossCheck(table, float(-ndtri(0.001 / (4 * len(table)))))


def _diagnosed(idata: xr.DataTree) -> xr.Dataset:
    posterior = idata["posterior"].to_dataset()
    free = [name for name, values in posterior.items() if role_of(values) == FREE]
    return posterior.drop_vars([*SKIPPED, *free], errors="ignore")
