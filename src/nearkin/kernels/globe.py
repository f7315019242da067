"""Sines and cosines that, unlike the library's, vectorise; and latitudes and longitudes as points on a sphere."""

import math

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.emitting import Value, emitted
from nearkin.kernels.teams import claimed, disband, muster

_ROWS_AT_ONCE = 512
_MOST_ANGLES = math.pi / 2 + 1e-6, 2 * math.pi + 1e-6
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
def onto_globe(angles: np.ndarray, points: np.ndarray, crew: int) -> int:
    """Both arrays are flat: two angles, or three coordinates, to a row."""
    team = muster(crew)
    for task in claimed(team, -(-len(angles) // (2 * _ROWS_AT_ONCE))):
        some, into = angles[2 * _ROWS_AT_ONCE * task :][: 2 * _ROWS_AT_ONCE], points[3 * _ROWS_AT_ONCE * task :]
        for row in range(len(some) // 2):
            north, east = np.float64(some[2 * row]), np.float64(some[2 * row + 1])
            into[3 * row], into[3 * row + 1], into[3 * row + 2] = _point(north, east)
    return disband(crew, team, 0)


@kernel(variant="any")
def first_off_globe(angles: np.ndarray) -> int:
    """The place of the first angle that cannot be in radians, or -1. Rounding may take one just past its limit."""
    faults = 0
    for row in range(len(angles) // 2):
        faults += (abs(angles[2 * row]) > _MOST_ANGLES[0]) | (abs(angles[2 * row + 1]) > _MOST_ANGLES[1])
    for at in range(len(angles) if faults else 0):
        if abs(angles[at]) > _MOST_ANGLES[at % 2]:
            return at
    return -1
