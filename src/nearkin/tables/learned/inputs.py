"""The features as training sees them: scaled so that their plain Euclidean distance is already a fair start."""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.learned.examples import Examples
from nearkin.tables.learned.features import Features
from nearkin.tables.learned.relevance import relevance

_WIDTH = 32
_RAMP_WEIGHT = 0.3
_LEAST_WEIGHT = 0.1  # a column that says nothing alone may still matter with others
_RADIUS = 3.0
_AXIS_ROWS = 2_000


@dataclass(frozen=True)
class Inputs:
    """`matrix` is `(features - means) * units`, and `axes` are its main directions.

    `parts` gives each feature's part, and `relevance` each part's probability of being related to the target.
    """

    matrix: np.ndarray
    means: np.ndarray
    units: np.ndarray
    axes: np.ndarray
    parts: np.ndarray
    relevance: np.ndarray

    @classmethod
    def of(cls, features: Features, matrix: np.ndarray, examples: Examples) -> Inputs:
        """Takes over `matrix`, and scales it in place."""
        parts, means = features.parts, matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
        matrix -= means
        variances = np.einsum("ij,ij->j", matrix, matrix) / len(matrix)
        chances = relevance(matrix, parts, examples)
        units = np.maximum(chances / chances.max(), _LEAST_WEIGHT).astype(np.float32)[parts]
        units[features.values] /= np.sqrt(np.maximum(variances[features.values], 0.25))
        units[features.ramps] *= _RAMP_WEIGHT
        units[variances == 0] = 0
        units *= _RADIUS / np.sqrt(max(variances @ units**2, 1e-6))
        matrix *= units
        return cls(matrix, means, units, _main_axes(matrix), parts, chances)


def _main_axes(matrix: np.ndarray) -> np.ndarray:
    """Orthonormal directions that hold most of the variance, by a few rounds of subspace iteration."""
    sample = matrix[:: len(matrix) // _AXIS_ROWS + 1]
    axes = np.random.default_rng(0).standard_normal((matrix.shape[1], min(_WIDTH, matrix.shape[1])), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(sample.T @ (sample @ axes) / len(sample) + np.float32(1e-3) * axes)[0]
    return axes
