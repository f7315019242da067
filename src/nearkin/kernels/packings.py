"""How rows become words at the moment of a search, and why each score is a lower bound.

A coding in `codings.py` is made once, a row at a time, and kept. A packing is cheap enough to make for one search,
because it handles eight rows side by side, one to a lane. A block of rows is a line of lanes for each of the row's
terms, and then one for each word. A score of NaN says that nothing is known about the pair.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

import numpy as np

from nearkin.kernels.codings import Bits, Sets
from nearkin.kernels.emitting import F32, I8, I16, I32, Memory, Value, loop
from nearkin.kernels.instructions import InstructionSet, dot_shorts
from nearkin.kernels.norms import NORMS
from nearkin.kernels.tiles import BASE, FACTOR, NORM, SCALE, SLACK, Terms, Tile

ROWS_AT_ONCE = 8
TERM_LINES = FACTOR + 1
LENGTH = 0  # a query's term: rounding to float32 has moved it by at most ROUNDING_PER_LENGTH of this
_TRANSPOSING = (1, [0, 8, 1, 9, 4, 12, 5, 13]), (2, [0, 1, 8, 9, 4, 5, 12, 13]), (4, [0, 1, 2, 3, 8, 9, 10, 11])


class Eight(NamedTuple):
    """Eight rows, and the place in a block where they go."""

    rows: list[Memory]
    write_columns: Callable[[Eight], None]  # embedded and in float32, a word each
    codes: Memory
    start: Value
    stride: int
    are_rows: bool
    scratch: Value  # a place among the codes, with room for the columns and sixteen lines more

    @property
    def columns(self) -> Value:
        return self.rows[0].size

    def prefetch_next(self, column: Value) -> None:
        """The hardware does not follow eight short streams."""
        for row in self.rows:
            row.prefetch(column + self.columns * ROWS_AT_ONCE)

    def at(self, word: Value | int) -> Value:
        return self.start + self.start.like(word) * self.stride + TERM_LINES * self.stride

    def load(self, word: Value, element: Any = F32) -> Value:
        return self.codes.load(self.at(word), ROWS_AT_ONCE, element)

    def store(self, word: Value | int, values: Value) -> None:
        self.codes.store(self.at(word), values)

    def store_transposed(self, word: Value, lines: list[Value]) -> None:
        """Eight words of each row."""
        for width, low in _TRANSPOSING:
            pairs = [(lines[at], lines[at + width]) for at in range(8) if not at & width]
            sides = [[a.mix(b, [lane + shift for lane in low]) for a, b in pairs] for shift in (0, max(2, width))]
            lines = sides[0] + sides[1] if width == 4 else [line for both in zip(*sides, strict=True) for line in both]
        for offset, line in enumerate(lines):
            self.store(word + offset, line)


class Packing(Tile):
    columns_per_word = 1
    cost = 1.0  # of a word of one row against one query, relative to a multiply-add
    packing_cost = 0.45  # in cycles, of one cell
    centred: ClassVar[bool] = True
    weighs_columns: ClassVar[bool] = False  # in its tile

    def pack(self, it: Eight) -> dict[int, Value]:
        """Write the words, and return the terms. It may spoil eight lines after the words."""
        raise NotImplementedError


class Floats(Packing):
    """Any norm, in float32. The caller allows for `key_error`, and for the rounding of the query's length."""

    word = narrow = F32

    def __init__(self, instructions: InstructionSet, norm: str) -> None:
        super().__init__(instructions)
        self.name += norm
        self._norm, self.cost = norm, {"squares": 1.0, "powers": 16.0}.get(norm, 2.0)

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        return [NORMS[self._norm](totals[0], rows - query, setting)]

    def pack(self, it: Eight) -> dict[int, Value]:
        it.write_columns(it)
        if it.are_rows:
            return {}
        zero = it.start.constant(0.0, F32, ROWS_AT_ONCE)
        [length] = loop(0, it.columns, 1, [zero], lambda column, total: [total + abs(it.load(column)).max(0)])
        return {LENGTH: length if self.centred else zero, FACTOR: zero.like(it.columns)}


class Labels(Floats):
    """Hamming distance. Labels that round to the same float32 hide a mismatch, which only lowers the bound."""

    centred, weighs_columns = False, True

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        return [totals[0] + rows.equals(query).choose(rows.like(0), setting)]


