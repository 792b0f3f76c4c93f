"""Sampling weights and blocks as powers of the rows' likelihoods: a pseudo-posterior."""

from dataclasses import replace

import numpy as np

from riverside.models.design.experiment import experimental_estimate
from riverside.models.inputs.trial import Trial, run_starts, unit_means

MAX_GAIN = 100.0


def likelihood_weights(trial: Trial, credit_blocks: bool) -> np.ndarray:
    """(n,) the power of each row's likelihood; all 1 in a plain trial.

    Within a site, each arm is weighted to the same mix of blocks, so that blocks which treat more
    people cannot pass for an effect. A block with one arm gets no weight. Each cell's weights are
    then scaled to its effective number of units (Kish 1965).

    A model without block effects takes them for noise, and would shrink the sites too far. To
    ``credit_blocks``, all weights are raised by the precision that blocking gains (the magnitude
    adjustment of Ribatet, Cooley and Davison 2012).
    """
    if trial.block is None:
        return _effective(trial, trial.weight)
    used, weight = trial.take(trial.compared), np.zeros(len(trial.y))
    arm = 2 * used.lottery + used.treated
    population = np.bincount(used.lottery, used.weight * used.fraction)[used.lottery]
    balancing = used.weight * population / np.bincount(arm, used.weight)[arm]
    weight[trial.compared] = _effective(used, balancing)
    return weight * (_gain(used, balancing) if credit_blocks else 1.0)


def _effective(trial: Trial, weight: np.ndarray) -> np.ndarray:
    of_unit = unit_means(trial, weight)
    home = trial.cell[run_starts(trial.unit)]
    total, squares = (np.bincount(home, of_unit**power)[trial.cell] for power in (1, 2))
    return weight * total / squares


def _gain(trial: Trial, balancing: np.ndarray) -> float:
    """How many times more precise the sites' estimates are for allowing for their blocks."""
    blocked = experimental_estimate(trial)
    unblocked = experimental_estimate(replace(trial, block=None, weight=balancing))
    known = unblocked.steady_error > 0
    if not known.any():
        return 1.0
    ratio = (blocked.steady_error[known] / unblocked.steady_error[known]) ** 2
    return 1 / float(np.clip(np.average(ratio, weights=blocked.compared[known]), 1 / MAX_GAIN, 1))
