"""Were the arms alike before the program? Each covariate, and all together, against the lottery.

The tests are Hansen and Bowers's (2008). If the arms differ only by chance, the variance of their
difference follows from the design alone: from how units were dealt out within each lottery.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import chdtrc

from riverside.models.inputs.trial import Trial, run_starts


@dataclass(frozen=True)
class Balance:
    """A row for each term, and the chi-squared test of all of them."""

    table: pd.DataFrame
    statistic: float
    freedom: int
    p_value: float  # NaN if no term varies within a lottery


def baseline_balance(trial: Trial, names: list[str]) -> Balance:
    """Each arm's means over the same mix of lotteries. ``names`` are the terms after the constant.

    ``smd`` is their difference over the root mean of the two arms' variances.
    """
    trial = each_person_once(trial.take(trial.compared))
    x, weight = trial.c[:, 1:], arm_weights(trial)
    arms = [weight * ~trial.treated, weight * trial.treated]
    control, treated = (arm @ x for arm in arms)
    sd = np.sqrt((arms[0] @ (x - control) ** 2 + arms[1] @ (x - treated) ** 2) / 2)
    p_values, statistic, freedom = randomization_test(trial, x)
    table = pd.DataFrame(
        {
            "control_mean": control,
            "treated_mean": treated,
            "smd": (treated - control) / np.where(sd > 0, sd, np.nan),
            "p_value": p_values,
        },
        pd.Index(names, name="term"),
    )
    joint = float(chdtrc(freedom, statistic)) if freedom else np.nan
    return Balance(table, statistic, freedom, joint)


def each_person_once(trial: Trial) -> Trial:
    """The trial with each person's weight shared among their rows, however many those are."""
    return replace(trial, weight=trial.weight * trial.fraction, person=np.arange(len(trial.y)))


def arm_weights(trial: Trial) -> np.ndarray:
    """(n,) weights that sum to 1 in each arm, and give both arms the trial's mix of lotteries."""
    cell = 2 * trial.lottery + trial.treated
    population = np.bincount(trial.lottery, trial.weight * trial.fraction)
    within = trial.weight / np.bincount(cell, trial.weight)[cell]
    return within * population[trial.lottery] / population.sum()


def randomization_test(trial: Trial, x: np.ndarray) -> tuple[np.ndarray, float, int]:
    """For (n, K) columns that the treatment cannot have changed: each one's p-value, and the joint
    chi-squared with its degrees of freedom. Every lottery must have both arms."""
    lottery = np.unique(trial.lottery, return_inverse=True)[1]

    def totals(values: np.ndarray, group: np.ndarray) -> np.ndarray:
        return sparse.csr_array((trial.weight, (group, np.arange(len(group))))) @ values

    means = totals(x, lottery) / np.bincount(lottery, trial.weight)[:, None]
    gaps = x - means[lottery]
    varies = np.abs(gaps).max(axis=0) > 1e-10 * np.abs(x).max(axis=0)
    first = run_starts(trial.unit)
    home, treated = lottery[first], trial.treated[first]
    n, n_treated = np.bincount(home)[home], np.bincount(home, treated)[home]
    share = n_treated / n
    # Each unit's part in the difference. Those of a lottery sum to zero, and the treated are a
    # sample of them, drawn without replacement.
    parts = totals(gaps[:, varies], trial.unit) / (share * (1 - share))[:, None]
    difference = parts[treated].sum(axis=0)
    covariance = parts.T @ (parts * (share * (1 - share) * n / (n - 1))[:, None])

    # A term such as the quarter may vary within units, and yet not between them.
    sd = np.sqrt(np.diag(covariance))
    differs = sd > 1e-10 * np.linalg.norm(gaps[:, varies], axis=0)
    p_values = np.full(x.shape[1], np.nan)
    if not differs.any():
        return p_values, 0.0, 0
    z, sd = difference[differs] / sd[differs], sd[differs]
    correlation = covariance[np.ix_(differs, differs)] / np.outer(sd, sd)
    solved, _, rank, _ = np.linalg.lstsq(correlation, z, rcond=1e-9)
    p_values[np.flatnonzero(varies)[differs]] = chdtrc(1, z**2)
    return p_values, float(z @ solved), int(rank)
