"""`nearkin predict --scheduler`: Dask's workers predict, and this process reads and writes.

So the workers need no shared disk, and the result is the file that one machine would have written.
"""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import nearkin
from nearkin.errors import UnavailableError

if TYPE_CHECKING:
    from nearkin.reading import Source
    from nearkin.tables import Predictions, TableModel

_SECONDS_TO_WAIT = 4
_ROWS_PER_TASK = 10_000
_TASKS_PER_THREAD = 2  # one runs while the next is on its way


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of a cluster that is ready to predict."""
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise UnavailableError("--scheduler needs Dask. Install nearkin with its dask extra: nearkin[dask].") from None
    from nearkin.search.shards import reporting_losses

    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it logs a traceback for errors that it also raises
    try:
        client = Client(address, timeout=_SECONDS_TO_WAIT, set_as_default=False)
    except Exception as error:  # a bad address raises errors of many types
        raise UnavailableError(
            f"Cannot reach a Dask scheduler at {address!r}: {error}. "
            "Give the address that `dask scheduler` printed, such as tcp://HOST:8786."
        ) from None
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}), reporting_losses():
        try:
            _check_machines(client, address)
            yield client
        finally:
            client.close()


def _check_machines(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT)
    except TimeoutError:
        raise UnavailableError(f"The cluster has no workers. Start one with: dask worker {address}") from None
    try:
        versions = client.run(resolve_name, "nearkin:__version__")
        versions[address] = client.run_on_scheduler(resolve_name, "nearkin:__version__")
    except ImportError:
        raise UnavailableError("Install nearkin[dask] on the scheduler and on every worker: one lacks it.") from None
    for machine, version in versions.items():
        if version != nearkin.__version__:
            raise UnavailableError(f"{machine} has nearkin {version}. Install {nearkin.__version__} there, as here.")


def predicted(
    client: Any, model: TableModel, first: Source, batches: Iterable[Source], most_rows: int, rule: dict[str, Any]
) -> Iterator[tuple[Source, Predictions]]:
    """Pieces of the batches with their predictions, in order. Only a few are under way at once."""
    turns = [worker for worker, threads in client.nthreads().items() for _ in range(threads)]
    job = client.submit(_Job, model, _packed(first), rule, pure=False)  # unlike scattered data, it can be made again
    workers, waiting = cycle(turns), deque[tuple["Source", Any]]()
    for batch in batches:
        for piece in batch.pieces(min(most_rows, _ROWS_PER_TASK, len(batch) // len(turns) + 1)):
            place = {"workers": next(workers), "allow_other_workers": True}
            waiting.append((piece, client.submit(_Job.predict, job, _packed(piece), pure=False, **place)))
            if len(waiting) > _TASKS_PER_THREAD * len(turns):
                done, future = waiting.popleft()
                yield done, future.result()
    for done, future in waiting:
        yield done, future.result()


def _packed(source: Source) -> Source:
    """Only the frame and how to read it need to travel."""
    return replace(source, columns={}, first_batch=None)


@dataclass(eq=False)
class _Job:
    """What a worker keeps between pieces. The table's first batch decides how the cells of every piece are read."""

    model: TableModel
    packed_first: Source
    rule: dict[str, Any]

    @cached_property
    def _first(self) -> Source:
        return self.packed_first.with_frame(self.packed_first.native)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, (self.model, self.packed_first, self.rule)

    def predict(self, piece: Source) -> Predictions:
        return self.model.predict(replace(piece.with_frame(piece.native), first_batch=self._first), **self.rule)
