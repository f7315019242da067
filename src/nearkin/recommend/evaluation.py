"""Holding interactions out, and scoring a model on them beside a baseline that ignores taste."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearkin.errors import InputError
from nearkin.recommend.clicks import Ranking
from nearkin.recommend.interactions import Interactions, entries, rows_of
from nearkin.recommend.ratings import PRIOR_RATINGS, Model, RatingModel, voting_in

TOP = 10
_SHARE_HELD = 0.2


def hold_out(data: Interactions, most_users: int, *, latest: bool) -> tuple[Interactions, csr_array]:
    """Set aside a fifth of the history, at random or its `latest` part, of up to `most_users` who have two or more."""
    random, sizes = np.random.default_rng(0), np.diff(data.by_user.indptr)
    tested = np.zeros(data.n_users, bool)
    tested[random.permutation(np.flatnonzero(sizes > 1))[:most_users]] = True
    users = rows_of(data.by_user)
    places = np.flatnonzero(tested[users])
    users = users[places]
    when = np.nan_to_num(data.times[places], nan=-np.inf) if latest and data.times is not None else np.zeros(len(users))
    ordered = places[np.lexsort((random.random(len(places)), -when, users))]
    held = np.zeros(len(data), bool)
    held[ordered] = places - data.by_user.indptr[users] < np.rint(sizes * _SHARE_HELD).clip(min=1)[users]
    return data.where(~held), entries(data.by_user, held)


def unknown_to(data: Interactions, test: csr_array) -> csr_array:
    """The test's entries that `data` lacks. The others would flatter the RMSE, and can never be recommended."""
    held = entries(test, ~np.isin(_cell_numbers(test), _cell_numbers(data.by_user)))
    if not held.nnz:
        raise InputError("The model was fitted on every row of this table. Give others, or call evaluate() with none.")
    return held


def _cell_numbers(matrix: csr_array) -> np.ndarray:
    return rows_of(matrix) * np.int64(matrix.shape[1]) + matrix.indices


def rmse(model: Model, held: csr_array) -> float:
    users, queries = np.unique(rows_of(held), return_inverse=True)
    return _root_mean_square(
        model.predict(model.data.histories(users.astype(np.int64)), queries, held.indices) - held.data
    )


def ranking_scores(model: Model, held: csr_array) -> dict[str, float]:
    """nDCG and recall of the top ten, each a mean over the users with something held out."""
    users = np.flatnonzero(np.diff(held.indptr))
    return _scores(model.rank(model.data.histories(users), TOP, _known_items(model)), held[users])


def report(model: Model, held: csr_array) -> dict[str, Any]:
    """The model's scores and the baseline's. With ratings, only liked items count as hits."""
    found: dict[str, Any] = {"held_out": held.nnz, "score": {}, "popularity": {}}
    if isinstance(model, RatingModel):
        totals = model.data.by_user.sum(axis=0)
        means = (totals + PRIOR_RATINGS * model.mean) / (model.data.item_counts + PRIOR_RATINGS)
        found["score"]["rmse"] = rmse(model, held)
        found["popularity"]["rmse"] = _root_mean_square(means[held.indices] - held.data)
        held = entries(held, model.liked(held, model.data.by_user))
    if held.nnz:
        users = np.flatnonzero(np.diff(held.indptr))
        found["score"] |= ranking_scores(model, held)
        found["popularity"] |= _scores(_most_popular(model, users), held[users])
    return found


def _known_items(model: Model) -> np.ndarray | None:
    """A model must not earn a hit with an item that only the held-out data told it of."""
    known = model.data.item_counts > 0
    return None if known.all() else known


def _most_popular(model: Model, users: np.ndarray) -> Ranking:
    """What these users would get if nothing were known of their taste, less what they have seen."""
    return voting_in(model).rank(
        model.data.histories(np.full(len(users), -1)), TOP, _known_items(model), seen=model.data.by_user[users]
    )


def _scores(ranking: Ranking, wanted: csr_array) -> dict[str, float]:
    sizes, discounts = np.diff(wanted.indptr), 1 / np.log2(np.arange(TOP) + 2)
    hits = np.isin(ranking.queries * np.int64(wanted.shape[1]) + ranking.items, _cell_numbers(wanted))
    best = np.cumsum(discounts)[np.minimum(sizes, TOP) - 1]
    return {
        "ndcg": float((discounts[ranking.ranks] / best[ranking.queries])[hits].sum() / len(sizes)),
        "recall": float((1 / sizes[ranking.queries[hits]]).sum() / len(sizes)),
    }


def _root_mean_square(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))
