"""Checks of settings, which by scikit-learn's convention run in `fit` and not in the constructor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.errors import InputError


class SettingTypeError(InputError, TypeError):
    """A setting of the wrong type. Callers of scikit-learn catch these as TypeError or as ValueError."""


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any) -> None:
    if not isinstance(value, (int, np.integer)) or isinstance(value, bool):
        raise SettingTypeError(f"{name} must be a whole number of at least 1, not {value!r}.")
    if value < 1:
        raise InputError(f"Expected {name} > 0. Got {value}.")
