"""Searches block by block, with engines that last as long as their blocks: for rows on disk, or for large codes."""

from collections.abc import Callable

import numpy as np

from nearkin import progress
from nearkin.search.engine import Answers, Engine, merged
from nearkin.threads import slices


class Streamed:
    def __init__(self, rows: int, rows_per_block: int, engine_over: Callable[[slice, int], Engine]) -> None:
        """`engine_over` takes a block, and the number of queries that its engine will serve."""
        self._blocks, self._engine_over = slices(rows, max(1, rows_per_block)), engine_over

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        parts: list[Answers] = []
        with progress.stage("Searching blocks" if len(self._blocks) > 1 else None, len(self._blocks)) as advance:
            for block in self._blocks:
                found = self._engine_over(block, len(queries)).nearest(
                    queries, k, radii, None if allowed is None else allowed[block]
                )
                parts = [merged([*parts, found.renumbered(block.start)])]
                radii = np.minimum(radii, parts[0].distances[:, -1])
                advance(1)
        return parts[0]
