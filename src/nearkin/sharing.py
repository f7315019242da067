"""Lets threads share a model: any number may ask it at once, and a change has it to itself."""

import threading
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from nearkin.errors import UnavailableError
from nearkin.forks import at_fork


class _Turns:
    """A change holds the door from when it asks, so a steady stream of readers cannot keep it out."""

    def __init__(self, half_changed: bool = False) -> None:
        self.door = threading.RLock()
        self.readers: set[int] = set()
        self.reader_left = threading.Event()
        self.changer: int | None = None
        self.half_changed = half_changed


# Kept beside the models and not in them, so that they can be pickled, cloned and compared as before.
_turns: dict[int, _Turns] = {}


def _forget_other_threads() -> None:
    """A forked child has none of them, so what they were changing stays as they left it."""
    for turns in list(_turns.values()):
        _Turns.__init__(turns, turns.half_changed or turns.changer not in (None, threading.get_ident()))


at_fork(after_in_child=_forget_other_threads)


def _turns_of(model: object) -> _Turns:
    if id(model) not in _turns:
        _turns.setdefault(id(model), _Turns())
        weakref.finalize(model, _turns.pop, id(model), None)
    turns = _turns[id(model)]
    if turns.half_changed:
        raise UnavailableError(
            "This model is half changed: the process was forked while another thread was changing it. "
            'Load it or make it anew here, or start processes with multiprocessing.get_context("spawn").'
        )
    return turns


def reads[Method: Callable[..., Any]](method: Method) -> Method:
    """Mark a method that must see the model as it was before a change or after it, and never half way."""

    @wraps(method)
    def in_turn(self: object, *arguments: Any, **named: Any) -> Any:
        turns, thread = _turns_of(self), threading.get_ident()
        if thread in turns.readers:
            return method(self, *arguments, **named)
        try:
            with turns.door:
                turns.readers.add(thread)
            return method(self, *arguments, **named)
        finally:
            turns.readers.discard(thread)
            if not turns.reader_left.is_set():
                turns.reader_left.set()

    return cast(Method, in_turn)


def changes[Method: Callable[..., Any]](method: Method) -> Method:
    """Mark a method that alters the model. One that `reads` must not call it."""

    @wraps(method)
    def in_turn(self: object, *arguments: Any, **named: Any) -> Any:
        turns = _turns_of(self)
        with turns.door:
            while turns.readers:
                turns.reader_left.wait()
                turns.reader_left.clear()
            outer = turns.changer
            try:
                turns.changer = threading.get_ident()
                return method(self, *arguments, **named)
            finally:
                turns.changer = outer

    return cast(Method, in_turn)
