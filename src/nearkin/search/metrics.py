"""The metrics. Each is a class, here or in `mahalanobis.py`, and a formula in `kernels/distances.py`.

A metric that gives a `Geometry` can be screened and pruned. Any other is measured row by row.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from nearkin.errors import InputError
from nearkin.kernels.distances import BYTE_COLUMNS, BYTE_FORMULAS, both_bytes
from nearkin.kernels.globe import first_off_globe, onto_globe
from nearkin.search.crew import crew_for
from nearkin.search.engine import aligned
from nearkin.search.geometry import Geometry, Span
from nearkin.search.inputs import LARGEST, for_kernels, has_huge_codes, is_sparse
from nearkin.search.moments import spread
from nearkin.threads import slices

ROUNDING = 2.0**-52
SMALLEST = 1 / LARGEST
_CELLS_WORTH_ALIGNING = 1 << 13


class Metric:
    """`weights` (a matrix, whose first line is the column weights) and `number` are the formula's arguments."""

    formula: ClassVar[str]
    cost = 0.42  # in CPU cycles, of measuring one column
    takes_weights: ClassVar[bool] = True
    takes_gaps: ClassVar[bool] = False
    estimates: ClassVar[bool] = False  # from the data, for which it takes `threads`
    parameter_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, data: Any, feature_weights: np.ndarray | None, **parameters: Any) -> None:
        self.weighted = feature_weights is not None
        self.columns = data.shape[1]
        self.weights = np.ones((1, self.columns)) if feature_weights is None else feature_weights[None]
        self.number = float(self.weights.sum())
        self.reads_weights = self.weighted or self.formula in ("mahalanobis", "gower")
        self.takes_bytes = self.formula in BYTE_FORMULAS and self.columns in BYTE_COLUMNS and not self.weighted
        self.parameters = parameters  # as given or estimated: enough to make this metric again

    def check(self, rows: Any, what: str) -> None:
        """Refuse rows for which the distance is undefined."""

    def exact(self, queries: np.ndarray, data: np.ndarray) -> np.ndarray:
        """The queries as the formula takes them, and not to be written to."""
        are_bytes = self.takes_bytes and both_bytes(data.dtype, queries.dtype)
        if are_bytes or queries.size < _CELLS_WORTH_ALIGNING:
            return queries.astype(np.uint8 if are_bytes else float, order="C")
        if queries.dtype == float and queries.flags.carray and not queries.ctypes.data % 64:
            return queries
        exact = aligned(queries.shape, float)
        exact[:] = queries
        return exact

    @cached_property
    def geometry(self) -> Geometry | None:
        return None

    def geometry_for(self, data: np.ndarray) -> Geometry | None:
        return self.geometry

    def _stretch(self, power: float) -> np.ndarray | None:
        """The factors that do a weight's work under a norm of this power."""
        return self.weights[0] ** (1 / power) if self.weighted else None


class Euclidean(Metric):
    formula = "euclidean"

    @cached_property
    def geometry(self) -> Geometry | None:
        return Geometry(self.columns, "squares", 2, self._stretch(2))


class SquaredEuclidean(Metric):
    formula = "sqeuclidean"

    @cached_property
    def geometry(self) -> Geometry | None:
        return Geometry(self.columns, "squares", 2, self._stretch(2), span=Span(1.0, SMALLEST**2, 0.5))


class Manhattan(Metric):
    formula = "manhattan"

    @cached_property
    def geometry(self) -> Geometry | None:
        return Geometry(self.columns, "gaps", 1, self._stretch(1))


class Chebyshev(Metric):
    formula = "chebyshev"

    @cached_property
    def geometry(self) -> Geometry | None:
        return Geometry(self.columns, "widest", 1, self._stretch(1))


class Minkowski(Metric):
    formula = "minkowski"
    parameter_names = ("p",)

    def __init__(self, data: Any, feature_weights: np.ndarray | None, p: float) -> None:
        super().__init__(data, feature_weights, p=p)
        self.number, self._norm = float(p), {3.0: "cubes", 4.0: "fourths"}.get(p, "powers")
        self.cost = 50.0 if self._norm == "powers" else 0.6 + 60 / self.columns

    @cached_property
    def geometry(self) -> Geometry | None:
        p = self.number
        return Geometry(self.columns, self._norm, p, self._stretch(p)) if p >= 1 else None  # below 1 it is no norm


