"""The screened scan's kernels: coding a group of rows, and passing queries over groups."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin.kernels.codings import Coding, Encoding
from nearkin.kernels.compiling import kernel
from nearkin.kernels.emitting import F32, Memory, Value, emitted, loop, lowest_bit
from nearkin.kernels.shortlist import Shortlists, set_limit, tighten
from nearkin.kernels.tiles import BASE, FLAT, GATE, PENALTY, QUERY_TERMS, ROW_TERMS, SLACK, SPREAD

_PANEL_BYTES = 96 << 10  # of codes, which stay in the second-level cache while every query passes over them


class CodedRows(NamedTuple):
    """Group g is the blocks from starts[g] to starts[g + 1]."""

    starts: np.ndarray
    codes: np.ndarray  # (blocks, bytes)
    terms: np.ndarray  # (blocks, ROW_TERMS, rows of a block)
    rows: np.ndarray  # (blocks, rows of a block); -1 where there is none
    origins: np.ndarray
    steps: np.ndarray


class Slots(NamedTuple):
    """Room for coded queries, with a spare tile at the end, and for what a tile finds. The last line is scratch."""

    codes: np.ndarray
    biases: np.ndarray
    terms: np.ndarray
    scores: np.ndarray
    masks: np.ndarray


def _encoder(coding: Coding, is_row: bool) -> Any:
    @emitted(types.void)
    def encode(
        vector: Memory,
        origin: Memory,
        step: Value,
        trust: Value,
        words: Value,
        codes: Memory,
        biases: Memory,
        terms: Memory,
    ) -> None:
        found = coding.encode(Encoding(vector, origin, step, trust.to(F32), words, codes, biases, is_row))
        for term in range(ROW_TERMS if is_row else QUERY_TERMS):
            terms.store(term, found.get(term, step.like(0)))

    return encode


def _interleaver(coding: Coding, lanes: int) -> Any:
    @emitted(types.void)
    def interleave(source: Memory, words: Value, target: Memory, lane: Value) -> None:
        def place(word: Value) -> list[Value]:
            target.store(
                (word * lanes + lane) * coding.word_bytes, source.load(word * coding.word_bytes, None, coding.word)
            )
            return []

        loop(0, words, 1, [], place)

    return interleave


@cache
def row_coder(coding: Coding) -> Any:
    encode, block_rows, word_bytes = _encoder(coding, True), coding.block_rows, coding.word_bytes
    interleave = _interleaver(coding, block_rows)

    @kernel(variant=coding.name)
    def code_rows(coded: CodedRows, group: int, vectors: np.ndarray, slots: Slots) -> None:
        """The last row also fills the places after it, so that they pass no more often than a row does."""
        words = coded.codes.shape[1] // (block_rows * word_bytes)
        codes, terms, first = slots.codes[-1], slots.terms[0], coded.starts[group]
        for at in range((coded.starts[group + 1] - first) * block_rows):
            if at < len(vectors):
                encode(vectors[at], coded.origins[group], coded.steps[group], 0.0, words, codes, slots.biases, terms)
            block, lane = first + at // block_rows, at % block_rows
            interleave(codes, words, coded.codes[block], lane)
            for term in range(ROW_TERMS):
                coded.terms[block, term, lane] = terms[term]

    return code_rows


@cache
def scanner(coding: Coding) -> Any:
    encode, tile = _encoder(coding, False), emitted(types.int64)(coding.emit)
    tile_queries, block_bytes = coding.queries, coding.block_rows * coding.word_bytes
    interleave = _interleaver(coding, tile_queries)

    @kernel(variant=coding.name)
    def scan(
        coded: CodedRows,
        groups: np.ndarray,
        visitors: np.ndarray,
        spans: np.ndarray,
        ranks: np.ndarray,
        vectors: np.ndarray,
        allowed: np.ndarray,
        trust: float,
        proven: bool,
        slots: Slots,
        lists: Shortlists,
        closing: bool,
    ) -> None:
        """For each of `groups`, pass its span of `visitors` over its rows, tightening their lists to its rank."""
        codes, terms, biases, scores, masks = slots.codes, slots.terms, slots.biases, slots.scores, slots.masks
        states, words = lists.states, coded.codes.shape[1] // block_bytes
        panel = max(1, _PANEL_BYTES // coded.codes.shape[1])
        for visit in range(len(groups)):
            group, first, count = groups[visit], spans[visit, 0], spans[visit, 1] - spans[visit, 0]
            for slot in range(count):
                query = visitors[first + slot]
                encode(
                    vectors[query],
                    coded.origins[group],
                    coded.steps[group],
                    trust,
                    words,
                    codes[-1],
                    biases[slot],
                    terms[slot],
                )
                interleave(codes[-1], words, codes[slot - slot % tile_queries], slot % tile_queries)
                if not proven:  # allow for the likely rounding error, and not the worst
                    terms[slot, SPREAD] += (1 - trust) * terms[slot, PENALTY]
                    terms[slot, PENALTY] *= trust
                set_limit(states[query], lists.power, lists.error)
                terms[slot, GATE] = _gate(states[query].limit, terms[slot, BASE])
            for slot in range(count, count + tile_queries):
                terms[slot, GATE] = math.nan
            stop = coded.starts[group + 1]
            for start in range(coded.starts[group], stop, panel):
                for slot in range(0, count, tile_queries):
                    for block in range(start, min(start + panel, stop)):
                        hit = tile(coded.codes, coded.terms, block, codes, biases, terms, slot, scores, masks)
                        while hit:
                            member = np.uint64(lowest_bit(hit))
                            hit &= hit - 1
                            own, lanes = np.uint64(slot) + member, masks[member]
                            query = np.uint64(visitors[np.uint64(first) + own])
                            state, base = states[query], terms[own, BASE]
                            at = np.uint64(state.start + state.size)
                            while lanes:
                                lane = np.uint64(lowest_bit(lanes))
                                lanes &= lanes - 1
                                row, lower = coded.rows[np.uint64(block), lane], scores[member, lane] + base
                                guess = (
                                    lower
                                    + coded.terms[np.uint64(block), SLACK, lane] * terms[own, SPREAD]
                                    + terms[own, FLAT]
                                )
                                lists.lower[at], lists.rows[at] = lower, row
                                lists.guesses[at] = np.float32(abs(guess)).view(np.int32)
                                at += np.uint64(row >= 0 and (len(allowed) == 0 or allowed[row]))
                            state.size = np.int64(at) - state.start
                            if state.size >= state.trigger:
                                tighten(lists, np.int64(query), ranks[visit], 2 + ranks[visit] // 4)
                                terms[own, GATE] = _gate(state.limit, base)
        for query in range(len(states) if closing else 0):
            tighten(lists, query, lists.rank, 1 + lists.rank // 16)

    return scan


@emitted(types.float32)
def _gate(limit: Value, base: Value) -> Value:
    """The highest score that may pass, rounded up."""
    base = limit.like(base)
    return (limit - base + (limit + abs(base)) * 2.0**-22).to(F32)
