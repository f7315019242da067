"""Finds the thresholds along one signal at which the target changes, such as a lab value's upper limit."""

import numpy as np

_LEAST_EVIDENCE = 20.0  # a chi-squared statistic, which the best of many chance splits rarely reaches
_FEWEST_ROWS = 5
_HALF_WIDTH = 0.003  # as a share of the rows


def jump_edges(ordered: np.ndarray, outcomes: np.ndarray, most: int) -> list[int]:
    """Positions just before and just after each of the clearest jumps in outcomes, which follow `ordered`."""
    outcomes = outcomes.astype(np.float64)
    least = _LEAST_EVIDENCE * (outcomes.var(axis=0).sum() + 1e-12)
    splits, edges = [_best_split(ordered, outcomes, 0, len(ordered))], []
    margin = int(_HALF_WIDTH * len(ordered))
    for left in reversed(range(most)):
        splits.sort()
        gain, start, middle, stop = splits.pop()
        if gain < least:
            break
        edges += [max(0, middle - 1 - margin), min(len(ordered) - 1, middle + margin)]
        if left:
            splits += [_best_split(ordered, outcomes, start, middle), _best_split(ordered, outcomes, middle, stop)]
    return edges


def _best_split(ordered: np.ndarray, outcomes: np.ndarray, start: int, stop: int) -> tuple[float, int, int, int]:
    """The most squared error that one cut of this run removes, and the run's start, cut and stop."""
    cuts = np.arange(start + _FEWEST_ROWS, stop - _FEWEST_ROWS + 1)
    cuts = cuts[ordered[cuts] > ordered[cuts - 1]]
    if not len(cuts):
        return 0.0, start, start, stop
    sums = (outcomes[start:stop] - outcomes[start:stop].mean(axis=0)).cumsum(axis=0)[cuts - start - 1]
    gains = np.vecdot(sums, sums) * (stop - start) / ((cuts - start) * (stop - cuts))
    return float(gains.max()), start, int(cuts[gains.argmax()]), stop
