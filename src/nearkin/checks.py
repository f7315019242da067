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


def refuse_mask_of_numbers(numbers: Any, rows: int, remedy: str) -> None:
    """A 0 or a 1 for every row is a mask. Read as row numbers, it would name the first two rows."""
    if len(numbers) >= max(3, rows) and numbers.min() >= 0 and numbers.max() <= 1:
        raise InputError(f"Expected row numbers, but these are a 0 or a 1 for every row. For a mask, {remedy}.")


def checked_k(value: Any) -> int | str:
    """A number of neighbours, or "auto"."""
    return value if isinstance(value, str) and value == "auto" else checked_count("n_neighbors", value, " or 'auto'")
