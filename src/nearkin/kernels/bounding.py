"""The direct search's first kernel: a lower bound on the key of every pair of a few queries and a run of rows.

Rows and queries are embedded as `embed_rows` does it, but each run chooses its own centre and scale.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel
from nearkin.kernels.embedding import FARTHEST, onto_sphere
from nearkin.kernels.emitting import F32, F64, I32, I64, Memory, Value, emitted, loop, where_needed
from nearkin.kernels.packings import LENGTH, ROWS_AT_ONCE, TERM_LINES, Eight, Packing
from nearkin.kernels.tiles import Operands

SCRATCH_LINES = 3  # of keys, before the queries' lines
_PANEL_WORDS = 1 << 12  # of packed rows, which stay in the first-level cache while every query passes over them
# The frame holds what each of eight rows needs to reach the sphere, the scale, and the centre.
_MEANS, _SHRINKS, _SCALE, _CENTRE = 0, ROWS_AT_ONCE, 2 * ROWS_AT_ONCE, 3 * ROWS_AT_ONCE


def room_needed(packing: Packing, columns: int, rows: int, queries: int) -> int:
    """For the frame, and for packed queries and rows. With no rows, it holds one panel of them at a time."""
    lines = TERM_LINES + -(-columns // packing.columns_per_word)
    spare = 16 * packing.block_rows + (columns + 16) * ROWS_AT_ONCE
    of_rows = max(_PANEL_WORDS, (rows + packing.block_rows) * lines)
    return 2 * (_CENTRE + columns) + of_rows + -(-queries // packing.queries) * ROWS_AT_ONCE * lines + spare + 64


def rows_at(members: Memory, positions: list[Value]) -> list[Value]:
    """The rows at these positions among the members. No members stands for every row."""
    return where_needed(members.size > 0, positions, lambda: [members.load(at).to(I64) for at in positions])


@emitted(types.int64)
def row_at(members: Memory, position: Value) -> Value:
    return rows_at(members, [position])[0]


class _Embedder:
    """Emits the code that embeds and packs, for one packing and one kind of geometry."""

    def __init__(self, packing: Packing, stretched: bool, sphere: bool) -> None:
        self._packing, self._stretched, self._sphere = packing, stretched, sphere

    def _lines(
        self, source: Memory, members: Memory, positions: list[Value], weights: Memory, total: Value, frame: Memory
    ) -> list[Memory]:
        lines = [source.line(row) for row in rows_at(members, positions)]
        for at in range(0, len(lines) if self._sphere else 0, 4):
            for start, values in zip((_MEANS, _SHRINKS), onto_sphere(lines[at : at + 4], weights, total), strict=True):
                frame.store(start + at, values)
        return lines

    def _cells(self, lines: list[Memory], column: Value, frame: Memory) -> list[Value]:
        """Eight cells of each. Unless they are stretched, the centre is a stored value, and fits their type."""
        element = F64 if self._stretched or lines[0].element in (F64, I64) else F32
        cells = [line.load_near_end(column, 8).to(element) for line in lines]
        if self._sphere:
            return [(own - frame.load(_MEANS + at)) * frame.load(_SHRINKS + at) for at, own in enumerate(cells)]
        return cells

    def fit(
        self,
        data: Memory,
        members: Memory,
        first: Value,
        last: Value,
        weights: Memory,
        total_weight: Value,
        stretch: Memory,
        frame: Memory,
    ) -> None:
        """The centre is each column's median over three rows. The scale brings their usual distance from it near 1."""
        if not self._packing.centred:
            return frame.store(_SCALE, total_weight.like(1))
        positions = [first + (last - first) * sixths / 6 for sixths in (1, 3, 5)]
        lines, lanes = self._lines(data, members, positions, weights, total_weight, frame), list(range(8))

        def median(a: Value, b: Value, c: Value) -> Value:
            return a.min(b).max(a.max(b).min(c))

        def centre_eight(column: Value, *sizes: Value) -> list[Value]:
            inside = column.constant(lanes, I64, 8) < data.size - column
            cells = [(inside & own.equals(own)).choose(own.to(F64), 0) for own in self._cells(lines, column, frame)]
            centre, factors = median(*cells), stretch.load_near_end(column, 8) if self._stretched else 1
            frame.store(column + _CENTRE, centre)
            found = [abs(centre), *(abs(own - centre) * factors for own in cells)]
            return [size.max(before) for size, before in zip(found, sizes, strict=True)]

        zero = total_weight.like(0)
        offset, a, b, c = (size.fold(Value.max) for size in loop(0, data.size, 8, [zero.spread(8)] * 4, centre_eight))
        usual = (median(a, b, c) > 0).choose(median(a, b, c), a.max(b).max(c))
        usual = (usual > 0).choose(usual, (offset > 0).choose(offset, 1))
        limit = 2.0**500 if data.element == F64 else 2.0**100
        usual = usual.max(offset / limit).max(1 / limit).min(limit)
        return frame.store(_SCALE, zero.like(1) / (usual.view(I64) & -1 << 52).view(F64))

    def packer(self, are_rows: bool) -> Any:
        packing = self._packing

        @emitted(types.void)
        def pack(
            source: Memory,
            members: Memory,
            first: Value,
            last: Value,
            weights: Memory,
            total_weight: Value,
            stretch: Memory,
            frame: Memory,
            codes: Memory,
            start: Value,
        ) -> None:
            """Eight positions from `first` on. The last also fills the places after it."""
            positions = [(first + at).min(last - 1) for at in range(ROWS_AT_ONCE)]
            lines, scale = self._lines(source, members, positions, weights, total_weight, frame), frame.load(_SCALE)

            def embedded(column: Value) -> list[Value]:
                cells, centre = self._cells(lines, column, frame), frame.load(column + _CENTRE, 8)
                if self._stretched:
                    factors = stretch.load_near_end(column, 8) * scale
                    cells = [(own - centre) * factors for own in cells]
                elif packing.centred:  # the scale is a power of two, so there is one rounding, and no early overflow
                    cells = [own.apply("fmuladd", scale, (centre * (scale * -1)).to(own.element)) for own in cells]
                return [own.to(F32) for own in cells]

            stride = packing.block_rows if are_rows else ROWS_AT_ONCE
            scratch = (codes.size & -16) - (source.size + 16) * ROWS_AT_ONCE
            it = Eight(lines, embedded, codes, start, stride, are_rows, scratch)
            for term, values in packing.pack(it).items():
                it.store(term - TERM_LINES, values)

        return pack


