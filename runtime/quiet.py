"""Keeping a dependency's irrelevant warning from users."""

import warnings


def settle_pytensor() -> None:
    """Call before building a PyMC model. PyTensor looks for a BLAS library once, and warns if it
    finds none, although its default back end, numba, does not use that library."""
    import pytensor

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS", UserWarning)
        _ = pytensor.config.blas__ldflags
