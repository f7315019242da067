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
_SHOW_CURSOR = b"\x1b[?25h"  # a progress bar hides it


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


def kernels_are_kept() -> bool:
    """Whether there is a folder that compiled code can be written to."""
    from nearkin.kernels.measuring import copy_lists

    return copy_lists.stats.cache_path is not None


def _announcing_compilation() -> Any:
    from nearkin.kernels.compiling import on_compile

    @cache
    def announce() -> None:
        again = "every time, as no folder can keep the result. Name one in NUMBA_CACHE_DIR"
        when = "only the first time" if kernels_are_kept() else again
        tell(f"Compiling for this machine. This takes some seconds, and happens {when}.")

    return on_compile(announce)


@contextmanager
def _prompt_interrupts() -> Iterator[None]:
    """Turn Ctrl-C into KeyboardInterrupt and nothing else, and end the process if that takes too long."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupted = threading.Event()
    listening, ringing = socket.socketpair()
    ringing.setblocking(False)
    threading.Thread(target=_exit_after_interrupt, args=[listening], daemon=True).start()

    def interrupt(*_: object) -> None:
        interrupted.set()
        sys.unraisablehook = lambda _: None  # the compiler's callbacks would print it, and then fail in other ways
        raise KeyboardInterrupt

    handler, wakeup = signal.signal(signal.SIGINT, interrupt), signal.set_wakeup_fd(ringing.fileno())
    try:
        yield
    except Exception:
        if interrupted.is_set():
            raise KeyboardInterrupt from None
        raise
    finally:
        signal.signal(signal.SIGINT, handler)
        signal.set_wakeup_fd(wakeup)
        ringing.close()


def _exit_after_interrupt(listening: socket.socket) -> None:
    """Python handles a signal only between steps, and one of the compiler's can take seconds. This hears it at once."""
    with listening:
        while signals := listening.recv(16):
            if signal.SIGINT in signals:
                time.sleep(_SECONDS_TO_TIDY_UP)
                if os.isatty(2):
                    os.write(2, _SHOW_CURSOR)
                os._exit(_INTERRUPTED)
