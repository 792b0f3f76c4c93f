"""Sampling weights and blocks as powers of the rows' likelihoods: a pseudo-posterior."""

from dataclasses import replace

import numpy as np

from riverside.models.design.experiment import adjusted_outcomes, experimental_estimate
from riverside.models.design.scales import intraclass_correlation
from riverside.models.inputs.trial import Trial, once, run_starts, unit_means

MAX_GAIN = 100.0


@once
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
    heard = _heard(used)
    balancing = used.weight * population / np.bincount(arm, used.weight * heard)[arm]
    weight[trial.compared] = _effective(used, balancing)
    if credit_blocks:
        weight *= _gain(replace(used, weight=used.weight * heard), balancing * heard)[trial.site]
    return weight


def _heard(trial: Trial) -> np.ndarray:
    """(n,) each row's say in a model with an intercept for each unit: one over the unit's design
    effect. The arms' mix of blocks must be the same once rows are counted so."""
    size = np.bincount(trial.unit)
    if size.min() == size.max():
        return np.ones(len(trial.y))
    y = adjusted_outcomes(replace(trial, block=None), trial.site, trial.y[None])[0][0]
    residual = y - (np.bincount(trial.cell, y) / np.bincount(trial.cell).clip(1))[trial.cell]
    correlation = intraclass_correlation(residual, trial.unit)
    return 1 / (1 + (size - 1) * correlation)[trial.unit]


def _effective(trial: Trial, weight: np.ndarray) -> np.ndarray:
    of_unit = unit_means(trial, weight)
    home = trial.cell[run_starts(trial.unit)]
    total, squares = (np.bincount(home, of_unit**power)[trial.cell] for power in (1, 2))
    return weight * total / squares


def _gain(trial: Trial, balancing: np.ndarray) -> np.ndarray:
    """(J,) how many times more precise a site's estimate is for allowing for its blocks. It is the
    trial's gain, or the site's own if that is less, as with too few people to fill many blocks."""
    blocked = experimental_estimate(trial)
    unblocked = experimental_estimate(replace(trial, block=None, weight=balancing))
    known, ratio = unblocked.steady_error > 0, np.ones(len(trial.sites))
    if known.any():
        own = (blocked.steady_error[known] / unblocked.steady_error[known]) ** 2
        ratio[known] = np.maximum(own, np.average(own, weights=blocked.compared[known]))
    return 1 / ratio.clip(1 / MAX_GAIN, 1)
