"""Holds BLAS to one thread while our own threads fill the cores."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

_counting = threading.Lock()
_blas_limit = ExitStack()
_blas_users: set[object] = set()


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS has one setting for the whole process, so the first to come lowers it and the last to go restores it."""
    user = object()
    with _counting:
        if not _blas_users:
            _blas_limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _blas_users.add(user)
    try:
        yield
    finally:
        with _counting:
            _blas_users.remove(user)
            if not _blas_users:
                _blas_limit.close()
