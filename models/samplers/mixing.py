"""Rank-normalised R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and
Bürkner 2021), for many quantities at once. The tests hold them equal to ArviZ's, which takes
one quantity at a time."""

import math

import numpy as np
from scipy import fft
from scipy.special import ndtri

from riverside.runtime.parallel import map_threads

BLOCK = 100_000  # draws at a time
TAILS = (0.05, 0.95)


def mixing(draws: np.ndarray, n_jobs: int = 1) -> np.ndarray:
    """(3, quantities) R-hat, bulk ESS and tail ESS of draws shaped (chain, draw, ...).

    They are NaN for a quantity with a missing draw, and for chains of under four draws.
    """
    return _in_blocks(draws, True, n_jobs)


def r_hat(draws: np.ndarray) -> np.ndarray:
    """The first row of `mixing` alone."""
    return _in_blocks(draws, False, 1)[0]


def _in_blocks(draws: np.ndarray, ess: bool, n_jobs: int) -> np.ndarray:
    chains, length = draws.shape[:2]
    columns = draws.reshape(chains, length, math.prod(draws.shape[2:]))
    if length < 4 or not columns.size:
        return np.full((3, columns.shape[2]), np.nan)
    size = max(1, BLOCK // (chains * length))
    blocks = [columns[..., at : at + size] for at in range(0, columns.shape[2], size)]
    return np.hstack(map_threads(lambda block: _measures(block, ess), blocks, n_jobs))


def _measures(columns: np.ndarray, ess: bool) -> np.ndarray:
    whole = np.ascontiguousarray(np.moveaxis(columns, -1, 0), dtype=float)
    half = whole.shape[2] // 2
    x = np.concatenate([whole[..., :half], whole[..., -half:]], axis=1)  # split each chain
    with np.errstate(all="ignore"):
        bulk, median = _normal_scores(x)
        result = [np.fmax(_r_hat(bulk), _r_hat(_normal_scores(np.abs(x - median))[0]))]
        if ess:
            ends = np.quantile(np.sort(whole.reshape(len(x), -1)), TAILS, axis=1)
            tails = [_ess((x <= end[:, None, None]).astype(float)) for end in ends]
            result += [_ess(bulk), np.minimum(*tails)]
    return np.where(np.isnan(whole).any(axis=(1, 2)), np.nan, result)


def _normal_scores(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each draw as the normal quantile of its rank over all chains, and each quantity's median."""
    flat = x.reshape(len(x), -1)
    n = flat.shape[1]
    order = (flat.argsort() + n * np.arange(len(x))[:, None]).ravel()
    ranked = flat.ravel()[order]
    # Tied draws share their mean rank, so twice a rank is a whole number.
    new = np.append(True, ranked[1:] != ranked[:-1])
    new[::n] = True
    first = np.flatnonzero(new)
    ties = np.diff(first, append=len(ranked))
    quantiles = ndtri((np.arange(2 * n) / 2 + 5 / 8) / (n + 1 / 4))
    scores = np.empty(x.size)
    scores[order] = np.repeat(quantiles[2 * (first % n) + ties - 1], ties)
    median = (ranked[n // 2 - 1 :: n] + ranked[n // 2 :: n]) / 2
    return scores.reshape(x.shape), median[:, None, None]


def _r_hat(x: np.ndarray) -> np.ndarray:
    between, within = x.mean(axis=2).var(axis=1, ddof=1), x.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + 1 - 1 / x.shape[2])


def _ess(x: np.ndarray) -> np.ndarray:
    """Geyer's rule: add autocorrelations in pairs, held monotone, until a pair is not positive."""
    (_, chains, n), means = x.shape, x.mean(axis=2, keepdims=True)
    padded = fft.next_fast_len(2 * n, real=True)
    power = np.abs(fft.rfft(x - means, padded)) ** 2
    covariance = fft.irfft(power.mean(axis=1), padded)[:, :n] / n
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / total
    rho[:, 0] = 1
    count = max((n - 1) // 2, 1)
    even, pairs = rho[:, : 2 * count : 2], rho[:, : 2 * count].reshape(-1, count, 2).sum(axis=2)
    ends = ~(pairs > 0)
    ends[:, -1] = True
    last = np.arange(len(x)), ends.argmax(axis=1)
    kept = np.minimum.accumulate(pairs, axis=1) * (np.arange(count) < last[1][:, None])
    rest = np.where((even[last] > 0) | (pairs[last] >= 0), even[last], 0)
    time = np.maximum(2 * kept.sum(axis=1) + rest - 1, 1 / np.log10(chains * n))
    return np.where(np.ptp(x, axis=(1, 2)) > 0, chains * n / time, chains * n)
