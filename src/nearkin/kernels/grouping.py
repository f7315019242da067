"""Deciding which queries must visit which groups of rows."""

from functools import cache
from typing import Any

import numpy as np

from nearkin.kernels.compiling import kernel
from nearkin.kernels.distances import of_one_pair


@kernel
def order_by_label(labels: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    """A stable counting sort. `starts` comes in as zeros, two more than there are labels, and leaves as their edges."""
    for at in range(len(labels)):
        starts[labels[at] + 2] += 1
    for label in range(2, len(starts)):
        starts[label] += starts[label - 1]
    for at in range(len(labels)):
        order[starts[labels[at] + 1]] = at
        starts[labels[at] + 1] += 1


@cache
def radius_finder(name: str) -> Any:
    formula = of_one_pair(name)

    @kernel(variant=name)
    def find_radius(vectors: np.ndarray, centre: np.ndarray, ones: np.ndarray) -> float:
        radius = 0.0
        for row in range(len(vectors)):
            radius = max(radius, formula(vectors[row], centre, ones, 0.0))
        return radius

    return find_radius


@cache
def visit_filter(name: str) -> Any:
    formula, euclidean, bounded_by_euclidean = of_one_pair(name), of_one_pair("euclidean"), name != "chebyshev"

    @kernel(variant=name)
    def rule_out(
        visits: np.ndarray,
        vectors: np.ndarray,
        reaches: np.ndarray,
        homes: np.ndarray,
        centres: np.ndarray,
        radii: np.ndarray,
        ones: np.ndarray,
    ) -> None:
        """Replace by len(centres) each group in `visits` that can hold no row within its query's reach.

        A group's rows lie in a ball. They are also nearer to its centre than to that of the query's home group, so
        they lie beyond the plane halfway between the two.
        """
        for query in range(len(visits)):
            vector, home, reach = vectors[query], centres[homes[query]], reaches[query]
            to_home = euclidean(vector, home, ones, 0.0)
            for at in range(visits.shape[1]):
                group = visits[query, at]
                if group == len(centres):
                    continue
                to_centre = formula(vector, centres[group], ones, 0.0)
                out = to_centre * (1 - 1e-9) - radii[group] > reach
                if not out and bounded_by_euclidean:
                    straight = to_centre if name == "euclidean" else euclidean(vector, centres[group], ones, 0.0)
                    rounding = 1e-9 * (straight + reach) ** 2
                    gain = straight * straight - to_home * to_home - rounding
                    out = gain > 2 * reach * euclidean(home, centres[group], ones, 0.0)
                if out:
                    visits[query, at] = len(centres)

    return rule_out
