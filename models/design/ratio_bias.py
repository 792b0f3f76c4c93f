"""The bias of a difference in weighted means, where an arm has only a few units.

A weighted mean is a ratio, which leans towards the light units when it has few (Cochran 1977,
section 6.8; Middleton and Aronow 2015). Arms of unequal size lean unequally. That is lost in one
lottery's noise, but over hundreds of lotteries the noise averages out and the bias does not.
"""

import numpy as np

from riverside.models.inputs.trial import Trial, run_starts


def ratio_bias(trial: Trial, untreated: np.ndarray, lottery: np.ndarray) -> np.ndarray:
    """Each lottery's mean difference over all its possible draws, given the (n,) outcomes as they
    would be ``untreated``. It is exact for an arm of one unit, and zero if the arms have as many
    units or all units weigh the same."""
    first = run_starts(trial.unit)
    home, weight = lottery[first], np.bincount(trial.unit, trial.weight)
    total, units = np.bincount(trial.unit, trial.weight * untreated), np.bincount(home)
    error = total - weight * (np.bincount(home, total) / np.bincount(home, weight))[home]
    other = (np.bincount(home, weight)[home] - weight) / (units[home] - 1)

    def lean(arm: np.ndarray) -> np.ndarray:
        """A unit's part in its arm's mean, with the rest of the arm of typical weight."""
        size = np.bincount(home, arm)[home]
        return np.bincount(home, error * size / (weight + (size - 1) * other)) / units

    return lean(trial.treated[first]) - lean(~trial.treated[first])
