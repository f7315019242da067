"""The centre and the scale of a column, for the distances that are set by hand."""

import numpy as np

from nearkin.reading import Column
from nearkin.reading.column import DAY


def estimates(column: Column, copies: np.ndarray, scaling: str | None) -> tuple[float, float, float]:
    """The centre, the scale and the median."""
    present = ~column.missing
    if column.coded or not present.any():
        return 0.0, 1.0, 0.0
    # Sorted, so that the order of the rows cannot reach a sum's last bit. Shrunk, so that squares cannot overflow.
    values, copies = column.values[present], copies[present]
    if copies.min() == copies.max():
        values = np.sort(values)
    else:
        order = np.lexsort((copies, values))
        values, copies = values[order], copies[order]
    size = np.ldexp(0.5, np.frexp(max(-values[0], values[-1]))[1])
    values = values / size
    low, median, high = _quartiles(values, copies)
    if scaling == "none":
        return 0.0, {"datetime": DAY, "time": 3600.0}.get(column.kind, 1.0), median * size  # days and hours
    mean, span = (values * copies).sum() / copies.sum(), values[-1] - values[0]
    deviation = np.sqrt(((values - mean) ** 2 * copies).sum() / copies.sum())
    choices = {"minmax": (values[0], span), "robust": (median, high - low or deviation), "standard": (mean, deviation)}
    centre, scale = choices[scaling or "standard"]
    return centre * size, min(float(scale) * float(size), 1e308) if span > 0 else 1.0, median * size


def _quartiles(ascending: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """As `numpy.quantile` would give them with each value repeated, which its own weights do not do."""
    ends = np.cumsum(copies / min(copies.mean(), 1))
    share, place = np.modf(np.array([0.25, 0.5, 0.75]) * (ends[-1] - 1))
    below, above = ascending.take(np.searchsorted(ends, [place, place + 1], "right"), mode="clip")
    return below + share * (above - below)
