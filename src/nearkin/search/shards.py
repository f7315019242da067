"""Rows that stay on the workers of a Dask cluster. Queries go to them, and only each worker's k nearest come back.

Whatever its chunks, the array is cut into equal shards, as few as give each worker the same number. A batch of queries
is then one task per worker, which uses all of that worker's threads. Every task that builds or reads a shard is pinned
to the shard's worker. If that worker dies, Dask rebuilds its shards elsewhere, from the array's own graph.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, pairwise
from typing import Any, NoReturn

import dask
import numpy as np
from distributed import KilledWorker, get_worker, wait
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from nearkin import progress
from nearkin.errors import InputError, UnavailableError
from nearkin.search import inputs
from nearkin.search.engine import Answers, Engine, merged
from nearkin.search.metrics import Metric
from nearkin.search.pinning import Pinning, pinned_to
from nearkin.search.planner import engine_for
from nearkin.search.settings import Settings
from nearkin.threads import slices

_BYTES_PER_SHARD = 1 << 28  # joining its chunks takes as much again, for a moment
_BYTES_PER_BATCH = 8_000_000  # Dask warns of a message over 10 MB
_PLACES_PER_BATCH = 1 << 22
_LISTS_PER_MERGE = 8


class Shards:
    """The client's handle. It serves a segment as both its data and its engine."""

    def __init__(self, data: Any, dtype: np.dtype, metric: Metric, settings: Settings, what: str) -> None:
        self.shape, self.dtype, self._client = data.shape, dtype, inputs.cluster_of(data)
        workers = list(self._client.nthreads()) or [None]  # an adaptive cluster may have none yet
        each = -(-data.size * dtype.itemsize // (_BYTES_PER_SHARD * len(workers)))
        count = min(len(data), each * len(workers))
        self._bounds = np.arange(count + 1) * len(data) // count
        tasks = []
        for rows, chunks, worker in zip(_ranges(self._bounds), _cut(data, self._bounds), cycle(workers)):
            with pinned_to(worker):
                tasks.append(dask.delayed(_gather_shard)(chunks, _Recipe(rows, dtype, metric, settings, what)))
        with reporting_losses():
            self._client.register_plugin(Pinning())
            self._shards = self._client.compute(tasks, optimize_graph=False)
            self._homes()

    def __deepcopy__(self, _: object) -> Shards:
        return self  # it never changes

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "The rows are on a Dask cluster, so they cannot be pickled. "
            "Keep the Dask array's files and index them again, or index array.compute()."
        )

    def __getitem__(self, places: np.ndarray) -> np.ndarray:
        owners = np.searchsorted(self._bounds, places, "right") - 1
        wanted = {at: np.flatnonzero(owners == at) for at in np.unique(owners).tolist()}
        rows = np.empty((len(places), self.shape[1]), self.dtype)
        with reporting_losses():
            homes = {at: home for home, held in self._homes().items() for at in held}
            parts = [
                self._submit(_Shard.take, self._shards[at], places[lines] - self._bounds[at], on=homes[at])
                for at, lines in wanted.items()
            ]
            for lines, part in zip(wanted.values(), self._client.gather(parts), strict=True):
                rows[lines] = part
        return rows

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        answers = Answers.unwritten(len(queries), k)
        masks = [None if allowed is None else np.packbits(allowed[a:b]) for a, b in pairwise(self._bounds)]
        most = max(1, min(_BYTES_PER_BATCH // (queries[0].nbytes + 8), _PLACES_PER_BATCH // k))
        batches = slices(len(queries), -(-len(queries) // -(-len(queries) // most)))
        with reporting_losses(), progress.stage("Searching" if len(batches) > 1 else None, len(batches)) as advance:
            for batch in batches:
                answers.put(batch, self._search(queries[batch], k, radii[batch], masks))
                advance(1)
        return answers

    def _search(self, queries: np.ndarray, k: int, radii: np.ndarray, masks: list[np.ndarray | None]) -> Answers:
        homes = self._homes()
        # The client sends the batch once, and the workers copy it from each other.
        batch = self._submit(_Batch, queries, k, radii if np.isfinite(radii).any() else None)
        parts = [
            self._submit(_search_shards, batch, [self._shards[at] for at in held], [masks[at] for at in held], on=home)
            for home, held in homes.items()
        ]
        while len(parts) > _LISTS_PER_MERGE:
            parts = [self._submit(_merge, parts[group]) for group in slices(len(parts), _LISTS_PER_MERGE)]
        return _merge(self._client.gather(parts))

    def _homes(self) -> dict[str | None, list[int]]:
        """Which shards each worker holds, once all are built. It raises the error of the first that cannot be."""
        wait(self._shards)
        for shard in self._shards:
            if shard.status == "error":
                shard.result()
        holders, homes = self._client.who_has(self._shards), defaultdict(list)
        for at, shard in enumerate(self._shards):
            homes[min(holders[shard.key], default=None)].append(at)
        return homes

    def _submit(self, work: Callable[..., Any], *arguments: Any, on: str | None = None) -> Any:
        with pinned_to(on):
            return self._client.submit(work, *arguments, pure=False)


@contextmanager
def reporting_losses() -> Iterator[None]:
    """Explain the failures that Dask cannot repair."""
    try:
        yield
    except KilledWorker:
        raise UnavailableError(
            "Dask's workers died again and again on one task. Look at their logs: they may need more memory."
        ) from None
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise UnavailableError(
            f"The Dask cluster has closed, or has lost rows that it cannot read again ({error}). "
            "Connect to a running one, and start again."
        ) from None


def _ranges(bounds: np.ndarray) -> list[range]:
    return [range(start, stop) for start, stop in pairwise(bounds.tolist())]


def _cut(data: Any, bounds: np.ndarray) -> list[list[list[Any]]]:
    """For each shard, its grid of delayed chunks. A chunk that straddles a bound is split where it lies."""
    edges = np.union1d(np.cumsum(data.chunks[0]), bounds)
    grid = data.rechunk({0: tuple(np.diff(edges).tolist())}, method="tasks").to_delayed()
    return [grid[start:stop].tolist() for start, stop in pairwise(np.searchsorted(edges, bounds))]


# The rest runs on the workers.


@dataclass(frozen=True)
class _Recipe:
    rows: range
    dtype: np.dtype
    metric: Metric
    settings: Settings
    what: str


@dataclass(frozen=True, eq=False)
class _Batch:
    queries: np.ndarray
    k: int
    radii: np.ndarray | None


class _Shard:
    def __init__(self, data: np.ndarray, recipe: _Recipe) -> None:
        self.data, self.recipe = np.require(data, recipe.dtype, ["C", "A", "W"]), recipe

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shard, (self.data, self.recipe)  # without the engine

    def __sizeof__(self) -> int:
        """Dask decides by this what to move and what to spill."""
        return self.data.nbytes * 4 // 3

    @cached_property
    def engine(self) -> Engine:
        settings = self.recipe.settings
        threads = settings.threads or get_worker().state.nthreads
        return engine_for(self.data, self.recipe.metric, replace(settings, threads=threads))

    def take(self, places: np.ndarray) -> np.ndarray:
        return self.data[places]


def _gather_shard(chunks: list[list[Any]], recipe: _Recipe) -> _Shard:
    rows, what = recipe.rows, recipe.what
    data = np.block([[inputs.as_matrix(chunk, what) for chunk in line] for line in chunks])
    if data.shape != (len(rows), recipe.metric.columns):
        raise InputError(f"The chunks of the {what} are not of the sizes that the Dask array states. Correct `chunks`.")
    with inputs.numbering(rows):
        shard = _Shard(inputs.checked(data, what, gaps=recipe.metric.takes_gaps, threads=1), recipe)
        recipe.metric.check(shard.data, what)
    _ = shard.engine  # it builds nothing yet, but refuses settings that this worker cannot serve, such as a GPU
    return shard


def _search_shards(batch: _Batch, shards: Sequence[_Shard], masks: Sequence[np.ndarray | None]) -> Answers:
    queries = np.require(batch.queries, requirements=["C", "A", "W"])
    radii = np.full(len(queries), np.inf) if batch.radii is None else batch.radii.copy()
    parts: list[Answers] = []
    for shard, mask in zip(shards, masks, strict=True):
        allowed = None if mask is None else np.unpackbits(mask, count=len(shard.data)).view(bool)
        found = shard.engine.nearest(queries, batch.k, radii, allowed)
        parts = [merged([*parts, found.renumbered(shard.recipe.rows.start)])]
        if shard.recipe.settings.recall is None:  # a radius would make the next search exact
            radii = np.minimum(radii, parts[0].distances[:, -1])
    return parts[0]


def _merge(parts: Sequence[Answers]) -> Answers:
    """On copies: Dask may need the parts again, and may hand them over read-only."""
    return merged(Answers(part.distances.copy(), part.rows.copy()) for part in parts)
