"""The direct search's first kernel: a lower bound on the key of every pair of a few queries and a run of rows.

Rows and queries are embedded as `embed_rows` does it, but each run chooses its own centre and scale.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.compiling import kernel, viewed
from nearkin.kernels.distances import Pairs
from nearkin.kernels.embedding import FARTHEST, onto_sphere
from nearkin.kernels.emitting import F32, F64, I32, I64, Memory, Value, emitted, loop, where_needed
from nearkin.kernels.packings import LENGTH, ROWS_AT_ONCE, TERM_LINES, Eight, Packing
from nearkin.kernels.tiles import Operands

_NARROW = 4
_PANEL_WORDS = 1 << 12  # of packed rows, which stay in the first-level cache while every query passes over them
_SCALE, _CENTRE = 0, 8  # in the frame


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


class Shaping(NamedTuple):
    """What is done to rows before they are centred and scaled."""

    weighted: bool = False
    onto_sphere: bool = False
    about_mean: bool = False  # each row's own, before it goes onto the sphere

    @property
    def name(self) -> str:
        return "".join(str(int(step)) for step in self)


class _Embedder:
    """Emits the code that embeds and packs, for one packing and one shaping."""

    def __init__(self, packing: Packing, shaping: Shaping) -> None:
        self._packing, self._shaping = packing, shaping

    def _element(self, source: Memory) -> Any:
        """The type in which rows are centred, and to which the centre is therefore rounded."""
        return F64 if any(self._shaping) or source.element in (F64, I64) else F32

    def _reader(
        self, source: Memory, members: Memory | None, positions: list[Value], weights: Memory, total_weight: Value
    ) -> tuple[list[Memory], Callable[[Value], list[Value]], list[Value]]:
        """The rows, a function from a column to eight cells of each, and each one's factor to reach the sphere."""
        lines, (weighted, is_sphere, about_mean) = (
            [source.line(row) for row in (rows_at(members, positions) if members else positions)],
            self._shaping,
        )
        means: list[Value] = []
        shrinks: list[Value] = []
        for at in range(0, len(lines) if is_sphere else 0, 4):
            pairs = Pairs(lines[at], lines[at : at + 4], weights, weighted)
            for found, values in zip((means, shrinks), onto_sphere(pairs, total_weight, about_mean), strict=True):
                found += [values.lane(lane) for lane in range(values.lanes)]

        def cells(column: Value) -> list[Value]:
            found = [line.load_near_end(column, 8).to(self._element(source)) for line in lines]
            return [own - mean for own, mean in zip(found, means, strict=True)] if about_mean else found

        return lines, cells, shrinks or [total_weight.like(1)] * len(lines)

    def fit(
        self,
        data: Memory,
        members: Memory,
        first: Value,
        last: Value,
        queries: Memory,
        start: Value,
        stop: Value,
        weights: Memory,
        total_weight: Value,
        stretch: Memory,
        frame: Memory,
    ) -> None:
        """The centre is each column's median over three queries, because rounding errs least near it.

        The scale brings the usual distance of three rows from there near 1.
        """
        if not self._packing.centred:
            return frame.store(_SCALE, total_weight.like(1))

        def three(source: Memory, members: Memory | None, first: Value, last: Value) -> Callable[..., list[Value]]:
            positions = [first + (last - first) * sixths / 6 for sixths in (1, 3, 5)]
            _, read, shrinks = self._reader(source, members, positions, weights, total_weight)
            return lambda column: [own.to(F64) * shrink for own, shrink in zip(read(column), shrinks, strict=True)]

        def median(a: Value, b: Value, c: Value) -> Value:
            return a.min(b).max(a.max(b).min(c))

        def centre_eight(column: Value, *sizes: Value) -> list[Value]:
            inside, cells = column.constant(list(range(8)), I64, 8) < data.size - column, stored(column)
            filled = (own.equals(own).choose(own, other) for own, other in zip(asked(column), cells, strict=True))
            centre = median(*filled).to(self._element(data)).to(F64)
            centre = (inside & (abs(centre) < math.inf)).choose(centre, 0)
            frame.store(column + _CENTRE, centre)
            factors = stretch.load_near_end(column, 8) if self._shaping.weighted else 1
            found = [abs(centre), *(inside.choose(abs(own - centre) * factors, 0) for own in cells)]
            return [size.max(before) for size, before in zip(found, sizes, strict=True)]

        stored, asked = three(data, members, first, last), three(queries, None, start, stop)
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
            lines, read, shrinks = self._reader(source, members, positions, weights, total_weight)
            scale, stride = frame.load(_SCALE), packing.block_rows if are_rows else ROWS_AT_ONCE

            def embedded(cells: Value, shrink: Value, column: Value, lanes: int | None) -> Value:
                """The scale is a power of two, so in float32 there is one rounding, and no early overflow."""
                if packing.centred:
                    centre = (frame.load(column + _CENTRE, lanes) * (scale * -1)).to(cells.element)
                    cells = cells.apply("fmuladd", shrink * scale, centre)
                if self._shaping.weighted:
                    cells *= stretch.load_near_end(column, 8) if lanes else stretch.load(column)
                return cells.to(F32)

            def write_columns(it: Eight) -> None:
                def write_eight(column: Value) -> list[Value]:
                    it.prefetch_next(column)
                    cells = [embedded(*own, column, 8) for own in zip(read(column), shrinks, strict=True)]
                    it.store_transposed(column, cells)
                    return []

                def write_narrow(columns: int) -> list[Value]:
                    """Short rows that lie side by side are read as one."""
                    cells = lines[0].load(0, ROWS_AT_ONCE * columns).to(self._element(source))
                    for column in range(columns):
                        own = cells.take(range(column, ROWS_AT_ONCE * columns, columns))
                        it.store(column, embedded(own, shrinks[0], first.like(column), None))
                    return [source.size]

                written, adjacent = first.like(0), members.size.equals(0) & (first + ROWS_AT_ONCE <= last)
                for columns in range(1, _NARROW + 1) if are_rows and not self._shaping.onto_sphere else ():
                    [written] = where_needed(
                        adjacent & source.size.equals(columns), [written], partial(write_narrow, columns)
                    )
                loop(written, source.size, 8, [], write_eight)

            scratch = (codes.size & -16) - (source.size + 16) * ROWS_AT_ONCE
            it = Eight(lines, write_columns, codes, start, stride, are_rows, scratch)
            for term, values in packing.pack(it).items():
                it.store(term - TERM_LINES, values)

        return pack


