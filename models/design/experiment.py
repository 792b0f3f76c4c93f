"""The experimental estimate: a yardstick that rests on randomization and on no model.

Within each lottery (a site, or a block of it) the effect is the difference in the arms' weighted
means. Sites and the whole trial average their lotteries by the people in them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from riverside.models.design.ratio_bias import ratio_bias
from riverside.models.design.scales import kind_and_site_variances, swamped
from riverside.models.inputs.trial import Trial, once, run_starts

UNITS_PER_TERM = 3  # with fewer, adjusting for covariates adds more noise than it removes
BIASED = 0.1  # standard errors, beyond which the bias of small lotteries is taken off
FIRM = 30  # degrees of freedom, from which a standard error is taken as known
MATERIAL = 0.1  # a gap under this share of the effect changes no conclusion
PAIRED = 2  # beside the two arms, the third kind of `Parts`


@dataclass(frozen=True)
class Average:
    """An estimate for the whole trial, with a t distribution."""

    effect: float
    std_error: float
    freedom: float

    def quantile(self, probability: np.ndarray) -> np.ndarray:
        return self.effect + self.std_error * stdtrit(self.freedom, probability)

    def interval(self, level: float = 0.95) -> np.ndarray:
        return self.quantile(np.array([1 - level, 1 + level]) / 2)

    @property
    def p_value(self) -> float:
        if self.std_error == 0:
            return float(self.effect == 0)
        return float(2 * stdtr(self.freedom, -abs(self.effect / self.std_error)))


@dataclass(frozen=True)
class Experiment:
    """Each array is (J,), and NaN where a site's own people are too few to say."""

    effect: np.ndarray
    std_error: np.ndarray
    freedom: np.ndarray
    # A site's own standard error rises and falls with its estimate when the outcome is skewed.
    # This one pools the arms' variances, so it does not, and it is steadied by the other sites.
    steady_error: np.ndarray
    steady_freedom: np.ndarray
    compared: np.ndarray  # the population in lotteries with both arms, or 0
    average: Average  # over that population
    control_mean: float


class Parts(NamedTuple):
    """Independent parts of the sites' errors: an arm of a lottery, or a site's small lotteries."""

    site: np.ndarray
    lottery: np.ndarray  # a site's small lotteries count as one
    kind: np.ndarray  # 0 for control, 1 for treated, or PAIRED
    variance: np.ndarray  # NaN for a lone unit
    unit_variance: np.ndarray  # the same, were each unit's outcome of variance 1
    freedom: np.ndarray


@once
def experimental_estimate(trial: Trial) -> Experiment:
    """Treated less control, regression-adjusted, with errors clustered on what was randomized."""
    trial = trial.take(trial.compared)
    lottery = np.unique(trial.lottery, return_inverse=True)[1]
    (y,), inflation = adjusted_outcomes(trial, lottery, trial.y[None])
    return from_adjusted(trial, lottery, y, inflation)


def from_adjusted(trial: Trial, lottery: np.ndarray, y: np.ndarray, inflation: float) -> Experiment:
    """The estimate from one of the `adjusted_outcomes`. ``lottery`` numbers the rows' from 0."""
    J, population = len(trial.sites), np.bincount(lottery, trial.weight * trial.fraction)
    site = np.zeros(len(population), dtype=int)
    site[lottery] = trial.site
    compared = np.bincount(site, population, J)
    in_site, in_trial = population / compared[site], compared / compared.sum()

    means = weighted_means(y, 2 * lottery + trial.treated, trial.weight).reshape(-1, 2)
    effect = np.bincount(site, in_site * (means[:, 1] - means[:, 0]), J)
    parts = _parts(replace(trial, y=y), lottery, means, site, in_site)
    seen = compared > 0
    if 2 * parts.freedom.sum() < seen.sum():  # mostly one pair a site: only sites show the noise
        unit = np.bincount(parts.site, parts.unit_variance, J)[seen]
        variance, total, between = _between(
            effect[seen], unit, in_trial[seen], np.zeros_like(seen[seen], int)
        )
        variance *= inflation
        steady = parts.unit_variance * variance / total
        steady_freedom, freedom = np.full(J, between[0]), between[0]
        pieces = in_trial[parts.site] ** 2 * steady
    else:
        parts = parts._replace(variance=inflation * parts.variance)
        steady, steady_freedom = _steadied(parts, J)
        own = parts.freedom > 0
        pieces = np.where(own, parts.variance, steady)
        # A lone unit may hold a huge outcome, which only its site's gap from the rest can show.
        unexplained = (effect - in_trial @ effect) ** 2 - np.bincount(parts.site, pieces, J)
        lone = np.bincount(parts.site, ~own, J).clip(1)
        pieces += ~own * (unexplained.clip(0) / lone)[parts.site]
        pieces *= in_trial[parts.site] ** 2
        freedom = _welch(pieces, np.where(own, parts.freedom, steady_freedom[parts.site]))
        freedom = min(freedom, parts.freedom.sum())

    std_error = float(np.sqrt(pieces.sum()))
    bias = ratio_bias(trial, y - in_trial @ effect * trial.treated, lottery)
    if abs(population @ bias) > BIASED * std_error * population.sum():
        effect -= np.bincount(site, in_site * bias, J)

    def by_site(values: np.ndarray) -> np.ndarray:
        return np.where(seen, values, np.nan)

    return Experiment(
        by_site(effect),
        by_site(np.sqrt(np.bincount(parts.site, parts.variance, J))),
        by_site(_site_freedom(parts, J)),
        by_site(np.sqrt(np.bincount(parts.site, steady, J))),
        by_site(steady_freedom),
        compared,
        Average(float(in_trial @ effect), std_error, float(freedom)),
        float(np.average(means[:, 0], weights=population)),
    )


