"""Decides when an engine is worth building, and which.

Nothing is built in advance. The chooser adds up what the direct engine would have spent on the searches so far, and
builds another engine once that one would have been cheaper, building included. Costs are rough counts of CPU cycles.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from nearkin.forks import lock_of
from nearkin.kernels import instructions
from nearkin.search.approximate import Approximate
from nearkin.search.axes import FEW_AXES, Axes, best_axes, fitting_cost, likely_axes
from nearkin.search.clusters import Clusters
from nearkin.search.direct import Direct
from nearkin.search.engine import Engine
from nearkin.search.pacing import SHARED_CACHE_BYTES, measuring_cost
from nearkin.search.projection import Projection
from nearkin.search.sampling import sample_of
from nearkin.search.scan import Scan
from nearkin.search.settings import Settings
from nearkin.search.tree import LentTrees, Tree
from nearkin.search.twins import Twins, typical_copies
from nearkin.search.workshop import Workshop
from nearkin.threads import thread_count

CALL_COST = 3e5  # of one search by a built engine
_SETUP_COST = 2.5e6  # of building any engine
_TOO_EVEN_TO_SKIP = 0.42  # a survey's contrast, at which a query visits most leaves or groups


def _visit_cost(columns: int) -> float:
    """Of one node or leaf of a tree."""
    return 40 + 5 * columns


def _is_blurred(passing: float, k: int) -> bool:
    return passing > 3 * k + 8


class Chooser:
    def __init__(self, direct: Direct, settings: Settings, planner_over: Callable[..., Engine]) -> None:
        """`planner_over` takes settings, members and perhaps a geometry."""
        self._direct, self._stock, self._settings, self._planner_over = direct, direct.stock, settings, planner_over
        self._rows, self._wanted = len(direct.stock), "torch" if settings.on_torch else settings.engine
        self._engine: Engine = direct
        self._asked, self._calls, self._spent = 0, 0, 0.0
        self._review_at = _SETUP_COST if self._wanted == "auto" else 0
        self._tree_lost = False
        self._queries = self._stock.data[:0]  # a few of the latest
        self._pair_cost = measuring_cost(self._stock.data.shape[1], self._stock.metric.cost, instructions.chosen())

    def engine_for(self, queries: np.ndarray, k: int, radii: np.ndarray, direct_cost: float) -> Engine:
        if self._stock.geometry is None or self._wanted == "direct":
            return self._direct
        before = self._asked, self._calls, self._spent
        self._asked, self._calls, self._spent = self._asked + len(queries), self._calls + 1, self._spent + direct_cost
        # Nobody waits for a build: the present engine gives the same answers.
        if self._spent >= self._review_at and (deciding := lock_of(self)).acquire(blocking=False):
            try:
                if self._spent >= self._review_at:
                    engine = self._choose(queries, k if radii[0] == np.inf else min(k, 16))
                    if isinstance(engine, LentTrees):
                        self._asked, self._calls, self._spent = before  # it serves only this search, which pays for it
                        return engine
                    self._engine, self._review_at = engine, 3 * self._spent if self._wanted == "auto" else np.inf
            finally:
                deciding.release()
        return self._direct if self._takes_many(k) and not isinstance(self._engine, Twins) else self._engine

    @cached_property
    def _shop(self) -> Workshop:
        return Workshop(self._direct, self._queries)

    def _takes_many(self, k: int) -> bool:
        """Then the time goes into measuring the answers, and no screen saves much."""
        return k > max(64, self._rows // 16) and self._wanted == "auto"

    def _choose(self, queries: np.ndarray, k: int) -> Engine:
        stock = self._stock
        if isinstance(self._engine, Twins | Approximate):
            return self._engine
        if stock.members is None and (copies := self._copies_worth_linking()):
            return Twins(stock.data, copies, stock.threads, partial(self._planner_over, self._settings))
        if self._takes_many(k):
            return self._engine
        self._queries = sample_of(queries, 16)
        if self._wanted != "auto":
            return self._as_wanted(k)
        present = self._engine
        if isinstance(present, Projection) and present.serves_most and not _is_blurred(present.axes.passing, k):
            return present if present.axes.count <= FEW_AXES else self._approximate_if_best() or present
        engine = self._tree_if_best(queries, k) or self._approximate_if_best() or self._projection_if_best(k)
        return engine or self._best_scan(k)

    def _as_wanted(self, k: int) -> Engine:
        """The engine that was asked for, or the scan where that one cannot serve these rows."""
        shop = self._shop
        if self._wanted == "torch":
            from nearkin.search.torch_engine import TorchEngine

            on_cpu = self._planner_over(Settings(self._stock.threads), self._stock.members)
            return TorchEngine(self._stock, self._settings.device, lambda _: on_cpu)
        if self._wanted == "tree" and shop.can_grow_tree:
            return shop.tree()
        if self._wanted == "clusters" and shop.can_cluster:
            return shop.clusters(int(self._rows**0.5 / 2) + 1)
        if self._wanted == "projection" and shop.most_axes:
            cost = partial(self._axes_cost, k)
            return self._projection(best_axes(self._stock, self._queries, k, shop.most_axes, cost), k)
        return shop.scan()

    def _copies_worth_linking(self) -> float:
        """A typical row's copies, or 0 where searching each set of them once would not pay."""
        data = self._stock.data
        # One thread links the rows, while all of them search.
        linking = self._rows * (40 + 0.25 * data[0].nbytes) * min(thread_count(self._stock.threads), 4)
        measuring = self._asked * self._pair_cost
        linking = linking if self._wanted == "auto" else 0
        if self._spent + measuring * self._rows / 16 < linking:
            return 0
        copies = typical_copies(data)
        linking *= 4 if copies < 16 else 1  # most rows may then be distinct, and their table too large for the cache
        return copies if copies > 4 and self._spent + measuring * copies > linking else 0

    @property
    def _overhead(self) -> float:
        """What any built engine spends on setting up, and on each call."""
        return _SETUP_COST + self._calls * CALL_COST

    def _fixed_cost(self, k: int) -> float:
        """The overhead, and each query's shortlist in a tree."""
        return self._overhead + self._asked * (700 + k * (1.2 * self._pair_cost + 80))

    def _scan_cost(self, k: int) -> float:
        coding, scanning = self._rows * (220 + 6 * self._shop.columns), self._asked * self._shop.scan_cost
        return self._overhead + self._listing_cost(1.25 * k + 50) + coding + scanning

    def _listing_cost(self, listed: float) -> float:
        """Where the rounding lets so many rows through for each query, which then come from memory."""
        return self._asked * listed * (max(self._pair_cost, 0.07 * self._stock.data[0].nbytes) + 110)

    def _tree_cost(self, columns: int, k: float, trees: float = 1) -> float:
        """Of growing them and of the visits, if the rows fill their columns only in part."""
        rows, asked = self._rows / trees, self._asked
        splits = math.log2(min(rows / 32, asked / 2) + 1)
        # For few queries, each run of leaves stays unsplit, and a query that meets one reads it all from memory.
        visits = 6 + k / 8 + 1.3**columns * (1 + rows / asked / 4)
        return trees * (rows * (30 + 6 * columns + splits * (5 + columns)) + asked * visits * _visit_cost(columns))

    def _tree_if_best(self, queries: np.ndarray, k: int) -> Engine | None:
        shop, asked = self._shop, self._asked
        can_lend = len(queries) > 0.8 * asked and shop.trees < (np.inf if self._settings.recall is None else 2)
        if self._tree_lost or not (shop.can_keep_tree or can_lend):
            return None
        if isinstance(self._engine, Tree) and self._engine.is_complete:
            return self._engine
        trees = int(shop.trees)
        budget = min(self._spent, self._scan_cost(k)) - self._fixed_cost(k)
        if self._tree_cost(shop.columns, k, trees) > budget:
            return self._engine if isinstance(self._engine, Tree) else None
        if shop.columns >= 10 and shop.can_cluster and shop.survey.contrast >= _TOO_EVEN_TO_SKIP:
            return None
        tree = shop.tree(asked, 0, trees)
        if shop.columns > 6 and asked > 64:
            visits = trees * tree.visits_per_query(sample_of(queries, 8), k)
            waiting = 1.3 if 4 * shop.columns * len(tree.stock) < SHARED_CACHE_BYTES else 2.6  # for each leaf to load
            self._tree_lost = asked * visits * _visit_cost(shop.columns) * waiting > budget
        if self._tree_lost or shop.can_keep_tree:
            return None if self._tree_lost else tree
        return LentTrees(tree, (shop.tree(asked, part, trees) for part in range(1, trees)))

    def _approximate_if_best(self) -> Engine | None:
        recall, count = self._settings.recall, int(min(self._rows / self._shop.least_group, self._rows**0.5))
        if recall is None or recall == 1 or not self._shop.can_cluster or count < 64 or self._asked < 4 * count + 3000:
            return None
        return Approximate(self._shop.clusters(count, rounds=6), recall)

    def _axes_cost(self, k: int, count: int, passing: float) -> float:
        projecting = (self._rows + self._asked) * (60 + self._shop.columns * (2 + (count + -count % 4) / 7))
        screening = self._asked * self._rows * (0.4 + min(count / 16, 0.3 + count / 24))
        if count <= FEW_AXES and not _is_blurred(passing, k):  # rows fill their axes, which triples a tree's visits
            screening = min(screening, self._tree_cost(count, k, 1) * 3)
        return self._overhead + projecting + screening + self._listing_cost(passing)

    def _projection_if_best(self, k: int) -> Engine | None:
        shop, others, cost = self._shop, min(self._spent, self._scan_cost(k)), partial(self._axes_cost, k)
        if shop.most_axes < 4:
            return None
        threads = min(thread_count(self._stock.threads), 4)  # one finds the axes, while all of them search
        if threads * fitting_cost(shop.columns, FEW_AXES) + cost(4, k) > 0.75 * others:
            return None
        axes = likely_axes(self._stock, self._queries, k, shop.most_axes, others / 12 / threads, cost)
        if axes is None or cost(axes.count, axes.passing) > 0.8 * others:
            return None
        present = self._engine
        is_as_good = isinstance(present, Projection) and present.serves_most and 1.5 * present.axes.count > axes.count
        return present if is_as_good else self._projection(axes, k)

    def _projection(self, axes: Axes, k: int) -> Engine:
        """Where measuring is most of the work, the direct engine is best: it learns from each row, and reuses it."""
        measures_most = _is_blurred(axes.passing, k) or k * self._stock.data[0].nbytes > 64 * self._rows
        settings = Settings(self._stock.threads, engine="direct" if measures_most else "auto")
        return Projection(self._stock, axes, partial(self._planner_over, settings, None), self._direct)

    def _best_scan(self, k: int) -> Engine:
        """The direct engine, the scan or the scan over groups, of which there are fewer than queries."""
        shop, asked, present = self._shop, self._asked, self._engine
        count = int(min(self._rows / 512, self._rows**0.5, asked / 12))
        if isinstance(present, Clusters) and count < 2 * present.count:
            return present
        scanning, direct = asked * shop.scan_cost, 1.1 * self._spent + asked * k * 0.03 * self._stock.data[0].nbytes
        scan, grouped = self._scan_cost(k), np.inf
        if shop.can_cluster and count >= 4:
            grouping = _SETUP_COST + self._rows * (1100 + 30 * shop.columns + 2 * count)
            grouped = self._overhead + self._listing_cost(1.7 * k + 130) + grouping + scanning / count
        if shop.can_cluster and min(scan, grouped - 1.6 * scanning) < direct:
            contrast, blurred = shop.survey
            if self._stock.geometry.norm == "squares" and self._stock.data.itemsize > 1:
                # 16 bits cannot see into tight clusters, and 32 take longer.
                direct += 1.6 * scanning * shop.columns / (shop.columns + 20) / (1 + (contrast / 0.04) ** 2)
            scan += min(direct, self._listing_cost(blurred * self._rows))
            grouped += scanning * (2.6 * contrast if contrast < _TOO_EVEN_TO_SKIP else np.inf)
            if grouped < min(scan, direct):
                return shop.clusters(count)
        return present if isinstance(present, Scan) else shop.scan() if scan < direct else self._direct
