"""A forked process inherits polars' thread pool but not its threads, and would wait on them for ever."""

import os
import re
import sys
from contextlib import suppress

from nearkin.errors import UnavailableError

_POLARS_WORKER = re.compile(rb"polars-[0-9]|async-executor")
_started_before_fork = _stranded = False


def polars_is_stranded() -> bool:
    return _stranded


def require_polars(job: str) -> None:
    if _stranded:
        raise UnavailableError(
            f"{job} needs polars, which would hang: this process was forked from one that had used it. "
            'Start processes with multiprocessing.get_context("spawn"), or do this before the fork.'
        )


def require_convertible(table: object) -> None:
    """Call this before a table of any kind is turned into one array."""
    if _stranded and type(table).__module__.startswith("polars.dataframe"):
        require_polars("Turning a polars frame into an array")


def _polars_has_workers() -> bool:
    """Importing polars starts none. Only Linux lists threads, and only there is forking the usual way."""
    if not os.path.isdir("/proc/self/task"):
        return True
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb") as name:  # it may just have ended
            if _POLARS_WORKER.match(name.read()):
                return True
    return False


def _before_fork() -> None:
    global _started_before_fork
    _started_before_fork = _started_before_fork or ("polars" in sys.modules and _polars_has_workers())


def _in_child() -> None:
    global _stranded
    _stranded = _started_before_fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