def noise_is_known(std_error: np.ndarray, steady_freedom: np.ndarray) -> np.ndarray:
    """(J,) whether a site can tell its effect from its noise. A lone unit shows no variance, so
    its site needs many other units, or sites that are all alike in scale."""
    return ~np.isnan(std_error) | (steady_freedom >= FIRM)


def adjusted_outcomes(
    trial: Trial, lottery: np.ndarray, outcomes: np.ndarray
) -> tuple[np.ndarray, float]:
    """The (K, n) outcomes as if each row had its lottery's mean covariates, and the factor by
    which estimating the slopes raises a variance.

    Each arm has its own slopes (Lin 2013), which all sites share, so small sites can be adjusted
    too. Pairs leave nothing within an arm, so there the slopes are common (Fogarty 2018). A site
    that they would swamp is left as it is.
    """
    terms, cell = trial.c.shape[1] - 1, 2 * lottery + trial.treated
    if not terms:
        return outcomes, 1.0

    def centred(columns: np.ndarray, group: np.ndarray) -> np.ndarray:
        means = weighted_means(columns, group, trial.weight).take(group, axis=-1)
        return np.subtract(columns, means, out=means)

    columns = np.vstack([trial.c[:, 1:].T, outcomes]).copy()  # a row for each, which is faster
    unit = columns[:terms].std(axis=1, keepdims=True)
    columns[:terms] /= np.where(unit > 0, unit, 1)
    gaps, first = centred(columns, lottery), run_starts(trial.unit)
    lotteries = np.count_nonzero(np.bincount(lottery))
    spare = np.bincount(trial.treated[first], minlength=2) - lotteries
    if trial.block is None or spare.min() > UNITS_PER_TERM * terms:
        within, groups = centred(columns, cell), [~trial.treated, trial.treated]
    else:
        # What is left of the gaps within lotteries, once each site's effect is taken out.
        t = centred(trial.treated.astype(float), lottery)
        effects, variance = (weighted_means(t * x, trial.site, trial.weight) for x in (gaps, t))
        within = gaps - t * (effects / variance)[:, trial.site]
        groups = [np.ones(len(cell), dtype=bool)]
        spare = np.array([len(first) - lotteries - len(np.unique(trial.site))])
    del columns  # a large trial's memory peaks below
    y, spent, residual = outcomes.copy(), np.zeros(len(groups)), within[terms:].copy()
    within[:terms][within[:terms].std(axis=1) <= 1e-9] = 0  # a term that the lotteries determine
    for number, rows in enumerate(groups):
        if spare[number] > UNITS_PER_TERM * terms:
            weighted = within.compress(rows, axis=1)
            weighted *= np.sqrt(trial.weight[rows])
            slopes, _, rank, _ = np.linalg.lstsq(weighted[:terms].T, weighted[terms:].T, rcond=1e-9)
            y -= rows * (slopes.T @ gaps[:terms])
            residual -= rows * (slopes.T @ within[:terms])
            spent[number] = rank / spare[number]
    pairs = zip(within[terms:], residual, strict=True)
    y = np.where([swamped(before, after, trial.site) for before, after in pairs], outcomes, y)
    # The residuals are too small by what the slopes absorbed, and the slopes' own error is carried
    # across the chance gap between the arms.
    return y, float(np.mean((1 + spent / len(groups)) / (1 - spent)))


