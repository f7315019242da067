"""How a direct search of some shape is best done: by which screen, in what pieces, and at what cost in CPU cycles."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from nearkin.kernels.bounding import SCRATCH_LINES, bounder, room_needed
from nearkin.kernels.instructions import InstructionSet
from nearkin.kernels.measuring import bench_needed
from nearkin.kernels.packings import Packing, Shorts, packings_for
from nearkin.kernels.sifting import line_length
from nearkin.search.geometry import Screen

SPARE_SIZES = 1 << 19, 1 << 19, 1 << 14
_KEYS_AT_ONCE = 1 << 17
_MOST_ROWS_AT_ONCE = 1 << 14
_MOST_WORDS_AT_ONCE = 1 << 22
CYCLES_WORTH_A_THREAD = 600_000
_MOST_CYCLES_AT_ONCE = 1 << 28  # so that Ctrl-C is noticed

Work = tuple[Screen | None, InstructionSet, int, float]  # and the columns, and the cycles to measure each


class Pace(NamedTuple):
    """Batches of queries pass over runs of rows."""

    cost: float
    shares: int  # how many threads would pay
    shares_rows: bool  # as opposed to queries
    bound: Any  # the kernel, or None to measure every pair
    finer: Any  # the kernel to change to, once a batch has measured more than `most_measured` pairs
    most_measured: int
    batch: int
    run: int
    keeps_packed: bool  # the run, from one batch to the next
    offsets: list[int]  # of the runs
    stride: int  # between lines of keys
    sizes: tuple[int, int, int]  # of the scratch: room, keys and bench
    fits_spare: bool


@lru_cache(maxsize=256)
def pace_for(work: Work, rows: int, queries: int, k: int) -> Pace:
    screen, instructions, columns, column_cost = work
    packings = packings_for(screen.norm, instructions) if screen else ()
    pair_cost = measuring_cost(columns, column_cost, instructions)
    answering = queries * (min(k, rows) * 20.0 + 300)
    cost, packing_cost, packing = queries * rows * pair_cost + answering, rows * columns * 0.2, None
    answering += queries * (min(k, rows) * (1.15 * pair_cost + 8) + 400)
    for each in packings:
        assert screen
        to_pack, to_bound = _screen_costs(each, screen, rows, queries)
        if to_pack + to_bound + answering < cost:
            cost, packing_cost, packing = to_pack + to_bound + answering, to_pack, each

    tile, words = (packing.queries, columns // packing.columns_per_word + 8) if packing else (1, columns + 8)
    longest = min(rows, max(_MOST_ROWS_AT_ONCE, min(256 * k, 4 * _MOST_ROWS_AT_ONCE)))
    if screen and screen.preparing_cost:  # preparing makes a copy of each run
        longest = min(longest, max(512, 8 * k, _MOST_WORDS_AT_ONCE // 32 // columns))
    if not packing and queries > 1:  # the queries share each run while it is in the cache
        longest = min(longest, max(64, 4 * k, (1 << 16) // words))
    keys_at_once = _KEYS_AT_ONCE * min(words // 16 + 1, 3)

    # Keeping the packed rows for the next batch limits the run, and each further run measures some rows in vain.
    keepable = min(longest, max(64, _MOST_WORDS_AT_ONCE // (columns + 8)))
    in_vain = queries * k * math.log(longest / keepable) * pair_cost * 2
    repacking = queries * longest // _MOST_WORDS_AT_ONCE * packing_cost + queries * rows
    keeps_packed = queries * (longest + columns + 64) > keys_at_once and in_vain < repacking
    if in_vain >= repacking:
        keys_at_once = _MOST_WORDS_AT_ONCE

    runs = -(-rows // (keepable if keeps_packed else longest))
    run = -(-rows // runs)
    cost += answering * math.log(runs) + (queries * rows * 0.15 if run > _MOST_ROWS_AT_ONCE else 0)
    batch = keys_at_once // (run + columns + 64) if packing else queries
    batch = min(queries, max(2, min(batch, int(_MOST_CYCLES_AT_ONCE * queries * runs / cost)) // tile + 1) * tile)
    keeps_packed &= batch < queries
    # Runs are visited out of order, or rows that drift toward a query would each replace its answer.
    offsets = sorted(range(0, rows, run), key=lambda offset: offset // run * 0.6180339887498949 % 1)

    bound = finer = None
    room, lines, stride = 0, SCRATCH_LINES, line_length(run)
    if screen and packing:
        bound, finer = (bounder(each, screen.is_stretched, screen.is_sphere) for each in (packing, packings[0]))
        room, lines = room_needed(packings[0], screen.columns, run * keeps_packed, batch), lines + batch + tile
    sizes = room, lines * stride, bench_needed(k)
    return Pace(
        cost=cost,
        shares=int(cost / CYCLES_WORTH_A_THREAD) + 1,
        shares_rows=packing_cost > answering,  # each thread repeats one or the other
        bound=bound,
        finer=finer,
        most_measured=batch * (2 * k + 16 + run // 16),
        batch=batch,
        run=run,
        keeps_packed=keeps_packed,
        offsets=offsets,
        stride=stride,
        sizes=sizes,
        fits_spare=all(size <= usual for size, usual in zip(sizes, SPARE_SIZES, strict=True)),
    )


def measuring_cost(columns: int, column_cost: float, instructions: InstructionSet) -> float:
    """Of one pair. A metric states its cost for vectors of eight lanes."""
    return columns * column_cost * (0.5 if instructions.lanes > 8 and column_cost < 20 else 1) + 8


def _screen_costs(packing: Packing, screen: Screen, rows: int, queries: int) -> tuple[float, float]:
    """Of packing the rows and queries, and of bounding every pair."""
    if isinstance(packing, Shorts) and not 12 <= screen.columns <= Shorts.MOST_COLUMNS:
        return 0.0, float("inf")  # in few columns, neighbours are too close for 16 bits
    to_pack = (screen.columns + 6) * (packing.packing_cost + 0.2 * screen.is_stretched + 0.5 * screen.is_sphere)
    words = -(-screen.columns // packing.columns_per_word)
    to_bound = (words * packing.cost / 2 + 2) / packing.lanes + 0.15
    in_whole_tiles = queries + -queries % packing.queries
    return (rows + queries) * (to_pack + screen.preparing_cost), rows * in_whole_tiles * to_bound
