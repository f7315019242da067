"""Sample weights, which say how many copies each row counts as."""

import numpy as np
from numpy.typing import ArrayLike

from nearkin.errors import InputError
from nearkin.kernels.voting import ROUNDING
from nearkin.voting.runs import Floats


def checked_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """A new array with the number of copies that each row counts as."""
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        copies = np.array(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}.") from None
    if copies.ndim == 0:
        copies = np.full(n_rows, copies)
    if copies.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {copies.shape}, but there are {n_rows} rows. Give one weight each.")
    for row in np.flatnonzero(~(np.isfinite(copies) & (copies >= 0)))[:1]:
        raise InputError(f"sample_weight is {copies[row]} at row {row}. Weights must be finite and not negative.")
    return copies


def check_enough_rows(k: int, total: float, n_rows: int) -> None:
    """`total` is the number of copies that the rows count as."""
    if k > total * (1 + ROUNDING):
        ending = ". Lower k, or add rows."
        if total != n_rows:
            ending = ", counting each as its sample weight. Lower k, or scale the weights up."
        raise InputError(f"k is {k}, but there are only {total:.10g} rows{ending}")


def check_not_row_weights(weights: object) -> None:
    if not isinstance(weights, str) and hasattr(weights, "__len__"):
        raise InputError("weights names how distance counts, such as 'uniform'. To weigh rows, give fit sample_weight.")
