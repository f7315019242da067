"""Places the categories that were added after a distance was learned, which it cannot tell apart by itself."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.reading import Column

_WIDTH = 8


class Newcomers(NamedTuple):
    """Each new label of one column moves its rows by `length`, in a direction of its own in a few extra coordinates."""

    column: int
    length: float
    labels: list[str]

    def offsets(self, columns: Sequence[Column]) -> np.ndarray:
        column, new = columns[self.column], set(self.labels)
        codes, cells = np.unique(column.values, return_inverse=True)
        offsets = np.zeros((len(codes), _WIDTH), np.float32)
        for at, code in enumerate(codes.tolist()):
            if code >= 0 and column.levels[code] in new:
                offsets[at] = self.length * _direction(f"{self.column} {column.levels[code]}")
        return offsets[cells]


def _direction(name: str) -> np.ndarray:
    digest = hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=_WIDTH).digest()
    direction = np.frombuffer(digest, np.int8) + 0.5
    return direction / np.linalg.norm(direction)
