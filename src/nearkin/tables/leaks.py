"""How much one column, alone, says about the target."""

from collections.abc import Sequence

import numpy as np

from nearkin.reading import Column
from nearkin.tables.ordering import stable_order

GUESSABLE = 0.3
_GIVES_AWAY = {"classes": 0.9, "values": 0.93}
_FEWEST_ROWS, _MOST_ROWS = 30, 10_000


def telling(columns: Sequence[Column], target: Column, rows: np.ndarray | None = None) -> list[float]:
    """For each column: 1 if rows that are next to each other in its order always share a target, about 0 by chance."""
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(~target.missing) if rows is None else rows
    rows = rng.choice(rows, min(len(rows), _MOST_ROWS), replace=False)  # shuffled, so the file's order breaks no tie
    _, codes, counts = np.unique(target.values[rows], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return [0.0] * len(columns)
    ranks = (np.cumsum(counts) - counts / 2)[codes]
    by_chance = 1 - np.sum((counts / len(rows)) ** 2) if target.coded else 2 * ranks.var()

    def disagreement(column: Column) -> float:
        answers = ranks[stable_order(column.values[rows])]
        steps = answers[1:] - answers[:-1]
        return float(np.count_nonzero(steps) if target.coded else np.square(steps).sum()) / len(steps)

    return [1 - disagreement(column) / by_chance for column in columns]


def giving_away(columns: Sequence[Column], target: Column, rows: np.ndarray) -> set[str]:
    """The columns that all but tell the target, by name. `rows` should hold no copies, which agree on everything."""
    if len(rows) < _FEWEST_ROWS:
        return set()
    bar = _GIVES_AWAY["classes" if target.coded else "values"]
    return {column.name for column, share in zip(columns, telling(columns, target, rows), strict=True) if share >= bar}
