"""The tile: a few queries against one block of rows, in registers, ending in a compare. No matrix is ever written.

Rows and queries are strings of words. A block holds its rows' first words side by side, then their second words, and
so on, so one load fetches a word of many rows and one broadcast pairs it with a query's word. A tile's queries are
interleaved in the same way.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import ClassVar, NamedTuple

from llvmlite import ir

from nearkin.kernels.emitting import F32, I32, I64, Memory, Value, loop, where_needed
from nearkin.kernels.instructions import InstructionSet

# A row's terms, and a query's. A row is a candidate if its score is at most GATE. Its key is then at least
# score + BASE, and is guessed to be at most that plus SLACK x SPREAD + FLAT.
SCALE, SLACK, NORM = range(3)
GATE, BASE, SPREAD, FLAT, FACTOR, PENALTY = range(6)
ROW_TERMS, QUERY_TERMS = 3, 8

Terms = Callable[[int], Value]


class Operands(NamedTuple):
    """Where a tile reads. Functions of rows take the vector's place in the block, and those of queries the query's."""

    words: Value
    rows: Callable[[int, Value], Value]
    query: Callable[[int, Value], Value]
    row_term: Callable[[int, int], Value]
    query_term: Callable[[int, int], Value]
    bias: Callable[[int, Value], Value] = lambda _, span: span.like(0)
    setting: Callable[[Value], Value] = lambda word: word.like(0)


class Tile:
    """The arithmetic of one kind of tile.

    Narrow totals take one word at a time, through `step`. After at most `span` words, before they can overflow, they
    are folded into wide totals by `widen`. `score` turns those into lower bounds on the keys.
    """

    span: int | None = None
    word: ir.Type = I32
    narrow: ir.Type = I32  # wide totals have 32 bits
    totals_per_pair: ClassVar[int] = 1
    extra_registers: ClassVar[int] = 0  # where there are only sixteen, each costs the tile a query
    biased: ClassVar[bool] = False  # each span of a query has its own starting value

    def __init__(self, instructions: InstructionSet) -> None:
        self.instructions, self.name = instructions, f"{instructions.name}_{type(self).__name__}"
        self.queries = instructions.queries // self.totals_per_pair - self.extra_registers * (instructions.vectors < 4)
        self.word_bytes = 8 if self.word == I64 else 4
        self.lanes = instructions.lanes * 4 // self.word_bytes
        self.block_rows = self.lanes * instructions.vectors

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        """`setting` is the weight of this word's column, or the power."""
        raise NotImplementedError

    def widen(self, wide: Value, narrow: Value) -> Value:
        return wide + narrow

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        return totals[0].to(F32)

    def scores(self, it: Operands, queries: int) -> list[Value]:
        """The scores of each of the first `queries` in turn, a vector of rows at a time."""
        vectors, per_pair = range(self.instructions.vectors), self.totals_per_pair
        pairs = [(query, vector) for query in range(queries) for vector in vectors]
        first, zero = it.words.like(0), it.words.constant(0, I32, self.instructions.lanes)

        def add_word(word: Value, *totals: Value) -> list[Value]:
            rows, following = [it.rows(vector, word) for vector in vectors], []
            for at, (query, vector) in enumerate(pairs):
                mine = list(totals[at * per_pair : (at + 1) * per_pair])
                following += self.step(mine, rows[vector], it.query(query, word).spread(self.lanes), it.setting(word))
            return following

        def add_span(span: Value, start: Value, stop: Value) -> list[Value]:
            starts = [zero.like(it.bias(query, span)) if self.biased else zero for query, _ in pairs]
            return loop(start, stop, 1, [each.view(self.narrow) for each in starts for _ in range(per_pair)], add_word)

        def widen_span(start: Value, *wide: Value) -> list[Value]:
            narrow = add_span(start / self.span, start, (start + self.span).min(it.words))
            return [self.widen(*both) for both in zip(wide, narrow, strict=True)]

        if self.span:
            # The first span stands apart: for short rows it is the only one, and no wide total then needs a register.
            totals = loop(self.span, it.words, self.span, widen_span(first, *[zero] * len(pairs)), widen_span)
        else:
            totals = add_span(first, first, it.words)
        return [
            self.score(
                totals[at * per_pair : (at + 1) * per_pair], partial(it.row_term, vector), partial(it.query_term, query)
            )
            for at, (query, vector) in enumerate(pairs)
        ]

    def emit(
        self,
        codes: Memory,
        row_terms: Memory,
        block: Value,
        query_codes: Memory,
        biases: Memory,
        query_terms: Memory,
        slot: Value,
        scores: Memory,
        masks: Memory,
    ) -> Value:
        """Returns a bit for each query from `slot` on that has a candidate. Its mask and scores then say which."""
        vectors, size = self.instructions.vectors, self.word_bytes

        def rows(vector: int, word: Value) -> Value:
            at = block * codes.size + (word * self.block_rows + vector * self.lanes) * size
            return codes.load(at, self.lanes, self.word)

        def query_word(query: int, word: Value) -> Value:
            return query_codes.load(slot * query_codes.size + (word * self.queries + query) * size, None, self.word)

        def row_term(vector: int, term: int) -> Value:
            return row_terms.load((block * ROW_TERMS + term) * self.block_rows + vector * self.lanes, self.lanes)

        def query_term(query: int, term: int) -> Value:
            return query_terms.load((slot + query) * QUERY_TERMS + term).spread(self.lanes)

        def bias(query: int, span: Value) -> Value:
            return biases.load((slot + query) * biases.size + span)

        operands = Operands(codes.size / (self.block_rows * size), rows, query_word, row_term, query_term, bias)
        found = self.scores(operands, self.queries)
        passed = [score <= query_term(at // vectors, GATE) for at, score in enumerate(found)]
        any_passed = reduce(operator.or_, passed).any()

        def report() -> list[Value]:
            hit_queries = slot.like(0)
            for at, score in enumerate(found):
                scores.store(at * self.lanes, score)
            for query in range(self.queries):
                gate, own = query_term(query, GATE), found[query * vectors : (query + 1) * vectors]
                mask = reduce(operator.or_, ((score <= gate).bits() << at * self.lanes for at, score in enumerate(own)))
                masks.store(query, mask)
                hit_queries |= mask.differs(0).to(I64) << query
            return [hit_queries]

        return where_needed(any_passed, [slot.like(0)], report)[0]
