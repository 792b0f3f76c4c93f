"""Refusing, before any sampling, a fit that could not finish or be held."""

from riverside.models.inputs.trial import Trial
from riverside.models.samplers.sampling import Sampling
from riverside.runtime.memory import require_memory

MAX_VARYING = 100
MAX_GAMMA = 2_000  # coefficients times site terms; the work of each step is cubic in this


def require_room_for_fit(
    trial: Trial, varying: int, pooling: str, settings: Sampling, parts: int = 1
) -> None:
    """``varying`` counts the terms that differ by site, the constant included."""
    if varying > MAX_VARYING:
        raise ValueError(
            f"{varying:,} terms differ by site, and the limit is {MAX_VARYING}. Name those that "
            "should with varying= and the others will share their coefficients."
        )
    J, M, F = len(trial.sites), 2 * varying, 2 * (trial.c.shape[1] - varying)
    q = trial.z.shape[1] + 1 if pooling == "partial" else 0  # with a derived term
    if q * M > MAX_GAMMA:
        raise ValueError(
            f"{M} coefficients, each with {q} site terms, make {q * M:,} entries of gamma, and the "
            f"limit is {MAX_GAMMA:,}. Use fewer site_covariates, or let fewer terms vary."
        )
    sampled = 1 if pooling == "complete" else J
    each, kept = (sampled + q + M) * M + F, settings.chains * settings.draws
    run = settings.chains * (settings.tune + settings.draws)
    # nutpie holds its warm-up too, and every draw twice while it hands them over.
    sampling = 3 * each * (kept if settings.sampler == "gibbs" else run)
    labelling = kept * (each + (2 * J + 3 * q + 3 * M) * M + 10 * J)
    matrices = (2 + 6 * settings.threads) * (sampled * M**2 + (q * M) ** 2)
    matrices += 12 * (sampled * M + F) * (M + F)  # the regressions that fit the stand-in
    require_memory(
        8 * (parts * max(sampling, labelling) + matrices),
        f"{settings.chains} chains of {settings.draws:,} draws, for {J:,} sites and {M} "
        "coefficients,",
        "Ask for fewer draws or chains, or use fewer terms.",
    )
