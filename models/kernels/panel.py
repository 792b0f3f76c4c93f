"""The Tobit likelihood for people with several rows, in the terms of `likelihood.py`.

In a trial that randomized clusters, read "cluster" for "person".
"""

import math
from typing import NamedTuple

import numpy as np

from riverside.models.inputs.scaling import Standardised
from riverside.models.inputs.trial import run_starts
from riverside.models.kernels.censored import (
    HALF_LOG_2PI,
    integrate,
    intercept_given,
    merge_rows,
    pack_rows,
)
from riverside.models.kernels.instructions import WIDTH, across, every, lanes
from riverside.models.kernels.jit import kernel, loops
from riverside.models.kernels.lanes import deal, pack, scratch
from riverside.models.kernels.likelihood import (
    Likelihood,
    TobitRows,
    cell_grams,
    cell_weights,
    from_cell_weights,
    sum_of_squares,
)
from riverside.models.kernels.tables import log_cdf_table
from riverside.models.priors import PERSON_PRIOR, SIGMA_PRIOR


class PanelTobitLikelihood(Likelihood):
    """Equation (1) with a person intercept integrated out. ``log_sd`` is [log sigma, log omega].

    A person's uncensored rows have a closed form, and leave a normal distribution for the
    intercept. Only the censored rows are then integrated numerically, over that distribution.
    """

    priors = (SIGMA_PRIOR, PERSON_PRIOR)

    def __init__(self, data: Standardised) -> None:
        assert data.unit is not None
        firsts, seen = run_starts(data.unit), ~data.censored
        weight, within = data.unit_weights()
        totals = np.add.reduceat(
            np.column_stack([data.c, data.y]) * (within * seen)[:, None], firsts
        )
        c, owner, repeats = merge_rows(data.c[~seen], data.unit[~seen], within[~seen])
        # People with about as many zeros share a pack, which is as deep as its longest record.
        home, depth = data.cell[firsts], np.bincount(owner, minlength=len(firsts))
        order = np.lexsort((-totals[:, 0], depth, home))
        place, first = deal(home[order], 2 * data.sites)
        place = place[np.argsort(order)]
        deepest = np.zeros(first[-1], dtype=int)
        np.maximum.at(deepest, place // WIDTH, depth)
        starts = np.append(0, deepest.cumsum())
        level = starts[place[owner] // WIDTH] + np.arange(len(c)) - np.searchsorted(owner, owner)
        # Most terms never change within a person, and are held once for each.
        varies = np.flatnonzero((data.c != data.c[firsts][data.unit]).any(axis=0))
        lasting = data.c[firsts]
        lasting[:, varies] = 0
        zeros = pack_rows(c[:, varies], repeats, WIDTH * level + place[owner] % WIDTH, starts)
        self.kernel = _panel
        self.rows = PanelRows(
            TobitRows(
                cell_grams(data), float(data.weight[seen].sum()), zeros, data.lower, log_cdf_table()
            ),
            pack(totals, place, first[-1]),
            pack(lasting, place, first[-1]),
            pack(weight[:, None], place, first[-1]).ravel(),
            varies,
            first,
            int(deepest.max()),
        )


class PanelRows(NamedTuple):
    rows: TobitRows  # with the zeros grouped by pack of people
    totals: np.ndarray  # (packs, K + 1) of each person's uncensored [c, y]; c begins with a 1
    lasting: np.ndarray  # (packs, K) each person's c, with 0 for the terms that vary
    weight: np.ndarray  # (packs,) the power of each person's likelihood
    varies: np.ndarray  # those terms' positions in c; the zeros hold no others
    first: np.ndarray  # (2 J + 1,) each cell's first pack
    deepest: int


@kernel
def _panel(
    panel: PanelRows, beta: np.ndarray, log_sd: np.ndarray, d_beta: np.ndarray, d_log_sd: np.ndarray
) -> float:
    rows, d_log_omega = panel.rows, 0.0
    sigma, ratio = math.exp(log_sd[0]), math.exp(2 * (log_sd[1] - log_sd[0]))
    v, index, d_v, d_index = cell_weights(beta, rows.lower, sigma)
    room = scratch(3 * panel.deepest + 2 * v.shape[1])
    value = -rows.uncensored * (log_sd[0] + HALF_LOG_2PI)
    for cell in range(len(v)):
        own, slope = _people(panel, cell, v, index, ratio, d_v, d_index, room)
        value += own - sum_of_squares(rows.gram, cell, v, cell, -1.0, d_v) / 2
        d_log_omega += slope
    d_log_sigma = from_cell_weights(v, index, d_v, d_index, sigma, d_beta)
    d_log_sd[0], d_log_sd[1] = d_log_sigma - rows.uncensored - d_log_omega, d_log_omega
    return value


@loops
def _people(
    panel: PanelRows,
    cell: int,
    v: np.ndarray,
    index: np.ndarray,
    ratio: float,
    d_v: np.ndarray,
    d_index: np.ndarray,
    room: np.ndarray,
) -> tuple[float, float]:
    """What one cell's intercepts and zeros add to the log likelihood, and its derivative in
    log omega. Fills in the cell's d_v and d_index."""
    zeros, totals, K, n = panel.rows.zeros, lanes(panel.totals), index.shape[1], panel.deepest
    c, repeats, lasting = lanes(zeros.c), lanes(zeros.repeats), lanes(panel.lasting)
    t, d_t, slopes, pull = room[:n], room[n : 2 * n], room[2 * n : 3 * n], room[3 * n :]
    value = d_log_omega = 0.0
    for p in range(panel.first[cell], panel.first[cell + 1]):
        seen, residual = totals[p, 0], every(0)  # the person's total, in sigmas
        for k in range(K + 1):
            residual += totals[p, k] * v[cell, k]
        weight = lanes(panel.weight)[p]
        mean, variance, keep, closed_form = intercept_given(seen, residual, ratio)
        value += weight * closed_form

        start, stop = zeros.starts[p], zeros.starts[p + 1]
        d_mean = d_variance = level = d_level = every(0)
        for k in range(K):
            level += lasting[p, k] * index[cell, k]
        for i in range(stop - start):
            t[i] = level
            for k in range(len(panel.varies)):
                t[i] += c[start + i, k] * index[cell, panel.varies[k]]
        if stop > start:
            hidden, d_mean, d_variance = integrate(
                panel.rows.table,
                t[: stop - start],
                repeats[start:stop],
                mean,
                variance,
                d_t,
                slopes,
            )
            value += weight * hidden
        for i in range(stop - start):
            d_t[i] *= weight
            d_level += d_t[i]
            for k in range(len(panel.varies)):
                pull[K + 1 + panel.varies[k]] += d_t[i] * c[start + i, k]
        for k in range(K):
            pull[K + 1 + k] += d_level * lasting[p, k]
        for k in range(K + 1):
            pull[k] += weight * (mean + variance * d_mean) * totals[p, k]
        d_variance += residual * (d_mean + residual / 2)
        d_log_omega += weight * variance * (2 * keep * d_variance - seen)
    for k in range(K + 1):
        d_v[cell, k], pull[k] = across(pull[k]), 0.0
    for k in range(K):
        d_index[cell, k], pull[K + 1 + k] = across(pull[K + 1 + k]), 0.0
    return across(value), across(d_log_omega)
