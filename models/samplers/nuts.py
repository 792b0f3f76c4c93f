"""NUTS on the whitened density. The only module that knows nutpie."""

from collections.abc import Callable
from typing import Any

import numpy as np

from riverside.models.kernels.density import Density
from riverside.models.kernels.jit import collector_paused
from riverside.models.samplers.sampling import Draws, Sampling
from riverside.runtime.parallel import checkpoint
from riverside.runtime.progress import progress_bar

TARGET_ACCEPT = 0.8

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
    with collector_paused():
        import nutpie
        from nutpie.compiled_pyfunc import from_pyfunc

    shapes = density.shapes
    sizes = [int(np.prod(shape)) for shape in shapes.values()]

    def recorder(*seeds: int) -> Callable:
        parameters = density.copy().parameters
        return lambda x: {"flat": np.concatenate(list(parameters(x).values()), axis=None)}

    def start(seed: int) -> np.ndarray:
        return peak + density.units * np.random.default_rng(seed).uniform(-1, 1, density.size)

    model = from_pyfunc(
        density.size,
        lambda: density.copy().unchecked,
        recorder,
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
            cores=settings.threads,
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
            while (trace := _wait_briefly(run)) is None:
                checkpoint()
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


def _wait_briefly(run: Any) -> Any:
    try:
        return run.wait(timeout=0.2)
    except TimeoutError:
        return None
