"""Who was randomized but not analysed, whether the arms differ in that, and what it could do.

If one arm loses more people, those who are left are no longer alike. Lee (2009) trims the other arm
by the difference, from the top and then from the bottom, which bounds the effect on the people who
would have been seen in either arm. It assumes that the treatment moves loss in one direction only.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

from riverside.data.checks import as_numbers, as_treatment, require_columns
from riverside.models.design.balance import arm_weights, each_person_once, randomization_test
from riverside.models.design.experiment import MATERIAL, Average, experimental_estimate
from riverside.models.inputs.formula import sum_of
from riverside.models.inputs.reading import read_trial
from riverside.models.inputs.roles import Roles
from riverside.models.inputs.trial import Trial

BEYOND_CHANCE = 0.01  # the p-value under which a difference in loss can fail a trial


@dataclass(frozen=True)
class Bounds:
    """The least and the most that the effect can be, each with its sampling error."""

    least: Average
    most: Average
    trimmed: float  # the share cut from the arm that lost fewer

    @property
    def width(self) -> float:
        return self.most.effect - self.least.effect

    def interval(self, level: float = 0.95) -> np.ndarray:
        """Covers the effect itself, wherever between the bounds it is (Imbens and Manski 2004)."""
        two_sided = stdtrit(self._freedom, (1 + level) / 2)
        c = brentq(lambda c: self._miss(c) - (1 - level), 0, two_sided + 1)
        least, most = self.least, self.most
        return np.array([least.effect - c * least.std_error, most.effect + c * most.std_error])

    @property
    def p_value(self) -> float:
        """One less the level at which `interval` just reaches zero; 1 if the bounds hold zero."""
        if self.least.effect <= 0 <= self.most.effect:
            return 1.0
        near = self.least if self.least.effect > 0 else self.most
        return self._miss(abs(near.effect) / near.std_error) if near.std_error > 0 else 0.0

    @property
    def _freedom(self) -> float:
        return min(self.least.freedom, self.most.freedom)

    def _miss(self, c: float) -> float:
        """The chance that the bounds, widened by c standard errors, miss an effect at one end."""
        error = max(self.least.std_error, self.most.std_error)
        apart = self.width / error if error > 0 else np.inf
        return float(stdtr(self._freedom, -c) + stdtr(self._freedom, -c - apart))


@dataclass(frozen=True)
class Attrition:
    """What `measure_attrition` returns."""

    rates: np.ndarray  # (2,) the share lost of the control and the treated arm, under the design
    difference: Average  # treated less control
    p_value: float
    bounds: Bounds
    unplaced: int  # rows with no arm, site or block, which none of this could use

    def undermines(self, estimate: Average) -> bool:
        """Whether the arms' loss differs beyond chance, and the bounds are far enough apart to
        matter: by more than the estimate's standard error, and a tenth of the estimate."""
        material = max(estimate.std_error, MATERIAL * abs(estimate.effect))
        return self.p_value < BEYOND_CHANCE and self.bounds.width > material


def analysed_rows(randomized: pd.DataFrame, fitted: pd.DataFrame, roles: Roles) -> np.ndarray:
    """Which rows of ``randomized`` were fitted: the complete ones, or else those of its index."""
    if not isinstance(randomized, pd.DataFrame):
        raise ValueError(f"randomized must be a DataFrame, not {type(randomized).__name__}.")
    require_columns(randomized, roles.columns)
    complete = randomized[roles.columns].notna().all(axis=1).to_numpy()
    outcomes = np.sort(as_numbers(fitted[roles.outcome]))
    for rows in (complete, complete & randomized.index.isin(fitted.index)):
        if rows.sum() == len(fitted):
            found = np.sort(as_numbers(randomized[roles.outcome][rows]))
            if np.allclose(found, outcomes, rtol=1e-6, atol=0):
                return rows
    raise ValueError(
        "randomized must be the fitted table before rows were dropped, but neither its complete "
        f"rows nor those with the fitted index have the fitted values of {roles.outcome!r}."
    )


def count_losses(randomized: pd.DataFrame, analysed: np.ndarray, roles: Roles) -> pd.DataFrame:
    """Rows by arm and by what became of them. With a person column, people too."""
    known = randomized[roles.treatment].notna().to_numpy()
    arm = np.full(len(randomized), "unknown")
    arm[known] = np.where(as_treatment(randomized[roles.treatment][known]), "treated", "control")
    no_outcome = randomized[roles.outcome].isna().to_numpy()
    fates = {
        "rows": np.ones(len(arm), dtype=bool),
        "no_outcome": no_outcome,
        "dropped": ~analysed & ~no_outcome,
        "analysed": analysed,
    }
    order = ["control", "treated"] if known.all() else ["control", "treated", "unknown"]
    table = pd.DataFrame(fates).groupby(arm).sum().reindex(order).rename_axis("arm")
    if roles.person is not None:
        ids = randomized[roles.person].reset_index(drop=True)
        table["people"] = ids.groupby(arm).nunique()
        table["people_lost"] = ids.mask(ids.isin(ids[analysed])).groupby(arm).nunique()
    return table


