"""The checks on settings that every interface shares, so that one mistake gets one message."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from nearkin.errors import InputError, SettingTypeError


def check_choice(name: str, value: Any, choices: Sequence[Any], otherwise: str = "") -> None:
    """`otherwise` names what else the caller accepts."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}{otherwise}, not {value!r}.")


def checked_count(name: str, value: Any, otherwise: str = "") -> int:
    whole = isinstance(value, int | Integral) and not isinstance(value, bool)
    if not whole or value < 1:
        error = InputError if whole else SettingTypeError
        raise error(f"{name} must be a whole number of at least 1{otherwise}, not {value!r}.")
    return int(value)


def checked_k(value: Any) -> int | str:
    """A number of neighbours, or "auto"."""
    return value if isinstance(value, str) and value == "auto" else checked_count("n_neighbors", value, " or 'auto'")
