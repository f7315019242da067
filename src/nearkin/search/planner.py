"""Chooses the engine. All give the same answers, so the choice is by speed alone.

Nothing is built in advance. The planner counts the queries that it has been asked, and builds an engine once that
many would have paid for it. Costs are rough counts of CPU cycles.
"""

import threading
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

from nearkin.errors import InputError, UnavailableError
from nearkin.search.approximate import Approximate
from nearkin.search.clusters import Clusters
from nearkin.search.engine import Answers, Engine
from nearkin.search.foreign import ForeignEngine
from nearkin.search.geometry import sample_rows
from nearkin.search.inputs import is_sparse, stored_dtype
from nearkin.search.metrics import Foreign, Metric, Precomputed
from nearkin.search.plain import Plain
from nearkin.search.screening import Stock
from nearkin.search.settings import Settings
from nearkin.search.streaming import Streamed
from nearkin.search.tree import Tree
from nearkin.search.twins import Twins, typical_copies
from nearkin.search.workshop import Workshop

_CELLS_PER_DISK_BLOCK = 1 << 24
_EUCLIDEAN_AT_HEART = ("euclidean", "sqeuclidean", "cosine", "correlation", "mahalanobis", "haversine")
_SETUP_COST = 2e6  # of building any engine
_CALL_COST = 2e5  # of one search by a built engine
_COST_PER_COLUMN = {"minkowski": 50, "haversine": 40, "cosine": 1.0, "correlation": 1.6, "nan_euclidean": 0.8}
_MOST_ROWS = 2**31 - 64  # the screens number their rows in 32 bits


def engine_for(data: Any, metric: Metric, settings: Settings, on_disk: bool = False) -> Engine:
    if settings.on_torch:
        _check_torch_serves(data, metric, settings.device)
    if is_sparse(data):
        from nearkin.search.sparse import SparseEngine

        return SparseEngine(data, metric, settings.threads)
    if on_disk and not isinstance(metric, Precomputed):  # whose stored rows a search never reads
        dtype = stored_dtype(data, metric.formula == "hamming")
        rows = _CELLS_PER_DISK_BLOCK // (data.shape[1] + 16)
        exact = replace(settings, recall=None)
        return Streamed(
            len(data), rows, lambda block, _: engine_for(np.array(data[block], dtype, order="C"), metric, exact)
        )
    if isinstance(metric, Foreign):
        return ForeignEngine(data, metric, settings.threads)
    return Planner(data, metric, settings)


def _check_torch_serves(data: Any, metric: Metric, device: str) -> None:
    if is_sparse(data) or metric.formula not in _EUCLIDEAN_AT_HEART:
        what = "sparse data" if is_sparse(data) else "this metric"
        raise InputError(
            f"The GPU engine does not support {what}. It takes dense data under the metrics "
            f'{", ".join(_EUCLIDEAN_AT_HEART)} and seuclidean. Use one of those, or device="cpu".'
        )
    if find_spec("torch") is None:
        raise UnavailableError("The GPU engine needs PyTorch. Install nearkin with its gpu extra: nearkin[gpu].")
    from nearkin.search.torch_engine import checked_device

    checked_device(device)


