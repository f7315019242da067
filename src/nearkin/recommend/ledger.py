"""Interactions under their real ids, with a count of the lines that did not make it in."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from nearkin.errors import InputError
from nearkin.recommend.ids import Ids
from nearkin.recommend.interactions import Interactions, rows_of


@dataclass(frozen=True)
class Lines:
    """What was read, a line per interaction. A blank id has the code -1, and a blank rating or time is NaN."""

    users: Ids
    user_codes: np.ndarray
    items: Ids
    item_codes: np.ndarray
    ratings: np.ndarray | None = None
    times: np.ndarray | None = None

    def where(self, kept: np.ndarray) -> Lines:
        """Only the lines that a mask keeps, and only the ids that are on them."""
        users, items = self.users.among(self.user_codes[kept]), self.items.among(self.item_codes[kept])
        ratings, times = (None if column is None else column[kept] for column in (self.ratings, self.times))
        return Lines(*users, *items, ratings, times)


@dataclass(frozen=True)
class Ledger:
    users: Ids
    items: Ids
    data: Interactions
    repeats: int = 0
    blanks: int = 0

    @classmethod
    def of(cls, lines: Lines) -> Ledger:
        """Set the incomplete lines aside, and keep the latest of each user and item."""
        complete = (lines.user_codes >= 0) & (lines.item_codes >= 0)
        if lines.ratings is not None:
            complete &= ~np.isnan(lines.ratings)
        count = int(np.count_nonzero(complete))
        if not count:
            needs = "a user and an item" if lines.ratings is None else "a user, an item and a rating"
            raise InputError(f"There are no interactions to learn from: no row has {needs}.")
        lines = lines if count == len(complete) else lines.where(complete)
        shape = len(lines.users), len(lines.items)
        data = Interactions.from_lines(lines.user_codes, lines.item_codes, shape, lines.ratings, lines.times)
        return cls(lines.users, lines.items, data, count - len(data), len(complete) - count)

    def extended(self, more: Ledger) -> Ledger:
        """With newer interactions. One without a time counts as later than all that came before."""
        users, items, (ours, theirs) = self._aligned(more)
        codes, ratings, times = (np.concatenate(pair, axis=-1) for pair in zip(ours, theirs, strict=True))
        timed = self.data.times is not None or more.data.times is not None
        lines = Lines(users, codes[0], items, codes[1], ratings if self.data.rated else None, times if timed else None)
        whole = Ledger.of(lines)
        return Ledger(users, items, whole.data, self.repeats + more.repeats + whole.repeats, self.blanks + more.blanks)

    def beside(self, other: Ledger) -> tuple[Interactions, csr_array]:
        """Our interactions and theirs, under codes that cover the users and items of both."""
        users, items, parts = self._aligned(other)
        ours, theirs = (
            Interactions.from_lines(codes[0], codes[1], (len(users), len(items)), ratings if self.data.rated else None)
            for codes, ratings, _ in parts
        )
        return ours, theirs.by_user

    def _aligned(self, other: Ledger) -> tuple[Ids, Ids, list[tuple[np.ndarray, np.ndarray, np.ndarray]]]:
        """The ids of both, and for each ledger its user and item codes among them, its values and its times."""
        users, *user_codes = self.users.joined(other.users)
        items, *item_codes = self.items.joined(other.items)
        parts = []
        for data, new_user, new_item in zip((self.data, other.data), user_codes, item_codes, strict=True):
            codes = np.stack([new_user[rows_of(data.by_user)], new_item[data.by_user.indices]])
            parts.append((codes, data.by_user.data, np.full(len(data), np.nan) if data.times is None else data.times))
        return users, items, parts
