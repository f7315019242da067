"""`Recommender`: the shell that speaks in real ids and in frames."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from nearkin import storage
from nearkin.checks import check_choice, checked_count
from nearkin.errors import InputError, NotFittedError
from nearkin.reading import build_frame
from nearkin.reading.column import MODEL_OPTIONS
from nearkin.reading.words import quoted
from nearkin.recommend import describing, evaluation
from nearkin.recommend.clicks import ClickModel
from nearkin.recommend.history import read_history
from nearkin.recommend.ids import Ids
from nearkin.recommend.inputs import read_interactions
from nearkin.recommend.interactions import Histories
from nearkin.recommend.layout import Layout
from nearkin.recommend.ledger import Ledger
from nearkin.recommend.ratings import model_for
from nearkin.recommend.saving import Fitted, pack, unpack
from nearkin.recommend.settings import AUTO, Settings
from nearkin.recommend.titles import find_items, read_titles
from nearkin.recommend.tuning import settle
from nearkin.sharing import changes, reads
from nearkin.threads import thread_count

_MOST_USERS_TESTED = 20_000

MOST_RECOMMENDATIONS = 200_000_000


class Recommender:
    """Collaborative filtering by the nearest items or users, for ratings or for clicks.

    >>> clicks = {"user": ["ann", "ann", "bo", "bo", "cy"], "item": ["tea", "jam", "tea", "jam", "tea"]}
    >>> Recommender().fit(clicks).recommend("cy")["because"].to_list()
    ['you liked tea']

    Settings left at "auto" are tuned on a validation split, unless both `n_neighbors` and `similarity` are given.

    based_on: "items" or "users".
    n_neighbors: how many of them vote.
    similarity: "cosine", "pearson", "msd" (mean squared difference) or "jaccard".
    center: what is taken off each rating first: "baseline", "mean" or None. Clicks are never centred.
    shrinkage: a similarity that rests on c shared users or items is multiplied by c / (c + shrinkage).
    damping: the weight of the baseline's own vote in an estimated rating.
    ridge: the penalty for learning the neighbours' weights (clicks, by items), or None to vote by similarity.
    """

    def __init__(
        self,
        based_on: str = "items",
        n_neighbors: int | str = AUTO,
        similarity: str = AUTO,
        center: str | None = AUTO,
        shrinkage: float | str = AUTO,
        *,
        damping: float | str = AUTO,
        ridge: float | str | None = AUTO,
        threads: int | None = None,
    ) -> None:
        self.based_on, self.n_neighbors, self.similarity, self.center = based_on, n_neighbors, similarity, center
        self.shrinkage, self.damping, self.ridge, self.threads = shrinkage, damping, ridge, threads
        self._state: Fitted | None = None

    def __repr__(self) -> str:
        given = [f"{name}={getattr(self, name)!r}" for name in asdict(Settings()) if getattr(self, name) != AUTO]
        return f"Recommender({', '.join(given)})"

    @changes
    def fit(
        self,
        data: Any,
        user: Any = AUTO,
        item: Any = AUTO,
        rating: Any = AUTO,
        time: Any = AUTO,
        *,
        titles: Any = None,
        grid: bool | None = None,
        missing: Any = None,
        date_order: str | None = None,
        keep_negatives: bool | None = None,
    ) -> Recommender:
        """Learn from a frame or file with a row per interaction, or from a grid with users down and items across.

        Columns left at "auto" are found by their usual names. `rating=None` means clicks or purchases. Of repeated
        rows the latest counts, by `time` or else by position. `titles` is a mapping, frame or file of items' titles.
        `missing`, `date_order` and `keep_negatives` are as in `read_table`.
        """
        asked = self._asked()
        options = {"missing": missing, "date_order": date_order, "keep_negatives": keep_negatives}
        reading = read_interactions(data, Layout(user, item, rating, time, grid), options)
        ledger = Ledger.of(reading.lines)
        named = {} if titles is None else read_titles(titles, reading.layout.item, ledger.items)
        settings, tuned = settle(asked, ledger.data, self.threads)
        model = model_for(ledger.data, settings, self.threads)
        if isinstance(model, ClickModel):
            _ = model.ballots  # now, so that the first recommendation is as quick as any
        self._state = Fitted(ledger, model, tuned, reading.layout, named, reading.backend, reading.notes)
        return self

    @changes
    def partial_fit(self, data: Any, *, titles: Any = None, **columns: Any) -> Recommender:
        """Add interactions, new users and items included. The settings stay, and the neighbours are found afresh.

        The columns are those of `fit`, unless they are named again.
        """
        if self._state is None:
            return self.fit(data, titles=titles, **columns)
        fitted = self._state
        ledger = fitted.ledger.extended(self._read_more(data, columns))
        model = model_for(ledger.data, fitted.model.settings, self.threads)
        named = {} if titles is None else read_titles(titles, fitted.layout.item, ledger.items)
        self._state = replace(fitted, ledger=ledger, model=model, titles=fitted.titles | named)
        return self

    @changes
    def add_titles(self, titles: Any) -> Recommender:
        """Label the output with the titles in a mapping, frame or file, besides those given earlier."""
        fitted = self._fitted
        self._state = replace(
            fitted, titles=fitted.titles | read_titles(titles, fitted.layout.item, fitted.ledger.items)
        )
        return self

    @changes
    def set_output(self, kind: str) -> Recommender:
        """Return "pandas", "polars" or "pyarrow" frames from now on, whatever kind was given to `fit`."""
        check_choice("The kind of frame", kind, ("pandas", "polars", "pyarrow"))
        self._state = replace(self._fitted, backend=kind)
        return self

    @reads
    def predict(self, users: Any, items: Any) -> np.ndarray:
        """For each user and item, the estimated rating, or for clicks the vote. One id pairs with all of the others."""
        ledger = self._fitted.ledger
        user_codes, item_codes = ledger.users.codes_of(users), self._item_codes(items)
        if len(user_codes) != len(item_codes) and 1 not in (len(user_codes), len(item_codes)):
            raise InputError(f"Users and items go in pairs, but there are {len(user_codes):,} and {len(item_codes):,}.")
        user_codes, item_codes = np.broadcast_arrays(user_codes, item_codes)
        distinct, queries = np.unique(user_codes, return_inverse=True)
        return self._fitted.model.predict(ledger.data.histories(distinct), queries, item_codes)

    @reads
    def recommend(self, users: Any = None, n: int = 10, *, allow: Any = None, exclude: Any = None) -> Any:
        """The n best unseen items for each user, or for all: a frame of user, rank, item, score and because.

        `allow` and `exclude` list items. Where the neighbours have too few to offer, as for an unknown user, popular
        items make up the number, and `because` says "popular".
        """
        ledger, backend = self._fitted.ledger, self._fitted.backend
        asked, codes = (ledger.users, np.arange(len(ledger.users))) if users is None else Ids.encode_given(users)
        if (codes < 0).any():
            raise InputError(
                f"User {(codes < 0).argmax():,} in the list is blank. For a stranger, use recommend_for([])."
            )
        histories = ledger.data.histories(codes if users is None else ledger.users.find(asked, codes))
        queries, columns = self._rank(histories, n, allow, exclude, backend)
        return build_frame({"user": asked.shown(backend)[codes[queries]], **columns}, backend)

    @reads
    def recommend_for(self, history: Any, n: int = 10, *, allow: Any = None, exclude: Any = None) -> Any:
        """The same for a newcomer, without a refit: a frame of rank, item, score and because.

        `history` is a list of items that they liked, a mapping of items to ratings, or a frame of items and ratings.
        Items that the model doesn't know are passed over.
        """
        row, backend = read_history(history, self._fitted)
        return build_frame(self._rank(Histories(row, np.array([-1])), n, allow, exclude, backend)[1], backend)

    @reads
    def similar_items(self, item: Any, n: int = 10, *, allow: Any = None, exclude: Any = None) -> Any:
        """Up to n items with a positive similarity to this one, best first: a frame of item and similarity."""
        items, backend, allowed = self._fitted.ledger.items, self._fitted.backend, self._allowed(allow, exclude)
        codes, similarities = self._similar("items", items, item, n if allowed is None else len(items))
        if allowed is not None:
            kept = np.flatnonzero(allowed[codes])[: checked_count("n", n)]
            codes, similarities = codes[kept], similarities[kept]
        return build_frame({**self._item_columns(codes, backend), "similarity": similarities}, backend)

    @reads
    def similar_users(self, user: Any, n: int = 10) -> Any:
        """Up to n users with a positive similarity to this one, best first: a frame of user and similarity."""
        users, backend = self._fitted.ledger.users, self._fitted.backend
        codes, similarities = self._similar("users", users, user, n)
        return build_frame({"user": users.shown(backend)[codes], "similarity": similarities}, backend)

    @reads
    def evaluate(self, test: Any = None, **columns: Any) -> dict[str, Any]:
        """RMSE for ratings, and nDCG and recall at 10, under "score"; and a baseline's under "popularity".

        Without a `test` table, a fifth of each user's history is held out (the latest, if there are times), and
        another model is tuned and fitted on the rest. Pairs in `test` that the model was fitted on are left out, and
        counted under "already_known".
        """
        fitted = self._fitted
        if test is not None:
            known, tested = fitted.ledger.beside(self._read_more(test, columns))
            held = evaluation.unknown_to(known, tested)
            same = known.by_user.shape == fitted.ledger.data.by_user.shape
            model = fitted.model if same else model_for(known, fitted.model.settings, self.threads)
            return evaluation.report(model, held) | {"already_known": tested.nnz - held.nnz}
        training, held = evaluation.hold_out(fitted.ledger.data, _MOST_USERS_TESTED, latest=True)
        if not held.nnz:
            raise InputError("There is nothing to hold out, as no user has more than one interaction.")
        settings, _ = settle(self._asked(), training, self.threads)
        return evaluation.report(model_for(training, settings, self.threads), held)

    @property
    def users_(self) -> np.ndarray:
        """The ids of the users, in ascending order."""
        return self._fitted.ledger.users.values.copy()

    @property
    def items_(self) -> np.ndarray:
        """The ids of the items, in ascending order."""
        return self._fitted.ledger.items.values.copy()

    @property
    def settings_(self) -> dict[str, Any]:
        """The settings in use, with none left at "auto"."""
        return asdict(self._fitted.model.settings)

    @property
    def summary_(self) -> dict[str, Any]:
        """What `summary` says, as plain values."""
        return describing.facts(self._fitted)

    def summary(self) -> str:
        """What was read, what was repeated or set aside, and which settings were chosen."""
        return describing.summary(self._fitted)

    def save(self, path: storage.PathLike) -> None:
        """Write a model file for `nearkin.load`. It holds every interaction, under the real ids."""
        storage.save(path, "recommender", *pack(self._fitted, self._asked()))

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Recommender:
        fitted, asked = unpack(saved)
        recommender = cls(**asdict(asked))
        recommender._state = fitted
        return recommender

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise NotFittedError("This Recommender is not fitted yet. Call fit first.")
        self._state.model.threads = self.threads
        return self._state

    def _asked(self) -> Settings:
        thread_count(self.threads)
        return Settings(**{name: getattr(self, name) for name in asdict(Settings())}).checked()

    def _read_more(self, data: Any, columns: dict[str, Any]) -> Ledger:
        """Further interactions, of the kind that the model holds."""
        fitted, options = self._fitted, {name: columns.pop(name, None) for name in MODEL_OPTIONS}
        for name in columns:
            check_choice("A keyword", name, (*vars(fitted.layout), *MODEL_OPTIONS))
        lines = read_interactions(data, Layout(**columns), options, like=fitted.layout).lines
        if fitted.ledger.data.rated and lines.ratings is None:
            raise InputError(
                "The model holds ratings, so this table needs them too. Name their column with "
                "--rating-column (rating= in Python)."
            )
        return Ledger.of(lines if fitted.ledger.data.rated else replace(lines, ratings=None))

    def _item_codes(self, given: Any) -> np.ndarray:
        return find_items(self._fitted, *Ids.encode_given(given))

    def _allowed(self, allow: Any, exclude: Any) -> np.ndarray | None:
        if allow is None and exclude is None:
            return None
        items = self._fitted.ledger.items
        mask = np.full(len(items) + 1, allow is None)  # unknown items fall on the spare last place
        mask[self._item_codes([] if allow is None else allow)] = True
        mask[self._item_codes([] if exclude is None else exclude)] = False
        return mask[:-1]

    def _rank(
        self, histories: Histories, n: int, allow: Any, exclude: Any, backend: str
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        n, allowed = checked_count("n", n), self._allowed(allow, exclude)
        lines = len(histories) * min(n, len(self._fitted.ledger.items) if allowed is None else int(allowed.sum()))
        if lines > MOST_RECOMMENDATIONS:
            raise InputError(
                f"That would list {lines:,} recommendations, and the limit is {MOST_RECOMMENDATIONS:,}. "
                "Ask for fewer items, or for some of the users at a time."
            )
        ranking = self._fitted.model.rank(histories, n, allowed)
        return ranking.queries, {
            "rank": ranking.ranks + 1,
            **self._item_columns(ranking.items, backend),
            "score": ranking.scores,
            "because": describing.reasons_in_words(ranking.reasons, self._fitted),
        }

    def _similar(self, side: str, ids: Ids, given: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
        (code,) = self._item_codes([given]) if side == "items" else ids.codes_of([given])
        if code < 0:
            raise InputError(f"The model has no {side[:-1]} {quoted([given])}. Its {side} are {quoted(ids.texts)}.")
        return self._fitted.model.similar(side, int(code), checked_count("n", n))

    def _item_columns(self, codes: np.ndarray, backend: str) -> dict[str, np.ndarray]:
        items, titles = self._fitted.ledger.items, self._fitted.titles
        columns = {"item": items.shown(backend)[codes]}
        if titles:
            distinct, places = np.unique(codes, return_inverse=True)
            names = (items.texts[code] for code in distinct.tolist())
            columns["title"] = np.array([titles.get(name, name) for name in names], object)[places]
        return columns
