"""How much one column, alone, says about the target."""

import numpy as np

from nearkin.reading import Column

GUESSABLE = 0.3
_GIVES_AWAY = {"classes": 0.9, "values": 0.93}
_FEWEST_ROWS, _MOST_ROWS = 30, 10_000


def telling(column: Column, target: Column, rows: np.ndarray | None = None) -> float:
    """1 if rows that are next to each other in this column's order always share a target, and about 0 by chance."""
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(~target.missing) if rows is None else rows
    rows = rng.choice(rows, min(len(rows), _MOST_ROWS), replace=False)  # shuffled, so the file's order breaks no tie
    answers = target.values[rows[np.argsort(column.values[rows], kind="stable")]]
    _, codes, counts = np.unique(answers, return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return 0.0
    if target.coded:
        return float(1 - np.mean(codes[1:] != codes[:-1]) / (1 - np.sum((counts / len(rows)) ** 2)))
    ranks = (np.cumsum(counts) - counts / 2)[codes]
    return float(1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var()))


def gives_away(column: Column, target: Column, rows: np.ndarray) -> bool:
    """`rows` should hold no copies, which agree on everything."""
    bar = _GIVES_AWAY["classes" if target.coded else "values"]
    return len(rows) >= _FEWEST_ROWS and telling(column, target, rows) >= bar
