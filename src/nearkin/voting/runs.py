"""Flat arrays cut into runs: run i is flat[offsets[i]:offsets[i + 1]]."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def offsets_of(lengths: NDArray) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners(offsets: Ints) -> Ints:
    """The run that each flat position is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def sums(flat: NDArray, offsets: Ints) -> Floats:
    return np.bincount(owners(offsets), flat, len(offsets) - 1).astype(np.float64, copy=False)


def pick(offsets: Ints, runs: Ints) -> tuple[Ints, Ints]:
    """The flat positions of the given runs, one after another, and the offsets that cut those."""
    lengths = offsets[runs + 1] - offsets[runs]
    picked = offsets_of(lengths)
    return np.arange(picked[-1]) + np.repeat(offsets[runs] - picked[:-1], lengths), picked
