"""Sines and cosines that, unlike the library's, vectorise; and latitudes and longitudes as points on a sphere."""

import math

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.emitting import Value, emitted

_REST_OF_PI = math.sin(math.pi)  # what float64 leaves out
_SERIES = [(-1) ** term / math.factorial(2 * term + 1) for term in range(10, 0, -1)]


def _sine_within_right_angle(angle: Value) -> Value:
    total, square = angle.like(0), angle * angle
    for coefficient in _SERIES:
        total = (total + coefficient) * square
    return angle + angle * total


def sine(angle: Value) -> Value:
    """To within a few roundings of itself, up to a full turn either way."""
    half_turns = (angle * (1 / math.pi) + 1.5 * 2**52) - 1.5 * 2**52  # rounded to a whole number
    rest = angle - half_turns * math.pi - half_turns * _REST_OF_PI
    return _sine_within_right_angle(abs(half_turns).equals(1).choose(rest * -1, rest))


def cosine_of_latitude(angle: Value) -> Value:
    return _sine_within_right_angle(angle.like(math.pi / 2) - abs(angle) + _REST_OF_PI / 2)


@emitted(types.UniTuple(types.float64, 3))
def _point(north: Value, east: Value) -> list[Value]:
    ring = cosine_of_latitude(north)
    return [ring * sine(east.like(math.pi / 2) - abs(east)), ring * sine(east), _sine_within_right_angle(north)]


@kernel(variant="any")
def onto_globe(angles: np.ndarray, points: np.ndarray) -> None:
    """Both arrays are flat: two angles, or three coordinates, to a row."""
    for row in range(len(angles) // 2):
        points[3 * row], points[3 * row + 1], points[3 * row + 2] = _point(angles[2 * row], angles[2 * row + 1])
