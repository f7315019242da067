"""Latitudes and longitudes as points on the unit sphere."""

import math

import numpy as np

from nearkin.kernels.compiling import helper, kernel

_SINE, _COSINE = (tuple((-1) ** n / math.factorial(2 * n + odd) for n in range(10, -1, -1)) for odd in (1, 0))


@helper(relaxed=True, inline=True)
def _sine_and_cosine(angle: float) -> tuple[float, float]:
    """To within 1e-14, up to a full turn either way. Unlike the library's functions, this vectorises."""
    quarter, sine, cosine = angle / 4, 0.0, 0.0
    for term in range(len(_SINE)):
        sine, cosine = sine * (quarter * quarter) + _SINE[term], cosine * (quarter * quarter) + _COSINE[term]
    sine, cosine = 2 * sine * quarter * cosine, 2 * cosine * cosine - 1
    return 2 * sine * cosine, 2 * cosine * cosine - 1


@kernel(relaxed=True, variant="any")
def onto_globe(angles: np.ndarray, points: np.ndarray) -> None:
    """Both arrays are flat: two angles, or three coordinates, to a row."""
    for row in range(len(angles) // 2):
        (height, ring), (east, ahead) = _sine_and_cosine(angles[2 * row]), _sine_and_cosine(angles[2 * row + 1])
        points[3 * row], points[3 * row + 1], points[3 * row + 2] = ring * ahead, ring * east, height
