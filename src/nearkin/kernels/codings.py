"""How vectors become the words that a tile compares, and why each score is a lower bound.

`encode` serves rows and queries alike. Its vector is in float64, padded with zeros to a multiple of 32 columns.
`origin` and `step` come from `frame`, and belong to the group of rows that is being scanned.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.emitting import F32, I8, I16, I32, I64, Memory, Value, loop
from nearkin.kernels.instructions import InstructionSet, byte_gaps, count_bits, counts_bits_by_table, sum_gaps
from nearkin.kernels.tiles import BASE, FACTOR, FLAT, NORM, PENALTY, SCALE, SLACK, SPREAD, Terms, Tile

PADDING = 32


class Encoding(NamedTuple):
    """`encode`'s inputs and outputs."""

    vector: Memory
    origin: Memory
    step: Value
    trust: Value  # the share of the worst rounding error that a guess allows for
    words: Value
    codes: Memory
    biases: Memory
    is_row: bool


class Coding(Tile):
    columns_per_word = 4
    cost = 1.0  # of a word of one row against one query, relative to the dot product's
    keeps_centre = True  # as its origin

    def frame(self, vectors: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, float]:
        return centre, 0.0

    def encode(self, it: Encoding) -> dict[int, Value]:
        """Write the codes, and return the terms that are not zero."""
        raise NotImplementedError


def _rounded(value: Value) -> Value:
    """To the nearest integer, below 2^22, without an instruction that some CPUs lack."""
    return (value + 1.5 * 2**23) - 1.5 * 2**23


class Dot(Coding):
    """Euclidean distance, through |q|² + |x|² - 2 q·x, with each vector rounded to bytes on a scale of its own.

    If rounding gives q' and x', with errors of the lengths e(q) and e(x), then by Cauchy-Schwarz
        q·x - q'·x' <= e(q) |x| + |q'| e(x) <= max(|q'|, e(q) / r) (e(x) + r |x|)
    for any ratio r. The second factor is a row's SLACK, and the first, times -2, a query's PENALTY. The bound is
    tightest when r is the usual e / length. Each float32 sum here has columns / 8 terms per lane, and fewer than 32
    other roundings follow, so shrinking the norms and stretching the errors by (columns / 8 + 32) 2^-23 covers them.

    Totals of 16 bits wrap around, which is harmless if the true total fits. So a span's two lanes are each scaled to
    a length of at most 181, the root of 2^15, of which rounding 32 columns can add 3.
    """

    biased = True
    MOST_COLUMNS = 100_000  # 127² times this fits in 32 bits

    def __init__(self, instructions: InstructionSet) -> None:
        super().__init__(instructions)
        self.narrow = instructions.dot_lanes
        self.span = 16 if self.narrow == I16 else None

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        return [self.instructions.dot(totals[0], rows, query)]

    def widen(self, wide: Value, narrow: Value) -> Value:
        if self.instructions.name == "avx2":
            return wide + narrow.call("llvm.x86.avx2.pmadd.wd", narrow.like(1), returns=wide.raw.type)
        return wide + narrow.view(I32).shift_signed(16) + (narrow.view(I32) << 16).shift_signed(16)

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        rest = query(PENALTY).apply("fmuladd", row(SLACK), row(NORM))
        return (totals[0].to(F32) * row(SCALE)).apply("fmuladd", query(FACTOR), rest)

    def frame(self, vectors: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, float]:
        gaps = vectors[-8:] - centre
        scaled = gaps * (self.instructions.levels / (np.abs(gaps).max(axis=1, keepdims=True) + 1e-30))
        errors = scaled - np.rint(scaled)
        return centre, max(1e-3, float(np.sqrt(np.square(errors).sum() / (np.square(scaled).sum() + 1))))

    def encode(self, it: Encoding) -> dict[int, Value]:
        width, zero = it.vector.size, it.step.constant(0.0, F32, 8)
        columns = 4 * self.span if self.span else width

        def gap(column: Value) -> Value:
            return (it.vector.load(column, 8) - it.origin.load(column, 8)).to(F32)

        def by_lane(values: Value) -> Value:  # a word's first two bytes feed one 16-bit lane, and its last two another
            return (values.take([0, 2, 4, 6]) + values.take([1, 3, 5, 7])).fold(down_to=2)

        def size_span(start: Value, peak: Value, norm: Value, longest: Value) -> list[Value]:
            def size(column: Value, peak: Value, squares: Value) -> list[Value]:
                return [abs(gap(column)).max(peak), squares + gap(column) * gap(column)]

            peak, squares = loop(start, (start + columns).min(width), 8, [peak, zero], size)
            return [peak, norm + squares, by_lane(squares).max(longest)]

        peak, norm, longest = loop(0, width, columns, [zero, zero, zero.take([0, 1])], size_span)
        scale = (peak.fold(Value.max) / self.instructions.levels).max(2.0**-60)
        if self.span:
            scale = scale.max(longest.fold(Value.max).apply("sqrt") / 177.5)
        inverse = scale.like(1) / scale

        def round_span(start: Value, errors: Value) -> list[Value]:
            def round_columns(column: Value, errors: Value, total: Value) -> list[Value]:
                scaled = gap(column) * inverse
                code = _rounded(scaled)
                it.codes.store(column, (code.to(I32) + self.instructions.offset * it.is_row).to(I8))
                return [errors + (scaled - code) * (scaled - code), total + code.to(I32)]

            errors, total = loop(start, (start + columns).min(width), 8, [errors, zero.to(I32)], round_columns)
            bias = by_lane(total).to(I16) if self.span else total.fold()
            it.biases.store(start / columns, bias * -self.instructions.offset)
            return [errors]

        [errors] = loop(0, width, columns, [zero], round_span)
        rounding, norm = (width / 8 + 32).to(F32) * 2.0**-23, norm.fold()
        length = norm.apply("sqrt") * (rounding + 1) + 2.0**-50
        error = errors.fold().apply("sqrt") * scale * (rounding + 1) + length * rounding
        least_norm = norm - norm * rounding
        if it.is_row:
            return {SCALE: scale, SLACK: error + length * it.step, NORM: least_norm}
        penalty = (length + error).max(error / it.step) * 2
        terms = {BASE: least_norm, SPREAD: penalty * (it.trust + 1), FLAT: norm * rounding * 4}
        return terms | {FACTOR: scale * -2, PENALTY: penalty * -1}


