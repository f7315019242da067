"""The metrics. Each is one class here, and one formula of the same name in `kernels/distances.py`.

A metric that gives a `Geometry` can be screened and pruned. Any other is measured row by row.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from nearkin.errors import InputError
from nearkin.kernels.distances import AXES_AT_ONCE
from nearkin.kernels.globe import onto_globe
from nearkin.kernels.whitening import whiten
from nearkin.search.geometry import Geometry, Span
from nearkin.search.inputs import LARGEST, has_huge_codes, is_sparse
from nearkin.search.moments import spread
from nearkin.search.sampling import sample_of
from nearkin.threads import slices

_ROUNDING = 2.0**-52
_SMALLEST = 1 / LARGEST


class Metric:
    """`weights` (a matrix, whose first line is the column weights) and `number` are the formula's arguments."""

    formula: ClassVar[str]
    cost = 0.42  # in CPU cycles, of measuring one column
    takes_weights: ClassVar[bool] = True
    takes_gaps: ClassVar[bool] = False
    parameter_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, data: Any, feature_weights: np.ndarray | None, **parameters: Any) -> None:
        self.weighted = feature_weights is not None
        self.columns = data.shape[1]
        self.weights = np.ones((1, self.columns)) if feature_weights is None else feature_weights[None]
        self.number = float(self.weights.sum())
        self.parameters = parameters  # as given or estimated: enough to make this metric again

    def check(self, rows: Any, what: str) -> None:
        """Refuse rows for which the distance is undefined."""

    def exact(self, queries: np.ndarray, data: np.ndarray) -> np.ndarray:
        """A copy of the queries, as the formula takes them."""
        return queries.astype(float, order="C")

    def formula_for(self, exact_queries: np.ndarray) -> tuple[str, bool]:
        """Its name, and whether it must read the weights."""
        return self.formula, self.weighted or self.formula in ("mahalanobis", "gower")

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
        return Geometry(self.columns, "squares", 2, self._stretch(2), span=Span(1.0, _SMALLEST**2, 0.5))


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
    parameter_names = ("V",)

    def __init__(self, data: Any, feature_weights: np.ndarray | None, V: Any = None) -> None:
        if V is None:
            V = spread(_dense(data, "seuclidean"), pairwise=False)
            V[V == 0] = 1  # a constant column adds the same to every distance
        variances = as_parameter(V, "V", (data.shape[1],))
        if (variances < _SMALLEST**2).any():
            raise InputError(f"V must be above 0, but is {variances.min():g} for column {variances.argmin()}.")
        with np.errstate(over="ignore"):
            weights = (1 if feature_weights is None else feature_weights) / variances
        if weights.max() == np.inf:
            raise InputError(f"Column {weights.argmax()}'s weight over its variance is too large. Rescale the column.")
        super().__init__(data, weights, V=variances)
        self.parameters["w"] = feature_weights


