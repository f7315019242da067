"""Shows long work on standard error: as bars in a terminal, and as an occasional line in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nearkin.cli.terminal import printable, tell
from nearkin.progress import Advance

_SECONDS_BEFORE_SHOWING = 0.4
_SECONDS_BETWEEN_LINES = 3.0


class Meter:
    """A listener for `nearkin.progress`. Work that ends quickly is never shown."""

    def __init__(self) -> None:
        self._bars: Any = None
        self._last_line = time.monotonic()
        self._lock = threading.Lock()

    def __enter__(self) -> "Meter":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._bars.stop()

    @contextmanager
    def stage(self, label: str, total: int) -> Iterator[Advance]:
        started, done, bar = time.monotonic(), 0, None

        def advance(steps: int) -> None:
            nonlocal done, bar
            with self._lock:
                done, now = done + steps, time.monotonic()
                if now - started < _SECONDS_BEFORE_SHOWING:
                    return
                if sys.stderr.isatty():
                    bar = self._add_bar(label, total, done) if bar is None else bar
                    self._bars.update(bar, completed=done)
                elif now - self._last_line > _SECONDS_BETWEEN_LINES and done < total:
                    self._last_line = now
                    tell(f"{label}: {done / total:.0%}")

        try:
            yield advance
        finally:
            if bar is not None:
                self._bars.remove_task(bar)
                if not self._bars.tasks:
                    self._bars.stop()

    def _add_bar(self, label: str, total: int, done: int) -> Any:
        from rich import progress
        from rich.console import Console

        if self._bars is None:
            title = progress.TextColumn("{task.description}", markup=False)
            columns = [title, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()]
            self._bars = progress.Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
        self._bars.start()
        return self._bars.add_task(printable(label), total=total, completed=done)
