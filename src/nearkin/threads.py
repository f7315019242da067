"""The thread pool that runs the serial, GIL-free kernels side by side."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from nearkin import progress
from nearkin.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

_MOST_THREADS = 256
_this_thread = threading.local()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, "nearkin")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def thread_count(requested: int | None = None) -> int:
    """How many threads to use. None means OMP_NUM_THREADS or every usable core; -1 is all, -2 all but one."""
    if requested is not None and (not isinstance(requested, Integral) or requested == 0):
        raise InputError(f"The number of threads must be a whole number other than 0, not {requested!r}.")
    if requested is not None and requested > 0:
        return min(int(requested), _MOST_THREADS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        cores = min(cores, int(limit))
    return max(1, cores + 1 + (requested or -1))


def slices(count: int, size: int) -> list[slice]:
    """Cut range(count) into runs of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class _AbandonedError(Exception):
    """Ends a task whose run has already failed or been interrupted."""


def checkpoint() -> None:
    """Call this between the steps of a long task, so that Ctrl-C need not wait for its end."""
    stopped = getattr(_this_thread, "stopped", None)
    if stopped and stopped.is_set():
        raise _AbandonedError


def _after_checkpoint(work: Callable[[Task], Result], task: Task) -> Result:
    checkpoint()
    return work(task)


def run(
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int | None = None, label: str | None = None
) -> list[Result]:
    """Call `work` on each task and return the results in order. With a label, it reports progress.

    The calling thread works too, and notices Ctrl-C between tasks, so keep each one well under a second.
    A call from inside a task runs serially, because the cores are already taken.
    """
    if len(tasks) == 1:
        return [work(tasks[0])]
    if getattr(_this_thread, "stopped", None):
        return [_after_checkpoint(work, task) for task in tasks]
    results: list[Any] = [None] * len(tasks)
    waiting = iter(range(len(tasks)))
    stopped = threading.Event()

    def drain(advance: progress.Advance) -> None:
        _this_thread.stopped = stopped
        try:
            for position in waiting:
                results[position] = _after_checkpoint(work, tasks[position])
                advance(1)
        except _AbandonedError:
            pass
        except BaseException:
            stopped.set()
            raise
        finally:
            _this_thread.stopped = None

    with progress.stage(label, len(tasks)) as advance:
        extra = min(thread_count(threads), len(tasks)) - 1
        helpers = [_pool().submit(drain, advance) for _ in range(extra)]
        try:
            drain(advance)
        finally:
            failures = [helper.exception() for helper in helpers if not helper.cancel()]
    for failure in filter(None, failures):
        raise failure
    return results
