"""Categories and short text as bags of terms. A category's one term is its label; text adds its words."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.reading import Column
from nearkin.reading.words import fold
from nearkin.tables.learned.effects import Bags, learn_effects
from nearkin.tables.learned.examples import Examples

_WORD = re.compile(r"\w+")
_FEW_ROWS = 8  # quicker to read than to tell apart
_LONGEST_TEXT = 1_000  # characters that are searched for words
_FEWEST_FOR_INDICATOR = 3
_FEWEST_FOR_EFFECTS = 12  # with fewer terms than this, indicators say all there is


@dataclass(frozen=True)
class Vocabulary:
    """A column's known terms, as sorted hashes, so that no user's text is kept.

    A common term has an indicator of its own, at `slots[term]`; the others have -1 there. Where terms are many, each
    also has `effects`: how far it shifts the target.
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
        bags = _known(*_terms(column, self.words), len(column), self.hashes)
        return _indicators(bags, self.slots), bags.by_row(self.effects)


def learn_vocabulary(
    column: Column, examples: Examples, outcomes: Callable[[], np.ndarray], most_indicators: int
) -> tuple[Vocabulary, np.ndarray, np.ndarray]:
    """The vocabulary, and the column encoded as new rows would be: a row's effects never come from its own family."""
    words = column.kind == "text"
    rows, found = _terms(column, words)
    hashes, terms, counts = np.unique(found, return_inverse=True, return_counts=True)
    families, one_family = examples.families[rows], np.empty(len(hashes), np.int32)
    one_family[terms] = families
    shared = np.bincount(terms, families != one_family[terms], len(hashes)) > 0
    if words or 2 * counts[~shared].sum() > len(column):  # such terms seldom come again, and may identify a person
        hashes, counts, shared = hashes[shared], counts[shared], shared[shared]
    frequent = shared & (counts >= min(_FEWEST_FOR_INDICATOR, len(column) // 10)) & (counts < len(column))
    common = np.flatnonzero(frequent)[np.argsort(-counts[frequent], kind="stable")[:most_indicators]]
    slots = np.full(len(hashes), -1, np.int32)
    slots[common] = np.arange(len(common))
    bags = _known(rows, found, len(column), hashes)
    effects, totals = np.zeros((len(hashes), 0)), np.zeros((len(column), 0))
    if len(hashes) >= _FEWEST_FOR_EFFECTS or len(hashes) > most_indicators:
        effects, totals = learn_effects(bags, outcomes(), examples)
    return Vocabulary(hashes, slots, effects, words), _indicators(bags, slots), totals


def _terms(column: Column, words: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every (row, hash of a term) of a column, row by row. Each distinct cell is read once."""
    codes = np.maximum(column.values, -1)
    codes, cells = np.unique(codes, return_inverse=True) if len(codes) > _FEW_ROWS else (codes, np.arange(len(codes)))
    labels = ["" if code < 0 else column.levels[code] for code in codes.tolist()]
    labels = labels if column.record.keeps_case else [fold(label) for label in labels]
    if not words:
        return np.arange(len(column)), np.frombuffer(b"".join(map(_digest, labels)), "<i8")[cells]
    bags = [dict.fromkeys([label, *_WORD.findall(label[:_LONGEST_TEXT])]) for label in labels]
    digests = {term: _digest(term) for term in set().union(*bags)}
    hashes = np.frombuffer(b"".join([digests[term] for bag in bags for term in bag]), "<i8")
    sizes = np.array([len(bag) for bag in bags], np.intp)
    rows = np.arange(len(column)).repeat(sizes[cells])
    shifts = sizes.cumsum()[cells] - sizes[cells].cumsum()
    return rows, hashes[np.arange(len(rows)) + shifts[rows]]


def _digest(term: str) -> bytes:
    return hashlib.blake2b(term.encode(errors="surrogatepass"), digest_size=8).digest()


def _known(rows: np.ndarray, hashes: np.ndarray, n_rows: int, known: np.ndarray) -> Bags:
    positions = known.searchsorted(hashes)
    held = known.searchsorted(hashes, "right") > positions
    return Bags(rows[held], positions[held], n_rows, len(known))


def _indicators(bags: Bags, slots: np.ndarray) -> np.ndarray:
    indicators = np.zeros((bags.n_rows, slots.max(initial=-1) + 2), np.bool_)
    indicators[bags.rows, slots[bags.terms]] = True
    return indicators[:, :-1]  # slot -1 took the terms that have no indicator
