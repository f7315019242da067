"""The rows of an index, as a few immutable runs that each have their own engine.

Added rows form a new segment, and neighbouring segments of similar size are joined, so there are only a handful and
each row is copied only a few times. A removed row is masked until enough have gone to make a copy worthwhile.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.search.engine import Answers, Engine
from nearkin.search.inputs import is_sparse

_SIZE_RATIO = 4


@dataclass(eq=False)
class Segment:
    data: Any
    numbers: np.ndarray | int  # each row's number, ascending; or the first, where they are consecutive
    engine: Engine
    alive: np.ndarray | None = None
    removed: int = 0
    pinned: bool = False  # the rows must stay where they are: on disk, on workers, or as precomputed columns

    def __len__(self) -> int:
        return self.data.shape[0] - self.removed

    def all_numbers(self) -> np.ndarray:
        return self.numbers if isinstance(self.numbers, np.ndarray) else self.numbers + np.arange(self.data.shape[0])

    def live_numbers(self) -> np.ndarray:
        return self.all_numbers() if self.alive is None else self.all_numbers()[self.alive]

    def live_data(self) -> Any:
        return self.data if self.alive is None else self.data[self.alive]

    def locate(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of these numbers belong to live rows here, and where those rows are."""
        if isinstance(self.numbers, np.ndarray):
            places = np.searchsorted(self.numbers, numbers)
            here = self.numbers.take(places, mode="clip") == numbers
        else:
            places = numbers - self.numbers
            here = (places >= 0) & (places < self.data.shape[0])
        if self.alive is not None:
            here &= self.alive.take(places, mode="clip")
        return here, places[here]

    def without(self, places: np.ndarray) -> Segment:
        alive = np.ones(self.data.shape[0], bool) if self.alive is None else self.alive.copy()
        alive[places] = False
        return replace(self, alive=alive, removed=self.removed + len(places))

    def portable(self) -> dict[str, Any]:
        """The fields to pickle: no engine, and no removed row that can be left out."""
        if self.pinned:
            return {name: value for name, value in vars(self).items() if name != "engine"}
        return {"data": self.live_data(), "numbers": compressed(self.live_numbers())}

    def nearest(self, queries: Any, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        """As an engine's, but with row numbers in `allowed` and in the answers."""
        mask = self.alive
        if allowed is not None:
            mask = allowed[self.all_numbers()] if mask is None else allowed[self.all_numbers()] & mask
        return self.engine.nearest(queries, k, radii, mask).renumbered(self.numbers)


def stack(parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    if is_sparse(parts[0]):
        from scipy.sparse import vstack

        return vstack(parts, format="csr")
    whole_codes = any(part.dtype == np.int64 for part in parts)
    return np.concatenate(parts, dtype=np.int64, casting="unsafe") if whole_codes else np.concatenate(parts)


def tidied(segments: Sequence[Segment], engine_for: Callable[[Any], Engine]) -> tuple[Segment, ...]:
    """Drop empty segments, join those of similar size, and copy those that are a quarter empty."""
    runs: list[list[Segment]] = []
    for segment in filter(len, segments):
        runs.append([segment])
        while len(runs) > 1 and _should_join(runs[-2], runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    return tuple(run[0] if len(run) == 1 and not _is_thin(run[0]) else _joined(run, engine_for) for run in runs)


def _should_join(earlier: list[Segment], later: list[Segment]) -> bool:
    return not (earlier[0].pinned or later[0].pinned) and sum(map(len, earlier)) <= _SIZE_RATIO * sum(map(len, later))


def _is_thin(segment: Segment) -> bool:
    return not segment.pinned and 3 * segment.removed > len(segment)


def _joined(run: list[Segment], engine_for: Callable[[Any], Engine]) -> Segment:
    data = stack([segment.live_data() for segment in run])
    return Segment(data, compressed(np.concatenate([segment.live_numbers() for segment in run])), engine_for(data))


def compressed(numbers: np.ndarray) -> np.ndarray | int:
    return int(numbers[0]) if numbers[-1] - numbers[0] == len(numbers) - 1 else numbers
