"""How a direct search of some shape is best done: by which screen, in what pieces, and at what cost in CPU cycles."""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from nearkin.kernels.bounding import Shaping, bounder, room_needed
from nearkin.kernels.direct import Plan
from nearkin.kernels.distances import both_bytes
from nearkin.kernels.instructions import InstructionSet
from nearkin.kernels.packings import Bytes, Packing, Shorts, packings_for
from nearkin.kernels.sifting import desk_needed, line_length
from nearkin.search.geometry import Screen
from nearkin.threads import slices

_KEYS_AT_ONCE = 1 << 16
_MOST_ROWS_AT_ONCE = 1 << 13
_MOST_WORDS_AT_ONCE = 1 << 22
_MOST_PREPARED_CELLS = 1 << 18
_CYCLES_TO_MOVE_A_BYTE = 0.2  # between the caches of two cores
_CACHED_BYTES, _LONG_ROW_BYTES = 1 << 19, 512
_LEAST_MEASURED_IN_BLOCK = 32  # by a query, which must be loaded again for each, and measures four rows at a time
SHARED_CACHE_BYTES = 1 << 24
_CYCLES_TO_MUSTER = 12_000
_MOST_CYCLES_AT_ONCE = 1 << 28  # so that Ctrl-C is noticed


@dataclass(frozen=True, eq=False)
class Work:
    """All that decides the pace but the shape. There is one of each, which makes it quick to look up."""

    screen: Screen | None
    instructions: InstructionSet
    formula: str
    weighted: bool
    takes_bytes: bool
    column_cost: float  # of measuring
    columns: int
    stored: np.dtype


work_for = lru_cache(maxsize=256)(Work)


@dataclass(slots=True)
class Pace:
    """One call of the kernel takes a slab of rows. There, batches of queries pass over runs of rows."""

    cost: float
    pays_to_share: bool
    most_queries: int  # in one call
    slabs: list[tuple[int, int]]
    bound: Any  # the kernel, or None to measure every pair
    finer: Any  # the kernel to change to, where that one lets too much pass
    plan: np.ndarray
    scratch: int  # of a seat
    addresses: tuple[int, int, int] | None = None  # of the two bounders and the sifter, once they are compiled


