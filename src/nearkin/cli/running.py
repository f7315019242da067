"""What surrounds every command: progress, a word about compiling, Ctrl-C, and errors without a traceback."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import click

from nearkin import progress
from nearkin.cli.meter import Meter
from nearkin.cli.terminal import printable, tell
from nearkin.errors import NearkinError

_INTERRUPTED = 130
_SECONDS_TO_TIDY_UP = 0.5


class Command(click.Command):
    """Use as `@click.command(cls=Command)`."""

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            with _prompt_interrupts(), Meter() as meter, progress.listening(meter.stage), _announcing_compilation():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            tell("Stopped.")
            ctx.exit(_INTERRUPTED)
        except NearkinError as error:
            raise click.ClickException(printable(error)) from None
        except MemoryError:
            raise click.ClickException("There is not enough memory. Try fewer rows or columns.") from None
        except BrokenPipeError:
            raise  # as after `| head`, which click ends quietly
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(printable(f"{place}{error.strerror or error}.")) from None


def _announcing_compilation() -> Any:
    from nearkin.kernels.compiling import on_compile

    return on_compile(
        cache(lambda: tell("Compiling for this machine. This takes some seconds, and only the first time."))
    )


@contextmanager
def _prompt_interrupts() -> Iterator[None]:
    """Python sees Ctrl-C only between steps, and one of the compiler can take seconds. A thread sees it at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    listening, ringing = socket.socketpair()
    ringing.setblocking(False)

    def watch() -> None:
        with listening:
            while signals := listening.recv(16):
                if signal.SIGINT in signals:
                    time.sleep(_SECONDS_TO_TIDY_UP)
                    os._exit(_INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
    with ringing:
        earlier = signal.set_wakeup_fd(ringing.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(earlier)
