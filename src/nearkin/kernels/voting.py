"""Sums over each query's voters. Query q owns entries offsets[q]:offsets[q + 1], nearest first.

An entry stands for a bloc of rows. A bloc with a negative count takes rows back out of the entry before it.
Bloc b gives amounts[starts[b]:starts[b + 1]] to the same stretch of `columns`, which are classes or outputs.
"""

import numpy as np
from numpy.typing import NDArray

from nearkin.kernels.compiling import helper, kernel

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# Sums that differ by less than this share are the same sum, rounded differently.
ROUNDING = 1e-12


@helper
def _place(distances: Floats, blocs: Ints, counts: Floats, start: int, end: int, shared: bool) -> tuple[int, float]:
    """Where the entries that share a place with entry `start` stop, and how many rows they hold."""
    stop, size = start + 1, counts[blocs[start]]
    while shared and stop < end and distances[stop] == distances[start]:
        size += counts[blocs[stop]]
        stop += 1
    return stop, size


@kernel
def seat(offsets: Ints, distances: Floats, blocs: Ints, counts: Floats, k: float, shared: bool, shares: Floats) -> None:
    """Write the share of each entry's rows that is among the k nearest. `shares` starts at zero."""
    for query in range(len(offsets) - 1):
        start, end, left = offsets[query], offsets[query + 1], k
        while start < end and left > ROUNDING * k:
            stop, size = _place(distances, blocs, counts, start, end, shared)
            for entry in range(start, stop):
                shares[entry] = 1.0 if size <= left else left / size
            start, left = stop, left - size


@helper
def _add(total: float, amount: float) -> float:
    """A sum in which taking back what was given leaves exactly nothing."""
    return 0.0 if abs(total + amount) <= ROUNDING * abs(amount) else total + amount


@kernel
def tally(
    offsets: Ints,
    distances: Floats,
    blocs: Ints,
    weights: Floats,
    masses: Floats,
    starts: Ints,
    columns: Ints,
    amounts: Floats,
    averages: Floats,
    nearest: Floats,
    fallback: Floats,
) -> None:
    """Write each query's weighted average per column, or `fallback` if it has no votes. `averages` starts at zero.

    If `nearest` has rows, also write the distance of the nearest voter for each class that has one.
    """
    for query in range(len(offsets) - 1):
        mass = 0.0
        for entry in range(offsets[query], offsets[query + 1]):
            bloc, weight = blocs[entry], weights[entry]
            if weight != 0:
                mass += weight * masses[bloc]
                for cell in range(starts[bloc], starts[bloc + 1]):
                    column = columns[cell]
                    if len(nearest) and averages[query, column] == 0:
                        nearest[query, column] = distances[entry]
                    averages[query, column] = _add(averages[query, column], weight * amounts[cell])
        for column in range(averages.shape[1]):
            averages[query, column] = averages[query, column] / mass if mass > 0 else fallback[column]


@kernel
def share_up_to(
    offsets: Ints,
    blocs: Ints,
    weights: Floats,
    starts: Ints,
    values: Floats,
    running: Floats,
    limits: Floats,
    shares: Floats,
) -> None:
    """Add the share of each query's vote that goes to values up to its limit.

    Each bloc's values are sorted, and running[i] is the weight of all values before position i.
    """
    for query in range(len(offsets) - 1):
        below, mass = 0.0, 0.0
        for entry in range(offsets[query], offsets[query + 1]):
            first, last = starts[blocs[entry]], starts[blocs[entry] + 1]
            low, high = first, last
            while low < high:
                middle = (low + high) // 2
                if values[middle] <= limits[query]:
                    low = middle + 1
                else:
                    high = middle
            below += weights[entry] * (running[low] - running[first])
            mass += weights[entry] * (running[last] - running[first])
        shares[query] += below / mass


@kernel
def errors_by_k(
    offsets: Ints,
    distances: Floats,
    blocs: Ints,
    weights: Floats,
    counts: Floats,
    masses: Floats,
    starts: Ints,
    columns: Ints,
    amounts: Floats,
    shared: bool,
    by_nearest: bool,
    precedence: Ints,
    labels: Ints,
    values: Floats,
    importance: Floats,
    scratch: Floats,
    voted: Ints,
    errors: Floats,
) -> None:
    """Add each query's squared error to errors[0, k - 1] for every k, and its wrong class to errors[1, k - 1].

    The truth is `labels` if there are any, else `values`. `scratch` (4 by columns) starts at zero, and `voted`
    lists the columns with votes, so that the cost does not grow with the number of classes.
    """
    seated, waiting, nearest, listed = scratch[0], scratch[1], scratch[2], scratch[3]
    for query in range(len(offsets) - 1):
        start, end = offsets[query], offsets[query + 1]
        n_voted, size, taken, mass, waiting_mass = 0, 0.0, 0.0, 0.0, 0.0
        for k in range(1, errors.shape[1] + 1):
            while start < end and k - taken - size > ROUNDING * k:  # seat the waiting place, and call the next
                for position in range(n_voted):
                    seated[voted[position]] += waiting[voted[position]]
                    waiting[voted[position]] = 0.0
                taken, mass, waiting_mass = taken + size, mass + waiting_mass, 0.0
                stop, size = _place(distances, blocs, counts, start, end, shared)
                for entry in range(start, stop):
                    waiting_mass += weights[entry] * masses[blocs[entry]]
                    for cell in range(starts[blocs[entry]], starts[blocs[entry] + 1]):
                        column = columns[cell]
                        if listed[column] == 0:
                            listed[column], voted[n_voted] = 1.0, column
                            n_voted += 1
                        if seated[column] == 0:
                            nearest[column] = distances[entry] if by_nearest else 0.0
                        waiting[column] = _add(waiting[column], weights[entry] * amounts[cell])
                start = stop

            share = 1.0 if size <= k - taken else (k - taken) / size
            total = mass + share * waiting_mass
            scale = 1 / total if total > 0 else 0.0
            squared, best, most = (1.0 if len(labels) else 0.0), -1, -1.0
            for position in range(n_voted):
                column = voted[position]
                answer = (seated[column] + share * waiting[column]) * scale
                if len(labels) == 0:
                    squared += (answer - values[query, column]) ** 2
                    continue
                squared += answer * (answer - 2 if column == labels[query] else answer)
                if answer > most + ROUNDING:
                    best, most = column, answer
                elif answer >= most - ROUNDING and nearest[column] == nearest[best]:
                    best = column if precedence[column] < precedence[best] else best
                elif answer >= most - ROUNDING and nearest[column] < nearest[best]:
                    best = column
            errors[0, k - 1] += importance[query] * squared
            if len(labels) and best != labels[query]:
                errors[1, k - 1] += importance[query]
        for position in range(n_voted):
            column = voted[position]
            seated[column], waiting[column], listed[column] = 0.0, 0.0, 0.0
