"""Samples of rows that are the same on every run."""

import numpy as np

SAMPLE_ROWS = 63


def sample_of(data: np.ndarray, count: int = SAMPLE_ROWS) -> np.ndarray:
    return data[sample_rows(len(data), count)]


def sample_rows(total: int, count: int) -> np.ndarray:
    """Ascending positions, one from each of `count` equal runs, at no fixed place in them that data could repeat."""
    if count >= total:
        return np.arange(total)
    runs = np.arange(count)
    edges = np.arange(count + 1) * total // count
    return edges[:-1] + (runs * runs * 0.6180339887498949 % 1 * np.diff(edges)).astype(np.int64)
