"""One learned map from features to coordinates."""

from dataclasses import dataclass

import numpy as np

from nearkin.kernels.learning import map_rows


@dataclass(frozen=True)
class Member:
    """`features @ first + bias` gives the coordinates and, after them, hidden units, whose positive parts add to the
    coordinates through `second`. All are float32 and C-contiguous.
    """

    first: np.ndarray
    bias: np.ndarray
    second: np.ndarray

    @property
    def width(self) -> int:
        return self.second.shape[1]

    def embed(self, features: np.ndarray, out: np.ndarray) -> None:
        map_rows(features, self.first, self.bias, self.second, np.empty_like(self.bias), out)

    def contributions(self, left: np.ndarray, right: np.ndarray, owned: list[np.ndarray]) -> np.ndarray:
        """Each pair's distance, shared among the columns by the squared length of the step that each one causes.

        The steps add up to the whole difference, because a hidden unit passes on every column's change at the mean
        slope that it has between the two rows. `owned` lists each column's features.
        """
        before, after = (rows @ self.first[:, self.width :] + self.bias[self.width :] for rows in (left, right))
        rise = np.maximum(after, 0) - np.maximum(before, 0)
        slopes = np.divide(rise, after - before, out=(after > 0).astype(np.float32), where=after != before)
        changes = right - left
        squares, whole = np.zeros((len(left), len(owned))), np.zeros((len(left), self.width))
        for column, features in enumerate(owned):
            sums = changes[:, features] @ self.first[features]
            step = sums[:, : self.width] + (sums[:, self.width :] * slopes) @ self.second
            squares[:, column] = np.square(step, dtype=np.float64).sum(axis=1)
            whole += step
        totals = squares.sum(axis=1)
        return squares * (np.linalg.norm(whole, axis=1) / np.where(totals > 0, totals, 1))[:, None]
