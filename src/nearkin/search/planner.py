"""Chooses the engine. All give the same answers, so the choice is by speed alone.

Nothing is built in advance. The planner counts the queries that it has been asked, and builds an engine once that
many would have paid for it. Costs are rough counts of CPU cycles.
"""

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from numbers import Real
from typing import Any

import numpy as np

from nearkin.errors import InputError, UnavailableError
from nearkin.kernels import instructions
from nearkin.kernels.codings import Coding, Dot, codings_for
from nearkin.kernels.norms import NORMS
from nearkin.search import clusters
from nearkin.search.approximate import Approximate
from nearkin.search.engine import Answers, Engine
from nearkin.search.foreign import ForeignEngine
from nearkin.search.geometry import sample_rows
from nearkin.search.inputs import is_sparse, stored_dtype
from nearkin.search.metrics import Euclidean, Foreign, Metric, Precomputed
from nearkin.search.plain import Plain
from nearkin.search.scan import Scan
from nearkin.search.screening import Stock
from nearkin.search.streaming import Streamed
from nearkin.search.tree import Tree
from nearkin.search.twins import Twins, has_many_twins
from nearkin.threads import thread_count

ENGINES = ("auto", "plain", "tree", "scan", "clusters", "torch")
_CELLS_PER_DISK_BLOCK = 1 << 24
_CELLS_PER_FLOAT_BLOCK = 1 << 22
_EUCLIDEAN_AT_HEART = ("euclidean", "sqeuclidean", "cosine", "correlation", "mahalanobis", "haversine")
_SETUP_COST = 1.5e6
_CALL_COST = 1.5e5
_COSTLY_FORMULAS = {"minkowski": 50, "haversine": 40, "cosine": 1.0, "correlation": 1.6, "nan_euclidean": 0.8}


