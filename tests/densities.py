"""The density that NUTS samples, for any model and table."""

import numpy as np

from riverside.models.inputs.reading import read_trial
from riverside.models.kernels.density import pilot


def prepared(model, data):
    return model.prepare(*read_trial(data, model.roles))


def whitened(model, data):
    problem = prepared(model, data)
    likelihood = model.likelihood(problem.data)
    return pilot(likelihood, problem.prior, problem.data.scaled_z, problem.start)


def differences(function, x, step=1e-5):
    moves = step * np.eye(len(x))
    return np.array([(function(x + m) - function(x - m)) / (2 * step) for m in moves])
