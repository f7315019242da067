"""The pass that finds the columns' variances."""

import numpy as np

from nearkin.kernels.compiling import kernel


@kernel(variant="any")
def add_moments(cells: np.ndarray, origin: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> None:
    """Add up each cell's gap from the origin, and its square. Short rows vectorise when the origin spans several."""
    for start in range(0, len(cells), len(origin)):
        line = cells[start : start + len(origin)]
        for at in range(len(line)):
            gap = line[at] - origin[at]
            sums[at] += gap
            squares[at] += gap * gap
