"""Fitting a Gaussian stand-in to the likelihood, over the region that the posterior covers.

Its gradient is a regression of the exact gradient on draws from its own posterior (Salimans and
Knowles 2013). An expansion at the peak would be slightly off at every site, and that adds up.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from riverside.models.priors import SitePrior
from riverside.models.samplers.density import Marginal, Quadratic
from riverside.models.samplers.sampling import Problem
from riverside.models.samplers.target import Target
from riverside.runtime.parallel import checkpoint, map_threads

ROUNDS = 20  # at most
SETTLED = 0.35  # they end when nothing moves by this many posterior SDs
SPARE_PAIRS = 16  # of draws, beyond the number of slopes in each regression
LARGEST_STEP = 0.5  # in a log standard deviation
HALVINGS = 15  # of a move that goes too far
NEARBY = 1e-3  # the spread of draws that only expand the likelihood about a point
LOOSE = 0.1  # the posterior SD of a log SD, from which its tails are probed
PROBES = np.linspace(-8, 8, 33)  # these and the next are in that posterior SD
SHIFTS, WIDTHS = np.linspace(-3, 3, 25), np.linspace(1, 3, 21)

type Point = tuple[np.ndarray, np.ndarray]  # beta and the common parameters


def fit_stand_in(
    target: Target, problem: Problem, rng: np.random.Generator, n_jobs: int
) -> tuple[Marginal, np.ndarray]:
    """The stand-in's posterior and its peak: regress, climb, draw there, and regress again."""
    prior, z, S = problem.prior, problem.data.scaled_z, target.S
    (J, q), M, G = z.shape, len(prior.scales), len(target.widest)
    log_sd = np.full(S, -np.log(max(S, 1)) / 2)
    unit = np.exp(target.log_unit[:S] @ log_sd)
    start, centre = problem.start / unit, np.append(log_sd, problem.shared / unit)
    numbers = np.zeros(0 if prior.kind == "fixed" else M * (M + 1) // 2)
    # The same normals serve every round, so that the rounds can settle. Each has its opposite.
    pairs = M + G + SPARE_PAIRS
    u, w, e = (rng.standard_normal((pairs, *shape)) for shape in [(G,), (q * M,), (J, M)])
    u, w, e = (np.concatenate([each, -each]) for each in (u, w, e))
    beta, common = start + NEARBY * e, centre + NEARBY * u
    for turn in range(ROUNDS):
        stand_in = _regress(target, np.moveaxis(beta, 0, -1), common.T, target.threads(n_jobs))
        if turn == 0:  # far from the peak, beta and the standard deviations must move apart
            stand_in = _separated(stand_in, S, start, centre)
        marginal = _whitened(stand_in, target, prior, centre, numbers)
        peak = _climb(marginal, np.append(np.zeros(G), numbers), S)
        points = peak + np.pad(u, ((0, 0), (0, len(numbers))))
        beta, common = np.empty(e.shape), marginal.common(points)
        for d, point in enumerate(points):
            marginal.condition(point)
            beta[d] = marginal.place(w[d])[1] + np.vecmat(e[d], marginal.given.U)

        move, common_move = beta.mean(axis=0) - start, common.mean(axis=0) - centre
        if singular := not np.isfinite(move).all():  # as Sigma can be, while an SD is far out
            move = 0 * start
        part = _trusted(stand_in, target, (start, centre), (move, common_move))
        start, centre = start + part * move, centre + part * common_move
        if part < 1 or singular:
            beta, common = start + NEARBY * e, centre + NEARBY * u
            continue
        numbers = peak[G:]
        in_sds = np.append(move / beta.std(axis=0), common_move / common.std(axis=0))
        if turn and np.abs(in_sds).max() < SETTLED:
            break
    return marginal, peak


def covering(
    marginal: Marginal, peak: np.ndarray, log_weight: Callable[[np.ndarray], np.ndarray]
) -> tuple[Marginal, np.ndarray]:
    """The same, moved and widened in each log SD that is loosely known, to suit its weights.

    With few people to an intercept, its SD has a long tail toward zero. A Gaussian would seldom go
    there, and so the weights would not show what was missed.
    """
    G, target = len(marginal.centre), marginal.target
    for s in range(target.S):
        if (sd := np.linalg.norm(marginal.basis[s])) < LOOSE:
            continue
        x = peak + np.outer(PROBES, np.pad(marginal.basis[s] / sd, (0, len(peak) - G)))
        ours = np.array([marginal.condition(point) for point in x])
        exact = ours + log_weight(x)
        exact[~np.isfinite(exact)] = -np.inf  # the likelihood overflows at absurd parameters
        # Of these changes, take the one with the least mean square weight.
        shift, width = (grid.reshape(-1, 1) for grid in np.meshgrid(SHIFTS, WIDTHS))
        changed = log_softmax(ours + (PROBES**2 - ((PROBES - shift) / width) ** 2) / 2, axis=1)
        best = np.argmin(logsumexp(2 * exact - changed, axis=1))
        centre, own = marginal.common(peak), np.eye(G)[:, [s]]
        bend, lean = (width[best] ** -2 - 1) / sd**2, shift[best] / width[best] ** 2 / sd
        K, k = marginal.stand_in.K + bend * own * own.T, marginal.stand_in.k
        stand_in = marginal.stand_in._replace(K=K, k=k + (bend * centre[s] + lean) * own)
        wider = _whitened(stand_in, target, marginal.prior, centre, peak[G:])
        top = _climb(wider, np.append(np.zeros(G), peak[G:]), 0)
        if np.abs(top[:G]).max() < PROBES[-1]:  # a stand-in that never settled may have no peak
            marginal, peak = wider, top
    return marginal, peak


def _trusted(stand_in: Quadratic, target: Target, point: Point, move: Point) -> float:
    """The largest of 1, 1/2, 1/4 ... of a move over which the stand-in stays roughly right."""
    parts = np.append(0.5 ** np.arange(HALVINGS), 0)
    path = [at[..., None] + step[..., None] * parts for at, step in zip(point, move, strict=True)]
    with np.errstate(all="ignore"):
        promised, real = (np.vstack(function(*path)).sum(axis=0) for function in (stand_in, target))
        promised, real = promised - promised[-1], real - real[-1]
        # The allowance is for each site's skew.
        return parts[np.argmax(promised - real < np.abs(promised) / 2 + len(point[0]) + 5)]


def _regress(target: Target, beta: np.ndarray, common: np.ndarray, n_jobs: int) -> Quadratic:
    """Least squares of each site's gradient on its beta and the common parameters, and then of
    the common parameters' gradient on themselves."""
    blocks = [slice(d, d + target.width // 2) for d in range(0, common.shape[1], target.width // 2)]
    parts = map_threads(lambda b: target.with_gradient(beta[..., b], common[:, b]), blocks, n_jobs)
    _, d_beta, d_common = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    beta_mean, common_mean = beta.mean(axis=-1, keepdims=True), common.mean(axis=-1, keepdims=True)
    a, b = beta - beta_mean, common - common_mean
    on_common = np.linalg.solve(b @ b.T, b).T
    own = a - np.tensordot(np.tensordot(a, on_common, 1), b, 1)
    H = -np.linalg.solve(own @ own.mT, own @ d_beta.mT)
    values, vectors = np.linalg.eigh((H + H.mT) / 2)
    # Far out in a heavy tail the curvature has the wrong sign, but the right size.
    H = vectors * np.abs(values)[:, None, :] @ vectors.mT
    X = -np.tensordot(d_beta + H @ a, on_common, 1)
    K = -(d_common + np.tensordot(X, a, ([0, 1], [0, 1]))) @ on_common
    K = (K + K.T) / 2
    h = d_beta.mean(axis=-1, keepdims=True) + H @ beta_mean + X @ common_mean
    k = d_common.mean(axis=-1, keepdims=True) + K @ common_mean + (X.mT @ beta_mean).sum(axis=0)
    return Quadratic(H, h, X, K, k)


def _separated(stand_in: Quadratic, S: int, beta: np.ndarray, common: np.ndarray) -> Quadratic:
    """The same gradient at this point, with no terms that tie the first S common parameters to
    any coefficient."""
    H, h, X, K, k = stand_in
    is_sd = np.arange(len(K)) < S
    X_cut, K_cut = X * is_sd, K * (is_sd[:, None] != is_sd)
    k = k - (K_cut @ common + np.tensordot(beta, X_cut, 2))[:, None]
    return Quadratic(H, h - X_cut @ common[:, None], X - X_cut, K - K_cut, k)


def _whitened(
    stand_in: Quadratic, target: Target, prior: SitePrior, centre: np.ndarray, numbers: np.ndarray
) -> Marginal:
    """The marginal whose u is standard normal about its mean, at this Sigma."""
    marginal = Marginal(stand_in, target, prior, centre, np.eye(len(centre)))
    marginal.condition(np.append(0 * centre, numbers))
    given, z, X, K, widest = marginal.given, marginal.fixed.z, stand_in.X, stand_in.K, target.widest
    of_beta = (given.U @ X).reshape(given.offset.size, len(K))
    of_gamma = np.tensordot(z, X - given.At @ X, (0, 0)).reshape(given.gamma.size, len(K))
    of_gamma = given.T @ of_gamma
    precision = K - of_beta.T @ of_beta - of_gamma.T @ of_gamma
    values, vectors = np.linalg.eigh(widest[:, None] * precision * widest)
    # Where the likelihood is flat or convex, the stand-in gets the curvature that it lacks.
    proper, back = np.abs(values).clip(1), vectors / widest[:, None]
    lacking = back * (proper - values) @ back.T
    stand_in = stand_in._replace(K=K + lacking, k=stand_in.k + lacking @ centre[:, None])
    root = widest[:, None] * vectors / np.sqrt(proper)
    basis = root @ np.linalg.eigh(root.T @ stand_in.K @ root)[1]
    return Marginal(stand_in, target, prior, centre, basis)


def _climb(marginal: Marginal, x: np.ndarray, S: int) -> np.ndarray:
    """The peak, or as far towards it as the standard deviations may go in one round."""
    if not len(x):
        return x
    G, too_far = len(marginal.centre), 1e3 - marginal(x)[0]  # finite, so the search can step back

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        value, slope = marginal(x)
        step = np.abs(marginal.basis[:S] @ x[:G]).max(initial=0)
        if step < LARGEST_STEP and np.isfinite(value) and np.isfinite(slope).all():
            return -value, -slope
        return too_far, 0 * x

    options = {"maxiter": 50, "gtol": 0.05, "ftol": 0}
    return minimize(loss, x, jac=True, method="L-BFGS-B", options=options).x
