"""Builds the CPU's screening engines over one stock of rows, each with a finer engine to fall back on."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from nearkin.kernels import instructions
from nearkin.kernels.codings import Dot, coding_for
from nearkin.kernels.norms import NORMS
from nearkin.search.axes import most_to_find
from nearkin.search.clusters import CLUSTERED_NORMS, Clusters
from nearkin.search.direct import Direct
from nearkin.search.engine import Engine
from nearkin.search.scan import Scan
from nearkin.search.survey import Survey, survey
from nearkin.search.tree import Tree

_WIDEST_TREE = 64  # columns, past which it never pays
_SEARCH_BYTES = 48 << 20  # that one search may take for a tree, and give back


class Workshop:
    def __init__(self, direct: Direct, queries: np.ndarray) -> None:
        """`queries` are a few of the first."""
        self._direct, self._queries, stock = direct, queries, direct.stock
        self.stock, self.columns, norm = stock, stock.geometry.columns, stock.geometry.norm
        self._coding = coding = coding_for(norm, instructions.chosen()) if self.columns <= Dot.MOST_COLUMNS else None
        self._for_tree: Clusters | None = None
        self.can_grow_tree = norm in NORMS
        self.can_cluster = norm in CLUSTERED_NORMS and coding is not None
        # An index may take 1.3 times its data as floats, and 32 bytes a row. A tree adds points, boxes and numbers.
        allowance = (1.3 * max(4, stock.data.itemsize) - stock.data.itemsize) * stock.data.shape[1] + 32
        allowance -= 4 * self.columns if stock.geometry.shadow else 0
        self.most_axes = 0
        if norm == "squares" and not stock.geometry.prepare and stock.members is None:
            # An axis takes a float32 and a scan's byte a row, and two copies of its direction. A scan adds 18 a row.
            fitting = (allowance - 18) / (5 + 16 * self.columns / len(stock))
            self.most_axes = int(min(fitting, (self.columns + 1) / 2, len(stock), most_to_find(self.columns)))
        tree_bytes = 4.3 * self.columns + 4 if self.can_grow_tree and self.columns <= _WIDEST_TREE else np.inf  # a row
        self.can_keep_tree = tree_bytes <= allowance
        self.trees = 1 if self.can_keep_tree else np.ceil(tree_bytes * len(stock) / _SEARCH_BYTES)  # for all the rows
        self.least_group = 120 + 2.5 * (coding.block_rows if coding else 0)  # each adds a centre, and half a block
        self.scan_cost = np.inf  # in cycles, per query
        if coding:
            self.scan_cost = (
                len(stock) * (self.columns / coding.columns_per_word * coding.cost + 5) * 0.7 / coding.lanes
            )

    @cached_property
    def survey(self) -> Survey:
        return survey(self.stock, self._queries)

    def tree(self, queries: float = np.inf, part: int = 0, parts: int = 1) -> Tree:
        """Parts are dealt like cards, so that each is a fair sample."""
        if parts == 1:
            return Tree(self.stock, self._instead_of_tree, queries)
        members = self.stock.rows(np.arange(part, len(self.stock), parts)).astype(np.int32)
        return Workshop(Direct(replace(self.stock, members=members)), self._queries).tree(queries)

    def scan(self) -> Engine:
        return Scan(self.stock, self._coding, lambda _: self._direct) if self._coding else self._direct

    def clusters(self, count: int, rounds: int = 1) -> Clusters:
        assert self._coding
        precision = np.float32 if self.survey.contrast > 1e-4 else np.float64  # the narrower is quicker to search
        return Clusters(self.stock, self._coding, lambda _: self._direct, count, rounds, precision)

    def _instead_of_tree(self, queries: int) -> Engine:
        """The tree fails on clusters too tight for float32. Groups are coded in float64, about their own centres."""
        if queries < 64 or not self.can_cluster:
            return self._direct
        count = min(queries // 8, len(self.stock) // 512 + 1, 1024)
        if self._for_tree is None or count > 2 * self._for_tree.count:
            self._for_tree = self.clusters(count)
        return self._for_tree
