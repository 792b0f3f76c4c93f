"""NUTS on a ready-made density. The only module that knows nutpie."""

from typing import Any

import numpy as np

from riverside.models.samplers.density import Exact, Marginal
from riverside.models.samplers.sampling import Sampling
from riverside.runtime.parallel import checkpoint
from riverside.runtime.progress import progress_bar

TARGET_ACCEPT = 0.8

# nutpie's names for the statistics that we keep, and ArviZ's.
STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "logp": "lp",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "mean_tree_accept": "acceptance_rate",
}


def sample_nuts(
    density: Marginal | Exact, peak: np.ndarray, settings: Sampling
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The draws of x, (chain, draw, size), and the sampler's statistics."""
    if not density.size:
        shape = settings.chains, settings.draws
        return np.zeros((*shape, 0)), {"diverging": np.zeros(shape, dtype=bool)}
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    def start(seed: int) -> np.ndarray:
        return peak + np.random.default_rng(seed).uniform(-0.7, 0.7, density.size)

    model = from_pyfunc(
        density.size,
        density.for_a_chain,
        lambda *seeds: lambda x: {"x": np.array(x)},
        [np.dtype(float)],
        [(density.size,)],
        ["x"],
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
    stats = {ours: trace.sample_stats[theirs].to_numpy() for theirs, ours in STATS.items()}
    return trace.posterior["x"].to_numpy(), stats


def _wait_briefly(run: Any) -> Any:
    try:
        return run.wait(timeout=0.2)
    except TimeoutError:
        return None
