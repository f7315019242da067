"""Categories and short text as bags of terms. A category's one term is its label; text adds its words."""

import hashlib
import re
from dataclasses import dataclass

import numpy as np

from nearkin.reading import Column
from nearkin.reading.words import fold
from nearkin.tables.learned.examples import Examples

_WORD = re.compile(r"\w+")
_LONGEST_TEXT = 1_000  # characters that are searched for words
_FEWEST_FOR_INDICATOR = 3
_FEWEST_FOR_EFFECTS = 12  # with fewer terms than this, indicators say all there is
_PRIOR_ROWS = 8.0
_FOLDS = 5


@dataclass(frozen=True)
class Vocabulary:
    """A column's known terms, as sorted hashes, so that no user's text is kept.

    A common term has an indicator of its own, at `slots[term]`; the others have -1 there. Where terms are many, each
    also has `effects`: how far the target lies from its mean in the rows that hold the term.
    """

    hashes: np.ndarray
    slots: np.ndarray
    effects: np.ndarray
    words: bool

    @property
    def n_indicators(self) -> int:
        return int(self.slots.max(initial=-1)) + 1

    def encode(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """Each row's indicators, and the sums of its terms' effects. Unknown terms add nothing."""
        rows, hashes = _terms(column, self.words)
        rows, terms = _known(rows, hashes, self.hashes)
        return _indicators(rows, self.slots[terms], len(column), self.n_indicators), _sums(
            rows, self.effects[terms], len(column)
        )


def learn_vocabulary(
    column: Column, examples: Examples, most_indicators: int
) -> tuple[Vocabulary, np.ndarray, np.ndarray]:
    """The vocabulary, and the column encoded as new rows would be: a row's effects never come from its own family."""
    words = column.kind == "text"
    rows, found = _terms(column, words)
    hashes, counts = np.unique(found, return_counts=True)
    hashes, counts = hashes[counts > 1], counts[counts > 1]
    common = np.argsort(-counts, kind="stable")[:most_indicators]
    common = common[(counts[common] >= min(_FEWEST_FOR_INDICATOR, len(column) // 10)) & (counts[common] < len(column))]
    slots = np.full(len(hashes), -1, np.int32)
    slots[common] = np.arange(len(common))
    rows, terms = _known(rows, found, hashes)
    effects, unseen = np.zeros((len(hashes), 0)), np.zeros((len(rows), 0))
    if len(hashes) >= _FEWEST_FOR_EFFECTS:
        effects, unseen = _effects(rows, terms, len(hashes), examples)
    indicators = _indicators(rows, slots[terms], len(column), len(common))
    return Vocabulary(hashes, slots, effects, words), indicators, _sums(rows, unseen, len(column))


def _effects(rows: np.ndarray, terms: np.ndarray, n_terms: int, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Each term's mean outcome, shrunk toward 0; and for each (row, term), the same from the other folds alone."""
    weights, outcomes = examples.weights[rows], examples.outcomes[rows]

    def estimate(used: np.ndarray | slice) -> np.ndarray:
        support = np.bincount(terms[used], weights[used], n_terms) + _PRIOR_ROWS
        return _sums(terms[used], outcomes[used] * weights[used, None], n_terms) / support[:, None]

    folds = examples.families[rows] % _FOLDS
    unseen = np.empty_like(outcomes)
    for held in range(_FOLDS):
        unseen[folds == held] = estimate(folds != held)[terms[folds == held]]
    return estimate(slice(None)), unseen


def _terms(column: Column, words: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every (row, hash of a term) of a column, row by row. Each distinct cell is read once."""
    codes, cells = np.unique(np.maximum(column.values, -1), return_inverse=True)
    labels = ["" if code < 0 else column.levels[code] for code in codes.tolist()]
    labels = labels if column.record.keeps_case else [fold(label) for label in labels]
    bags = [dict.fromkeys([label, *_WORD.findall(label[:_LONGEST_TEXT])]) if words else (label,) for label in labels]
    digests = {term: _digest(term) for term in set().union(*bags)}
    hashes = np.frombuffer(b"".join([digests[term] for bag in bags for term in bag]), "<i8")
    sizes = np.array([len(bag) for bag in bags], np.intp)
    rows = np.arange(len(column)).repeat(sizes[cells])
    shifts = sizes.cumsum()[cells] - sizes[cells].cumsum()
    return rows, hashes[np.arange(len(rows)) + shifts[rows]]


def _digest(term: str) -> bytes:
    return hashlib.blake2b(term.encode(errors="surrogatepass"), digest_size=8).digest()


def _known(rows: np.ndarray, hashes: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs whose hash is known, with its position in place of the hash."""
    positions = known.searchsorted(hashes)
    held = known.searchsorted(hashes, "right") > positions
    return rows[held], positions[held]


def _sums(positions: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    sums = np.zeros((count, values.shape[1]))
    for at, column in enumerate(values.T):
        sums[:, at] = np.bincount(positions, column, count)
    return sums


def _indicators(rows: np.ndarray, slots: np.ndarray, n_rows: int, n_slots: int) -> np.ndarray:
    indicators = np.zeros((n_rows, n_slots + 1), np.bool_)
    indicators[rows, slots] = True
    return indicators[:, :-1]  # slot -1 took the terms that have no indicator
