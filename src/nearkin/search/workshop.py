"""Builds the CPU's screening engines over one stock of rows, each with a finer engine to fall back on."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from nearkin.kernels import instructions
from nearkin.kernels.codings import Dot, codings_for
from nearkin.kernels.norms import NORMS
from nearkin.search.clusters import CLUSTERED_NORMS, Clusters
from nearkin.search.engine import Engine
from nearkin.search.geometry import Geometry, sample_rows
from nearkin.search.metrics import Euclidean
from nearkin.search.plain import Plain
from nearkin.search.scan import Scan
from nearkin.search.screening import Stock
from nearkin.search.streaming import Streamed
from nearkin.search.tree import Tree

_CELLS_PER_FLOAT_BLOCK = 1 << 22


class Workshop:
    def __init__(self, stock: Stock) -> None:
        self.stock, self.columns, norm = stock, stock.geometry.columns, stock.geometry.norm
        codings = codings_for(norm, instructions.chosen())
        self._finest = codings[-1]
        self._fastest = fastest = codings[0] if self.columns <= Dot.MOST_COLUMNS else self._finest
        self.can_grow_tree = norm in NORMS
        self.can_cluster = norm in CLUSTERED_NORMS and fastest.is_compact
        # An index may add 0.3 of its data's size, and 32 bytes a row. A tree adds float32 points, boxes and numbers.
        allowance = 0.3 * max(4, stock.data.itemsize) * stock.data.shape[1] + 32
        self.tree_fits = self.can_grow_tree and 4.3 * self.columns + 4 <= allowance
        words = self.columns / fastest.columns_per_word
        self.scan_cost = len(stock) * (words * fastest.cost + 5) * 0.8 / fastest.lanes  # in cycles, per query

    @cached_property
    def contrast(self) -> float:
        """In a sample, the distance to a near row over that to a typical one."""
        stock = self.stock
        sample, _ = stock.geometry.embed(stock.data, stock.rows(sample_rows(len(stock), 1024)))
        probes, plain = sample[::64], Plain(sample, Euclidean(sample, None), stock.threads)
        distances = plain.nearest(probes, 3 * len(sample) // 4, np.full(len(probes), np.inf), None).distances
        return float(np.median(distances[:, 3] / (distances[:, -1] + 1e-300)))

    def tree(self, queries: float = np.inf) -> Tree:
        return Tree(self.stock, self._instead_of_tree, queries)

    def scan(self) -> Engine:
        return Scan(self.stock, self._fastest, self._finer_scan) if self._fastest.is_compact else self._float_scan()

    def clusters(self, count: int, rounds: int = 1) -> Clusters:
        return Clusters(self.stock, self._fastest, self._finer_scan, count, rounds, self._scan_of_centres)

    def _scan_of_centres(self, centres: np.ndarray) -> Engine:
        metric, threads = Euclidean(centres, None), self.stock.threads
        if centres.size < 2048 and len(centres) < 48:
            return Plain(centres, metric, threads)
        return Workshop(Stock(centres, metric, Geometry(centres, "squares", 2, metric.weights[0]), threads)).scan()

    def _instead_of_tree(self, queries: int) -> Engine:
        """The tree fails on clusters too tight for float32. Groups are coded in float64, about their own centres."""
        if queries < 64:
            return _plain(self.stock)
        return self.clusters(min(queries // 8, len(self.stock) // 512 + 1, 1024)) if self.can_cluster else self.scan()

    def _finer_scan(self, queries: int) -> Engine:
        return _plain(self.stock) if self._finest.is_compact or queries < 8 else self._float_scan()

    def _float_scan(self) -> Engine:
        """Float codes are as large as the data, so they are made block by block, and not kept."""
        stock = self.stock

        def scan_block(block: slice, queries: int) -> Engine:
            members = stock.members
            if members is not None:
                members = members[slice(*np.searchsorted(members, [block.start, block.stop]))] - block.start
            part = replace(stock, data=stock.data[block], members=members)
            pays = len(part) and (queries >= 6 or stock.geometry.norm == "powers")
            return Scan(part, self._finest, lambda _: _plain(part)) if pays else _plain(part)

        return Streamed(len(stock.data), _CELLS_PER_FLOAT_BLOCK // self.columns, scan_block)


def _plain(stock: Stock) -> Plain:
    return Plain(stock.data, stock.metric, stock.threads, stock.members)
