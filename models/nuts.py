"""NUTS on the whitened density. The only module that knows nutpie."""

import timeit

import numpy as np

from riverside.data.progress import progress_bar
from riverside.models.density import Density
from riverside.models.sampling import Draws, Sampling

TARGET_ACCEPT = 0.8
BRIEF = 2e-4  # seconds

# nutpie's names for the statistics that we keep, and ArviZ's.
_STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
}


def sample_nuts(density: Density, peak: np.ndarray, settings: Sampling) -> Draws:
    """Sample a ready-made density, so that nothing is compiled for this data set."""
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    shapes = {name: value.shape for name, value in density.parameters(peak).items()}
    sizes = [int(np.prod(shape)) for shape in shapes.values()]

    def record(x: np.ndarray) -> dict[str, np.ndarray]:
        return {"flat": np.concatenate([part.ravel() for part in density.parameters(x).values()])}

    def start(seed: int) -> np.ndarray:
        return peak + density.units * np.random.default_rng(seed).uniform(-1, 1, density.size)

    model = from_pyfunc(
        density.size,
        lambda: density,
        lambda *seeds: record,
        [np.dtype(float)],
        [(sum(sizes),)],
        ["flat"],
        make_initial_point_fn=start,
    )
    total = settings.chains * (settings.tune + settings.draws)
    with progress_bar(total, "NUTS", settings.progress) as bar:
        run = nutpie.sample(
            model,
            draws=settings.draws,
            tune=settings.tune,
            chains=settings.chains,
            cores=settings.threads if _worth_threads(density, peak) else 1,
            seed=settings.seed,
            target_accept=settings.target_accept or TARGET_ACCEPT,
            save_warmup=False,
            progress_bar=False,
            progress_callback=lambda chains: bar.update(
                sum(chain.finished_draws for chain in chains) - bar.n
            ),
            blocking=False,  # the blocking call would turn Ctrl-C into a short, padded trace
        )
        try:
            trace = run.wait()
        except BaseException:
            run.cancel()
            raise
    flat = trace.posterior["flat"].to_numpy()
    parts = np.split(flat, np.cumsum(sizes)[:-1], axis=-1)
    draws = {
        name: part.reshape(*flat.shape[:2], *shape)
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }
    stats = {ours: trace.sample_stats[theirs].to_numpy() for theirs, ours in _STATS.items()}
    return Draws(**draws, stats=stats)


def _worth_threads(density: Density, x: np.ndarray) -> bool:
    """Chains whose gradients are brief and return to Python run slower side by side than in turn.
    The draws are the same either way."""
    return density.compiled or min(timeit.repeat(lambda: density(x), number=1)) > BRIEF
