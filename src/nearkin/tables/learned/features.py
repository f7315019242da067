"""Typed columns to one float32 matrix of features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from nearkin.reading import Column
from nearkin.reading.column import DAY
from nearkin.tables.learned.effects import left_by_numbers
from nearkin.tables.learned.examples import Examples
from nearkin.tables.learned.scales import Scales, learn_scales
from nearkin.tables.learned.terms import Vocabulary, learn_vocabulary

_CYCLES = (DAY, 7 * DAY, 365.2425 * DAY)
_MOST_INDICATORS = 64
_FEATURE_BUDGET = 1_024  # wide tables get fewer ramps and indicators for each column


@dataclass(frozen=True)
class Features:
    """The features are those of `scales`, over every column's signals, followed by every vocabulary's indicators.

    A number is one signal. A datetime adds its place in the day, week and year. A coded column's are its effects.
    """

    kinds: tuple[str, ...]
    vocabularies: dict[int, Vocabulary]
    scales: Scales

    def __call__(self, columns: Sequence[Column]) -> np.ndarray:
        encoded = {at: vocabulary.encode(columns[at]) for at, vocabulary in self.vocabularies.items()}
        signals = _signals(self.kinds, columns, {at: effects for at, (_, effects) in encoded.items()})
        return self.assemble(signals, [indicators for indicators, _ in encoded.values()])

    def assemble(self, signals: np.ndarray, indicators: list[np.ndarray]) -> np.ndarray:
        return np.ascontiguousarray(np.concatenate([*self.scales.expand(signals), *indicators], 1, dtype=np.float32))

    @cached_property
    def signal_owners(self) -> list[tuple[int, int]]:
        """Each signal's column, and its part of that column."""
        owners = []
        for at, kind in enumerate(self.kinds):
            if at in self.vocabularies:
                owners += [(at, 1)] * self.vocabularies[at].effects.shape[1]
            else:
                owners += [(at, part) for part in range(1 + len(_CYCLES) * (kind == "datetime"))]
        return owners

    @cached_property
    def owners(self) -> np.ndarray:
        """Each feature's column and part, as two rows. The features of a part are weighted together."""
        owners = [self.signal_owners[source] for source in self.scales.sources]
        owners += [(at, 0) for at, vocabulary in self.vocabularies.items() for _ in range(vocabulary.n_indicators)]
        return np.array(owners, np.intp).reshape(-1, 2).T

    @property
    def parts(self) -> np.ndarray:
        """Each feature's part, numbered through the whole table."""
        columns, parts = self.owners
        return np.unique(columns * (1 + len(_CYCLES)) + parts, return_inverse=True)[1]

    @cached_property
    def by_column(self) -> list[np.ndarray]:
        return positions_of(self.owners[0], len(self.kinds))

    @property
    def values(self) -> slice:
        """Where the signals' clipped values lie among the features."""
        return slice(len(self.scales.medians))

    @property
    def ramps(self) -> slice:
        """Where the ramps lie among the features."""
        return slice(len(self.scales.sources) - len(self.scales.ramped), len(self.scales.sources))


def learn_features(columns: Sequence[Column], examples: Examples) -> tuple[Features, np.ndarray]:
    """The features, and the matrix to train on, in which no row's features have seen its target."""
    allowance = max(2, _FEATURE_BUDGET // max(1, len(columns)))
    most_indicators = min(_MOST_INDICATORS, max(8, 2 * allowance))
    outcomes = cache(partial(left_by_numbers, columns, examples))
    coded = {at: learn_vocabulary(c, examples, outcomes, most_indicators) for at, c in enumerate(columns) if c.coded}
    kinds = tuple(column.kind for column in columns)
    signals = _signals(kinds, columns, {at: effects for at, (_, _, effects) in coded.items()})
    scales = learn_scales(signals, *_resolution(len(examples), allowance), examples.outcomes)
    features = Features(kinds, {at: vocabulary for at, (vocabulary, _, _) in coded.items()}, scales)
    return features, features.assemble(signals, [indicators for _, indicators, _ in coded.values()])


def positions_of(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """Where each of range(count) occurs."""
    return np.split(labels.argsort(kind="stable"), np.bincount(labels, minlength=count).cumsum()[:-1])


def _resolution(n_rows: int, allowance: int) -> tuple[int, int]:
    """How many ramps between quantiles, and how many jumps, a signal may have. More rows support more."""
    n_ramps = max(8, min(int(0.8 * n_rows ** (1 / 3)), 32, allowance // 2))
    return min(n_ramps, allowance - 1), max(2, min(n_rows // 2_000, 16, allowance // 8))


def _signals(kinds: Sequence[str], columns: Sequence[Column], effects: dict[int, np.ndarray]) -> np.ndarray:
    signals: list[np.ndarray] = []
    for at, (kind, column) in enumerate(zip(kinds, columns, strict=True)):
        if at in effects:
            signals.extend(effects[at].T)
        else:
            signals.append(column.values)
        if kind == "datetime":
            signals += [column.values % cycle for cycle in _CYCLES]
    return np.array(signals, np.float64).reshape(len(signals), len(columns[0])).T
