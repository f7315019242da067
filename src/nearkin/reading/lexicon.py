"""Finds labels among a column's levels, in any spelling."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nearkin.reading.words import fold, meaning, plain_meaning

UNSEEN = -2


class Lexicon:
    """Each way of reading the levels is indexed when first needed, so one that is kept answers at a fixed cost."""

    def __init__(self, levels: Iterable[str], keeps_case: bool) -> None:
        self.levels, self._keeps_case = list(levels), keeps_case
        self._indexes: dict[Callable[[str], Any], dict[Any, int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Lexicon, (self.levels, self._keeps_case)

    def positions(self, labels: Sequence[str]) -> list[int]:
        """Each label's position among the levels, or UNSEEN."""
        found = [UNSEEN] * len(labels)
        for read in self._readings():
            known = self._index(read)
            found = [
                known.get(read(one), UNSEEN) if at == UNSEEN else at for at, one in zip(found, labels, strict=True)
            ]
            if UNSEEN not in found:
                break
        return found

    def extend(self, labels: Sequence[str]) -> None:
        for read, known in self._indexes.items():
            known.update((read(label), at) for at, label in enumerate(labels, len(self.levels)))
        self.levels.extend(labels)

    def _readings(self) -> Iterable[Callable[[str], Any]]:
        yield str
        if not self._keeps_case:
            yield fold
            yield meaning if len(self.levels) <= 4 and {0, 1} <= set(map(meaning, self.levels)) else plain_meaning

    def _index(self, read: Callable[[str], Any]) -> dict[Any, int]:
        if read not in self._indexes:
            self._indexes[read] = {read(level): at for at, level in enumerate(self.levels)}
        return self._indexes[read]
