"""The tree: the engine for few columns. `kernels/tree.py` describes its layout."""

from collections.abc import Callable, Iterable

import numpy as np

from nearkin.kernels.norms import ROUNDING_PER_LENGTH, key_error
from nearkin.kernels.tree import FAN, LEAF, STACK, Nodes, arrange, searcher
from nearkin.search.engine import Answers, Engine, aligned, as_mask, merged
from nearkin.search.screening import Batch, Effort, Screening
from nearkin.search.stock import Stock
from nearkin.threads import run, slices, thread_count

_ROWS_PER_TASK = 1 << 15
_LEAVES_PER_TASK = 1 << 14
_QUERIES_PER_SPLIT = 2
_CACHED_BYTES = 1 << 18
_NO_HOMES = np.zeros(0, np.int32)


class Tree(Screening):
    rounding, most_queries, least_queries = ROUNDING_PER_LENGTH, 4096, 128
    queries_per_pilot = 400

    def __init__(self, stock: Stock, fallback: Callable[[int], Engine], queries: float) -> None:
        """It is split only as finely as this many queries repay: a split halves the work of those that meet it."""
        super().__init__(stock, fallback)
        self.width = stock.geometry.columns
        self.error = key_error(stock.geometry.norm, self.width)
        self.most_queries = max(64, 4096 >> max(0, self.width - 6))
        self._leaves = -(-len(stock) // LEAF)
        self._finest = max(1, int(self._leaves * _QUERIES_PER_SPLIT / queries))
        self.is_complete = self._finest == 1
        self._search = searcher(stock.geometry.norm)
        self._nodes = self._grow(*self._embed())

    def _embed(self) -> tuple[np.ndarray, np.ndarray]:
        stock, places = self.stock, self._leaves * LEAF
        # An odd number of cache lines per column keeps the columns from evicting each other.
        points, rows = aligned((self.width, places + 16), np.float32), np.full(places, -1, np.int32)

        def embed_block(block: slice) -> np.ndarray:
            own = stock.rows(np.arange(block.start, block.stop))
            vectors, lengths = stock.embedding.embed(stock.data, own)
            points[:, block], rows[block] = vectors.T, np.where(lengths < np.inf, own, -1)
            return own[lengths == np.inf]

        self.strays = np.concatenate(
            run(embed_block, slices(len(stock), _ROWS_PER_TASK), stock.threads), dtype=np.int32
        )
        points[:, len(stock) :] = points[:, len(stock) - 1, None]
        return points, rows

    def _grow(self, points: np.ndarray, rows: np.ndarray) -> Nodes:
        sizes = [-(-self._leaves // FAN)]
        while sizes[0] > 1:
            sizes.insert(0, -(-sizes[0] // FAN))
        edges = np.cumsum([0, *sizes])
        boxes = aligned((edges[-1], self.width, 2, FAN), np.float32)
        boxes[:] = np.nan
        children = np.concatenate([edge + FAN * np.arange(size) for edge, size in zip(edges[1:], sizes, strict=True)])
        nodes, levels = Nodes(points, rows, boxes, children), np.split(boxes, edges[1:-1])
        self._arrange(nodes, levels[-1])
        for level, below in zip(levels[-2::-1], levels[:0:-1], strict=True):
            parents, lanes = np.divmod(np.arange(len(below)), FAN)
            level[parents, :, 0, lanes] = np.fmin.reduce(below[:, :, 0], axis=2)
            level[parents, :, 1, lanes] = np.fmax.reduce(below[:, :, 1], axis=2)
        return nodes

    def _arrange(self, nodes: Nodes, leaf_boxes: np.ndarray) -> None:
        strayed = np.empty(len(nodes.rows), np.uint32)
        largest = max(256, min(_LEAVES_PER_TASK, self._leaves // (3 * thread_count(self.stock.threads))))

        def split(span: tuple[int, int]) -> list[tuple[int, int]]:
            whole = span[1] - span[0] <= largest
            middle = arrange(nodes, *span, whole, self._finest, strayed, np.empty(STACK, np.int64), leaf_boxes)
            return [] if whole else [(span[0], middle), (middle, span[1])]

        spans = [(0, self._leaves)]
        while spans:
            spans = [half for halves in run(split, spans, self.stock.threads) for half in halves]

    def visiting_order(self, queries: np.ndarray) -> np.ndarray:
        """Neighbouring queries go together, so that they find the same leaves in the cache."""
        if self._nodes.points.nbytes < _CACHED_BYTES or len(queries) < max(512, self._leaves // 64):
            return super().visiting_order(queries)
        homes = np.empty(len(queries), np.int32)
        unused = self.prepare(queries[:0].astype(float), 1, np.zeros(0), as_mask(None), Effort(0))

        def locate(block: slice) -> None:
            vectors, _ = self.stock.embedding.embed(
                queries[block].astype(float, order="C"), np.arange(len(homes[block]))
            )
            self._run(unused._replace(vectors=vectors), homes[block])

        run(locate, slices(len(queries), _ROWS_PER_TASK // 2), self.stock.threads)
        homes >>= max(0, self._leaves.bit_length() - 16)
        return np.argsort(homes.astype(np.uint16), kind="stable")  # a radix sort, at this width

    def visits_per_query(self, queries: np.ndarray, k: int) -> float:
        """How many nodes and leaves a search for these queries looks at, on average."""
        radii = np.full(len(queries), np.inf)
        batch = self.prepare(queries.astype(float, order="C"), k, radii, as_mask(None), Effort(4 * k + 512))
        return self._run(batch, _NO_HOMES) / len(queries)

    def fill(self, batch: Batch) -> None:
        self._run(batch, _NO_HOMES)

    def _run(self, batch: Batch, homes: np.ndarray) -> int:
        scratch = np.empty(LEAF, np.float32), np.empty(STACK, np.int64), np.empty(STACK, np.float32)
        return self._search(self._nodes, batch.vectors.astype(np.float32), batch.allowed, batch.lists, homes, *scratch)


class LentTrees:
    """Serves one search, with a tree over each part of the rows in turn, so that only one is in memory at a time."""

    def __init__(self, first: Tree, others: Iterable[Tree]) -> None:
        self._first, self._others = [first], others

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        best = self._first.pop().nearest(queries, k, radii, allowed)
        for tree in self._others:
            radii = np.minimum(radii, best.distances[:, -1])
            merged([best, tree.nearest(queries, k, radii, allowed)])
            del tree  # before the next grows
        return best
