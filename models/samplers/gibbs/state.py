"""What the Gibbs steps are given, and what they change."""

from typing import NamedTuple

import numpy as np


class Data(NamedTuple):
    c: np.ndarray  # (n0, K) terms of the censored rows
    cell: np.ndarray  # (n0,)
    person: np.ndarray  # (n0,) or empty if rows are independent
    lower: float
    rows: int  # n, censored or not
    gram: np.ndarray  # (2 J, K + 2, K + 2) over all rows, with depth zero
    z: np.ndarray  # (J, q)
    # For each of P people; empty if rows are independent.
    totals: np.ndarray  # (P, K + 2) column sums, with depth zero
    home: np.ndarray  # (P,) cell
    hidden: np.ndarray  # (P,) whether every row is censored


class Prior(NamedTuple):
    rho: float
    k_inverse: np.ndarray  # (M, M)
    d_inverse: np.ndarray  # (q,)
    r: np.ndarray  # (2,) 1 / sd^2 ~ chi2(r) / ss, for sigma and for the person SD omega
    ss: np.ndarray  # (2,)


class State(NamedTuple):
    beta: np.ndarray  # (J, M)
    gamma: np.ndarray  # (q, M)
    precision: np.ndarray  # (M, M) Sigma^-1
    sigma: float
    ratio: float  # omega^2 / sigma^2, or 0
    alpha: np.ndarray  # (P,) person intercepts
