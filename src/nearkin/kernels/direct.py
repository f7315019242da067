"""The direct search's loop: each seat of a team bounds and sifts its own share of the queries, or of the rows.

It calls the two kernels by address. Compiling them into it would compile each again for every partner.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types

from nearkin.kernels.compiling import address_of, call_at, helper, kernel, shaped_like, viewed
from nearkin.kernels.measuring import blank, merge_line
from nearkin.kernels.teams import claimed, disband, muster, seat_of


class Plan(NamedTuple):
    """It reaches the kernel as one array, followed by the runs' offsets in the order of their visits."""

    run: int  # rows that are bounded together
    batch: int  # queries that are
    share: int  # queries in a task, or 0 where a task is a run
    keeps_packed: int  # the run, from one batch to the next
    most_measured: int  # pairs in a batch, past which the finer kernel takes over
    stride: int  # between lines of keys
    block: int  # rows that a batch measures together, or 0 for all
    keys: int  # where they start in a seat's scratch, after the room
    desk: int
    spare_answers: int


_RUN, _BATCH, _SHARE, _KEEPS_PACKED, _MOST_MEASURED, _STRIDE, _BLOCK, _KEYS, _DESK, _SPARE_ANSWERS, _OFFSETS = range(11)
_WHOLE, _REAL, _FLAG = types.int64, types.float64, types.boolean
_LIST, _REALS, _MATRIX = types.int32[::1], types.float64[::1], types.float64[:, ::1]


@cache
def bounder_address(bound: Any, rows: np.dtype, queries: np.dtype) -> int:
    stored, asked = from_dtype(rows)[:, ::1], from_dtype(queries)[:, ::1]
    scope, geometry = (_LIST, _WHOLE, _WHOLE, _FLAG, _FLAG), (_MATRIX, _REAL, _REALS, _REAL)
    return address_of(bound, stored, *scope, asked, _WHOLE, _WHOLE, *geometry, types.float32[::1], _LIST, _WHOLE)


@cache
def sifter_address(sift: Any, rows: np.dtype, queries: np.dtype) -> int:
    stored, asked = from_dtype(rows)[:, ::1], from_dtype(queries)[:, ::1]
    scope, metric = (_LIST, _WHOLE, _WHOLE, _FLAG), (_REALS, _MATRIX, _REAL, _REALS)
    answers = _WHOLE[::1], _MATRIX, _WHOLE[:, ::1]
    return address_of(sift, stored, *scope, asked, _WHOLE, _WHOLE, *metric, _LIST, _WHOLE, _WHOLE, *answers)


@helper(inline=True)
def _spare_answers(space: np.ndarray, like: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return shaped_like(viewed(space, np.float64), like), shaped_like(space[like.size :], like)


@kernel(variant="any")
def search_directly(
    data: np.ndarray,
    members: np.ndarray,
    first: int,
    last: int,
    prepared: np.ndarray,
    queries: np.ndarray,
    probes: np.ndarray,
    radii: np.ndarray,
    weights: np.ndarray,
    number: float,
    sphere_weights: np.ndarray,
    total_weight: float,
    stretch: np.ndarray,
    power: float,
    rule: np.ndarray,
    plan: np.ndarray,
    bound: int,
    finer: int,
    sift: int,
    scratch: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    crew: int,
) -> int:
    """Add the members from `first` to `last` to the answers, which are unwritten if `first` is 0.

    The `prepared` rows and `probes` are bounded, and are either the `data` and `queries` or these few transformed.
    It returns how many pairs the caller's own seat measured.
    """
    team = muster(crew)
    seat, count, share, offsets = seat_of(team), len(queries), plan[_SHARE], plan[_OFFSETS:]
    own, kept, stride = scratch[seat], plan[_KEEPS_PACKED] != 0, plan[_STRIDE]
    room, keys, desk = viewed(own[: plan[_KEYS]], np.float32), viewed(own[plan[_KEYS] :], np.int32), own[plan[_DESK] :]
    apart = seat > 0 and not share
    ours, our_rows = _spare_answers(own[plan[_SPARE_ANSWERS] :], rows) if apart else (distances, rows)
    listed, shift = (members, 0) if prepared.ctypes.data == data.ctypes.data else (members[:0], first)
    in_room, fresh, all_measured = -1, apart or not first, 0
    for task in claimed(team, -(-count // share) if share else len(offsets)):
        opening, closing = (task * share, min(task * share + share, count)) if share else (0, count)
        fresh = not first if share else fresh
        for offset in offsets if share else offsets[task : task + 1]:
            begin, end = min(first + offset, last), min(first + offset + plan[_RUN], last)
            for start in range(opening, closing if end > begin or fresh else 0, plan[_BATCH]):
                stop = min(start + plan[_BATCH], closing)
                if bound and end > begin:
                    call_at(
                        bound, prepared, listed, begin - shift, end - shift, in_room == offset, kept, probes,
                        start, stop, sphere_weights, total_weight, stretch, power, room, keys, stride,
                    )  # fmt: skip
                    in_room = offset if kept else -1
                measured = call_at(
                    sift, data, members, begin, end, fresh, queries, start, stop, radii,
                    weights, number, rule, keys, stride, plan[_BLOCK], desk, ours, our_rows,
                )  # fmt: skip
                all_measured += measured
                if measured > plan[_MOST_MEASURED] and bound != finer:  # the rows are too close for 16 bits
                    bound, in_room = finer, -1
            fresh = False
    for query in range(count if fresh and not (seat or share) else 0):  # the others took every run
        blank(distances[query], rows[query])
    seats_with_answers = disband(crew, team, 1 << seat if apart and not fresh else 0)
    for other in range(1, 0 if seat else len(scratch)):
        theirs, their_rows = _spare_answers(scratch[other, plan[_SPARE_ANSWERS] :], rows)
        for query in range(count if seats_with_answers >> other & 1 else 0):
            merge_line(distances[query], rows[query], theirs[query], their_rows[query], rows.shape[1])
    return seats_with_answers if seat else all_measured  # a seat that joined returns its tally
