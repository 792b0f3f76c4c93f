"""Families of a user's own, and an outcome that suits each family."""

import numpy as np
import pymc as pm

from riverside.models import HierarchicalGLM, HierarchicalProbit


class Counts(HierarchicalGLM):
    has_sigma = False

    def distribution(self, eta, sigma):
        return pm.Poisson.dist(pm.math.exp(eta))

    def mean(self, eta, sigma):
        return np.exp(eta)

    def log_likelihood(self, y, eta, sigma):
        return y * eta - np.exp(eta), y - np.exp(eta)


class SlowCounts(Counts):
    log_likelihood = HierarchicalGLM.log_likelihood


class Heavy(HierarchicalGLM):
    def distribution(self, eta, sigma):
        return pm.StudentT.dist(5, mu=eta, sigma=sigma)

    def mean(self, eta, sigma):
        return eta

    def log_likelihood(self, y, eta, sigma):
        z = (y - eta) / sigma
        return -3 * np.log1p(z**2 / 5) - np.log(sigma), 6 * z / (5 + z**2) / sigma


def outcome_for(model, data):
    """A censored trial's outcome, recoded for the model."""
    y = data["y"].clip(upper=getattr(model, "upper", None))
    if isinstance(model, HierarchicalProbit):
        y = y > 0
    return data.assign(y=np.ceil(y / 500) if isinstance(model, Counts) else y)
