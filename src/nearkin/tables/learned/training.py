"""Fits one member by minibatch Adam, with hand-written gradients."""

import math
from dataclasses import dataclass

import numpy as np

from nearkin.kernels.learning import ENERGY_MEMORY, MOMENTUM_MEMORY, adam_step
from nearkin.tables.learned.examples import Examples
from nearkin.tables.learned.inputs import Inputs
from nearkin.tables.learned.losses import line_slopes, vote_slopes
from nearkin.tables.learned.member import Member

_F = np.float32
_RATE, _GATE_RATE, _SCALE_RATE = 0.0035, 0.06, 0.03
_LEAST_DROPOUT, _DROPOUT_FOR_NOISE = 0.03, 0.2
# These penalties act as priors: each is divided by the number of rows.
_DECAY, _GATE_COST, _DOUBTFUL_GATE_COST = 6.0, 1.0, 5.0
_LATE = 0.65  # the share of the steps after which more rows vote


@dataclass(frozen=True)
class Recipe:
    """In each step, some rows are drawn to vote, and the first `queries` of them are voted on.

    Few voters are quick, and teach a smooth distance. Many, late in training, teach its fine detail.
    `line_weight` weighs the loss of a straight line against that of the vote, and `haste` multiplies every rate.
    """

    steps: int
    queries: int
    voters: int
    late_voters: int
    hidden: int
    line_weight: float
    seed: int
    haste: float = 1.0


class Weights:
    """An array being learned, with its gradient and Adam's memory. It decays toward `anchors`."""

    def __init__(self, start: np.ndarray, rate: float, decay: float = 0.0):
        self.values, self.rate, self.decay = np.array(start, _F, order="C"), rate, decay
        self.slopes, self.anchors = np.zeros_like(self.values), np.zeros_like(self.values)
        self._moments = np.zeros((2, start.size), _F)

    def descend(self, pace: float) -> None:
        values, slopes, anchors = self.values.ravel(), self.slopes.ravel(), self.anchors.ravel()
        adam_step(values, slopes, anchors, self._moments, self.decay, self.rate * pace)


class Trainer:
    """One member in training. It starts near the plain scaled distance, and its linear part decays back toward that.

    Besides a `Member`'s weights, it has a gate on each part of a column and one overall scale, both as logarithms.
    """

    def __init__(self, inputs: Inputs, examples: Examples, recipe: Recipe):
        self.inputs, self.examples, self.recipe = inputs, examples, recipe
        self.random = np.random.default_rng(recipe.seed)
        self.step, self.unexplained = 0, 0.7
        n_features, self.width = inputs.axes.shape
        hidden, normal, decay = recipe.hidden, self.random.standard_normal, _DECAY / len(examples)
        self.gates = Weights(np.zeros(len(inputs.relevance)), _GATE_RATE)
        self.scale = Weights(np.zeros(1), _SCALE_RATE)
        self.first = Weights(np.hstack([inputs.axes, normal((n_features, hidden)) / 4]), _RATE, decay)
        self.first.anchors[:, : self.width] = inputs.axes
        self.bias = Weights(np.append(np.zeros(self.width), normal(hidden) / 2), _RATE, decay)
        self.second = Weights(normal((hidden, self.width)) * 0.3 / math.sqrt(hidden), _RATE, decay)
        self._gate_costs = ((_GATE_COST + _DOUBTFUL_GATE_COST * (1 - inputs.relevance)) / len(examples)).astype(_F)
        # The coordinates pass the rectifier and the second layer untouched, so that every array stays contiguous.
        self._floors = np.append(np.full(self.width, -np.inf, _F), np.zeros(hidden, _F))
        self._onward = np.eye(self.width + hidden, self.width, dtype=_F)

    def advance(self, share: float) -> None:
        """Train until this share of the steps is done."""
        recipe = self.recipe
        while self.step < share * recipe.steps:
            done = self.step / recipe.steps
            self.step += 1
            rows = self.random.choice(len(self.examples), recipe.voters if done < _LATE else recipe.late_voters, False)
            # Hiding whole columns is the main guard against overfitting, and a noisy target needs more of it.
            dropout = _LEAST_DROPOUT + _DROPOUT_FOR_NOISE * min(1, self.unexplained)
            kept = (self.random.random(len(self.gates.values), _F) >= dropout) / _F(1 - dropout)
            self.unexplained += 0.05 * (self.find_slopes(rows, kept) - self.unexplained)
            self.gates.slopes += self._gate_costs * np.exp(self.gates.values)
            pace = min(1, 2 * (1 - done)) * math.sqrt(1 - ENERGY_MEMORY**self.step) / (1 - MOMENTUM_MEMORY**self.step)
            for weights in (self.gates, self.scale, self.first, self.bias, self.second):
                weights.descend(pace * recipe.haste)

    def find_slopes(self, rows: np.ndarray, kept: np.ndarray) -> float:
        """Set every gradient for a batch, with each part multiplied by `kept`. Returns the unexplained share."""
        scale, parts = np.exp(self.scale.values), self.inputs.parts
        self._onward[self.width :] = self.second.values
        onward = self._onward * scale
        batch = self.inputs.matrix.take(rows, axis=0)
        batch *= (np.exp(self.gates.values) * kept)[parts]
        units = batch @ self.first.values
        units += self.bias.values
        np.maximum(units, self._floors, out=units)
        points = units @ onward

        slopes, unexplained = vote_slopes(points, self.examples, rows, min(len(rows), self.recipe.queries))
        if self.recipe.line_weight:
            slopes += _F(self.recipe.line_weight) * line_slopes(points, self.examples.outcomes[rows])

        self.scale.slopes[:] = np.vdot(slopes, points)
        np.multiply(units[:, self.width :].T @ slopes, scale, out=self.second.slopes)
        unit_slopes = slopes @ onward.T
        unit_slopes *= units > self._floors
        np.matmul(np.ones(len(rows), _F), unit_slopes, out=self.bias.slopes)
        np.matmul(batch.T, unit_slopes, out=self.first.slopes)
        self.gates.slopes[:] = np.bincount(parts, np.vecdot(self.first.slopes, self.first.values))
        return unexplained

    def member(self, sharpness: float = 1.0) -> Member:
        """The map so far, with the gates, the scale and the inputs' own scaling folded into its weights."""
        first = self.first.values * (np.exp(self.gates.values)[self.inputs.parts] * self.inputs.units)[:, None]
        bias, scale = self.bias.values - self.inputs.means @ first, np.exp(self.scale.values) * _F(sharpness)
        first[:, : self.width] *= scale
        bias[: self.width] *= scale
        return Member(first, bias, self.second.values * scale)
