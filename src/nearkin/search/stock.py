"""The rows that an engine searches, with what it needs to know about them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.search.catalogue import make_metric
from nearkin.search.embedding import Embedding
from nearkin.search.metrics import Metric


@dataclass
class Stock:
    data: np.ndarray
    metric: Metric
    geometry: Any  # None where the metric has no Geometry, and then only the direct engine serves
    threads: int | None
    members: np.ndarray | None = None  # ascending; None for all of the data

    @cached_property
    def embedding(self) -> Embedding:
        return Embedding(self.geometry, self.data)

    def embed(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.embedding.embed(self.data, self.rows(positions))

    def __len__(self) -> int:
        return len(self.data if self.members is None else self.members)

    def rows(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.members is None else self.members[positions].astype(np.int64)

    def among(self, allowed: np.ndarray) -> np.ndarray:
        """The members that a mask over the data allows."""
        return np.flatnonzero(allowed).astype(np.int32) if self.members is None else self.members[allowed[self.members]]


def plain_stock(points: np.ndarray, metric_name: str, threads: int | None) -> Stock:
    metric = make_metric(metric_name, points, None, None, None)
    return Stock(points, metric, metric.geometry, threads)