@dataclass(frozen=True)
class Settings:
    threads: int | None = None
    recall: float | None = None
    engine: str = "auto"
    device: str = "cpu"

    def __post_init__(self) -> None:
        thread_count(self.threads)
        if self.engine not in ENGINES:
            raise InputError(f"There is no engine {self.engine!r}. Choose from {', '.join(ENGINES)}.")
        if self.recall is not None and not (isinstance(self.recall, Real) and 0 < self.recall <= 1):
            raise InputError(f"recall must be above 0 and at most 1, not {self.recall!r}.")
        if str(self.device).partition(":")[0] not in ("cpu", "cuda"):
            raise InputError(f'device must be "cpu", "cuda" or "cuda:N", not {self.device!r}.')
        if str(self.device) != "cpu" and self.engine not in ("auto", "torch"):
            raise InputError(f"The {self.engine} engine runs on the CPU only. Leave out `engine` or `device`.")

    @property
    def on_torch(self) -> bool:
        return self.engine == "torch" or str(self.device) != "cpu"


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
            len(data), rows, lambda block: engine_for(np.array(data[block], dtype, order="C"), metric, exact)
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
        self._rows = len(data if members is None else members)
        self._plain = Plain(data, metric, settings.threads, members)
        self._asked, self._review_at = 0, 0
        self._engine: Engine = self._plain
        self._deciding = threading.RLock()

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        self._asked += len(queries)
        if self._asked >= self._review_at:
            with self._deciding:
                if self._asked >= self._review_at:
                    try:
                        self._engine = self._choose(queries, k)
                    except BaseException:  # after Ctrl-C, the index must not stay on the slow engine for good
                        self._review_at = 0
                        raise
        if self._settings.engine == "auto" and len(queries) * self._plain_cost < _CALL_COST:
            return self._plain.nearest(queries, k, radii, allowed)
        return self._engine.nearest(queries, k, radii, allowed)

    @cached_property
    def _plain_cost(self) -> float:
        """Per query."""
        columns = self._data.shape[1]
        per_column = (
            columns if self._metric.formula == "mahalanobis" else _COSTLY_FORMULAS.get(self._metric.formula, 0.5)
        )
        return self._rows * (columns * per_column + 12)

    @cached_property
    def _stock(self) -> Stock | None:
        geometry = self._metric.geometry(self._data) if len(self._data) < 2**31 - 64 else None
        return geometry and Stock(self._data, self._metric, geometry, self._settings.threads, self._members)

    def _choose(self, queries: np.ndarray, k: int) -> Engine:
        """Also says when to choose again."""
        wanted, asked = "torch" if self._settings.on_torch else self._settings.engine, self._asked
        break_even = (_SETUP_COST + self._rows * (4 * self._data.shape[1] + 60)) / self._plain_cost
        if wanted == "auto" and asked < break_even:
            self._review_at = break_even
            return self._plain
        self._review_at = np.inf
        if wanted == "plain" or (stock := self._stock) is None:
            return self._plain
        if self._members is None and self._engine is self._plain and has_many_twins(self._data):
            return Twins(
                self._data, stock.threads, lambda firsts: Planner(self._data, self._metric, self._settings, firsts)
            )
        if wanted == "torch":
            from nearkin.search.torch_engine import TorchEngine

            on_cpu = Planner(self._data, self._metric, Settings(stock.threads), self._members)
            return TorchEngine(stock, self._settings.device, lambda _: on_cpu)
        if wanted == "tree" and stock.geometry.norm in NORMS:
            return Tree(stock, self._fallback(Planner._scan_instead))
        if wanted != "auto":
            return (
                self._clusters(int(self._rows**0.5 / 2) + 1, 1)
                if wanted == "clusters" and self._can_cluster
                else self._scan()
            )
        engine = (
            self._tree_if_best(stock, queries, k) or self._approximate_if_best(stock) or self._clusters_if_best(stock)
        )
        if not isinstance(engine, Tree | Approximate):
            self._review_at = 4 * asked
        return engine or (self._scan() if self._engine is self._plain else self._engine)

    def _codings(self, stock: Stock) -> tuple[Coding, ...]:
        codings = codings_for(stock.geometry.norm, instructions.chosen())
        return codings[-1:] if stock.geometry.columns > Dot.MOST_COLUMNS else codings

    @property
    def _can_cluster(self) -> bool:
        stock = self._stock
        return stock is not None and stock.geometry.norm in clusters.NORMS and self._codings(stock)[0].is_compact

    def _scan_cost(self, stock: Stock) -> float:
        coding = self._codings(stock)[0]
        return self._rows * (stock.geometry.columns / coding.columns_per_word * coding.cost + 4) * 0.55 / coding.lanes

    def _tree_if_best(self, stock: Stock, queries: np.ndarray, k: int) -> Engine | None:
        columns = stock.geometry.columns
        # Its float32 copy, row numbers and boxes must fit in the index's memory allowance.
        fits = 4.3 * columns + 4 <= 0.3 * max(4, self._data.itemsize) * self._data.shape[1] + 32
        pays = self._asked * self._scan_cost(stock) > self._rows * 12 * columns
        if stock.geometry.norm not in NORMS or not fits or not pays or self._tree_lost:
            return None
        tree = Tree(stock, self._fallback(Planner._scan_instead))
        if columns > 6:
            visits = tree.visits_per_query(queries[sample_rows(len(queries), 16)], k)
            self._tree_lost = visits * (40 + 5 * columns) > self._scan_cost(stock) + 400 * k
        return None if self._tree_lost else tree

    _tree_lost = False

    def _approximate_if_best(self, stock: Stock) -> Engine | None:
        count = int(min(self._rows / 160, 3 * self._rows**0.5, 16384))
        if self._settings.recall in (None, 1) or not self._can_cluster or count < 64 or self._asked < 4 * count + 500:
            return None
        grouped = self._clusters(count, 3)
        return Approximate(grouped, self._settings.recall, lambda _: grouped)

    def _clusters_if_best(self, stock: Stock) -> Engine | None:
        """Groups pay when near rows are far nearer than typical ones, and the queries outnumber the groups."""
        count = int(min(self._rows / 512, self._rows**0.5, self._asked / 12))
        budget = self._asked * self._scan_cost(stock) / self._rows  # per row; grouping one costs about 1,000 cycles
        built = self._engine.count if isinstance(self._engine, clusters.Clusters) else 0
        if not self._can_cluster or count < max(8, 2 * built) or budget < 1500 + 12 * stock.geometry.columns:
            return None
        return self._clusters(count, 1) if self._contrast < 0.42 else None

    @cached_property
    def _contrast(self) -> float:
        """In a sample, the distance to a near row over that to a typical one."""
        assert self._stock is not None
        sample, _ = self._stock.geometry.embed(self._data, self._stock.rows(sample_rows(self._rows, 1024)))
        distances = _euclidean(sample, self._settings.threads, "plain").nearest(
            sample[::64], 512, np.full(16, np.inf), None
        )[0]
        return float(np.median(distances[:, 3] / (distances[:, -1] + 1e-300)))

    def _clusters(self, count: int, rounds: int) -> clusters.Clusters:
        stock = self._stock
        assert stock is not None
        return clusters.Clusters(
            stock,
            self._codings(stock)[0],
            self._fallback(Planner._finer_scan),
            count,
            rounds,
            lambda centres: _euclidean(centres, stock.threads),
        )

    def _scan(self) -> Engine:
        stock = self._stock
        assert stock is not None
        coding = self._codings(stock)[0]
        return (
            Scan(stock, coding, self._fallback(Planner._finer_scan))
            if coding.is_compact
            else self._float_scan(stock, coding)
        )

    def _fallback(self, choose: Callable[["Planner", int], Engine]) -> Callable[[int], Engine]:
        """An engine must not keep its planner alive: the cycle would hold each block read from disk in memory."""
        return partial(choose, weakref.proxy(self))

    def _scan_instead(self, queries: int) -> Engine:
        if queries < 64:
            return self._plain
        return self._clusters(min(queries // 8, self._rows // 512 + 1, 1024), 1) if self._can_cluster else self._scan()

    def _finer_scan(self, queries: int) -> Engine:
        stock = self._stock
        assert stock is not None
        coding = self._codings(stock)[-1]
        return self._plain if coding.is_compact or queries < 8 else self._float_scan(stock, coding)

    def _float_scan(self, stock: Stock, coding: Coding) -> Engine:
        def scan_block(block: slice) -> Engine:
            members = None
            if stock.members is not None:
                members = stock.members[slice(*np.searchsorted(stock.members, [block.start, block.stop]))] - block.start
            part = replace(stock, data=stock.data[block], members=members)
            plain = Plain(part.data, part.metric, part.threads, members)
            return Scan(part, coding, lambda _: plain) if len(part) else plain

        streamed = Streamed(len(stock.data), _CELLS_PER_FLOAT_BLOCK // stock.geometry.columns, scan_block)
        for_few = self._plain if self._settings.engine == "auto" else streamed
        return _BySize(lambda queries: streamed if queries >= 6 else for_few)


class _BySize:
    def __init__(self, choose: Callable[[int], Engine]) -> None:
        self._choose = choose

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        return self._choose(len(queries)).nearest(queries, k, radii, allowed)


def _euclidean(vectors: np.ndarray, threads: int | None, engine: str = "scan") -> Engine:
    return Planner(vectors, Euclidean(vectors, None), Settings(threads, engine=engine))
