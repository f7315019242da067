"""Lets long work say how far it is, without knowing who listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[int], object]
Listener = Callable[[str, int], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def stage(label: str | None, total: int) -> AbstractContextManager[Advance]:
    """Open a piece of work of `total` steps. It yields a function to call with the steps just done."""
    listener = _listener.get()
    return listener(label, total) if listener and label else nullcontext(lambda steps: None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Send the stages that this thread opens to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
