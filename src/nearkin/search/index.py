"""`Index`: nearest rows among vectors."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nearkin import storage
from nearkin.checks import refuse_mask_of_numbers
from nearkin.errors import InputError, ModelFileError
from nearkin.forks import lock_of
from nearkin.kernels.measuring import NO_ROW, drop_own_rows
from nearkin.search import inputs, saving
from nearkin.search.catalogue import make_metric
from nearkin.search.deferred import Deferred
from nearkin.search.engine import Answers, Engine, merged, no_limits
from nearkin.search.gathering import Gathering, check_size
from nearkin.search.metrics import Hamming, Precomputed
from nearkin.search.planner import engine_for
from nearkin.search.ragged import Ragged
from nearkin.search.segment import Segment, compressed, stack, tidied
from nearkin.search.settings import DEFAULTS, Settings
from nearkin.search.twins import leaders_of
from nearkin.threads import slices

_PLACES_AT_ONCE = 1 << 23
_CELLS_AT_ONCE = 1 << 22


class Index:
    """Exact nearest-neighbour search over the rows of a matrix.

    Parameters
    ----------
    data : array of shape (rows, columns)
        Any numeric NumPy array, SciPy sparse matrix or tensor. The index keeps its own copy. A read-only
        memory-mapped array, or the path of a `.npy` file, is instead searched where it lies, and a Dask array on the
        workers of the current cluster.
    metric : str or callable
        euclidean, manhattan, chebyshev, minkowski, cosine, hamming, jaccard, correlation, haversine, mahalanobis,
        seuclidean, sqeuclidean, nan_euclidean, gower, one of SciPy's other names, "precomputed", or a function of
        two rows.
    p : float
        The power, for minkowski.
    feature_weights : array of shape (columns,)
        Multiplies each column's term.
    metric_params : dict
        `V` or `VI` for mahalanobis and `V` for seuclidean, which are otherwise estimated from `data`.
        `ranges` for gower: each number's range, and 0 for a category.
    threads : int
        By default, every usable core.
    recall : float
        Allows an approximate search that finds at least this share of the true neighbours.
    engine : {"auto", "plain", "direct", "tree", "scan", "clusters", "projection", "torch"}
        All give the same answers.
    device : str
        "cpu", or "cuda" for an NVIDIA GPU.

    Examples
    --------
    >>> index = Index([[0, 0], [3, 4], [6, 8]])
    >>> distances, rows = index.search([[3, 3]], k=2)
    >>> rows.tolist(), distances.round(2).tolist()
    ([[1, 0]], [[1.0, 4.24]])
    """

    _names: list[Any] | None = None  # of the columns, if they came in a frame

    def __init__(
        self,
        data: Any,
        metric: str | Callable[..., float] = "euclidean",
        *,
        p: float | None = None,
        feature_weights: Any = None,
        metric_params: dict[str, Any] | None = None,
        threads: int | None = None,
        recall: float | None = None,
        engine: str = "auto",
        device: str = "cpu",
    ) -> None:
        is_default = threads is None and recall is None and engine == "auto" and device == "cpu"
        self._settings = DEFAULTS if is_default else Settings(threads, recall, engine, device)
        is_array = type(data) is np.ndarray  # the usual case, for which every needless call shows in a small search
        if not is_array:
            data = inputs.open_vectors(Path(data)) if isinstance(data, str | os.PathLike) else data
            self._names = inputs.column_names(data)
        matrix, name = inputs.as_matrix(data, "data"), str(metric).lower()
        count, self.n_columns = matrix.shape
        if not (count and self.n_columns):
            raise InputError(f"The data are empty (shape {matrix.shape}). An index needs at least one row and column.")
        self.metric, self._sparse = metric, not is_array and inputs.is_sparse(matrix)
        self.on_cluster, on_disk = not is_array and inputs.is_dask(matrix), not is_array and inputs.is_on_disk(data)
        if not self.on_cluster:  # there, the workers check and copy
            copy_as = None if on_disk else inputs.stored_dtype(matrix, name == "hamming")
            gaps = name in ("nan_euclidean", "gower") or callable(metric)
            matrix = inputs.checked(matrix, "data", gaps=gaps, copy_as=copy_as, threads=threads)
        self._metric = make_metric(metric, matrix, p, feature_weights, metric_params, threads)
        first = self._sharded(matrix, "data") if self.on_cluster else self._first_segment(matrix, on_disk)
        self._segments: tuple[Segment, ...] = (first,)
        self._issued = count

    def __len__(self) -> int:
        return sum(map(len, self._segments))

    def __repr__(self) -> str:
        return f"Index({len(self):,} rows x {self.n_columns} columns, metric={self.metric!r})"

    @property
    def row_numbers(self) -> np.ndarray:
        """The numbers of the rows that have not been removed, ascending."""
        return np.concatenate([np.zeros(0, np.int64), *(segment.live_numbers() for segment in self._segments)])

    def vectors(self, rows: Any = None) -> Any:
        """A copy of the stored values of these rows, or of all that have not been removed."""
        numbers = self.row_numbers if rows is None else inputs.as_row_numbers(rows, self._issued)
        located = self._locate(numbers)
        if not len(numbers):
            return np.zeros((0, self.n_columns))
        values = stack([segment.data[places] for segment, _, places in located if len(places)])
        if len(located) == 1:
            return values
        return values[np.argsort(np.concatenate([np.flatnonzero(here) for _, here, _ in located]))]

    def deferred_vectors(self) -> Deferred:
        """As `vectors`, to pass as queries, which are then fetched a batch at a time."""
        return Deferred(self.vectors, self.row_numbers, self.n_columns)

    def first_twins(self, rows: np.ndarray) -> np.ndarray:
        """For each of these ascending numbers of dense rows, the first of them with the same values.

        Rows that have to be fetched are compared a batch at a time, so some twins stay apart.
        """
        first = self._segments[0]
        if len(self._segments) == 1 and not first.pinned and len(rows) == len(self) == len(first.data):
            return rows[leaders_of(first.data)]
        batches = (rows[part] for part in slices(len(rows), max(1, _CELLS_AT_ONCE // self.n_columns)))
        return np.concatenate([batch[leaders_of(np.ascontiguousarray(self.vectors(batch)))] for batch in batches])

    def search(self, queries: Any, k: int, *, allowed: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """The k nearest rows to each query: their distances and numbers, each of shape (queries, k).

        Equally distant rows come in order of their numbers. With `queries=None`, each stored row is a query, and is
        left out of its own answer. `allowed`, a mask or a list of row numbers, limits which rows may be returned.
        """
        segments = self._segments
        if type(queries) is np.ndarray and allowed is None and len(segments) == 1 and queries.size:
            # The usual call takes the short way, because Python's share of a small search is most of its time.
            queries, k = self._admit(queries, "queries"), inputs.as_k(k, len(segments[0]), "rows")
            check_size(queries.shape[0] * k)
            distances, rows = segments[0].nearest(queries, k, no_limits(queries.shape[0]), None)
        else:
            search = _Search(self, queries, allowed)
            distances, rows = search.nearest(None, search.checked_k(k), no_limits(search.count))
        return distances, rows

    def search_with_ties(self, queries: Any, k: int, *, allowed: Any = None) -> tuple[Ragged, Ragged]:
        """As `search`, but it also keeps every row that is as near as the k-th, so the lists differ in length."""
        search = _Search(self, queries, allowed)
        k = search.checked_k(k)
        spare = 1 + min(k // 4 + 3, 16)  # enough to hold a small tie without searching again
        answers = search.nearest(None, k + spare, no_limits(search.count))
        radii = answers.distances[:, k - 1]
        lengths = np.count_nonzero((answers.distances <= radii[:, None]) & (answers.rows != NO_ROW), axis=1)
        crowded = np.flatnonzero(lengths == k + spare)
        gathering = Gathering(search.nearest, search.count, len(self))
        gathering.keep(np.arange(search.count), answers, lengths % (k + spare))
        gathering.search(crowded, radii[crowded], 4 * (k + spare))
        return gathering.lists()

    def within(self, queries: Any, radius: Any, *, allowed: Any = None) -> tuple[Ragged, Ragged]:
        """The distances and numbers of all rows at most `radius` from each query, nearest first.

        The radius is one number, or one per query. `queries=None` and `allowed` work as in `search`.
        """
        search = _Search(self, queries, allowed)
        gathering = Gathering(search.nearest, search.count, len(self))
        gathering.search(np.arange(search.count), inputs.as_radii(radius, search.count))
        return gathering.lists()

    def add(self, rows: Any) -> np.ndarray:
        """Store more rows, and return their numbers, which continue the count."""
        if isinstance(self._metric, Precomputed):
            raise InputError("Rows cannot be added to precomputed distances. Build a new index from the larger matrix.")
        if self.on_cluster and inputs.cluster_of(rows):
            matrix = inputs.as_matrix(rows, "new rows", self.n_columns)
            segment = self._sharded(matrix, "new rows") if len(matrix) else None
        else:
            matrix = self._admit(rows, "new rows", copy=True)
            segment = Segment(matrix, 0, self._engine_for(matrix)) if matrix.shape[0] else None
        with lock_of(self):
            first, segments = self._issued, self._segments
            if segment:
                segments = tidied([*segments, replace(segment, numbers=first)], self._engine_for)
            self._issued, self._segments = first + matrix.shape[0], segments
        return np.arange(first, first + matrix.shape[0])

    def remove(self, rows: Any) -> None:
        """Forget the rows with these numbers. The others keep theirs."""
        with lock_of(self):
            numbers = np.sort(inputs.as_row_numbers(rows, self._issued))
            refuse_mask_of_numbers(numbers, len(self), "pass numpy.flatnonzero(mask)")
            located = self._locate(numbers[np.diff(numbers, prepend=-1) > 0])  # np.unique is several times slower
            kept = [segment.without(places) if len(places) else segment for segment, _, places in located]
            self._segments = tidied(kept, self._engine_for)

    def save(self, path: storage.PathLike) -> None:
        """Write the live rows, their numbers, the metric and `recall` to a file that `nearkin.load` opens."""
        with lock_of(self):
            segments, issued = self._segments, self._issued
        if self.on_cluster:
            raise ModelFileError(f"Cannot save {path}: the rows are on a Dask cluster. Index array.compute() instead.")
        saving.write(path, segments, issued, self._metric, self._settings.recall, self._sparse)

    @classmethod
    def load(
        cls, path: storage.PathLike, *, threads: int | None = None, engine: str = "auto", device: str = "cpu"
    ) -> Index:
        """As `nearkin.load`, with a choice of the settings that a file does not hold."""
        settings = Settings(threads, None, engine, device)
        index = storage.load(path, lambda saved: cls.from_saved(saved, threads=threads), saving.KIND)
        # Applied afterwards, because an engine that cannot serve these rows is not the file's fault.
        index._settings = replace(settings, recall=index._settings.recall)
        index._segments = tuple(replace(each, engine=index._engine_for(each.data)) for each in index._segments)
        return index

    @classmethod
    def from_saved(cls, saved: storage.Saved, **settings: Any) -> Index:
        data, numbers, issued, options = saving.read(saved)
        index = cls(data, **options, **settings)
        if isinstance(index._metric, Precomputed):
            index.remove(np.setdiff1d(np.arange(issued), numbers))
        else:
            index._segments = (replace(index._segments[0], numbers=compressed(numbers)),) if len(numbers) else ()
        index._issued = issued
        return index

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_segments": [segment.portable() for segment in self._segments]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._segments = tuple(
            Segment(engine=self._engine_for(fields["data"], fields.get("pinned", False)), **fields)
            for fields in state["_segments"]
        )

    def _first_segment(self, matrix: Any, on_disk: bool) -> Segment:
        precomputed = isinstance(self._metric, Precomputed)
        if on_disk and not precomputed:
            for block in slices(len(matrix), max(1, _CELLS_AT_ONCE // self.n_columns)):
                with inputs.numbering(range(block.start, block.stop)):
                    self._metric.check(matrix[block], "data")
        else:
            self._metric.check(matrix, "data")
        if precomputed and matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"Precomputed distances must be a square matrix, not of the shape {matrix.shape}.")
        return Segment(matrix, 0, self._engine_for(matrix, on_disk), pinned=on_disk or precomputed)

    def _sharded(self, matrix: Any, what: str) -> Segment:
        from nearkin.search.shards import Shards

        if isinstance(self._metric, Precomputed):
            raise InputError("Precomputed distances cannot be searched on a cluster. Pass the vectors, or .compute().")
        dtype = inputs.stored_dtype(matrix, isinstance(self._metric, Hamming))
        shards = Shards(matrix, dtype, self._metric, self._settings, what)
        return Segment(shards, 0, shards, pinned=True)

    def _engine_for(self, matrix: Any, on_disk: bool = False) -> Engine:
        if hasattr(matrix, "nearest"):  # shards are their own engine
            return matrix
        return engine_for(matrix, self._metric, self._settings, on_disk)

    def _admit(self, values: Any, what: str, copy: bool = False) -> Any:
        """Checked rows, in a type that the kernels take, and sparse only if the data are."""
        is_array = type(values) is np.ndarray
        if not is_array and inputs.is_dask(values):
            values = values.compute()
        if self._names and (names := inputs.column_names(values)) and _are_reordered(names, self._names):
            raise InputError(f"The {what} have the index's columns in another order. Order them as {self._names}.")
        matrix = inputs.as_matrix(values, what, self.n_columns)
        if self._sparse != (not is_array and inputs.is_sparse(matrix)):
            matrix = inputs.to_sparse(matrix, what) if self._sparse else matrix.toarray()
        copy_as = inputs.stored_dtype(matrix, isinstance(self._metric, Hamming)) if copy else None
        matrix = inputs.checked(
            matrix, what, gaps=self._metric.takes_gaps, copy_as=copy_as, threads=self._settings.threads
        )
        self._metric.check(matrix, what)
        return matrix

    def _locate(self, numbers: np.ndarray) -> list[tuple[Segment, np.ndarray, np.ndarray]]:
        located = [(segment, *segment.locate(numbers)) for segment in self._segments]
        found = np.logical_or.reduce([np.zeros(len(numbers), bool), *(here for _, here, _ in located)])
        if not found.all():
            raise InputError(f"Row {numbers[found.argmin()]} has already been removed.")
        return located


def _are_reordered(names: list[Any], known: list[Any]) -> bool:
    return names != known and set(names) == set(known)


class _Search:
    """One call's queries and filter, and the rows as they stood when it began."""

    def __init__(self, index: Index, queries: Any, allowed: Any) -> None:
        self._segments = segments = index._segments
        self._allowed = inputs.as_allowed(allowed, index._issued)
        self._own, self._admit = None, index._admit
        if queries is None and any(segment.pinned for segment in segments):
            queries = index.deferred_vectors()
            self._own = queries.numbers
        if isinstance(queries, Deferred):
            self._queries: Any = queries
        elif inputs.cluster_of(queries):
            self._queries = inputs.as_matrix(queries.persist(), "queries", index.n_columns)
        elif queries is not None:
            self._queries = index._admit(queries, "queries")
        elif segments:
            self._own = np.concatenate([segment.live_numbers() for segment in segments])
            self._queries = stack([segment.live_data() for segment in segments])
        else:
            self._queries = np.zeros((0, index.n_columns))
        self.count = self._queries.shape[0]

    def checked_k(self, k: Any) -> int:
        if self._allowed is None:
            available, which = sum(map(len, self._segments)), "rows"
        else:
            available = sum(int(self._allowed[segment.live_numbers()].sum()) for segment in self._segments)
            which = "allowed rows"
        if self._own is not None and available:
            available, which = available - 1, f"{which} besides the query's own (of {available})"
        k = inputs.as_k(k, available, which)
        check_size(self.count * k)
        return k

    def nearest(self, lines: np.ndarray | None, k: int, radii: np.ndarray) -> Answers:
        """Answers for the queries on these lines, or for all."""
        queries = self._queries if lines is None else self._queries[lines]
        if not (self._segments and len(radii)):
            return Answers.blank(len(radii), k)
        own = self._own if lines is None or self._own is None else self._own[lines]
        if not (isinstance(queries, Deferred) or inputs.is_dask(queries)):
            return self._without_own(queries, k, radii, own)
        answers = Answers.unwritten(len(radii), k)
        for batch in slices(len(radii), max(1, _CELLS_AT_ONCE // queries.shape[1])):
            with inputs.numbering(range(batch.start, batch.stop) if lines is None else lines[batch]):
                fetched = self._admit(queries[batch], "queries")
            answers.put(batch, self._without_own(fetched, k, radii[batch], None if own is None else own[batch]))
        return answers

    def _without_own(self, queries: Any, k: int, radii: np.ndarray, own: np.ndarray | None) -> Answers:
        if own is None:
            return self._across_segments(queries, k, radii)
        answers = Answers.unwritten(len(radii), k)
        for batch in slices(len(radii), max(1 << 12, _PLACES_AT_ONCE // k)):
            found = self._across_segments(queries[batch], k + 1, radii[batch])
            drop_own_rows(*found, own[batch], answers.distances[batch], answers.rows[batch])
        return answers

    def _across_segments(self, queries: Any, k: int, radii: np.ndarray) -> Answers:
        best = self._segments[0].nearest(queries, k, radii, self._allowed)
        for segment in self._segments[1:]:
            radii = np.minimum(radii, best.distances[:, -1])
            merged([best, segment.nearest(queries, min(k, len(segment)), radii, self._allowed)])
        return best
