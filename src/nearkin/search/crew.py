"""Keeps pool threads watching the board of `kernels/teams.py`, while there is enough short work to repay that.

Waking a thread takes as long as a small search, so one that has been woken watches for half a millisecond more.
"""

import atexit
import ctypes
import sys
import time
from functools import partial

import numpy as np

from nearkin import threads
from nearkin.forks import at_fork
from nearkin.kernels.teams import ALONE, GIVE_WAY, RECALLS, SEAT_BITS, watch
from nearkin.search.engine import aligned

CYCLES_WORTH_A_SEAT = 12_000
_MOST_SEATS = 32
_CYCLES_WORTH_WAKING = 200_000
_PATIENCE = 1000  # times that a watcher gives way to other threads before it sleeps

if sys.platform == "win32":
    _give_way = ctypes.windll.kernel32.SwitchToThread
else:
    _give_way = ctypes.CDLL(None).sched_yield
_board = aligned((8,), np.int64)
_BOARD = _board.ctypes.data


class _Watch:
    def __init__(self) -> None:
        _board[:] = 0
        _board[GIVE_WAY] = ctypes.cast(_give_way, ctypes.c_void_p).value
        self.missed = 0.0  # cycles of work for which there were too few
        self.cores = 1  # as of the latest wake, because asking takes longer than joining a job

    def wake(self, count: int) -> None:
        self.missed, self.cores, recalls = 0.0, threads.thread_count(), int(_board[RECALLS])
        watch(_BOARD, recalls, 0)  # compiles here, where the caller can see it
        threads.lend(partial(watch, _BOARD, recalls, _PATIENCE), count, _recall)


def _recall() -> None:
    _board[RECALLS] += 1


@atexit.register
def _dismiss() -> None:
    """A watcher must not outlast the code that it runs."""
    _recall()
    for _ in range(1000):
        if threads.lent_count():
            time.sleep(1e-4)


_watch = _Watch()

at_fork(after_in_child=lambda: _Watch.__init__(_watch))


def crew_for(cycles: float, requested: int | None) -> int:
    """The `crew` to pass to kernels that will work for about this long in all, on at most the `requested` threads."""
    if cycles < 2 * CYCLES_WORTH_A_SEAT or threads.is_in_task():
        return ALONE
    watchers = threads.lent_count()
    if requested is None and not watchers:
        _watch.cores = threads.thread_count()
    cores = _watch.cores if requested is None else threads.thread_count(requested)
    others = min(int(cycles / CYCLES_WORTH_A_SEAT), _MOST_SEATS, cores) - 1
    if watchers < others:
        _watch.missed += cycles
        if _watch.missed < _CYCLES_WORTH_WAKING:
            others = watchers
        else:
            _watch.wake(others)
    return _BOARD + others if others else ALONE


def seats_in(crew: int) -> int:
    return (crew & SEAT_BITS) + 1
