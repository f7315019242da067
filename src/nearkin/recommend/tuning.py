"""Settling the settings left at "auto", one at a time, on a validation split."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import cache
from typing import Any

import numpy as np

from nearkin import progress
from nearkin.errors import InputError
from nearkin.recommend.evaluation import hold_out, ranking_scores, rmse
from nearkin.recommend.interactions import Interactions, entries
from nearkin.recommend.ratings import model_for
from nearkin.recommend.settings import AUTO, CENTERS, MOST_LEARNED_NEIGHBOURS, SIMILARITIES, Settings

Loss = Callable[[Settings], float]
Axis = tuple[str, tuple[Any, ...]]

_USUAL_FOR_RATINGS = Settings("items", 40, "cosine", "baseline", 25.0, 0.1, None)
_USUAL_FOR_CLICKS = Settings("items", 100, "cosine", None, 10.0, 0.0, 50.0)
_SHRINKAGES = ("shrinkage", (5.0, 10.0, 25.0, 100.0, 400.0))
_DAMPINGS = ("damping", (0.01, 0.03, 0.1, 0.3, 1.0, 3.0))
_NEIGHBOUR_COUNTS = ("n_neighbors", (10, 20, 40, 100, 200, 400))
_RIDGES = ("ridge", (3.0, 12.0, 50.0, 200.0, 800.0, 3200.0))

_FEWEST_HELD = 200  # below this, a choice would follow noise
_ENOUGH_RATINGS = 20_000
_MOST_USERS = 5000
_MOST_ITEMS = 4000
_LEAST_GAIN = 5e-4


def settle(asked: Settings, data: Interactions, threads: int | None) -> tuple[Settings, bool]:
    """Settings with no "auto" left, and whether they were tuned.

    Whoever fixes both the similarity and the number of neighbours gets that classic method, with nothing tuned.
    """
    open_names = {name for name, value in asdict(asked).items() if value == AUTO}
    usual = _USUAL_FOR_RATINGS if data.rated else _USUAL_FOR_CLICKS
    start = replace(asked, **{name: getattr(usual, name) for name in open_names})
    can_learn = not data.rated and asked.based_on == "items" and start.n_neighbors <= MOST_LEARNED_NEIGHBOURS
    if "ridge" in open_names and not (can_learn and "similarity" in open_names):
        start = replace(start, ridge=None)
    if start.ridge is not None and not can_learn:
        raise InputError(
            f"Weights are learned only for clicks, by items, with at most {MOST_LEARNED_NEIGHBOURS} neighbours. "
            "Leave ridge out."
        )
    if not open_names & {"similarity", "n_neighbors"}:
        return replace(start, damping=0.0) if "damping" in open_names else start, False
    loss = _validation_loss(data, threads)
    if loss is None:
        return start, False
    axes = [axis for axis in _axes(start, data) if axis[0] in open_names]
    with progress.stage("Tuning", len(axes)) as advance:
        for axis in axes:
            start = _improve(start, axis, loss)
            advance(1)
    return start, True


def _axes(start: Settings, data: Interactions) -> list[Axis]:
    if data.rated:
        return [_DAMPINGS, ("similarity", SIMILARITIES), ("center", CENTERS), _SHRINKAGES, _NEIGHBOUR_COUNTS, _DAMPINGS]
    if start.ridge is None:
        return [_NEIGHBOUR_COUNTS, _SHRINKAGES, ("similarity", ("cosine", "jaccard"))]
    # Learning costs the square of the number of neighbours for each item.
    return [_RIDGES, ("n_neighbors", (40, 100, 200) if data.n_items <= _MOST_ITEMS else (40, 100)), ("ridge", (None,))]


def _validation_loss(data: Interactions, threads: int | None) -> Loss | None:
    if not data.rated and data.n_items > _MOST_ITEMS:
        data = Interactions(data.by_user[:, np.sort(data.popular[:_MOST_ITEMS])], rated=False)
    training, held = hold_out(data, _MOST_USERS, latest=False)
    if held.nnz < _FEWEST_HELD:
        return None
    if data.rated and held.nnz > _ENOUGH_RATINGS:  # each item asked about costs a row of similarities
        is_asked = np.random.default_rng(0).permutation(data.n_items) < data.n_items * _ENOUGH_RATINGS / held.nnz
        held = entries(held, is_asked[held.indices] | (held.indices == held.indices[0]))

    @cache
    def loss(settings: Settings) -> float:
        with progress.listening(lambda label, total: nullcontext(lambda steps: None)):  # one bar for all trials
            model = model_for(training, settings, threads)
            return rmse(model, held) if data.rated else -ranking_scores(model, held)["ndcg"]

    return loss


def _improve(best: Settings, axis: Axis, loss: Loss) -> Settings:
    """Try each choice on an axis. Along one of amounts, walk each way from the present value only while that helps."""
    name, values = axis
    present = getattr(best, name)
    if isinstance(values[0], int | float):
        walks = [[v for v in values if v > present], [v for v in reversed(values) if v < present]]
    else:
        walks = [[value] for value in values]
    for walk in walks:
        for value in walk:
            tried = replace(best, **{name: value})
            if loss(tried) >= loss(best) - _LEAST_GAIN * abs(loss(best)):
                break
            best = tried
    return best
