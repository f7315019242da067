"""In which columns a query and its voters agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.reading import Column
from nearkin.reading.column import DAY
from nearkin.reading.words import as_text
from nearkin.tables.distances import Distance
from nearkin.tables.plain import shares
from nearkin.tables.rows import cell_values
from nearkin.threads import slices
from nearkin.voting import Voters


def compare(
    distance: Distance, known: Sequence[Column], queries: Sequence[Column], voters: Voters, order: list[int]
) -> dict[str, Any]:
    """A line per query and column, with the columns in this order.

    `voters` is their typical value, and `spread` their range or their labels. `agreement` is 1 where every voter has
    the query's value, and 0 where they are as unlike it as rows picked at random. `share` is the column's part in the
    distance between the query and its voters.
    """
    count = len(queries[0])
    terms = np.zeros((count, len(known)))
    for part in slices(len(voters.row), 1 << 14):
        left = [column.take(voters.query[part]) for column in queries]
        right = [column.take(voters.row[part]) for column in known]
        np.add.at(terms, voters.query[part], distance.contributions(left, right) * voters.weight[part, None])
    known, queries, terms = [known[at] for at in order], [queries[at] for at in order], terms[:, order]
    pairs = list(zip(known, queries, strict=True))
    among = [(_labels_among if column.coded else _values_among)(column, voters, count) for column in known]
    return {
        "query": np.arange(count).repeat(len(known)),
        "column": np.tile(np.array([column.name for column in known], object), count),
        "value": np.column_stack([_texts(column) for column in queries]).ravel(),
        "voters": np.column_stack([typical for typical, _ in among]).ravel(),
        "spread": np.column_stack([spread for _, spread in among]).ravel(),
        "agreement": np.column_stack([_agreement(*pair, voters) for pair in pairs]).ravel(),
        "share": shares(terms).ravel(),
    }


def heaviest(voters: Voters, n: int) -> Voters:
    """The first n lines of each query, with equal weights: what someone who reads down a list of them sees."""
    ranks = np.arange(len(voters.query)) - np.searchsorted(voters.query, voters.query)
    top = Voters._make(values[ranks < n] for values in voters)
    return top._replace(weight=1 / np.bincount(top.query)[top.query])


def _agreement(known: Column, query: Column, voters: Voters) -> np.ndarray:
    ours, theirs = query.take(voters.query), known.take(voters.row)
    unlike = (ours.values != theirs.values).astype(float)
    if not known.coded:
        present = known.values[~known.missing]
        pairs = np.random.default_rng(0).choice(present, (2, 2000)) if len(present) else np.zeros((2, 1))
        with np.errstate(over="ignore"):
            usual = min(np.abs(pairs[0] - pairs[1]).mean(), np.finfo(float).max)
            unlike = np.minimum(np.abs(ours.values - theirs.values) / usual, 1) if usual else unlike
        unlike = np.where(ours.missing | theirs.missing, ours.missing != theirs.missing, unlike)
    return np.clip(1 - np.bincount(voters.query, voters.weight * unlike, len(query)), 0, 1)


def _labels_among(known: Column, voters: Voters, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the label with the most weight, and up to three labels in that order."""
    size = len(known.levels) + 1
    cells, lines = np.unique(voters.query * size + known.values[voters.row] + 1, return_inverse=True)
    ranked = cells[np.lexsort((-np.bincount(lines, voters.weight), cells // size))]
    bounds = np.searchsorted(ranked // size, np.arange(count + 1))
    starts, sizes = bounds[:-1], np.diff(bounds)

    def labels(places: np.ndarray) -> np.ndarray:
        return _texts(known.holding((ranked[places] % size - 1).astype(np.int32)))

    typical = labels(starts)
    spread = _or_missing(typical)
    spread[sizes > 1] += " or " + _or_missing(labels(starts[sizes > 1] + 1))
    spread[sizes == 3] += " or " + _or_missing(labels(starts[sizes == 3] + 2))
    spread[sizes > 3] += " or others"
    return typical, spread


def _values_among(known: Column, voters: Voters, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the weighted mean and the range."""
    values = known.values[voters.row]
    weights = voters.weight * ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        means = np.bincount(voters.query, weights * np.nan_to_num(values)) / np.bincount(voters.query, weights)
    if known.kind == "datetime" and not np.any(values % DAY > 0):
        means = np.round(means / DAY) * DAY
    starts = np.searchsorted(voters.query, np.arange(count))
    lowest, highest = (_texts(known.holding(end.reduceat(values, starts))) for end in (np.fmin, np.fmax))
    spread = _or_missing(lowest)
    spread[lowest != highest] += " to " + highest[lowest != highest]
    spread[np.logical_or.reduceat(np.isnan(values), starts) & lowest.astype(bool)] += " or missing"
    return _texts(known.holding(means)), spread


def _or_missing(texts: np.ndarray) -> np.ndarray:
    return np.where(texts.astype(bool), texts, "missing")


def _texts(column: Column) -> np.ndarray:
    if column.coded:
        return cell_values(column)
    values, codes = np.unique(column.values, return_inverse=True)
    if column.kind == "number":
        texts = [f"{value:.6g}" if abs(value) < 1e5 else f"{value:.0f}" for value in values]
    else:
        moments = np.nan_to_num(values).round().astype("datetime64[s]").tolist()
        texts = [as_text(moment.time() if column.kind == "time" else moment) for moment in moments]
    return np.where(np.isnan(values), np.array(None), np.array(texts, object))[codes]