class _Costs(NamedTuple):
    packing: Packing | None
    of_rows: float  # which each seat pays, where the seats share out the queries
    of_pairs: float
    of_answers: float  # which each seat pays, where they share out the rows

    @property
    def total(self) -> float:
        return self.of_rows + self.of_pairs + self.of_answers

    def shared(self, seats: int, queries: int, moving: float) -> tuple[float, bool]:
        """What the busiest seat pays, and whether they share out the rows. Otherwise each pays for `moving` them."""
        tile = (self.packing.queries + 1) // 2 if self.packing else 1
        own = min(1, -(-queries // (seats * tile)) * tile / queries)
        by_queries = moving + self.of_rows + (self.of_pairs + self.of_answers) * own
        by_rows = (self.of_rows + self.of_pairs) / seats + self.of_answers * 1.1
        return min((by_queries, False), (by_rows, True)) if seats > 1 else (self.total, False)


class _Pieces(NamedTuple):
    """How the rows and the queries are cut up. `Plan` explains the fields that it shares."""

    runs: int
    run: int
    slab_runs: int
    parts: int  # among which the runs are shared out
    batch: int
    share: int
    keeps_packed: bool


@lru_cache(maxsize=256)
def pace_for(work: Work, rows: int, queries: int, asked: np.dtype, k: int, seats: int) -> Pace:
    screen, row_bytes = work.screen, work.columns * work.stored.itemsize
    are_bytes = work.takes_bytes and both_bytes(work.stored, asked)
    pair_cost = measuring_cost(work.columns, work.column_cost / (4 if are_bytes else 1), work.instructions)
    options = _options(work, are_bytes, pair_cost, rows, queries, min(k, rows))
    costs = min(options, key=lambda each: each.total)  # whatever the seats, or a repeated search could compile again
    packing, moving = costs.packing, rows * row_bytes * _CYCLES_TO_MOVE_A_BYTE
    by_rows = costs.shared(seats, queries, moving)[1]
    passing = max(k, screen.passing if screen else 0)
    runs, run, slab_runs, parts, batch, share, keeps_packed = _cut(
        work, costs, pair_cost, rows, queries, passing, seats, by_rows
    )
    cost = costs.total + costs.of_answers * math.log(runs) + queries * rows * 0.15 * (run > 2 * _MOST_ROWS_AT_ONCE)

    block = max(64, _CACHED_BYTES // row_bytes & -64, _LEAST_MEASURED_IN_BLOCK * run // k + 32 & -64)
    is_read_again = packing and batch * k > 2 * run and run > 2 * block and row_bytes >= _LONG_ROW_BYTES
    block = block if is_read_again else 0

    stride, bound, finer, room, keys, tolerable = line_length(run), None, None, 0, 0, 0.0
    if screen and packing and (finest := options[1].packing):
        shaping = Shaping() if isinstance(packing, Bytes) else screen.shaping
        bound, finer = bounder(packing, shaping), bounder(finest, shaping)
        room = room_needed(finest, screen.columns, run * keeps_packed, batch)
        keys = (batch + packing.queries) * stride
        # The share of the pairs that can be measured for what the finer packing would add.
        tolerable = (options[1].of_pairs - costs.of_pairs) / (rows * queries * (pair_cost + 40))
    sizes = room // 2, keys // 2, desk_needed(k, stride, batch if block else 0), 2 * queries * k * by_rows
    *starts, scratch = accumulate(size + 8 & -8 for size in sizes)
    plan = Plan(
        run, batch, share, keeps_packed, batch * (2 * passing + 16 + int(run * tolerable)), stride, block, *starts
    )
    # Runs are visited out of order, or rows that drift toward a query would each replace its answer.
    order = sorted(range(slab_runs), key=lambda at: (at * parts // slab_runs, at * 0.6180339887498949 % 1))
    return Pace(
        cost=cost,
        pays_to_share=costs.shared(2, queries, moving)[0] + _CYCLES_TO_MUSTER < 0.9 * costs.total,
        most_queries=int(_MOST_CYCLES_AT_ONCE * seats * queries * runs / parts / cost) + 1,
        slabs=[(part.start, part.stop) for part in slices(rows, run * slab_runs)],
        bound=bound,
        finer=finer,
        plan=np.array([*plan, *(run * at for at in order)]),
        scratch=scratch,
    )


def _options(work: Work, are_bytes: bool, pair_cost: float, rows: int, queries: int, k: int) -> list[_Costs]:
    """Measuring every pair, and then each packing, the finest first."""
    screen, answering = work.screen, queries * (k * 20.0 + 300)
    options = [_Costs(None, rows * work.columns * 0.2, queries * rows * pair_cost, answering)]
    if screen:
        answering += queries * (k * (1.15 * pair_cost + 8) + 400)
        screens_bytes = are_bytes and not screen.passing  # as opposed to their shadow
        packings = packings_for(screen.norm, screen.shaping.onto_sphere, screens_bytes, work.instructions)
        options += [_Costs(each, *_screen_costs(each, screen, rows, queries), answering) for each in packings]
    return options


def _cut(
    work: Work, costs: _Costs, pair_cost: float, rows: int, queries: int, k: int, seats: int, by_rows: bool
) -> _Pieces:
    """Here `k` counts all the rows that a query must measure."""
    screen, packing = work.screen, costs.packing
    columns = screen.columns if screen and packing else work.columns
    tile, words = (packing.queries, columns // packing.columns_per_word + 8) if packing else (1, columns + 8)
    parts, own_queries = (seats, queries) if by_rows else (1, -(-queries // seats))

    longest = min(-(-rows // parts), max(_MOST_ROWS_AT_ONCE, min(256 * k, 8 * _MOST_ROWS_AT_ONCE)))
    most_rows = int(_MOST_CYCLES_AT_ONCE * seats * rows / costs.total)
    if screen and packing and screen.preparing_cost:  # preparing makes a copy of each slab
        most_prepared = max(512, 8 * k, _MOST_PREPARED_CELLS // columns)
        most_rows, longest = min(most_rows, most_prepared), min(longest, most_prepared)
    elif screen and packing and screen.passing:  # and so does choosing the allowed rows of a shadow
        most_rows, longest = (
            min(most_rows, _MOST_WORDS_AT_ONCE // columns),
            min(longest, _MOST_WORDS_AT_ONCE // columns),
        )
    if not packing and own_queries > 1:  # the queries share each run while it is in the cache
        longest = min(longest, max(64, 4 * k, (1 << 16) // words))
    keys_at_once, row_bytes = _KEYS_AT_ONCE * min(words // 8 + 1, 6), work.columns * work.stored.itemsize
    if k * row_bytes > 32 * longest and longest * row_bytes > SHARED_CACHE_BYTES:  # measuring waits for memory
        keys_at_once = max(keys_at_once, min(_MOST_WORDS_AT_ONCE // 2, 8 * longest * longest // k))

    # Keeping the packed rows for the next batch limits the run, and each further run measures some rows in vain.
    keepable = min(longest, max(64, _MOST_WORDS_AT_ONCE // words // 2))
    in_vain = own_queries * k * math.log(longest / keepable) * pair_cost * 2
    repacking = own_queries * longest // _MOST_WORDS_AT_ONCE * costs.of_rows + own_queries * rows
    keeps_packed = own_queries * (longest + columns + 64) > keys_at_once and in_vain < repacking
    if in_vain >= repacking:
        keys_at_once = _MOST_WORDS_AT_ONCE

    runs = -(-rows // ((keepable if keeps_packed else longest) * parts)) * parts
    run, slab_runs = -(-rows // runs), min(runs, max(1, most_rows * runs // rows // parts) * parts)
    batch = min(own_queries, max(2, keys_at_once // (run + columns + 64) // tile + 1) * tile) if packing else queries
    keeps_packed &= batch < own_queries
    share = 0 if by_rows else own_queries
    if seats > 1 and not by_rows and runs == 1 and (keeps_packed or not packing):  # small tasks then cost nothing
        share = batch if packing else 1
    return _Pieces(runs, run, slab_runs, parts, batch, share, keeps_packed)


def measuring_cost(columns: int, column_cost: float, instructions: InstructionSet) -> float:
    """Of one pair. A metric states its cost for vectors of eight lanes."""
    return columns * column_cost * (0.5 if instructions.lanes > 8 and column_cost < 20 else 1) + 8


def _screen_costs(packing: Packing, screen: Screen, rows: int, queries: int) -> tuple[float, float]:
    """Of packing the rows, and of packing the queries and bounding every pair."""
    if isinstance(packing, Shorts) and not 12 <= screen.columns <= Shorts.MOST_COLUMNS:
        return 0.0, float("inf")  # in few columns, neighbours are too close for 16 bits
    to_pack = (screen.columns + 6) * (packing.packing_cost + 0.2 * sum(screen.shaping) * packing.centred)
    words = -(-screen.columns // packing.columns_per_word)
    to_bound = (words * packing.cost / 2 + 2) / packing.lanes + 0.15
    in_whole_tiles = queries + -queries % ((packing.queries + 1) // 2)
    to_prepare = (rows + queries) * screen.preparing_cost
    return rows * to_pack, rows * in_whole_tiles * to_bound + queries * to_pack + to_prepare