class StandardisedEuclidean(Euclidean):
    parameter_names, estimates = ("V",), True

    def __init__(
        self, data: Any, feature_weights: np.ndarray | None, V: Any = None, threads: int | None = None
    ) -> None:
        if V is None:
            variances = spread(dense(data, "seuclidean"), False, threads)
            variances[variances == 0] = 1  # a constant column adds the same to every distance
        elif (variances := as_parameter(V, "V", (data.shape[1],))).min() < SMALLEST**2:
            raise InputError(f"V must be above 0, but is {variances.min():g} for column {variances.argmin()}.")
        if feature_weights is not None and (is_too_heavy := feature_weights / 1e308 > variances).any():
            raise InputError(
                f"Column {is_too_heavy.argmax()}'s weight over its variance is too large. Rescale the column."
            )
        super().__init__(data, (1 if feature_weights is None else feature_weights) / variances, V=variances)
        self.parameters["w"] = feature_weights


class Cosine(Metric):
    formula, cost = "cosine", 0.7

    def __init__(self, data: Any, feature_weights: np.ndarray | None) -> None:
        if feature_weights is not None:  # only their ratios matter, and large ones would overflow
            feature_weights = np.ldexp(feature_weights, -np.frexp(feature_weights.max())[1])
        super().__init__(data, feature_weights)

    def check(self, rows: Any, what: str) -> None:
        if rows.dtype != np.float64:
            return
        if is_sparse(rows):
            glances = rows.data.take(rows.indptr[:-1], mode="clip") if len(rows.data) else rows.data
        else:
            glances = rows[:, self.columns // 2]
        suspects = (np.abs(glances) < SMALLEST).nonzero()[0]
        for numbers, some in _in_blocks(rows, suspects) if len(suspects) else ():
            largest = abs(some).max(axis=1).toarray().ravel() if is_sparse(some) else np.abs(some).max(axis=1)
            for row in numbers[(largest > 0) & (largest < SMALLEST)]:
                raise InputError(f"Row {row} of the {what} is too small to square. Rescale it to above {SMALLEST:g}.")

    @cached_property
    def geometry(self) -> Geometry | None:
        rounding = 8 * (self.columns + 8) * ROUNDING  # the formula's error is absolute, not relative
        total_weight = self.number if self.formula == "correlation" else np.inf
        return Geometry(
            self.columns,
            "squares",
            2,
            self._stretch(2),
            sphere=(self.weights, total_weight),
            span=Span(2.0, rounding, 0.5),
        )


class Correlation(Cosine):
    formula, cost = "correlation", 1.3

    def check(self, rows: Any, what: str) -> None:
        counted = self.weights[0].nonzero()[0]
        suspects = np.abs(np.subtract(dense(rows, "correlation")[:, counted[0]], rows[:, counted[-1]], dtype=float))
        for numbers, some in _in_blocks(rows, (suspects < SMALLEST).nonzero()[0]):
            some = some[:, counted] if self.weighted else some
            for row in numbers[some.max(axis=1).astype(float) - some.min(axis=1) < SMALLEST]:
                raise InputError(
                    f"Row {row} of the {what} is constant, so its correlation is undefined. "
                    "Drop it, or use another metric."
                )


def _in_blocks(rows: Any, suspects: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
    """The few rows that a glance did not clear, with their numbers."""
    for block in slices(len(suspects), (1 << 17) // rows.shape[1] + 64):
        yield suspects[block], rows[suspects[block]]


class _Chord(Span):
    """A chord is at most its angle, but a shortlist's promise needs the closer bound."""

    def __call__(self, radii: np.ndarray) -> np.ndarray:
        return 2 * np.sin(np.minimum(radii, np.pi) / 2) + self.floor


def _on_globe(rows: np.ndarray, threads: int | None) -> np.ndarray:
    points = np.empty((len(rows), 3))
    onto_globe(rows.ravel(), points.ravel(), crew_for(12 * len(rows), threads))
    return points


class Haversine(Metric):
    formula, cost = "haversine", 20.0
    takes_weights = False

    def check(self, rows: Any, what: str) -> None:
        if rows.shape[1] != 2:
            raise InputError(
                f"Haversine distance is only valid in 2 dimensions, latitude and longitude, "
                f"but the {what} have {rows.shape[1]}."
            )
        if len(dense(rows, "haversine")) and (at := first_off_globe(for_kernels(rows).ravel())) >= 0:
            row, column = divmod(at, 2)
            raise InputError(
                f"Row {row} of the {what} has a {('latitude', 'longitude')[column]} of {rows[row, column]:g}, "
                "but haversine expects radians. Convert degrees with numpy.radians."
            )

    @cached_property
    def geometry(self) -> Geometry | None:
        # Just past a pole, which float32 can be, the formula's two terms cancel.
        return Geometry(3, "squares", 2, prepare=_on_globe, preparing_cost=12, span=_Chord(1.0, 1e-12))


class Hamming(Metric):
    formula = "hamming"

    def exact(self, queries: np.ndarray, data: np.ndarray) -> np.ndarray:
        if data.dtype != np.int64:
            exact = super().exact(queries, data)
            if has_huge_codes(queries):  # one that float64 rounds is in no stored row, and neither is infinity
                exact[exact.astype(object) != queries.astype(object)] = np.inf
            return exact
        if queries.dtype.kind == "f" and ((queries != np.rint(queries)) | (np.abs(queries) >= np.float64(2**63))).any():
            raise InputError("The stored category codes are whole numbers of 64 bits, so the queries must be too.")
        return queries.astype(np.int64, order="C")

    @cached_property
    def geometry(self) -> Geometry | None:
        if self.weighted:
            return Geometry(self.columns, "weighted_codes", 1, self.weights[0] / self.number)
        return Geometry(self.columns, "codes", 1, span=Span(self.number), grain=1 / self.number)

    @cached_property
    def _geometry_of_bits(self) -> Geometry:
        return Geometry(self.columns, "bits", 1, span=Span(self.number), grain=1 / self.number)

    def geometry_for(self, data: np.ndarray) -> Geometry | None:
        sample = data[:: len(data) // min(17, 1024 // self.columns + 3) | 1]
        are_bits = (
            not sample.tobytes().translate(None, b"\0\1")
            if data.dtype == np.uint8
            else np.array_equal(sample, sample != 0)
        )
        return self._geometry_of_bits if are_bits and not self.weighted else self.geometry


class Jaccard(Metric):
    formula, cost = "jaccard", 0.9

    @cached_property
    def geometry(self) -> Geometry | None:
        return None if self.weighted else Geometry(self.columns, "sets", 1, grain=1 / self.columns**2)


class NanEuclidean(Metric):
    formula, cost = "nan_euclidean", 0.8
    takes_gaps = True

    @cached_property
    def geometry(self) -> Geometry | None:
        return None if self.weighted else Geometry(self.columns, "present", 2)


class Gower(Metric):
    formula, cost = "gower", 1.4
    takes_gaps = True
    parameter_names = ("ranges",)

    def __init__(self, data: Any, feature_weights: np.ndarray | None, ranges: Any = None) -> None:
        if ranges is None:
            raise InputError('gower needs metric_params={"ranges": ...}: each number\'s range, and 0 for a category.')
        ranges = as_parameter(ranges, "ranges", (data.shape[1],))
        if ((ranges != 0) & (ranges < SMALLEST)).any():
            raise InputError(f"Each of ranges must be at least {SMALLEST:g}, or 0 for a category.")
        super().__init__(data, feature_weights, ranges=ranges)
        weights = self.weights[0]
        self.weights = np.stack([weights, weights / np.where(ranges > 0, ranges, np.inf), weights * (ranges == 0)])


class Foreign(Metric):
    """One of SciPy's other metrics, a function of two rows, or "precomputed". No formula of ours measures these."""

    formula = "foreign"

    def __init__(
        self, data: Any, feature_weights: np.ndarray | None, function: str | Callable[..., float], **parameters: Any
    ) -> None:
        super().__init__(data, feature_weights, **parameters)
        self.function = function


class CallersOwn(Foreign):
    takes_weights = False
    takes_gaps = True  # what NaN means is the function's business


class Precomputed(Foreign):
    takes_weights = False

    def check(self, rows: Any, what: str) -> None:
        if rows.shape[0] and dense(rows, "precomputed").min() < 0:
            raise InputError(
                f"Negative values in data: row {rows.min(axis=1).argmin()} of the {what} has a distance below 0."
            )


def as_parameter(given: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.array(given, float)
    except TypeError, ValueError:
        raise InputError(f"{name} must be an array of numbers.") from None
    if values.shape != shape:
        raise InputError(f"{name} has the shape {values.shape}, but {shape[0]} columns need the shape {shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite numbers.")
    return values


def dense(rows: Any, name: str) -> np.ndarray:
    if is_sparse(rows):
        raise InputError(f"Metric '{name}' is not valid for sparse input. Use another metric, or call .toarray().")
    return rows