class Planner:
    def __init__(self, data: np.ndarray, metric: Metric, settings: Settings, members: np.ndarray | None = None) -> None:
        self._data, self._metric, self._settings, self._members = data, metric, settings, members
        self._rows, self._columns = len(data if members is None else members), data.shape[1]
        self._wanted = "torch" if settings.on_torch else settings.engine
        self._plain = Plain(data, metric, settings.threads, members)
        self._engine: Engine = self._plain
        per_column = self._columns if metric.formula == "mahalanobis" else _COST_PER_COLUMN.get(metric.formula, 0.5)
        self._plain_cost = self._rows * (self._columns * per_column + 20)
        break_even = (_SETUP_COST + self._rows * (4 * self._columns + 60)) / self._plain_cost
        self._asked, self._review_at = 0, break_even if self._wanted == "auto" else 0
        self._tree_lost = False
        self._deciding = threading.Lock()

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        self._asked += len(queries)
        if self._wanted == "auto" and (len(queries) * self._plain_cost < _CALL_COST or self._takes_most(k, radii)):
            return self._plain.nearest(queries, k, radii, allowed)
        if self._asked >= self._review_at:
            with self._deciding:
                if self._asked >= self._review_at:
                    self._engine = self._choose(queries, k)
                    self._review_at = 4 * self._asked if self._wanted == "auto" else np.inf
        return self._engine.nearest(queries, k, radii, allowed)

    def _takes_most(self, k: int, radii: np.ndarray) -> bool:
        """Whether the answer holds so many of the rows that a screen would save nothing."""
        return 3 * k > 2 * self._rows and radii[0] == np.inf

    @cached_property
    def _workshop(self) -> Workshop | None:
        geometry = self._metric.geometry(self._data) if len(self._data) < _MOST_ROWS else None
        if geometry is None:
            return None
        return Workshop(Stock(self._data, self._metric, geometry, self._settings.threads, self._members))

    def _choose(self, queries: np.ndarray, k: int) -> Engine:
        if self._wanted == "plain" or isinstance(self._engine, Twins | Approximate) or not (shop := self._workshop):
            return self._engine
        if self._members is None and self._twins_pay(shop):
            return Twins(
                self._data, shop.stock.threads, lambda firsts: Planner(self._data, self._metric, self._settings, firsts)
            )
        if self._wanted != "auto":
            return self._as_wanted(shop)
        best = self._tree_if_best(shop, queries, k) or self._approximate_if_best(shop) or self._clusters_if_best(shop)
        return best or (shop.scan() if isinstance(self._engine, Plain | Tree) else self._engine)

    def _as_wanted(self, shop: Workshop) -> Engine:
        """The engine that was asked for, or the scan where that one cannot serve the metric."""
        if self._wanted == "torch":
            from nearkin.search.torch_engine import TorchEngine

            on_cpu = Planner(self._data, self._metric, Settings(shop.stock.threads), self._members)
            return TorchEngine(shop.stock, self._settings.device, lambda _: on_cpu)
        if self._wanted == "tree" and shop.can_grow_tree:
            return shop.tree()
        if self._wanted == "clusters" and shop.can_cluster:
            return shop.clusters(int(self._rows**0.5 / 2) + 1)
        return shop.scan()

    def _twins_pay(self, shop: Workshop) -> bool:
        copies = typical_copies(self._data)
        cheap_without = self._wanted == "auto" and shop.tree_fits and self._asked * copies < self._rows
        return copies > 8 and not cheap_without

    def _tree_if_best(self, shop: Workshop, queries: np.ndarray, k: int) -> Engine | None:
        if not shop.tree_fits or self._tree_lost:
            return None
        if isinstance(self._engine, Tree) and self._engine.is_complete:
            return self._engine
        tree = shop.tree(self._asked)
        if shop.columns > 6 and self._asked > 64:
            visits = tree.visits_per_query(queries[sample_rows(len(queries), 8)], k)
            self._tree_lost = (
                self._asked * (visits * (40 + 5 * shop.columns) - shop.scan_cost - 400 * k) > 250 * self._rows
            )
        return None if self._tree_lost else tree

    def _approximate_if_best(self, shop: Workshop) -> Engine | None:
        recall, count = self._settings.recall, int(min(self._rows / 160, self._rows**0.5))
        if recall is None or recall == 1 or not shop.can_cluster or count < 64 or self._asked < 4 * count + 3000:
            return None
        return Approximate(shop.clusters(count, rounds=6), recall)

    def _clusters_if_best(self, shop: Workshop) -> Engine | None:
        """Groups pay when near rows are far nearer than typical ones, and the queries outnumber the groups."""
        count = int(min(self._rows / 512, self._rows**0.5, self._asked / 12))
        built = self._engine.count if isinstance(self._engine, Clusters) else 0
        # What scanning one row for all these queries costs, over what finding its group does.
        stake = self._asked * shop.scan_cost / self._rows / (3000 + 10 * shop.columns)
        if not shop.can_cluster or count < max(4, 2 * built) or stake < 0.4:
            return None
        too_tight_to_screen = shop.contrast < 0.08
        prunes = shop.contrast < 0.42 and stake > 2.5 and shop.scan_cost > 30_000
        return shop.clusters(count) if too_tight_to_screen or prunes else None
