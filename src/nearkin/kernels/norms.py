"""Norms in float32, for the tree and the float tile. A key is the norm to its power: no root is taken."""

from collections.abc import Callable

import numpy as np

from nearkin.kernels.emitting import F32, I32, Value

_ONE = 127 << 23


def _polynomial(at: Value, function: Callable[[np.ndarray], np.ndarray]) -> Value:
    """A function on [0, 1], to within 2e-5."""
    nodes = (1 + np.cos(np.linspace(0, np.pi, 33))) / 2
    highest, *rest = np.polyfit(nodes, function(nodes), 5)
    total = at.like(highest)
    for coefficient in rest:
        total = total.apply("fmuladd", at, coefficient)
    return total


def _add_power(total: Value, gap: Value, power: Value) -> Value:
    """Powers that leave float32 are clamped: a large one stays a lower bound, and a small one within TINY_KEY."""
    bits = abs(gap).view(I32)
    mantissa = ((bits & 0x7FFFFF) | _ONE).view(F32) - 1
    exponent = (
        ((((bits >> 23) - 127).to(F32) + _polynomial(mantissa, lambda x: np.log2(1 + x))) * power).max(-125).min(100)
    )
    whole = (exponent + 127).to(I32)
    return _polynomial(exponent - (whole - 127).to(F32), np.exp2).apply("fmuladd", (whole << 23).view(F32), total)


# Each adds one column's gap to a running key.
NORMS: dict[str, Callable[[Value, Value, Value], Value]] = {
    "squares": lambda total, gap, _: gap.apply("fmuladd", gap, total),
    "gaps": lambda total, gap, _: total + abs(gap),
    "widest": lambda total, gap, _: abs(gap).max(total),
    "cubes": lambda total, gap, _: (gap * gap).apply("fmuladd", abs(gap), total),
    "fourths": lambda total, gap, _: (gap * gap).apply("fmuladd", gap * gap, total),
    "powers": _add_power,
}

# Rounding a value to float32 moves it by at most 2^-24 of itself. A row within reach of a query is no longer than
# the query plus the reach, so both roundings together stay below this share of the query's length, plus `key_error`.
ROUNDING_PER_LENGTH = 2.0**-22


def key_error(norm: str, columns: int) -> float:
    """A bound on the relative error of a float32 key, as an error in the distance: one rounding per column."""
    return (columns + 16) * 2.0**-23 + (2.0**-13 if norm == "powers" else 0)