def measure_attrition(randomized: pd.DataFrame, analysed: np.ndarray, roles: Roles) -> Attrition:
    """Test the difference in loss, and bound the effect, under the design that ``roles`` states.

    A row is lost if it is not ``analysed``, whichever value it lacks. Each person counts once.
    """
    lotteries = filter(None, [roles.treatment, roles.site, roles.blocks])
    placed = randomized[list(dict.fromkeys(lotteries))].notna().all(axis=1).to_numpy()
    trial = _as_randomized(randomized[placed], analysed[placed], roles)
    trial = each_person_once(trial.take(trial.compared))
    seen = analysed[placed][trial.position]
    loss = experimental_estimate(replace(trial, y=1.0 - seen))
    # An arm that happens to lose nobody shows no variance of its own, so a few losses in a large
    # arm would pass for a difference. The lottery's own variance guards against that.
    by_lottery = randomization_test(trial, 1.0 - seen[:, None])[0][0]
    return Attrition(
        loss.control_mean + np.array([0, loss.average.effect]),
        loss.average,
        1.0 if np.isnan(by_lottery) else max(loss.average.p_value, float(by_lottery)),
        lee_bounds(trial, seen, loss.average.std_error),
        int((~placed).sum()),
    )


def lee_bounds(trial: Trial, seen: np.ndarray, loss_error: float) -> Bounds:
    """Bounds from the (n,) rows that were ``seen``, with both arms weighted as in `arm_weights`.

    Let q be the share seen in the arm that lost more, and c the value at which the other is cut.
    Cutting from the top leaves a mean of c + E[seen * min(y - c, 0)] / q, however many outcomes
    tie at c. So q times a bound is a difference in the arms' means of a transformed outcome, and
    the experimental estimator gives its standard error under any design.

    ``loss_error`` is the standard error of the difference in loss.
    """
    weight = arm_weights(trial)
    shares = np.bincount(trial.treated, weight * seen)
    fuller = trial.treated == (shares[1] >= shares[0])
    q, excess, sign = shares.min(), np.ptp(shares), 1 if shares[1] >= shares[0] else -1

    def cut_from_top(y: np.ndarray) -> Average:
        """The trimmed arm's mean less the other's."""

        def transformed(cut: float) -> np.ndarray:
            rows, kept = fuller & seen, np.clip(1 - cut / shares.max(), 0, 1)
            c = np.quantile(y[rows], kept, weights=weight[rows], method="inverted_cdf")
            return seen * np.where(fuller, np.minimum(y - c, 0), y - c)

        gap = np.where(fuller, weight, -weight) @ transformed(excess) / q
        # A cut finer than its own error would rest the standard error on one extreme outcome.
        # The second term carries the error in q.
        linear = transformed(max(excess, loss_error)) + gap * (seen & ~fuller)
        noise = experimental_estimate(replace(trial, y=linear)).average
        return Average(float(gap), noise.std_error / q, noise.freedom)

    top, bottom = cut_from_top(trial.y), cut_from_top(-trial.y)
    ends = replace(top, effect=sign * top.effect), replace(bottom, effect=-sign * bottom.effect)
    least, most = sorted(ends, key=lambda end: end.effect)
    return Bounds(least, most, float(excess / shares.max()))


def _as_randomized(table: pd.DataFrame, analysed: np.ndarray, roles: Roles) -> Trial:
    """The trial of every row, without covariates. A lost row gets an outcome of 0, and stand-ins
    for what else it lacks."""
    table = table[roles.columns].reset_index(drop=True)
    table[roles.outcome] = table[roles.outcome].where(analysed, 0)
    if roles.person is not None:  # a row with no id is a person of its own
        person = pd.factorize(table[roles.person])[0]
        table[roles.person] = np.where(person < 0, -1 - table.index, person)
    if roles.cluster not in (None, roles.person, roles.site):
        person = table[roles.person] if roles.person else table.index.to_series()
        cluster = pd.Series(pd.factorize(table[roles.cluster])[0]).replace(-1, np.nan)
        alone = -1 - pd.Series(pd.factorize(person)[0])
        table[roles.cluster] = cluster.fillna(cluster.groupby(person).transform("max")).fillna(
            alone
        )
    if roles.weights is not None:  # files often give no weight, or 0, to those who did not answer
        weight = pd.to_numeric(table[roles.weights], errors="coerce").astype(float)
        weight = weight.where(weight > 0)
        sites = [] if roles.site is None else [table[roles.site]]
        usual = weight.groupby([*sites, as_treatment(table[roles.treatment])])
        table[roles.weights] = weight.fillna(usual.transform("mean")).fillna(weight.mean())
    bare = replace(roles, formula=f"{sum_of([roles.outcome])} ~ 1", site_covariates=())
    return read_trial(table, bare)[0]
