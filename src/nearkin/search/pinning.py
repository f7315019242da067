"""Dask tasks that run on one worker for as long as it can take them, and otherwise anywhere.

Dask has no such setting. A task that is restricted to a dead worker waits for ever. One that only prefers its worker
is stolen when that worker is busy. One with no preference is dealt out with no regard for where its inputs are, once
Dask knows several of its name. Each move copies a shard, and Dask later drops either copy, with its engine.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
from distributed import SchedulerPlugin

_MARK = "nearkin_pinned"


def pinned_to(worker: str | None) -> AbstractContextManager[None]:
    """Pins the tasks that are made inside it, on a cluster that has the `Pinning` plugin."""
    return dask.annotate(workers=[worker], allow_other_workers=True, **{_MARK: True}) if worker else nullcontext()


class Pinning(SchedulerPlugin):
    """A pin is a preference while the scheduler places the task, and a restriction while a worker has it."""

    name, idempotent = "nearkin-pinning", True

    def start(self, scheduler: Any) -> None:
        self._tasks = scheduler.tasks

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if "processing" in (start, finish) and _MARK in (self._tasks[key].annotations or ()):
            self._tasks[key].loose_restrictions = finish != "processing"