def _tile(packing: Packing) -> Any:
    @emitted(types.void)
    def tile(
        room: Memory,
        block: Value,
        queries: Value,
        words: Value,
        weights: Memory,
        power: Value,
        keys: Memory,
        place: Value,
        between_lines: Value,
    ) -> None:
        lanes, stride, vectors = packing.lanes, packing.block_rows, packing.instructions.vectors
        operands = Operands(
            words,
            lambda vector, word: room.load(block + (word + TERM_LINES) * stride + vector * lanes, lanes, packing.word),
            lambda query, word: room.load(queries + (word + TERM_LINES) * ROWS_AT_ONCE + query, None, packing.word),
            lambda vector, term: room.load(block + term * stride + vector * lanes, lanes),
            lambda query, term: room.load(queries + term * ROWS_AT_ONCE + query).spread(lanes),
            setting=lambda word: (weights.load(word) if packing.weighs_columns else power).to(F32),
        )
        for at, score in enumerate(packing.scores(operands)):
            keys.store(place + between_lines * (at // vectors) + at % vectors * lanes, score.max(0).view(I32))

    return tile


@emitted(types.void)
def end_line(keys: Memory, end: Value, scale: Value, length: Value) -> None:
    keys.store(end - 4, scale)
    keys.store(end - 2, (length <= FARTHEST).choose(length, math.inf).to(F64))


@emitted(types.UniTuple(types.float64, 2))
def scale_and_length(keys: Memory, end: Value) -> list[Value]:
    """The run's scale and the query's length, which close the line of keys that has this end."""
    return [keys.load(end - 4, None, F64), keys.load(end - 2, None, F64)]


@cache
def bounder(packing: Packing, stretched: bool, sphere: bool) -> Any:
    embedder, tile = _Embedder(packing, stretched, sphere), _tile(packing)
    fit, pack_rows, pack_queries = emitted(types.void)(embedder.fit), embedder.packer(True), embedder.packer(False)
    block_rows, tile_queries, columns_per_word = packing.block_rows, packing.queries, packing.columns_per_word

    @kernel(variant=f"{packing.name}_{stretched}_{sphere}")
    def bound(
        data: np.ndarray,
        members: np.ndarray,
        first: int,
        last: int,
        packed: bool,
        kept: bool,
        queries: np.ndarray,
        start: int,
        stop: int,
        weights: np.ndarray,
        total_weight: float,
        stretch: np.ndarray,
        power: float,
        room: np.ndarray,
        keys: np.ndarray,
        stride: int,
    ) -> None:
        """Write a line of keys for each query from `start` to `stop`, against the members from `first` to `last`.

        The packed rows may be `kept` in the room, for a later call that finds them `packed`.
        """
        columns, tiles = data.shape[1], (stop - start - 1) // tile_queries + 1
        words, blocks = (columns - 1) // columns_per_word + 1, (last - first - 1) // block_rows + 1
        block_size, tile_size = (TERM_LINES + words) * block_rows, (TERM_LINES + words) * ROWS_AT_ONCE
        first_block = 2 * (_CENTRE + columns + 8) + 15 & -16
        first_tile = (len(room) & -16) - tiles * tile_size - (columns + 16) * ROWS_AT_ONCE
        frame = room[:first_block].view(np.float64)
        if not packed:
            fit(data, members, first, last, weights, total_weight, stretch, frame)
        for some in range(tiles):
            query, own = some * tile_queries, first_tile + some * tile_size
            pack_queries(queries, members[:0], start + query, stop, weights, total_weight, stretch, frame, room, own)
            for at in range(tile_queries):
                length = room[own + LENGTH * ROWS_AT_ONCE + at]
                end_line(keys, (SCRATCH_LINES + query + at + 1) * stride, frame[_SCALE], length)
        panel = _PANEL_WORDS // block_size or 1
        for opening in range(0, blocks, panel):
            closing, shift = min(opening + panel, blocks), first_block - (0 if kept else opening * block_size)
            for at in range(opening * block_rows, 0 if packed else closing * block_rows, ROWS_AT_ONCE):
                place = shift + at // block_rows * block_size + at % block_rows
                pack_rows(data, members, first + at, last, weights, total_weight, stretch, frame, room, place)
            for some in range(tiles):
                own, line = first_tile + some * tile_size, (SCRATCH_LINES + some * tile_queries) * stride
                for block in range(opening, closing):
                    place = line + block * block_rows
                    tile(room, shift + block * block_size, own, words, stretch, power, keys, place, stride)

    return bound
