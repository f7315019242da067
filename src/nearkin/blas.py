"""Holds BLAS to one thread while our own threads fill the cores. Its others would spin long after each call."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from nearkin.forks import delay_forks_while_held

_counting = threading.Lock()
_blas_limit = ExitStack()
_blas_users: set[object] = set()

delay_forks_while_held(_counting)


@cache
def _libraries(has_scipys: bool) -> Any:
    """SciPy loads a BLAS of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS has one setting for the whole process, so the first to come lowers it and the last to go restores it."""
    user = object()
    with _counting:
        if not _blas_users:
            _blas_limit.enter_context(_libraries("scipy.linalg" in sys.modules).limit(limits=1))
        _blas_users.add(user)
    try:
        yield
    finally:
        with _counting:
            _blas_users.remove(user)
            if not _blas_users:
                _blas_limit.close()
