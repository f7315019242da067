"""The space in which rows are screened.

A metric's distance must grow with a plain norm of the difference between embedded rows: cosine distance, for
example, with the Euclidean distance between unit vectors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.kernels.bounding import Shaping
from nearkin.kernels.norms import ROUNDING_PER_LENGTH, key_error
from nearkin.kernels.sifting import sifting_rule

_LABEL_NORMS = ("bits", "sets", "codes", "weighted_codes")


class Span(NamedTuple):
    """An upper bound on the norm between rows at a reported distance r: scale (factor r + floor)^exponent + blur."""

    factor: float = 1.0
    floor: float = 0.0
    exponent: float = 1.0  # or a half
    scale: float = 1.0
    blur: float = 0.0

    def __call__(self, radii: np.ndarray) -> np.ndarray:
        return (radii * self.factor + self.floor) ** self.exponent * self.scale + self.blur


class Screen(NamedTuple):
    """What decides the kernel of a direct search."""

    norm: str
    columns: int
    shaping: Shaping
    preparing_cost: float
    passing: int  # 0 without a shadow, and otherwise its rows that pass, up to a power of two so that paces repeat


class Shadow(NamedTuple):
    """Stored rows on a few axes, and the two estimates of `Axes` that engines go by."""

    data: np.ndarray  # to tell those rows from queries
    points: np.ndarray
    unseen: float
    passing: float


class Geometry:
    """
    norm: how embedded rows are compared, by its name in `kernels/norms.py`; `power` is that of the distance it sums.
    stretch: a factor per column, or a weight per column where the values are labels.
    prepare: a transform that comes first, and gives the `columns`. It makes NaN of a row that it cannot serve.
    preparing_cost: of one row, in CPU cycles.
    shadow: where that transform leaves some axes out.
    sphere: the weights under which rows are scaled to unit length, and the total that centres them (or infinity).
    grain: the least difference between two distances, where they are counts or ratios of counts.
    """

    def __init__(
        self,
        columns: int,
        norm: str,
        power: float,
        stretch: np.ndarray | None = None,
        *,
        prepare: Callable[[np.ndarray, int | None], np.ndarray] | None = None,
        preparing_cost: float = 0.0,
        shadow: Shadow | None = None,
        sphere: tuple[np.ndarray, float] | None = None,
        span: Span | None = None,
        grain: float = 0.0,
    ) -> None:
        self.columns, self.norm, self.power, self.prepare = columns, norm, float(power), prepare
        self.shadow = shadow
        self.sphere, self.span = sphere or (np.zeros((0, 0)), 0.0), span or Span()
        self.stretch = np.ones(columns) if stretch is None else stretch
        self.has_labels = norm in _LABEL_NORMS
        # Labels are compared, not subtracted. Scaling up from one shared column to all multiplies any error.
        self.error_per_length = 0.0 if self.has_labels else columns**0.5 if norm == "present" else 1.0
        shaping = Shaping(not (stretch is None or self.has_labels), bool(sphere), bool(sphere and sphere[1] < np.inf))
        self.screen = Screen(
            norm, columns, shaping, preparing_cost, 1 << int(shadow.passing).bit_length() if shadow else 0
        )
        errors = key_error(norm, columns) + 2.0**-30, ROUNDING_PER_LENGTH * self.error_per_length
        rule = sifting_rule(self.span, *errors, power, grain)
        self.arguments = prepare, *self.sphere, self.stretch, self.power, rule  # of the direct search

    def prepared(self, data: np.ndarray, rows: np.ndarray | slice, threads: int | None) -> np.ndarray:
        assert self.prepare
        if self.shadow and data is self.shadow.data:
            return self.shadow.points[rows]
        return self.prepare(data[rows], threads)
