"""A forked child inherits its parent's locks and thread pools but not its threads, and would wait on them for ever."""

import importlib
import os
import re
import sys
import threading
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from nearkin.errors import UnavailableError

_POLARS_WORKER = re.compile(rb"polars-[0-9]|async-executor|tokio-r")
_REMEDY = 'Start processes with multiprocessing.get_context("spawn"), or do this before the fork.'
_polars_started = _polars_stranded = False
_locks: WeakKeyDictionary[object, threading.RLock] = WeakKeyDictionary()


def lock_of(owner: object) -> threading.RLock:
    """The owner's lock, which is made on first use, and anew in a child. What it guards must be whole at every step."""
    return _locks.get(owner) or _locks.setdefault(owner, threading.RLock())


def delay_forks_while_held(lock: AbstractContextManager[Any]) -> None:
    """For a lock over work that a child could not take up half way. Locks that are named later are taken first."""
    release = partial(lock.__exit__, None, None, None)
    at_fork(before=lock.__enter__, after_in_parent=release, after_in_child=release)


def polars_is_stranded() -> bool:
    return _polars_stranded


def require_polars(job: str) -> None:
    global _polars_started
    if _polars_stranded:
        raise UnavailableError(
            f"{job} needs polars, which would hang: this process was forked from one that had used it. {_REMEDY}"
        )
    _polars_started = True  # another thread may fork before the workers can be seen


def require_convertible(table: object) -> None:
    """Call this before a table of any kind is turned into one array."""
    if _polars_stranded and type(table).__module__.startswith("polars.dataframe"):
        require_polars("Turning a polars frame into an array")


def _polars_has_workers() -> bool:
    """Importing polars starts none. Only Linux lists threads, and forking is rare elsewhere."""
    if not os.path.isdir("/proc/self/task"):
        return True
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{thread}/comm", "rb") as name:  # it may just have ended
            if _POLARS_WORKER.match(name.read()):
                return True
    return False


def _refuse_import(module: str) -> NoReturn:
    raise UnavailableError(
        f"Importing {module} would hang: this process was forked while another thread was importing it. {_REMEDY}"
    )


def _before_fork() -> None:
    global _polars_started
    if not _polars_started and "polars" in sys.modules and _polars_has_workers():
        _polars_started = True


def _in_child() -> None:
    global _polars_stranded
    _polars_stranded = _polars_started
    _locks.clear()
    # We import on first use. Python leaves a module's lock with the thread that was importing it, and has no public
    # way to ask about that.
    for module, reference in importlib._bootstrap._module_locks.copy().items():  # type: ignore[attr-defined]
        if (lock := reference()) and lock.owner not in (None, threading.get_ident()):
            lock.acquire = partial(_refuse_import, module)


at_fork = getattr(os, "register_at_fork", lambda **hooks: None)  # Windows cannot fork
at_fork(before=_before_fork, after_in_child=_in_child)
