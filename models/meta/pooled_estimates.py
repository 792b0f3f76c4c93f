"""Pooling any estimates by site: from matching, from a trial, or from published studies."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from riverside.data.frames import as_pandas
from riverside.models.design.heterogeneity import SiteEstimates
from riverside.models.effects.posterior import SAMPLE
from riverside.models.effects.prediction import beyond_range
from riverside.models.effects.summaries import ALL
from riverside.models.inputs.formula import Terms
from riverside.models.meta.estimates import Estimates, read_estimates, site_labels
from riverside.models.meta.normal_hierarchy import NormalHierarchy
from riverside.models.results import storage
from riverside.models.results.site_results import NEW, SiteResults
from riverside.models.samplers.site_draws import flat
from riverside.runtime.display import readable
from riverside.runtime.memory import require_memory
from riverside.runtime.seeds import Stream, as_seed, generator

if TYPE_CHECKING:
    import pymc as pm

CHAINS = 4  # the draws are independent, but ArviZ expects chains


@dataclass(frozen=True)
class Pooling:
    """The arguments of `pool_estimates`."""

    site: str | None
    site_covariates: list[str]
    spread: float | None
    draws: int
    seed: int

    def __post_init__(self) -> None:
        if self.spread is not None and not 0 < self.spread < math.inf:
            raise ValueError(f"spread must be a positive number, not {self.spread!r}.")
        if not (isinstance(self.draws, int | np.integer) and self.draws >= 100):
            raise ValueError(f"draws must be a whole number of at least 100, not {self.draws!r}.")


def pool_estimates(
    table: pd.DataFrame,
    site_covariates: Sequence[str] = (),
    *,
    site: str | None = None,
    spread: float | None = None,
    draws: int = 1000,
    random_state: int | np.random.Generator | None = None,
) -> "PooledEstimates":
    """Shrink noisy estimates towards each other, by as much as their errors call for.

    Parameters
    ----------
    table : DataFrame
        A row for each site, with ``effect`` and ``std_error``, such as an estimator's ``by_group``
        gives. A site whose effect is missing is predicted from the others. A column ``people``
        weights the average; without it, sites count equally.
    site_covariates : list of str
        Columns that predict a site's effect.
    site : str, optional
        The column of labels. By default a named index, or else a column ``site``, or the index.
    spread : float, optional
        The scale of the half-normal prior on tau, the SD of true effects, in the effect's units.
        The default is wide enough to leave tau to the data.
    draws : int
        In each of four chains. They are independent, so there is no convergence to check.
    random_state : int or Generator, optional
        The same seed gives the same draws.

    Examples
    --------
    >>> import pandas as pd
    >>> effect, std_error = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    >>> schools = pd.DataFrame({"effect": effect, "std_error": std_error}, list("ABCDEFGH"))
    >>> round(pool_estimates(schools, random_state=0).site_effects().loc["A", "effect"])
    11
    """
    names = [site_covariates] if isinstance(site_covariates, str) else list(site_covariates or ())
    seed = as_seed(random_state)
    settings = Pooling(site, names, spread, draws, seed)
    estimates, terms = read_estimates(as_pandas(table), site, names)
    (J, q), D = estimates.z.shape, CHAINS * draws
    require_memory(8 * D * (6 * J + 3 * q * q), f"{D:,} draws for {J:,} sites", "Lower draws.")

    problem = NormalHierarchy.of(estimates, spread)
    drawn = problem.draw(D, np.random.default_rng(seed))
    effects = problem.centre + problem.scale * drawn["theta"]
    gamma = problem.scale * drawn["gamma"] @ problem.z_map.T
    gamma[:, 0] += problem.centre
    variables = {
        "site_effect": (("site",), effects),
        "average_effect": ((), np.average(effects, axis=1, weights=estimates.people)),
        "gamma": (("site_term",), gamma),
        "tau": ((), problem.scale * drawn["tau"]),
    }
    labels = {"site": estimates.sites.tolist(), "site_term": terms.names}
    posterior = _labelled(variables, labels)
    posterior.attrs = {"sampler": "exact", "riverside_version": version("riverside")}
    facts = {
        "raw": ("site", estimates.effect),
        "raw_se": ("site", estimates.std_error),
        "people": ("site", estimates.people),
        "problem": ("site", estimates.problem.astype(object)),
        "z": (("site", "site_term"), estimates.z),
    }
    groups = {"posterior": posterior, "constant_data": xr.Dataset(facts, labels)}
    return PooledEstimates(xr.DataTree.from_dict(groups), terms, settings)


@dataclass(frozen=True, repr=False, eq=False)
class PooledEstimates(SiteResults):
    """What `pool_estimates` returns. Its tables are those of `Fit`, without the arms' means.

    Attributes
    ----------
    idata : xarray.DataTree
        Draws of ``site_effect``, ``average_effect``, ``gamma`` and ``tau``, for ArviZ.
    """

    raw_column = "raw"

    idata: xr.DataTree
    terms: Terms
    settings: Pooling

    def site_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each site's pooled effect, beside its own ``raw`` estimate. Where it had none,
        ``problem`` says why, and the effect is a prediction from the other sites."""
        facts = self.idata["constant_data"].to_dataset()[["raw", "raw_se", "people", "problem"]]
        return self._summarise(self.effect_draws, self.sites, level).join(facts.to_dataframe())

    def average_effect(self, level: float = 0.95) -> pd.Series:
        """The effect over all these sites, weighted by their people."""
        draws = flat(self.posterior["average_effect"])[:, None]
        table = self._summarise(draws, pd.Index([ALL]), level)
        return table.assign(people=self._estimates.people.sum()).iloc[0]

    def population_mean(self, level: float = 0.95) -> pd.Series:
        """The mean effect in the population of sites that these come from, each site counting
        once. It is what a random-effects meta-analysis reports, and is less certain than
        `average_effect`, which is about these very sites."""
        draws = flat(self.posterior["gamma"]) @ self._estimates.z.mean(axis=0)
        return self._summarise(draws[:, None], pd.Index(["population of sites"]), level).iloc[0]

    def predict_sites(self, new: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
        """The effect at new sites, from a row of site covariates for each.

        The column ``outside`` names any covariate beyond those of the sites that have an estimate.
        The draws go in ``idata["predictions"]``.
        """
        draws, known = self.new_site_draws(new), self._estimates
        table = self._summarise(draws.to_numpy(), draws.columns, level)
        variables = {"site_effect": (("site",), draws.to_numpy())}
        self.idata["predictions"] = _labelled(variables, {"site": draws.columns.tolist()})
        fitted, fresh = known.z[known.seen, 1:], self.terms.matrix(as_pandas(new))[:, 1:]
        return table.assign(outside=beyond_range(self.terms.names[1:], fitted, fresh))

    def new_site_draws(self, new: pd.DataFrame | None = None) -> pd.DataFrame:
        rng = generator(self.settings.seed, Stream.PREDICTIONS)
        gamma, tau = flat(self.posterior["gamma"]), flat(self.posterior["tau"])
        if (new := as_pandas(new)) is None:
            sites = pd.Index([NEW], name="site")
            centre = np.vecdot(gamma, rng.choice(self._estimates.z, len(gamma)))[:, None]
        else:
            column = (
                self.settings.site if self.settings.site in getattr(new, "columns", ()) else None
            )
            sites, centre = site_labels(new, column), gamma @ self.terms.matrix(new).T
        return pd.DataFrame(
            centre + tau[:, None] * rng.standard_normal(centre.shape), columns=sites
        )

    def build(self) -> "pm.Model":
        """The PyMC model whose posterior this is, to read, draw, sample or extend."""
        from riverside.models.meta.declare_estimates import declare_estimates

        coords = {"site": self.sites.tolist(), "site_term": self.terms.names}
        return declare_estimates(NormalHierarchy.of(self._estimates, self.settings.spread), coords)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one netCDF file, for `load_fit` or plain ArviZ."""
        description = {"terms": asdict(self.terms), "pooling": asdict(self.settings)}
        storage.write(path, storage.groups_of(self.idata), description)

    @property
    def tau_draws(self) -> np.ndarray:
        return flat(self.posterior["tau"])

    def _own_estimates(self, among: np.ndarray) -> SiteEstimates:
        known = self._estimates
        effect, error = known.effect[among & known.seen], known.std_error[among & known.seen]
        return SiteEstimates(effect, error, np.full(len(effect), np.inf))

    def _site_covariate_draws(self) -> tuple[np.ndarray, pd.DataFrame]:
        covariates = pd.DataFrame(self._estimates.z[:, 1:], columns=self.terms.names[1:])
        return flat(self.posterior["gamma"])[:, 1:], covariates

    def _display(self) -> tuple[str, pd.DataFrame, list[str]]:
        (heading, table, flags), spread, mean = (
            super()._display(),
            self.spread(),
            self.population_mean(),
        )
        notes = [
            f"{label}: {readable(row[name])} ({readable(row['lower'])} to {readable(row['upper'])})"
            for label, row, name in (
                ("Mean in the population of sites", mean, "effect"),
                ("SD of true effects", spread, "sd"),
            )
        ]
        test = f"Q = {spread['q']:.1f}, p = {spread['p_value']:.2g}, I² = {spread['i2']:.0%}"
        return heading, table, [*notes, test, *flags]

    @property
    def title(self) -> str:
        seen = self._estimates.seen
        predicted = "" if seen.all() else f", {(~seen).sum():,} more predicted"
        return f"Pooled estimates of {seen.sum():,} sites{predicted}"

    @property
    def _estimates(self) -> Estimates:
        facts = self.idata["constant_data"]
        names = ("raw", "raw_se", "people", "z", "problem")
        return Estimates(self.sites, *(facts[name].to_numpy() for name in names))


def _labelled(variables: dict[str, tuple], labels: dict[str, list]) -> xr.Dataset:
    """Flat draws, each with its further dimensions, as ArviZ's chains."""
    chains = {
        name: ((*SAMPLE, *dims), values.reshape(CHAINS, -1, *values.shape[1:]))
        for name, (dims, values) in variables.items()
    }
    dataset = xr.Dataset(chains, labels)
    return dataset.assign_coords({dim: np.arange(dataset.sizes[dim]) for dim in SAMPLE})
