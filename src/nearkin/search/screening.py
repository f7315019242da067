"""What the screening engines share: propose candidates, measure them exactly, check the promise, and try again."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.kernels.measuring import bench_needed, shortlisted
from nearkin.kernels.shortlist import SPARE_PLACES, STATE, Shortlists
from nearkin.search.engine import NO_ROWS, Answers, Engine, as_mask
from nearkin.search.stock import Stock
from nearkin.threads import even_size, run, slices, thread_count

_PLACES_PER_THREAD = 1 << 21  # of 12 bytes
_PILOT_QUERIES = 48


class Effort(NamedTuple):
    capacity: int
    retries: int = 0  # the first try guesses boldly, the second with care, and later ones not at all


class Batch(NamedTuple):
    """Embedded queries, and their empty shortlists."""

    vectors: np.ndarray
    lists: Shortlists
    allowed: np.ndarray
    bold: bool


class Screening:
    """A subclass fills the shortlists. Queries that it cannot serve well go to the engine that `fallback` returns."""

    width: int  # of an embedded query
    error: float  # of a key, relative to the distance
    rounding: float  # of an embedded query, relative to its length
    most_queries: int  # in a batch
    least_queries: int
    most_listed = 1 / 3  # share of the rows, past which the fallback is quicker than measuring the list
    headroom = 384  # places in a shortlist for rows that the screen cannot tell apart
    queries_per_pilot = 12  # a first wave of queries finds out whether the screen works, and how long lists must be
    strays = NO_ROWS

    def __init__(self, stock: Stock, fallback: Callable[[int], Engine]) -> None:
        self.stock, self._fallback = stock, fallback
        self._floor = float(stock.embedding.reach(np.zeros(1))[0])

    def fill(self, batch: Batch) -> None:
        raise NotImplementedError

    def visiting_order(self, queries: np.ndarray) -> np.ndarray:
        return np.arange(len(queries))

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        answers, radii, order = Answers.unwritten(len(queries), k), radii.copy(), self.visiting_order(queries)
        rows = len(self.stock)
        most = 3 * k + 128 + int(rows * self.most_listed)
        capacity = min(4 * k + 2 * self.stock.geometry.columns + self.headroom, most)
        given_up: list[np.ndarray] = []
        has_pilot = len(order) > self.queries_per_pilot * _PILOT_QUERIES
        for pending in np.split(order, [_PILOT_QUERIES]) if has_pilot else [order]:
            wave, room = len(pending), capacity
            for retries in range(0 if given_up and 2 * len(given_up[0]) > _PILOT_QUERIES else 4):
                pending, crowded = self._attempt(queries, pending, radii, allowed, Effort(room, retries), answers)
                if not len(pending) or (crowded and room == most):
                    break
                room = min(4 * room, most) if crowded else room
                capacity = room if 4 * crowded > wave else capacity  # the next wave starts with what most needed
            given_up.append(pending)
        pending = np.concatenate(given_up)
        if len(pending):
            answers.put(pending, self._fallback(len(pending)).nearest(queries[pending], k, radii[pending], allowed))
        return answers

    def _attempt(
        self,
        queries: np.ndarray,
        lines: np.ndarray,
        radii: np.ndarray,
        allowed: np.ndarray | None,
        effort: Effort,
        answers: Answers,
    ) -> tuple[np.ndarray, int]:
        """Answer these lines. Returns those whose answers are not proven, and how many of their lists overflowed."""
        stock, metric, k = self.stock, self.stock.metric, answers.rows.shape[1]
        strays = self.strays if allowed is None else self.strays[allowed[self.strays]]

        def attempt_batch(batch: slice) -> tuple[np.ndarray, int]:
            own = lines[batch]
            exact, bounds = metric.exact(queries.take(own, axis=0), stock.data), radii[own]
            prepared = self.prepare(exact, k, bounds, as_mask(allowed), effort)
            self.fill(prepared)
            states = prepared.lists.states
            spans = states.view(np.int64).reshape(len(own), -1)  # a state begins with its start and size
            bench = np.empty(bench_needed(k), np.int64)
            shortlisted(metric.formula, metric.reads_weights)(
                stock.data,
                prepared.lists.rows,
                spans,
                strays,
                exact,
                own,
                metric.weights,
                metric.number,
                bench,
                bounds,
                *answers,
            )
            radii[own] = bounds
            return own[stock.embedding.reach(bounds) > states["reach"]], int(np.count_nonzero(states["reach"] < 0))

        most = max(1, min(self.most_queries, _PLACES_PER_THREAD // effort.capacity))
        if len(lines) <= min(most, self.least_queries):
            return attempt_batch(slice(None))
        threads = thread_count(stock.threads)
        size = min(most, max(self.least_queries, even_size(len(lines), most, threads)))
        unproven, crowded = zip(*run(attempt_batch, slices(len(lines), size), threads, "Searching"), strict=True)
        return np.concatenate(unproven), sum(crowded)

    def prepare(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray, effort: Effort) -> Batch:
        geometry, count, room = self.stock.geometry, len(queries), effort.capacity + SPARE_PLACES
        vectors, lengths = self.stock.embedding.embed(queries, np.arange(count), self.width)
        states = np.zeros(count, STATE)
        states["start"] = np.arange(0, count * room, room)
        states["trigger"] = min(k + k // 2, effort.capacity)
        states["reach"] = np.where(lengths < np.inf, self.stock.embedding.reach(radii), -1)
        states["margin"] = lengths * self.rounding + self._floor if self.rounding else self._floor
        lower, guesses, rows = np.empty((3, count * room), np.int32)
        rank = k if effort.retries < 2 else max(k, effort.capacity // 2)
        unseen = geometry.shadow.unseen * self.stock.embedding.scale**2 * 8**effort.retries if geometry.shadow else 0.0
        lists = Shortlists(
            states, lower.view(np.float32), guesses, rows, effort.capacity, rank, geometry.power, self.error, unseen
        )
        return Batch(vectors, lists, allowed, effort.retries == 0)