def _tile(packing: Packing, count: int) -> Any:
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
        for at, score in enumerate(packing.scores(operands, count)):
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
def bounder(packing: Packing, shaping: Shaping) -> Any:
    embedder, half = _Embedder(packing, shaping), (packing.queries + 1) // 2
    tile, half_tile = _tile(packing, packing.queries), _tile(packing, half)
    fit, pack_rows, pack_queries = emitted(types.void)(embedder.fit), embedder.packer(True), embedder.packer(False)
    block_rows, tile_queries, columns_per_word = packing.block_rows, packing.queries, packing.columns_per_word

    @kernel(variant=f"{packing.name}_{shaping.name}", inner=True)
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
    ) -> int:
        """Write a line of keys for each query from `start` to `stop`, against the members from `first` to `last`.

        The packed rows may be `kept` in the room, for a later call that finds them `packed`.
        """
        columns, tiles = data.shape[1], (stop - start - 1) // tile_queries + 1
        words, blocks = (columns - 1) // columns_per_word + 1, (last - first - 1) // block_rows + 1
        block_size, tile_size = (TERM_LINES + words) * block_rows, (TERM_LINES + words) * ROWS_AT_ONCE
        first_block = 2 * (_CENTRE + columns + 8) + 15 & -16
        first_tile = (len(room) & -16) - tiles * tile_size - (columns + 16) * ROWS_AT_ONCE
        frame = viewed(room[:first_block], np.float64)
        if not packed:
            fit(data, members, first, last, queries, start, stop, weights, total_weight, stretch, frame)
        for some in range(tiles):
            query, own = some * tile_queries, first_tile + some * tile_size
            pack_queries(queries, members[:0], start + query, stop, weights, total_weight, stretch, frame, room, own)
            for at in range(tile_queries):
                end_line(keys, (query + at + 1) * stride, frame[_SCALE], room[own + LENGTH * ROWS_AT_ONCE + at])
        panel = _PANEL_WORDS // block_size or 1
        for opening in range(0, blocks, panel):
            closing, shift = min(opening + panel, blocks), first_block - (0 if kept else opening * block_size)
            for at in range(opening * block_rows, 0 if packed else closing * block_rows, ROWS_AT_ONCE):
                place = shift + at // block_rows * block_size + at % block_rows
                pack_rows(data, members, first + at, last, weights, total_weight, stretch, frame, room, place)
            for some in range(tiles):
                own, line = first_tile + some * tile_size, some * tile_queries * stride
                for block in range(opening, closing):
                    where = room, shift + block * block_size, own, words, stretch, power, keys
                    if stop - start - some * tile_queries > half:
                        tile(*where, line + block * block_rows, stride)
                    else:
                        half_tile(*where, line + block * block_rows, stride)
        return tiles

    return bound
