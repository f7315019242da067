"""Ctrl-C ends a command at once, even while it compiles."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
_SECONDS_TO_TIDY_UP = 0.5
_SHOW_CURSOR = b"\x1b[?25h"  # a progress bar hides it


@contextmanager
def prompt_interrupts() -> Iterator[None]:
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
                os._exit(INTERRUPTED)
