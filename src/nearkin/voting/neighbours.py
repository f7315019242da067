"""What a search found, and the votes that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearkin.kernels import voting as kernels
from nearkin.voting import runs
from nearkin.voting.blocs import Blocs
from nearkin.voting.runs import Floats, Ints
from nearkin.voting.weighting import Weighting

TIE_RULES = ("fair", "textbook", "first")
UNIFORM = Weighting()


@dataclass(eq=False, slots=True)
class Neighbours:
    """Query q's nearest blocs are entries offsets[q]:offsets[q + 1] of `ids` and `distances`, nearest first."""

    offsets: Ints
    distances: Floats
    ids: Ints
    blocs: Blocs
    ties: str

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def votes(self, k: int | None, weighting: Weighting = UNIFORM) -> Votes:
        """Let the k nearest rows vote, for any k up to the one searched for. With None, all of them vote."""
        shares = self._shares(k)
        if weighting.kind == "uniform":
            return Votes(self, shares, shares)
        if callable(weighting.kind) and k is not None:
            return Votes(self, shares, shares * self._weights_by_seat(shares, k, weighting))
        return Votes(self, shares, shares * weighting(self.distances, self.offsets))

    def reach(self, k: int) -> Floats:
        """Each query's distance to its k-th nearest row, or to the last if it has fewer; infinity if it has none."""
        seated = runs.sums(self._shares(k) > 0, self.offsets).astype(np.int64)
        return np.append(self.distances, np.inf)[np.where(seated > 0, self.offsets[:-1] + seated - 1, -1)]

    def row_counts(self) -> Floats:
        """How many rows, counting copies, were found for each query."""
        return runs.sums(self.blocs.counts[self.ids], self.offsets)

    def take(self, queries: Ints) -> Neighbours:
        """The neighbours of the queries at these positions."""
        entries, offsets = runs.pick(self.offsets, queries)
        return replace(self, offsets=offsets, distances=self.distances[entries], ids=self.ids[entries])

    @staticmethod
    def merge(parts: Sequence[Neighbours], positions: Sequence[Ints]) -> Neighbours:
        """Put together the answers to one set of queries, given each part's positions in it."""
        joined = replace(
            parts[0],
            offsets=runs.offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
            distances=np.concatenate([part.distances for part in parts]),
            ids=np.concatenate([part.ids for part in parts]),
        )
        return joined.take(np.argsort(np.concatenate(positions)))

    def _weights_by_seat(self, shares: Floats, k: int, weighting: Weighting) -> Floats:
        """A user's function may use a voter's rank or the k-th distance, so it is shown one distance per seat."""
        held = np.abs(shares * self.blocs.counts[self.ids])
        seats = np.ceil(np.minimum(held, k) * (1 - kernels.ROUNDING)).astype(np.int64)
        offsets = runs.offsets_of(seats)
        weights = weighting(self.distances.repeat(seats), offsets[self.offsets])
        return runs.sums(weights, offsets) / np.maximum(seats, 1)

    def _shares(self, k: int | None) -> Floats:
        if k is None:
            return np.ones(len(self.ids))
        shares = np.zeros(len(self.ids))
        kernels.seat(self.offsets, self.distances, self.ids, self.blocs.counts, float(k), self.ties == "fair", shares)
        return shares


@dataclass(eq=False, slots=True)
class Votes:
    """For each entry of `neighbours`, the share of its rows that has a seat, and the weight of each of their copies."""

    neighbours: Neighbours
    shares: Floats
    weights: Floats
