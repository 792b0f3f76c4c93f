"""The densities that NUTS samples, for any model and table."""

import numpy as np

from riverside.models.inputs.reading import read_trial
from riverside.models.samplers.density import Exact
from riverside.models.samplers.importance import Posterior
from riverside.models.samplers.sampling import Sampling

RUN = Sampling("nuts", 1000, 200, 2, seed=0, n_jobs=1, progress=False)


def prepared(model, data):
    return model.prepare(*read_trial(data, model.roles))


def posterior_of(model, data):
    problem = prepared(model, data)
    return Posterior(model.likelihood(problem), problem, RUN)


def whitened(model, data):
    """The exact density, and a point near its peak."""
    posterior = posterior_of(model, data)
    density = Exact(posterior.marginal)
    return density, np.pad(posterior.peak, (0, density.size - len(posterior.peak)))


def parameters(density, x):
    """The model's standardised parameters at one point of the exact density."""
    beta, gamma, precision, common = density.parameters(x)
    unit, log_sd, shared = density.marginal.target.split(common)
    found = {"beta": unit * beta, "gamma": unit * gamma, "precision": precision}
    return found | {"log_sd": log_sd, "shared": shared}


def at_one_point(kind, data):
    """A likelihood as a function of beta (J, M) and log_sd, with its gradient in each."""
    likelihood = kind(data)

    def function(beta, log_sd):
        v = data.residual_weights(beta[..., None], np.zeros((0, 1)))
        value, d_log_sd = likelihood(v, log_sd[:, None], d_v := np.zeros(v.shape))
        return value.sum(), data.from_residual_weights(d_v)[0][..., 0], d_log_sd[:, 0]

    return function


def differences(function, x, step=1e-5):
    moves = step * np.eye(len(x))
    return np.array([(function(x + m) - function(x - m)) / (2 * step) for m in moves])