class Present(Floats):
    """Euclidean distance over the columns that both rows have, scaled up to all columns."""

    totals_per_pair = 2

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        square = (rows - query) * (rows - query)
        return [totals[0] + square.max(0), (totals[1].view(I32) + (square >= 0).to(I32)).view(F32)]

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        return (totals[0] * query(FACTOR) / totals[1].view(I32).to(F32)).min(np.inf)  # 0/0 becomes infinity


class Shorts(Packing):
    """Euclidean distance, through |q|² + |x|² - 2 q·x, with each vector scaled to a length of L and rounded to 16 bits.

    Rounding moves a vector by at most e = √columns / 2 L of its length, so q·x exceeds the product of the codes by at
    most (2e + e²) |q| |x|. A float32 sum here has under columns / 2 terms, and fewer than 32 other roundings follow, so
    shrinking the norms and stretching the lengths by (columns / 2 + 32) 2^-23 covers them.
    """

    columns_per_word, cost, packing_cost = 2, 1.3, 0.6
    MOST_COLUMNS = 1 << 16
    _L = 32000.0

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        return [totals[0] + dot_shorts(rows, query)]

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        most = totals[0].to(F32).apply("fmuladd", row(SCALE), row(SLACK))
        return most.apply("fmuladd", query(FACTOR), row(NORM)) + query(BASE)

    def pack(self, it: Eight) -> dict[int, Value]:
        floats = it._replace(start=it.scratch, stride=ROWS_AT_ONCE)  # close together, so that they stay cached
        it.write_columns(floats)
        zero = it.start.constant(0.0, F32, ROWS_AT_ONCE)
        floats.codes.store(floats.at(it.columns), zero.constant(0.0, F32, 3 * ROWS_AT_ONCE))

        def add_squares(column: Value, *totals: Value) -> list[Value]:
            cells = [floats.load(column + at) for at in range(4)]
            return [cell.apply("fmuladd", cell, total) for cell, total in zip(cells, totals, strict=True)]

        a, b, c, d = loop(0, it.columns, 4, [zero] * 4, add_squares)
        norm, rounding = (a + b) + (c + d), (it.columns / 2 + 33).to(F32) * 2.0**-23
        length = norm.apply("sqrt") * (rounding + 1) + 2.0**-50
        stretch = zero.like(self._L) / length

        def round_pair(column: Value) -> list[Value]:
            # Adding 1.5 x 2^23 leaves the nearest whole number in the low bits.
            low, high = (floats.load(column + at).apply("fmuladd", stretch, 1.5 * 2**23).view(I32) for at in (0, 1))
            it.store(column >> 1, low.view(I16).mix((high << 16).view(I16), [at + at % 2 * 16 for at in range(16)]))
            return []

        loop(0, it.columns, 2, [], round_pair)
        least_norm, error = norm - norm * rounding, it.columns.to(F32).apply("sqrt") * 0.5 + 0.05
        if it.are_rows:
            return {SCALE: length, SLACK: length * (error * (error + 2 * self._L)), NORM: least_norm}
        return {LENGTH: length, FACTOR: length * (-2 / self._L**2), BASE: least_norm}


class Bytes(Packing):
    """Rows and queries that are bytes already go in as they are, four to a word, and their keys are exact."""

    centred, columns_per_word, packing_cost = False, 4, 0.12

    def word_of(self, cells: Value, is_row: bool) -> Value:
        return cells

    def terms(self, total: Value, squares: Value, it: Eight) -> dict[int, Value]:
        """From the sums of each row's cells and of their squares."""
        return {}

    def pack(self, it: Eight) -> dict[int, Value]:
        zero = it.start.constant(0, I32, ROWS_AT_ONCE)

        def transpose(column: Value) -> list[Value]:
            it.prefetch_next(column)
            it.store_transposed(column >> 2, [row.load_bytes(column, 32).view(I32) for row in it.rows])
            return []

        def finish(word: Value, total: Value, squares: Value) -> list[Value]:
            cells = it.load(word, I32)
            it.store(word, self.word_of(cells, it.are_rows))
            even, odd = cells & 0x00FF00FF, cells >> 8 & 0x00FF00FF
            return [
                total + dot_shorts(even + odd, cells.like(0x00010001)),
                squares + dot_shorts(even, even) + dot_shorts(odd, odd),
            ]

        loop(0, it.columns, 32, [], transpose)
        total, squares = loop(0, it.columns + 3 >> 2, 1, [zero, zero], finish)
        return self.terms(total, squares, it) | ({} if it.are_rows else {LENGTH: zero})


