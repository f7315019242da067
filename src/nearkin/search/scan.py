"""The screened scan: the engine for many columns.

Rows are coded in groups, each against an origin of its own. Here the groups are dealt like cards, so that each is a
fair sample and no order of storage can make the scan slow. `clusters.py` groups near rows instead.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nearkin.kernels.codings import PADDING, Coding
from nearkin.kernels.scan import CodedRows, Slots, row_coder, scanner
from nearkin.kernels.tiles import QUERY_TERMS, ROW_TERMS
from nearkin.search.direct import Direct
from nearkin.search.engine import Answers, Engine, aligned, merged
from nearkin.search.screening import Batch, Screening
from nearkin.search.stock import Stock
from nearkin.threads import checkpoint, run, slices, thread_count

_WORDS_PER_CALL = 1 << 29  # about a tenth of a second
_WORDS_WORTH_A_THREAD = 1 << 19


class Scan(Screening):
    error, most_listed = 2.0**-20, 1 / 16
    visits: int | None = None  # the most groups that a query visits, in an approximate search

    def __init__(self, stock: Stock, coding: Coding, fallback: Callable[[int], Engine]) -> None:
        super().__init__(stock, fallback)
        geometry, self._coding = stock.geometry, coding
        self.width = -(-geometry.columns // PADDING) * PADDING
        self._words = -(-geometry.columns // coding.columns_per_word)
        self.rounding = 2.0**-44 * geometry.error_per_length
        self.most_queries = int(np.clip((1 << 18) // self.width, 60, 1020))
        self.least_queries = max(coding.queries, _WORDS_WORTH_A_THREAD // ((len(stock) + 2000) * (self._words + 3)))
        self.headroom = 384 + min(len(stock) // 128, 1024)
        self._scan = scanner(coding)
        self._coded = self._code(*self._group())
        self._groups = np.arange(len(self._coded.steps))

    def _group(self) -> tuple[Callable[[int], np.ndarray], np.ndarray, np.ndarray]:
        """A function from a group to its positions in the stock, each group's size, and its centre."""
        rows = len(self.stock)
        count = -(-rows // int(np.clip((1 << 18) // self.width, 1024, 4096)))
        sizes = (rows - np.arange(count) + count - 1) // count
        shuffled = np.argsort(np.arange(sizes[0]) * 0.6180339887498949 % 1)
        return lambda group: group + count * shuffled[shuffled < sizes[group]], sizes, np.zeros((count, self.width))

    def _note_group(self, group: int, vectors: np.ndarray) -> None:
        """Called with each group's embedded rows, while they are at hand."""

    def _code(self, positions_of: Callable[[int], np.ndarray], sizes: np.ndarray, centres: np.ndarray) -> CodedRows:
        stock, coding = self.stock, self._coding
        starts = np.concatenate([[0], np.cumsum(-(-sizes // coding.block_rows))])
        coded = CodedRows(
            starts,
            aligned((starts[-1], self._words * coding.word_bytes * coding.block_rows), np.uint8),
            aligned((starts[-1], ROW_TERMS, coding.block_rows), np.float32),
            np.full((starts[-1], coding.block_rows), -1, np.int32),
            centres if coding.keeps_centre else centres.copy(),
            np.zeros(len(sizes), np.float32),
        )

        def code_group(group: int) -> np.ndarray:
            rows = stock.rows(positions_of(group))
            if not len(rows):
                return rows
            vectors, lengths = self.stock.embedding.embed(stock.data, rows, self.width)
            coded.origins[group], coded.steps[group] = coding.frame(vectors, centres[group])
            coded.rows[starts[group] :].reshape(-1)[: len(rows)] = np.where(lengths < np.inf, rows, -1)
            row_coder(coding)(coded, group, vectors, self._slots(1))
            self._note_group(group, vectors)
            return rows[lengths == np.inf]

        self.strays = np.concatenate(run(code_group, range(len(sizes)), stock.threads, "Indexing"), dtype=np.int32)
        return coded

    def _slots(self, queries: int) -> Slots:
        coding, count = self._coding, queries + self._coding.queries
        return Slots(
            np.zeros((count, self.width // coding.columns_per_word * coding.word_bytes), np.uint8),
            np.zeros((count, self.width // PADDING), np.int32),
            np.zeros((count, QUERY_TERMS), np.float32),
            np.empty((coding.queries, coding.block_rows), np.float32),
            np.empty(coding.queries, np.int64),
        )

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        """With too few queries to share out, the threads share out the rows."""
        shares = min(len(self._groups), len(self.stock) * self._words // _WORDS_WORTH_A_THREAD)
        shares = shares if shares < 2 else min(shares, thread_count(self.stock.threads))
        if shares < 2 or len(queries) > shares * self._coding.queries:
            return super().nearest(queries, k, radii, allowed)

        def search_share(groups: np.ndarray) -> Answers:
            return Screening.nearest(self._share(groups), queries, k, radii, allowed)

        return merged(run(search_share, np.array_split(self._groups, shares), shares))

    def _share(self, groups: np.ndarray) -> Scan:
        """This engine, cut down to a run of its groups. The first run also has the strays."""
        share, stock = copy.copy(self), self.stock
        share._groups, share.strays = groups, self.strays[: 0 if groups[0] else None]
        rows, strays = (
            self._coded.rows[self._coded.starts[groups[0]] : self._coded.starts[groups[-1] + 1]],
            share.strays,
        )
        share._fallback = lambda _: Direct(replace(stock, members=np.union1d(rows[rows >= 0], strays)))
        return share

    def fill(self, batch: Batch) -> None:
        count, rank, groups = len(batch.vectors), batch.lists.rank, self._groups
        spans = np.zeros((len(groups), 2), np.int64)
        spans[:, 1] = count
        ranks = _bold_ranks(rank, len(groups)) if batch.bold else np.full(len(groups), rank)
        self._visit(batch, groups, np.arange(count), spans, ranks, True)

    def _visit(
        self,
        batch: Batch,
        groups: np.ndarray,
        visitors: np.ndarray,
        spans: np.ndarray,
        ranks: np.ndarray,
        closing: bool,
    ) -> None:
        busiest = len(batch.vectors)  # no query visits a group twice
        # Rounding errors point every way, so their effect is about the worst case over the root of the columns.
        trust = min(1.0, 2.5 / self.stock.geometry.columns**0.5) if batch.bold else 1.0
        slots, group_words = (
            self._slots(busiest),
            len(self.stock) // len(self._coded.steps) * self._words * self._coding.cost,
        )
        for part in slices(len(groups), int(_WORDS_PER_CALL // (1 + busiest * group_words)) + 1):
            checkpoint()
            last = closing and part.stop == len(groups)
            plan = groups[part], visitors, spans[part], ranks[part]
            self._scan(
                self._coded, *plan, batch.vectors, batch.allowed, trust, self.visits is None, slots, batch.lists, last
            )


@lru_cache(maxsize=64)
def _bold_ranks(k: int, groups: int) -> np.ndarray:
    """After each group, which guess to trust. A share of the rows holds about that share of the k nearest."""
    expected = k * np.arange(1, groups + 1) / groups
    return np.minimum(k, expected + 3.5 * np.sqrt(expected) + 3).astype(np.int64)
