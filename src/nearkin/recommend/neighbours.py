"""The nearest items or users by who chose what, and weights for them learned by ridge regression."""

import numpy as np
from scipy.sparse import csr_array

from nearkin.kernels import clicks
from nearkin.kernels.sparse import as_lists, new_lanes
from nearkin.recommend.interactions import Interactions, grouped, matrix_of, with_values
from nearkin.recommend.settings import SIMILARITIES, Settings
from nearkin.threads import run, slices

_OVERLAP_BUDGET = 256 << 20  # bytes
_HEAP_ENTRIES_PER_TASK = 1 << 20
# The penalty doubles for an item that this many users chose, which keeps best-sellers from explaining everything.
_POPULAR = 200


def new_scratch(n_rows: int) -> clicks.Scratch:
    totals, found = np.zeros(n_rows, np.float32), np.empty(n_rows, np.float32)
    return totals, found, np.empty(n_rows, np.uint32), np.arange(n_rows, dtype=np.uint32)


def tasks_for(n_queries: int, n_rows: int, k: int) -> list[slice]:
    """Runs of queries: long enough to repay scratch space for `n_rows`, and short enough to bound k results each."""
    return slices(n_queries, max(1, min(max(256, n_rows // 256), _HEAP_ENTRIES_PER_TASK // k)))


def nearest(
    queries: csr_array,
    selves: np.ndarray,
    sets: csr_array,
    postings: csr_array,
    settings: Settings,
    threads: int | None,
) -> csr_array:
    """Row i: the rows of `sets` most like query i, other than selves[i], with their similarities, best first.

    `postings` is the transpose of `sets`. Only positive similarities count, so a row may be short.
    """
    n_sets = sets.shape[0]
    k, kind = min(settings.n_neighbors, n_sets), SIMILARITIES.index(settings.similarity)
    asking, index, sizes = as_lists(queries), as_lists(postings), np.diff(sets.indptr).astype(np.float32)

    def search(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = (part.stop - part.start, k)
        keys, kept, counts = np.empty(shape), np.empty(shape, np.int64), np.empty(shape[0], np.int64)
        clicks.nearest_sets(
            asking, part.start, selves[part], index, sizes, kind, float(settings.shrinkage),
            new_scratch(n_sets), np.empty_like(sizes), new_lanes(k), keys, kept, counts,
        )  # fmt: skip
        filled = np.arange(k) < counts[:, None]
        return -keys[filled].astype(np.float32), kept[filled].astype(np.int32), counts

    found = run(search, tasks_for(len(selves), n_sets, k) or [slice(0, 0)], threads, "Finding neighbours")
    similarities, members, counts = map(np.concatenate, zip(*found, strict=True))
    return matrix_of(similarities, members, np.concatenate([[0], np.cumsum(counts)]), n_sets)


def learn_weights(neighbours: csr_array, data: Interactions, ridge: float, threads: int | None) -> csr_array:
    """Row j: the weights with which item j's neighbours best predict who chose it.

    Similarities count ten near-copies of one item as ten votes. A regression shares one vote among them.
    """
    counts = np.diff(neighbours.indptr).astype(np.int64) + 1
    filled = np.arange(counts.max()) < counts[:, None]
    groups = np.zeros(filled.shape, np.uint32)  # each item, then its neighbours
    groups[:, 0], groups[:, 1:][filled[:, 1:]] = np.arange(data.n_items), neighbours.indices
    penalties = (ridge * (1 + data.item_counts / _POPULAR)).astype(np.float32)[groups]
    weights, width = np.zeros(groups.shape, np.float32), groups.shape[1]
    batch = min(data.n_items, _OVERLAP_BUDGET // (4 * width * width))
    overlaps = np.empty((batch, width, width), np.float32)

    for part in slices(data.n_items, batch):
        _fill_overlaps(groups[part], counts[part], data, overlaps, threads)
        _solve(overlaps, penalties[part], counts[part], weights[part], threads)
    return with_values(neighbours, weights[:, 1:][filled[:, 1:]])


def _fill_overlaps(
    groups: np.ndarray, counts: np.ndarray, data: Interactions, overlaps: np.ndarray, threads: int | None
) -> None:
    used = np.flatnonzero(np.arange(groups.shape[1]) < counts[:, None])
    places = as_lists(grouped(groups.ravel()[used], used, (data.n_items, groups.size)))
    sets, postings = as_lists(data.by_item), as_lists(data.by_user)

    def fill(part: slice) -> None:
        totals = np.zeros(data.n_items, np.float32)
        clicks.fill_overlaps(places, part.start, part.stop, sets, postings, groups, counts, totals, overlaps)

    run(fill, tasks_for(data.n_items, data.n_items, 1), threads, "Learning weights")


def _solve(
    overlaps: np.ndarray, penalties: np.ndarray, counts: np.ndarray, weights: np.ndarray, threads: int | None
) -> None:
    def solve(part: slice) -> None:
        scratch = np.zeros((4, weights.shape[1]), np.float32)
        clicks.solve_ridges(overlaps[part], penalties[part], counts[part], scratch, weights[part])

    run(solve, slices(len(counts), 128), threads)
