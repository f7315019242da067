"""How much a voter counts, given its distance."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np

from nearkin.checks import check_choice
from nearkin.errors import InputError
from nearkin.voting.runs import Floats, Ints

# Each gives a weight relative to the nearest voter's, which can neither overflow nor leave every voter at zero.
_RELATIVE: dict[str, Callable[[Floats, Floats, float], Floats]] = {
    "distance": lambda far, near, width: (near + width) / (far + width),
    "inverse_square": lambda far, near, width: ((near + width) / (far + width)) ** 2,
    "gaussian": lambda far, near, width: np.exp((near - far) / width * ((near + far) / width) / 2),
    "exponential": lambda far, near, width: np.exp((near - far) / width),
}
WEIGHTINGS = ("uniform", *_RELATIVE)
KERNELS = ("gaussian", "exponential")


@dataclass(frozen=True)
class Weighting:
    """A voter's weight at distance d.

    "uniform" is 1, "distance" is 1 / (d + width), "inverse_square" is its square, "gaussian" is
    exp(-d² / (2 width²)) and "exponential" is exp(-d / width). Where a weight would be infinite, the exact matches
    share the vote. A callable maps distances of shape (queries, voters) to weights of that shape, or to None
    for equal ones.
    """

    kind: str | Callable[[Floats], Floats] = "uniform"
    width: float = 0.0

    def __post_init__(self) -> None:
        if not callable(self.kind):
            check_choice("weights", self.kind, WEIGHTINGS, " or a function")
        usable = isinstance(self.width, Real) and 0 <= self.width < np.inf
        if not usable or (self.width == 0 and self.kind in KERNELS):
            raise InputError(f"The bandwidth of {self.kind} weights must be a positive number, not {self.width!r}.")

    def __call__(self, distances: Floats, offsets: Ints) -> Floats:
        """The weights of flat distances, cut by `offsets` into one ascending run per query."""
        if callable(self.kind):
            return _call_on_matrices(self.kind, distances, offsets)
        if self.kind == "uniform" or not len(distances):
            return np.ones(len(distances))
        nearest = distances.take(offsets[:-1], mode="clip").repeat(offsets[1:] - offsets[:-1])
        with np.errstate(all="ignore"):
            weights = _RELATIVE[self.kind](distances, nearest, self.width)
        weights[distances == nearest] = 1.0
        return weights


def _call_on_matrices(function: Callable[[Floats], Floats], distances: Floats, offsets: Ints) -> Floats:
    """Call a user's function once for all the queries that have the same number of voters."""
    weights, lengths = np.empty(len(distances)), np.diff(offsets)
    for length in np.unique(lengths[lengths > 0]):
        positions = offsets[:-1][lengths == length, None] + np.arange(length)
        returned = function(distances[positions])
        given = np.ones(positions.shape) if returned is None else np.array(returned, np.float64)
        if given.shape != positions.shape or not (given >= 0).all():
            raise InputError("The weights function must return an array of its input's shape, none negative or NaN.")
        if not given.any(axis=1).all():
            raise InputError(
                "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid this case "
                "if you are using a user-defined function."
            )
        infinite = np.isinf(given)
        weights[positions] = np.where(infinite.any(axis=1, keepdims=True), infinite, given)
    return weights