class Boxed(Coding):
    """Bytes on one scale, which spans the rows' box. By the triangle inequality, the distance is at least that of the
    codes less both rounding errors. A query outside the box is moved to its edge, which brings it nearer to every row.
    """

    combine: Callable[[Value, Value], Value]
    keeps_centre = False

    def frame(self, vectors: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, float]:
        low = vectors.min(axis=0)
        return low, max(float((vectors.max(axis=0) - low).max()) / 255 * (1 + 2.0**-23), 2.0**-60)

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        return totals[0].to(I32).to(F32) * query(FACTOR) - row(SLACK)

    def encode(self, it: Encoding) -> dict[int, Value]:
        combine, zero, inverse = type(self).combine, it.step.constant(0.0, F32, 8), it.step.like(1) / it.step

        def round_columns(column: Value, errors: Value, outside: Value) -> list[Value]:
            scaled = (it.vector.load(column, 8) - it.origin.load(column, 8)).to(F32) * inverse
            inside = scaled.max(0).min(255)
            it.codes.store(column, _rounded(inside).to(I32).to(I8))
            # Scaling errs by a few roundings of a number below 256.
            return [combine(errors, abs(inside - _rounded(inside)) + 2.0**-13), combine(outside, abs(scaled - inside))]

        errors, outside = (
            each.fold(combine) * it.step for each in loop(0, it.vector.size, 8, [zero, zero], round_columns)
        )
        rounding = (it.vector.size / 8 + 32).to(F32) * 2.0**-23
        errors *= rounding + 1
        if it.is_row:
            return {SLACK: errors}
        return {FACTOR: it.step} | self._query_terms(it, errors, outside - outside * rounding)

    def _query_terms(self, it: Encoding, error: Value, outside: Value) -> dict[int, Value]:
        raise NotImplementedError


class Gaps(Boxed):
    """Manhattan distance. The way to the box's edge is part of the way to every row."""

    combine = Value.__add__

    def __init__(self, instructions: InstructionSet) -> None:
        if instructions.sum_gaps:
            self.word, self.narrow, self.columns_per_word = I64, I64, 8
        else:
            self.narrow, self.span = I16, 64
        super().__init__(instructions)

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        return [totals[0] + sum_gaps(self.instructions, rows, query)]

    def widen(self, wide: Value, narrow: Value) -> Value:
        return wide + (narrow.view(I32) >> 16) + (narrow.view(I32) & 0xFFFF)

    def _query_terms(self, it: Encoding, error: Value, outside: Value) -> dict[int, Value]:
        return {BASE: outside - error, SPREAD: it.trust + 1, FLAT: error * (it.trust + 1)}