class Mahalanobis(Metric):
    formula = "mahalanobis"
    takes_weights = False
    parameter_names = ("V", "VI")

    def __init__(self, data: Any, feature_weights: None, V: Any = None, VI: Any = None) -> None:
        square = (data.shape[1], data.shape[1])
        if VI is None:
            if V is None:
                V = spread(_dense(data, "mahalanobis"), pairwise=True)
            balanced, sizes = _balanced(as_parameter(V, "V", square))
            variances, axes = np.linalg.eigh(balanced)
            real = (
                np.abs(variances) > 1e-14 * np.abs(variances).max()
            )  # other axes do not count, as in a pseudo-inverse
            VI = axes[:, real] / variances[real] @ axes[:, real].T / np.outer(sizes, sizes)
        inverse = as_parameter(VI, "VI", square)
        super().__init__(data, None, VI=inverse)
        self.cost = 0.14 * self.columns + 3
        balanced, sizes = _balanced(inverse)
        stretches, axes = np.linalg.eigh(balanced)
        if stretches[0] < -1e-8 * abs(stretches[-1]):
            raise InputError("The Mahalanobis matrix must be positive semi-definite, as a covariance matrix is.")
        # A triangle gives the same lengths for half the work.
        triangle = np.asarray(np.linalg.qr(np.sqrt(stretches.clip(0))[:, None] * axes.T, mode="r"))
        self.weights = np.zeros((self.columns, self.columns + -self.columns % AXES_AT_ONCE))
        self.weights[:, : self.columns] = (triangle * sizes).T

    def geometry_for(self, data: np.ndarray) -> Geometry | None:
        sample = sample_of(data)
        centre = np.sort(sample, axis=0)[len(sample) // 2].astype(float)
        # Whitening can cancel, so its error follows the size of the terms, and not of their sum.
        error_per_unit = np.abs(self.weights).sum(axis=1) * 4 * (len(centre) + 4) * _ROUNDING
        errors = np.sort(np.abs(sample - centre) @ error_per_unit)
        most = 2**16 * errors[len(errors) * 9 // 10] + _SMALLEST  # worse rows are strays

        def whitened(rows: np.ndarray) -> np.ndarray:
            padded = np.empty((len(rows), self.weights.shape[1]))
            whiten(rows, centre, self.weights, error_per_unit, most, padded)
            return np.ascontiguousarray(padded[:, : self.columns])

        return Geometry(
            self.columns,
            "squares",
            2,
            prepare=whitened,
            preparing_cost=self.columns * (self.cost + 2),
            span=Span(1.0, 2 * most),
        )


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
            tiny = (rows.data < _SMALLEST) & (rows.data > -_SMALLEST)
            suspects = np.searchsorted(rows.indptr, tiny.nonzero()[0], "right") - 1
        else:
            suspects = (np.abs(rows[:, self.columns // 2]) < _SMALLEST).nonzero()[0]
        for numbers, some in _in_blocks(rows, suspects) if len(suspects) else ():
            largest = abs(some).max(axis=1).toarray().ravel() if is_sparse(some) else np.abs(some).max(axis=1)
            for row in numbers[(largest > 0) & (largest < _SMALLEST)]:
                raise InputError(f"Row {row} of the {what} is too small to square. Rescale it to above {_SMALLEST:g}.")

    @cached_property
    def geometry(self) -> Geometry | None:
        rounding = 8 * (self.columns + 8) * _ROUNDING  # the formula's error is absolute, not relative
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
        suspects = np.abs(np.subtract(_dense(rows, "correlation")[:, counted[0]], rows[:, counted[-1]], dtype=float))
        for numbers, some in _in_blocks(rows, (suspects < _SMALLEST).nonzero()[0]):
            some = some[:, counted] if self.weighted else some
            for row in numbers[some.max(axis=1).astype(float) - some.min(axis=1) < _SMALLEST]:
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


def _on_globe(rows: np.ndarray) -> np.ndarray:
    points = np.empty((len(rows), 3))
    onto_globe(rows.astype(float, order="C").ravel(), points.ravel())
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
        for block in slices(len(_dense(rows, "haversine")), 1 << 15):
            for column, (name, most) in enumerate([("latitude", np.pi / 2 + 1e-6), ("longitude", 2 * np.pi + 1e-6)]):
                sizes = np.abs(rows[block, column], dtype=float)
                if sizes.max() > most:
                    row = block.start + int((sizes > most).argmax())
                    raise InputError(
                        f"Row {row} of the {what} has a {name} of {rows[row, column]:g}, "
                        "but haversine expects radians. Convert degrees with numpy.radians."
                    )

    @cached_property
    def geometry(self) -> Geometry | None:
        # Just past a pole, which float32 can be, the formula's two terms cancel.
        return Geometry(3, "squares", 2, prepare=_on_globe, preparing_cost=12, span=_Chord(1.0, 1e-12))


class Hamming(Metric):
    formula = "hamming"

    def exact(self, queries: np.ndarray, data: np.ndarray) -> np.ndarray:
        if data.dtype == np.uint8 and queries.dtype in (bool, np.uint8) and not self.weighted:
            return queries.astype(np.uint8, order="C")
        if data.dtype != np.int64:
            exact = super().exact(queries, data)
            if has_huge_codes(queries):  # one that float64 rounds is in no stored row, and neither is infinity
                exact[exact.astype(object) != queries.astype(object)] = np.inf
            return exact
        if queries.dtype.kind == "f" and ((queries != np.rint(queries)) | (np.abs(queries) >= np.float64(2**63))).any():
            raise InputError("The stored category codes are whole numbers of 64 bits, so the queries must be too.")
        return queries.astype(np.int64, order="C")

    def formula_for(self, exact_queries: np.ndarray) -> tuple[str, bool]:
        return "byte_hamming" if exact_queries.dtype == np.uint8 else self.formula, self.weighted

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
        if ((ranges != 0) & (ranges < _SMALLEST)).any():
            raise InputError(f"Each of ranges must be at least {_SMALLEST:g}, or 0 for a category.")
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
        if rows.shape[0] and _dense(rows, "precomputed").min() < 0:
            raise InputError(
                f"Negative values in data: row {rows.min(axis=1).argmin()} of the {what} has a distance below 0."
            )


def as_parameter(given: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers.") from None
    if values.shape != shape:
        raise InputError(f"{name} has the shape {values.shape}, but {shape[0]} columns need the shape {shape}.")
    if not np.isfinite(values).all():
        raise InputError(f"{name} holds NaN or infinity. Give finite numbers.")
    return values


def _balanced(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The symmetric part with a unit diagonal, so that a column's unit does not decide what counts as zero."""
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    sizes[sizes == 0] = 1
    return (matrix + matrix.T) / 2 / np.outer(sizes, sizes), sizes


def _dense(rows: Any, name: str) -> np.ndarray:
    if is_sparse(rows):
        raise InputError(f"Metric '{name}' is not valid for sparse input. Use another metric, or call .toarray().")
    return rows