def weighted_means(values: np.ndarray, group: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each group's weighted mean, along the last axis."""
    total = np.bincount(group, weight)
    sums = np.apply_along_axis(lambda each: np.bincount(group, weight * each), -1, values)
    return sums / np.where(total > 0, total, 1)


def _parts(
    trial: Trial, lottery: np.ndarray, means: np.ndarray, site: np.ndarray, in_site: np.ndarray
) -> Parts:
    """An arm with several units has Neyman's variance, in its CR2 form for clusters and weights.
    A site's lotteries that have a lone unit in an arm, such as pairs, take theirs from how their
    effects differ (Pashley and Miratrix 2021)."""
    cell = 2 * lottery + trial.treated
    share = trial.weight / np.bincount(cell, trial.weight)[cell]
    home, leverage = cell[run_starts(trial.unit)], np.bincount(trial.unit, share)
    error = np.bincount(trial.unit, share * (trial.y - means.ravel()[cell]))
    variance, unit, freedom = _sandwich(error, leverage, leverage**2, home)

    small = (freedom == 0).reshape(-1, 2).any(axis=1)
    paired = small & (np.bincount(site, small)[site] > 1)
    cells = np.flatnonzero(~paired.repeat(2))
    scale = in_site[cells // 2] ** 2
    labels = site[cells // 2], cells // 2, cells % 2
    arms = *labels, scale * variance[cells], scale * unit[cells], freedom[cells]
    if not paired.any():
        return Parts(*arms)
    sites, group = np.unique(site[paired], return_inverse=True)
    effects, unit = (means[:, 1] - means[:, 0])[paired], unit.reshape(-1, 2).sum(axis=1)[paired]
    labels = sites, len(site) + sites, np.full(len(sites), PAIRED)
    pairs = *labels, *_between(effects, unit, in_site[paired], group)
    return Parts(*map(np.concatenate, zip(arms, pairs, strict=True)))


def _between(
    effects: np.ndarray, unit_variance: np.ndarray, weight: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_sandwich` for each group's weighted sum of effects."""
    error = weight * (effects - weighted_means(effects, group, weight)[group])
    leverage = weight / np.bincount(group, weight)[group]
    return _sandwich(error, leverage, weight**2 * unit_variance, group)


def _sandwich(
    error: np.ndarray, leverage: np.ndarray, unit_variance: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The variance, unit variance and degrees of freedom of each group's summed errors."""
    several, total = np.bincount(group) > 1, np.bincount(group, unit_variance)
    # What centring leaves of each error's variance (Bell and McCaffrey 2002).
    left = 1 - 2 * leverage + leverage**2 * total[group] / unit_variance
    squares = error**2 / np.where(several[group], left, np.nan)
    freedom = np.where(several, np.maximum(1 / np.bincount(group, leverage**2) - 1, 1), 0)
    return np.bincount(group, squares), total, freedom


def _steadied(parts: Parts, sites: int) -> tuple[np.ndarray, np.ndarray]:
    """Each part's variance as that of its kind times that of its site, and each site's freedom."""
    each = np.nan_to_num(parts.variance / parts.unit_variance)
    of_kind, of_site, freedom = kind_and_site_variances(
        each, _say(parts, each, sites), parts.kind, parts.site, sites, parts.lottery
    )
    return parts.unit_variance * of_kind[parts.kind] * of_site[parts.site], freedom


def _say(parts: Parts, each: np.ndarray, sites: int) -> np.ndarray:
    """Each part's share of its site's degrees of freedom. Only a lottery's arms are taken to have
    one variance. Blocks may differ widely, so they count by their part in the site's error, and one
    that outweighs the rest leaves the site only its own freedom, as in `_welch`."""
    own, unit = (
        np.bincount(parts.lottery, x)[parts.lottery] for x in (parts.freedom, parts.unit_variance)
    )
    within = parts.freedom / np.where(own > 0, own, 1)
    variance = unit * np.bincount(parts.lottery, within * each)[parts.lottery]
    total, squares, weight, most = (
        np.bincount(parts.site, x, sites)[parts.site]
        for x in (within * variance, within * variance**2 / (own + 2), within * unit, parts.freedom)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = np.fmin(total**2 / squares - 2, most)
        return np.nan_to_num(freedom * within * unit / weight)


def _site_freedom(parts: Parts, sites: int) -> np.ndarray:
    """(J,) `_welch` for each site's own standard error."""
    total, squares, most = (
        np.bincount(parts.site, x, sites)
        for x in (parts.variance, parts.variance**2 / (parts.freedom + 2), parts.freedom)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmin(total**2 / squares - 2, most)


def _welch(variances: np.ndarray, freedom: np.ndarray) -> float:
    """The degrees of freedom of a sum of variances, in the form that suits small parts (Welch
    1947)."""
    if not variances.any():
        return float(freedom.sum())
    return float(1 / ((variances / variances.sum()) ** 2 / (freedom + 2)).sum() - 2)
