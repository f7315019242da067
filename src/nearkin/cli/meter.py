"""Shows long work on standard error: as bars in a terminal, and as an occasional line in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from nearkin.cli.terminal import printable, tell
from nearkin.progress import Advance

_SECONDS_BEFORE_SHOWING = 0.4
_SECONDS_BETWEEN_LINES = 3.0


@dataclass(eq=False)
class _Stage:
    label: str
    total: int
    started: float
    done: int = 0
    bar: Any = None


class Meter:
    """A listener for `nearkin.progress`. Work that ends quickly is never shown."""

    def __init__(self) -> None:
        self._open: list[_Stage] = []
        self._bars: Any = None
        self._last_line, self._last_told = "", time.monotonic()
        self._lock = threading.Lock()

    def __enter__(self) -> Meter:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    @contextmanager
    def stage(self, label: str, total: int) -> Iterator[Advance]:
        stage = _Stage(printable(label), total, time.monotonic())
        self._open.append(stage)
        try:
            yield partial(self._advance, stage)
        finally:
            self._open.remove(stage)
            if stage.bar is not None:
                self._bars.remove_task(stage.bar)
                if not self._bars.tasks:
                    self._bars.stop()

    def _advance(self, stage: _Stage, steps: int) -> None:
        with self._lock:
            stage.done += steps
            now = time.monotonic()
            lasting = [
                one for one in self._open if now - one.started > _SECONDS_BEFORE_SHOWING and one.done < one.total
            ]
            if sys.stderr.isatty():
                for one in lasting:
                    self._draw(one)
            elif lasting and now - self._last_told > _SECONDS_BETWEEN_LINES:
                line = ", ".join(f"{one.label}: {one.done / one.total:.0%}" for one in lasting)
                if line != self._last_line:
                    self._last_line, self._last_told = line, now
                    tell(line)

    def _draw(self, stage: _Stage) -> None:
        if self._bars is None:
            self._bars = _bars()
        if stage.bar is None:
            stage.bar = self._bars.add_task(stage.label, total=stage.total, completed=stage.done)
            self._bars.start()
        self._bars.update(stage.bar, completed=stage.done)


def _bars() -> Any:
    from rich import progress
    from rich.console import Console

    title = progress.TextColumn("{task.description}", markup=False)
    columns = [title, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()]
    return progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
