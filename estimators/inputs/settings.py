"""Checks on an estimator's settings. Each failure is a ValueError that names the setting."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from riverside.runtime.seeds import Seed


def draw_seed(random_state: Seed) -> int:
    """One number from which all of a fit's randomness follows."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def require_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not one of the choices."""
    choices = list(choices)
    if not (value is None or np.isscalar(value)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_count(name: str, value: Any, least: int = 1) -> None:
    """Refuse anything but a whole number of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_size(name: str, value: Any, zero: bool = False) -> None:
    """Refuse anything but a finite positive number, or zero if that is allowed."""
    if not _is_number(value) or not (0 < value < np.inf or (zero and value == 0)):
        kind = "zero or a positive number" if zero else "a positive number"
        raise ValueError(f"{name} must be {kind}, not {value!r}.")


def require_share(name: str, value: Any, zero: bool = False) -> None:
    """Refuse anything but a number between 0 and 1, or zero if that is allowed."""
    if not _is_number(value) or not (0 < value < 1 or (zero and value == 0)):
        raise ValueError(f"{name} must be a share between 0 and 1, not {value!r}.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
