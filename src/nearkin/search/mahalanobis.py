"""Mahalanobis distance: from a covariance matrix, or its inverse, to the axes along which it is Euclidean."""

from contextlib import nullcontext
from importlib import import_module
from typing import Any

import numpy as np
import scipy

from nearkin.blas import one_blas_thread
from nearkin.errors import InputError
from nearkin.kernels.distances import MOST_AXES_AT_ONCE, axes_at_once
from nearkin.kernels.whitening import whitener
from nearkin.search.crew import crew_for
from nearkin.search.engine import aligned
from nearkin.search.geometry import Geometry, Span
from nearkin.search.metrics import ROUNDING, SMALLEST, Metric, as_parameter, dense
from nearkin.search.moments import spread
from nearkin.search.sampling import sample_of

_FEW_COLUMNS = 32  # for which BLAS starts no threads
_LEAST_VARIANCE = 1e-14  # of an axis that counts, as a share of the largest


class Mahalanobis(Metric):
    """The weights have a line per column and a lane per axis, and then a line of each column's squared length."""

    formula = "mahalanobis"
    takes_weights = False
    parameter_names, estimates = ("V", "VI"), True

    def __init__(
        self, data: Any, feature_weights: None, V: Any = None, VI: Any = None, threads: int | None = None
    ) -> None:
        columns, square = data.shape[1], (data.shape[1],) * 2
        import_module("scipy.linalg")  # first, so that its BLAS is held too
        with one_blas_thread() if columns > _FEW_COLUMNS else nullcontext():
            if VI is None:
                V = as_parameter(spread(dense(data, "mahalanobis"), True, threads) if V is None else V, "V", square)
                axes, parameters = _root_of_inverse(V), {"V": V}
            else:
                VI = as_parameter(VI, "VI", square)
                axes, parameters = _root(VI), {"VI": VI}
        super().__init__(data, None, **parameters)
        self.cost = 0.14 * columns + 3
        self.weights = aligned((columns + 1, columns + -columns % MOST_AXES_AT_ONCE), float)
        self.weights[:] = 0
        self.weights[:columns, :columns] = axes
        with np.errstate(over="ignore"):
            self.weights[columns, :columns] = as_parameter(
                np.einsum("ij,ij->i", axes, axes), "VI's diagonal", (columns,)
            )
        self._sizes = np.abs(axes).sum(axis=1)

    def whitened(
        self, rows: np.ndarray, centre: np.ndarray, most: float, threads: int | None
    ) -> tuple[np.ndarray, int]:
        """Padded with zeros, and how many are NaN because the sizes of their terms add up to more than `most`."""
        lanes, crew = axes_at_once(self.columns), crew_for(rows.size * self.cost / 4, threads)
        padded = aligned((len(rows), self.columns + -self.columns % lanes), float)
        return padded, whitener(lanes)(rows, centre, self.weights, self._sizes, most, padded, crew)

    def geometry_for(self, data: np.ndarray) -> Geometry | None:
        sample = sample_of(data, 31)
        centre = np.sort(sample, axis=0)[len(sample) // 2].astype(float)
        # Whitening can cancel, so its error follows the size of the terms, and not of their sum.
        sizes = np.sort(np.einsum("ij,j", np.abs(sample - centre), self._sizes))
        most = 2**12 * sizes[len(sample) * 9 // 10] + SMALLEST  # larger rows are strays
        error = most * 4 * (self.columns + 4) * ROUNDING + SMALLEST

        def prepare(rows: np.ndarray, threads: int | None) -> np.ndarray:
            return np.ascontiguousarray(self.whitened(rows, centre, most, threads)[0][:, : self.columns])

        # The formula errs too, where it whitens each row alone.
        span = Span(1 + (self.columns + 4) ** 2 * 2.0**-38, 2 * error)
        return Geometry(
            self.columns, "squares", 2, prepare=prepare, preparing_cost=self.columns * (self.cost / 3 + 2), span=span
        )


def _root(inverse: np.ndarray) -> np.ndarray:
    """A lower triangle that, times its transpose, is this matrix. A triangle gives the lengths for half the work."""
    balanced, sizes = _balanced(inverse)
    triangle, is_singular = scipy.linalg.lapack.dpotrf(balanced, lower=True)
    if is_singular:
        stretches, axes = np.linalg.eigh(balanced)
        if stretches[0] < -1e-8 * abs(stretches[-1]):
            raise InputError("The Mahalanobis matrix must be positive semi-definite, as a covariance matrix is.")
        triangle = np.asarray(np.linalg.qr(np.sqrt(stretches.clip(0))[:, None] * axes.T, mode="r")).T
    return triangle * sizes[:, None]


def _root_of_inverse(covariance: np.ndarray) -> np.ndarray:
    balanced, sizes = _balanced(covariance)
    # Reversed, so that its inverse is a lower triangle.
    triangle, is_singular = scipy.linalg.lapack.dpotrf(balanced[::-1, ::-1])
    if not is_singular:
        inverse = scipy.linalg.lapack.dtrtri(triangle)[0]
        if np.einsum("ij,ij", inverse, inverse) * len(sizes) * _LEAST_VARIANCE < 1:
            return inverse[::-1, ::-1] / sizes[:, None]
    variances, axes = np.linalg.eigh(balanced)
    counts = np.abs(variances) > _LEAST_VARIANCE * np.abs(variances).max()  # as in a pseudo-inverse
    return _root(axes[:, counts] / variances[counts] @ axes[:, counts].T) / sizes[:, None]


def _balanced(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The symmetric part with a unit diagonal, so that a column's unit does not decide what counts as zero."""
    sizes = np.sqrt(np.abs(matrix.diagonal()))
    sizes[sizes == 0] = 1
    return (matrix + matrix.T) / (2 * sizes[:, None] * sizes), sizes
