"""Compiles the kernels that a model's later searches may need, whichever engine their size then calls for."""

import numpy as np

from nearkin.search.index import Index


def compile_common_kernels() -> None:
    """For Euclidean distance on float32, which is how a learned distance searches."""
    rows = np.random.default_rng(0).random((300, 4), np.float32)
    for engine in ("direct", "scan", "clusters", "tree"):
        Index(rows, engine=engine).search(rows[:60], 2)
    wide = rows.repeat(16, axis=1)
    for engine in ("direct", "projection"):
        Index(wide, engine=engine).search(wide, 2)
    twins = Index(rows.repeat(20, axis=0), engine="scan")
    twins.add(rows[:1])
    twins.search_with_ties(rows[:10], 2)
