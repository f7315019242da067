"""Numbers of any unit and spread as bounded features."""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.learned.jumps import jump_edges

_SOFT_LIMIT = np.float32(4)  # in spreads from the median
_HARD_LIMIT = 1e15  # keeps float32 squares finite
_SAMPLE_ROWS = 20_000


@dataclass(frozen=True)
class Scales:
    """Each signal becomes a softly clipped value, a flag if it had gaps, and ramps from 0 to 1 between its quantiles.

    `flagged` and `ramped` name the signal of each flag and ramp. A ramp's start and width are in spreads.
    """

    medians: np.ndarray
    spreads: np.ndarray
    flagged: np.ndarray
    ramped: np.ndarray
    starts: np.ndarray
    widths: np.ndarray

    @property
    def sources(self) -> np.ndarray:
        """The signal behind each feature."""
        return np.concatenate([np.arange(len(self.medians)), self.flagged, self.ramped])

    def expand(self, signals: np.ndarray) -> list[np.ndarray]:
        """The values, flags and ramps of signals of shape (rows, signals). A gap stands at the median."""
        values = _standardised(signals, self.medians, self.spreads)
        ramps = values.take(self.ramped, axis=1)
        ramps -= self.starts
        ramps /= self.widths
        soft = values / np.sqrt(1 + np.square(values / _SOFT_LIMIT))
        return [soft, np.isnan(signals[:, self.flagged]), ramps.clip(0, 1, out=ramps)]


def learn_scales(signals: np.ndarray, n_ramps: int, n_jumps: int, outcomes: np.ndarray) -> Scales:
    """Ramps run between `n_ramps` + 1 quantiles, and steeply across up to `n_jumps` places where the outcomes jump."""
    medians, spreads = np.zeros(signals.shape[1]), np.ones(signals.shape[1])
    ramped, starts, widths = [], [], []
    for at, signal in enumerate(signals.T):
        rows = np.flatnonzero(np.isfinite(signal))
        if not len(rows):
            continue
        rows = rows[:: len(rows) // _SAMPLE_ROWS + 1]
        rows = rows[signal[rows].argsort(kind="stable")]
        ordered = signal[rows]
        medians[at], spreads[at] = _centre_and_spread(ordered)
        places = [*_quantiles(ordered, n_ramps), *jump_edges(ordered, outcomes[rows], n_jumps)]
        knots = np.unique(_standardised(ordered[places], medians[at], spreads[at]))
        if len(knots) > 2:
            ramped += [at] * (len(knots) - 1)
            starts += knots[:-1].tolist()
            widths += np.maximum(np.diff(knots), 1e-20).tolist()
    flagged = np.flatnonzero(np.isnan(signals).any(axis=0)).astype(np.int32)
    return Scales(medians, spreads, flagged, np.array(ramped, np.int32), np.array(starts, "f4"), np.array(widths, "f4"))


def _quantiles(ordered: np.ndarray, count: int) -> np.ndarray:
    """Positions that cut sorted values into `count` runs. A very common value, such as 0, takes up at most a few."""
    _, firsts, repeats = np.unique(ordered, return_index=True, return_counts=True)
    most = np.sort(repeats)[-min(len(repeats), 2)]
    running = np.minimum(repeats, max(most, (len(ordered) - repeats.max()) // count)).cumsum()
    return firsts[running.searchsorted(np.arange(count + 1) * running[-1] // count)]


def _centre_and_spread(ordered: np.ndarray) -> tuple[float, float]:
    """The median, and a standard deviation that a few wild cells cannot inflate."""
    low, median, high = (float(value) for value in ordered[np.array([1, 5, 9]) * len(ordered) // 10])
    spread = high / 2.56 - low / 2.56
    if spread == 0:  # nearly constant: measure the few cells that differ
        others = np.abs(ordered[ordered != median] / 2 - median / 2)
        spread = float(np.sort(others)[len(others) // 2]) if len(others) else 0.0
    return median, spread or abs(median) or 1.0


def _standardised(signals: np.ndarray, medians: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = ((signals - medians) / spreads).clip(-_HARD_LIMIT, _HARD_LIMIT).astype(np.float32)
    values[np.isnan(values)] = 0
    return values