class ByteSquares(Bytes):
    """Euclidean distance. The instruction takes queries less 128, and on some CPUs rows too, which the terms undo."""

    def word_of(self, cells: Value, is_row: bool) -> Value:
        return cells if is_row and self.instructions.offset else (cells.view(I8) ^ 128).view(I32)

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        return [self.instructions.dot(totals[0], rows, query)]

    def _shortfall(self, total: Value, it: Eight) -> Value:
        """This side's part of what the instruction's sum lacks to be the dot product."""
        return total * 128 if it.are_rows else (total - (it.columns + 3 & -4) * 128) * (128 - self.instructions.offset)

    def terms(self, total: Value, squares: Value, it: Eight) -> dict[int, Value]:
        return {NORM if it.are_rows else BASE: squares - self._shortfall(total, it) * 2}

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        return (row(NORM).view(I32) + query(BASE).view(I32) - totals[0] - totals[0]).to(F32)


class ByteAngles(ByteSquares):
    """Cosine distance, as the squared chord. It takes under a dozen roundings, each of a number below 2."""

    def terms(self, total: Value, squares: Value, it: Eight) -> dict[int, Value]:
        shrink, shortfall = squares.to(F32).like(1) / squares.to(F32).apply("sqrt"), self._shortfall(total, it)
        return {NORM: shortfall, SCALE: shrink} if it.are_rows else {BASE: shortfall, FACTOR: shrink * -2}

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        product = (totals[0] + row(NORM).view(I32) + query(BASE).view(I32)).to(F32)
        return (product * row(SCALE)).apply("fmuladd", query(FACTOR), 2 - 2.0**-19)


class ByteGaps(Bytes):
    """Manhattan distance, as both sums less twice the sum of the smaller cells."""

    cost = 2.0

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        smaller = rows.view(I8).apply("umin", query.view(I8))
        if not self.instructions.offset:
            smaller ^= 128
        return [self.instructions.dot(totals[0], smaller.view(I32), smaller.like(1).view(I32))]

    def terms(self, total: Value, squares: Value, it: Eight) -> dict[int, Value]:
        return (
            {NORM: total}
            if it.are_rows
            else {BASE: total - (it.columns + 3 & -4) * (256 - 2 * self.instructions.offset)}
        )

    score = ByteSquares.score


class PackedBits(Bits, Packing):
    centred, cost, packing_cost = False, 1.8, 0.1

    def pack(self, it: Eight) -> dict[int, Value]:
        words = 32 // self.columns_per_word

        def gather(column: Value) -> list[Value]:
            it.prefetch_next(column)
            for lane, row in enumerate(it.rows):
                it.codes.store(
                    it.at((column >> 5) * words) + lane, row.load_near_end(column, 32).differs(0).bits().to(I32)
                )
            return []

        def finish(column: Value, count: Value) -> list[Value]:
            word = (column >> 5) * words
            bits = it.load(word, I32) & (column.like(1) << (it.columns - column).min(32)) - 1
            for at, half in enumerate([bits & 0xFFFF, bits >> 16] if words == 2 else [bits]):
                it.store(word + at, (half | half << 12) & 0x0F0F0F0F if words == 2 else half)
            return [count + bits.apply("ctpop")]

        loop(0, it.columns, 32, [], gather)
        [count] = loop(0, it.columns, 32, [it.start.constant(0, I32, ROWS_AT_ONCE)], finish)
        return {NORM: count.to(F32)} if it.are_rows else {LENGTH: count.to(F32).like(0), FACTOR: count.to(F32)}


class PackedSets(Sets, PackedBits):
    """Jaccard distance."""


@cache
def packings_for(norm: str, onto_sphere: bool, are_bytes: bool, instructions: InstructionSet) -> tuple[Packing, ...]:
    """The packings that can screen under this norm: the most precise, and then any that is faster."""
    if norm in ("bits", "sets"):
        return (PackedBits(instructions) if norm == "bits" else PackedSets(instructions),)
    if are_bytes and norm in ("squares", "gaps") and instructions.dot_lanes == I32:
        return ((ByteAngles if onto_sphere else ByteSquares if norm == "squares" else ByteGaps)(instructions),)
    floats = {"codes": Labels, "weighted_codes": Labels, "present": Present}.get(norm, Floats)(instructions, norm)
    return (floats, Shorts(instructions)) if norm == "squares" else (floats,)