class Widest(Boxed):
    """Chebyshev distance."""

    combine, narrow, cost, extra_registers = Value.max, I8, 2.0, 1

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        return [totals[0].apply("umax", byte_gaps(rows.view(I8), query.view(I8)))]

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        widest = totals[0]
        for shift in (16, 8):
            widest = widest.apply("umax", (widest.view(I32) >> shift).view(I8))
        return super().score([widest.view(I32) & 255], row, query)

    def _query_terms(self, it: Encoding, error: Value, outside: Value) -> dict[int, Value]:
        return {BASE: error * -1, SPREAD: error.like(2), FLAT: error * 2 + outside}


class Counted(Coding):
    """Counts that are kept in bytes."""

    narrow = I8

    def widen(self, wide: Value, narrow: Value) -> Value:
        if self.instructions.name == "avx2":
            pairs = self.instructions.dot(narrow.view(I16).like(0), narrow, narrow.like(1))
            return wide + pairs.call("llvm.x86.avx2.pmadd.wd", pairs.like(1), returns=wide.raw.type)
        pairs = (narrow.view(I32) & 0x00FF00FF) + ((narrow.view(I32) >> 8) & 0x00FF00FF)
        return wide + (pairs & 0xFFFF) + (pairs >> 16)


def _label(values: Value) -> Value:
    """A byte that is the same for equal values, and differs between whole numbers less than 256 apart."""
    shifted = values + 1.5 * 2**52
    fraction = (values - (shifted - 1.5 * 2**52) + 0.0).view(I64)
    return (shifted.view(I64) + (fraction >> 52) + (fraction >> 44) + (fraction >> 36)).to(I8)


class Codes(Counted):
    """Hamming distance on category codes. Codes that share a byte hide a mismatch, which only lowers the bound."""

    span = 255

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        return [totals[0] + rows.view(I8).equals(query.view(I8)).to(I8)]

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        return query(FACTOR) - totals[0].to(F32)

    def frame(self, vectors: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, float]:
        sample = vectors[-32:]
        fits_bytes = np.ptp(sample) < 256 and (sample == np.rint(sample)).all()
        return centre, 0.0 if fits_bytes else 1 + vectors.shape[1] / 64  # mismatches that may be hidden

    def encode(self, it: Encoding) -> dict[int, Value]:
        def label(column: Value) -> list[Value]:
            it.codes.store(column, _label(it.vector.load(column, 8)))
            return []

        loop(0, it.vector.size, 8, [], label)
        return {} if it.is_row else {FACTOR: (it.words * 4).to(F32), FLAT: it.step}


class Bits(Counted):
    """Hamming distance on whether each value is zero. Where a table counts the bits, a byte holds only four."""

    extra_registers = 1

    def __init__(self, instructions: InstructionSet) -> None:
        super().__init__(instructions)
        self.span, self.columns_per_word = (63, 16) if counts_bits_by_table(instructions) else (31, 32)

    def step(self, totals: list[Value], rows: Value, query: Value, setting: Value) -> list[Value]:
        return [totals[0] + count_bits(self.instructions, rows ^ query)]

    def encode(self, it: Encoding) -> dict[int, Value]:
        def pack(column: Value, count: Value) -> list[Value]:
            bits = it.vector.load(column, 32).differs(0).bits()
            words = _split_nibbles(bits) if self.columns_per_word == 16 else bits.to(I32)
            it.codes.store(column / self.columns_per_word * 4, words)
            return [count + bits.apply("ctpop")]

        [count] = loop(0, it.vector.size, 32, [it.vector.size.like(0)], pack)
        return {NORM if it.is_row else FACTOR: count.to(F32)}


def _split_nibbles(bits: Value) -> Value:
    """32 bits as two words, of the first sixteen and the last."""
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF
    return (bits | bits << 12) & 0x0F0F0F0F0F0F0F0F


class Sets(Bits):
    """Jaccard distance. The union of two sets is half of their sizes and their difference together."""

    def score(self, totals: list[Value], row: Terms, query: Terms) -> Value:
        differing = totals[0].to(F32)
        return differing * 2 / (differing + row(NORM) + query(FACTOR)).max(1)


_CODINGS: dict[str, Any] = {"squares": Dot, "gaps": Gaps, "widest": Widest, "codes": Codes, "bits": Bits, "sets": Sets}


@cache
def coding_for(norm: str, instructions: InstructionSet) -> Coding | None:
    return _CODINGS[norm](instructions) if norm in _CODINGS else None
