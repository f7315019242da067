"""Turning vectors so that a lone large cell is spread over many, which lets bytes hold the other cells more finely."""

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.emitting import F64, Memory, Value, emitted

MIXED_AT_ONCE = 64


@emitted(types.void)
def _mix(vectors: Memory, row: Value, first: Value) -> None:
    """The Walsh-Hadamard transform. Its six roundings move a vector by under 2^-50 of its length."""
    line, lanes = vectors.line(row), range(MIXED_AT_ONCE)
    cells = line.load(first, MIXED_AT_ONCE) * MIXED_AT_ONCE**-0.5
    for bit in (1, 2, 4, 8, 16, 32):
        signs = cells.constant([-1.0 if lane & bit else 1.0 for lane in lanes], F64, MIXED_AT_ONCE)
        cells = cells * signs + cells.take([lane ^ bit for lane in lanes])
    line.store(first, cells)


@kernel(variant="any")
def mix_columns(vectors: np.ndarray, columns: int) -> None:
    """In place. Euclidean distances stay as they are. There are at least as many columns as are mixed at once."""
    for row in range(len(vectors)):
        for first in range(0, columns, MIXED_AT_ONCE):
            _mix(vectors, row, min(first, columns - MIXED_AT_ONCE))
