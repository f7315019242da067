"""The thread pool that runs the serial, GIL-free kernels side by side."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral
from queue import SimpleQueue
from typing import Any

from nearkin import progress
from nearkin.errors import InputError
from nearkin.forks import at_fork

_MOST_THREADS = 256
_this_core = ctypes.PyDLL(None).sched_getcpu if sys.platform == "linux" else None


class _ThisThread(threading.local):
    failures: list[BaseException] | None = None  # of the run that it is working for


_this_thread = _ThisThread()


class _Pool:
    """Threads that take up offers of work. An executor's futures cost 0.1 ms, more than many a whole search."""

    def __init__(self) -> None:
        self._offers: SimpleQueue[tuple[threading.Lock, list[Callable[[], None]]]] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._situation = -1, 0
        self.lent: list[None] = []  # as opposed to a number, because threads change it with no lock
        self.recall: Callable[[], None] = lambda: None  # ends the work that threads are lent to

    def grow(self, size: int) -> None:
        while len(self._threads) < size:
            thread = threading.Thread(target=self._serve, name="nearkin", daemon=True)
            thread.start()
            self._threads.append(thread)

    def offer(self, work: list[Callable[[], None]], count: int) -> list[threading.Lock]:
        """A lock for each of `count` offers. A thread holds it while it works, and passes if it is already held."""
        self.grow(count)
        self._keep_off_this_core()
        claims = [threading.Lock() for _ in range(count)]
        for claim in claims:
            self._offers.put((claim, work))
        return claims

    def _keep_off_this_core(self) -> None:
        """Linux may wake a thread on its waker's core, and leave the two there for milliseconds while others idle."""
        if _this_core and (situation := (_this_core(), len(self._threads))) != self._situation:
            self._situation, cores = situation, os.sched_getaffinity(0)
            with suppress(OSError):
                for thread in self._threads:
                    os.sched_setaffinity(thread.native_id or 0, cores - {situation[0]} or cores)

    def _serve(self) -> None:
        while True:
            claim, work = self._offers.get()
            if claim.acquire(blocking=False):
                work[0]()
                claim.release()


_pool = _Pool()

at_fork(after_in_child=lambda: _Pool.__init__(_pool))  # a child inherits the pool but not its threads


def lend(work: Callable[[], None], count: int, recall: Callable[[], None]) -> None:
    """Have `count` threads lent in all, the new ones to `work`. `recall` must end it, when a run needs them."""

    def on_loan() -> None:
        work()
        lent.pop()

    _pool.grow(count)
    _pool.recall, lent, more = recall, _pool.lent, count - len(_pool.lent)
    lent.extend([None] * more)
    _pool.offer([on_loan], more)


def lent_count() -> int:
    return len(_pool.lent)


def is_in_task() -> bool:
    return _this_thread.failures is not None


def thread_count(requested: int | None = None) -> int:
    """How many threads to use. None means OMP_NUM_THREADS or every usable core; -1 is all, -2 all but one."""
    if requested is not None and (not isinstance(requested, int | Integral) or requested == 0):
        raise InputError(f"The number of threads must be a whole number other than 0, not {requested!r}.")
    if requested is not None and requested > 0:
        return min(int(requested), _MOST_THREADS)
    cores = os.process_cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    return max(1, cores + 1 + (requested or -1))


def slices(count: int, size: int) -> list[slice]:
    """Cut range(count) into runs of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def even_size(count: int, most: int, threads: int) -> int:
    """The size, at most `most`, of runs that give each thread the same number."""
    runs = -(-count // (most * threads)) * threads
    return -(-count // runs)


class _AbandonedError(Exception):
    """Ends a task whose run has already failed or been interrupted."""


def checkpoint() -> None:
    """Call this between the steps of a long task, so that Ctrl-C need not wait for its end."""
    if _this_thread.failures:
        raise _AbandonedError


def _after_checkpoint[Task, Result](work: Callable[[Task], Result], task: Task) -> Result:
    checkpoint()
    return work(task)


def run[Task, Result](
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int | None = None, label: str | None = None
) -> list[Result]:
    """Call `work` on each task and return the results in order. With a label, it reports progress.

    The calling thread works too, and notices Ctrl-C between tasks, so keep each one well under a second.
    A call from inside a task runs serially, because the cores are already taken.
    """
    if len(tasks) == 1:
        return [work(tasks[0])]
    if is_in_task():
        return [_after_checkpoint(work, task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = iter(range(len(tasks)))
    failures: list[BaseException] = []

    def drain() -> None:
        _this_thread.failures = failures
        try:
            for position in waiting:
                results[position] = _after_checkpoint(work, tasks[position])
                advance(1)
        except BaseException as failure:
            failures.append(failure)
        finally:
            _this_thread.failures = None

    with progress.stage(label, len(tasks)) as advance:
        offered = [drain]
        _pool.recall()
        claims = _pool.offer(offered, min(thread_count(threads), len(tasks)) - 1)
        try:
            drain()
            for claim in claims:
                claim.acquire()
        except BaseException as interruption:
            failures.append(interruption)
            raise
        offered.clear()  # an offer that is still queued must not keep the caller's arrays
        if failures:
            raise failures[0]
    return results
