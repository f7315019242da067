"""Fits a member by minibatch Adam on the loss of the soft nearest-neighbour vote."""

from dataclasses import dataclass

import numpy as np

from nearkin.kernels.learning import soft_vote_slopes
from nearkin.tables.learned.examples import Examples
from nearkin.tables.learned.member import Member

_F = np.float32


@dataclass(frozen=True)
class Recipe:
    steps: int
    queries: int
    voters: int
    seed: int = 0
    width: int = 32
    hidden: int = 64
    dropout: float = 0.1
    rate: float = 0.004
    gate_rate: float = 0.06
    decay: float = 10.0
    sparsity: float = 1.0


class Trainer:
    """The state of one member's training. `inputs` are centred features, and `parts` says which gate weighs each."""

    def __init__(self, inputs: np.ndarray, parts: np.ndarray, axes: np.ndarray, examples: Examples, recipe: Recipe):
        self.inputs, self.parts, self.examples, self.recipe = inputs, parts, examples, recipe
        self.random = np.random.default_rng(recipe.seed)
        self.width = min(recipe.width, axes.shape[1])
        self.step, self.error = 0, 1.0
        hidden, normal = recipe.hidden, self.random.standard_normal
        starts = [
            np.zeros(parts.max() + 1),
            np.zeros(1),
            np.hstack([axes[:, : self.width], normal((len(parts), hidden)) / 3]),
            np.append(np.zeros(self.width), normal(hidden) / 2),
            normal((hidden, self.width)) * 0.3 / np.sqrt(max(1, hidden)),
        ]
        self.values = np.concatenate([start.ravel() for start in starts], dtype=_F)
        self.slopes, self.momentum, self.energy, self.anchors = np.zeros((4, len(self.values)), _F)
        self.rates = np.full_like(self.values, recipe.rate)
        self.decays = np.full_like(self.values, recipe.decay / len(inputs))
        self._shapes = [start.shape for start in starts]
        self.log_gates, self.log_scale, self.first, self.bias, self.second = self._split(self.values)
        self._slopes = self._split(self.slopes)
        self._split(self.anchors)[2][:, : self.width] = axes[:, : self.width]
        self.rates[: len(self.log_gates)] = recipe.gate_rate
        self.rates[len(self.log_gates)] = 0.03
        self.decays[: len(self.log_gates) + 1] = 0

    def _split(self, flat: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        return [piece.reshape(shape) for piece, shape in zip(np.split(flat, ends[:-1]), self._shapes, strict=True)]

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self.step += 1
            rows = self.random.choice(len(self.inputs), self.recipe.voters, replace=False)
            kept = self.random.random(len(self.log_gates)) >= self.recipe.dropout
            self.find_slopes(rows, kept / _F(1 - self.recipe.dropout))
            self._descend()

    def find_slopes(self, rows: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """Fill `slopes` with the gradient of the batch's loss, and return the votes on its queries."""
        width, inputs, scale = self.width, self.inputs[rows], np.exp(self.log_scale)
        gates = (np.exp(self.log_gates) * kept)[self.parts, None]
        sums = inputs @ (self.first * gates)
        hidden = np.maximum(sums[:, width:] + self.bias[width:], 0)
        points = (sums[:, :width] + hidden @ self.second) * scale
        votes, back = self._vote(points, rows)

        of_gates, of_scale, of_first, of_bias, of_second = self._slopes
        of_scale[:] = np.vdot(back, points)
        back *= scale
        np.matmul(hidden.T, back, out=of_second)
        sums[:, :width] = back
        np.multiply(back @ self.second.T, hidden > 0, out=sums[:, width:])
        of_bias[width:] = np.ones(len(rows), _F) @ sums[:, width:]
        np.multiply(inputs.T @ sums, gates, out=of_first)
        of_gates[:] = np.bincount(self.parts, np.vecdot(of_first, self.first))
        return votes

    def _vote(self, points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The votes on the first rows of the batch, and the gradient of their loss at every point."""
        examples, count = self.examples, self.recipe.queries
        targets, weights, queries = examples.targets[rows], examples.weights[rows], points[:count]
        pulls, votes, ones = queries @ points.T, np.empty(count, _F), np.ones(len(rows), _F)
        norms = np.vecdot(points, points)
        soft_vote_slopes(pulls, norms, targets, weights, examples.families[rows], examples.n_classes > 0, votes)
        back = (ones[:count] @ pulls)[:, None] * points - pulls.T @ queries
        back[:count] += (pulls @ ones)[:, None] * queries - pulls @ points
        if not examples.n_classes:  # as in a Gaussian likelihood, a closer fit counts for more against the penalties
            error = float(weights[:count] @ np.square(votes - targets[:count])) / count + 1e-6
            self.error += (error - self.error) * max(0.1, 1 / max(1, self.step))
        return votes, back * _F(1 / count / self.error)

    def _descend(self) -> None:
        self._slopes[0] += _F(self.recipe.sparsity / len(self.inputs)) * np.exp(self.log_gates)
        self.slopes += self.decays * (self.values - self.anchors)
        self.momentum += _F(0.1) * (self.slopes - self.momentum)
        self.energy += _F(0.02) * (np.square(self.slopes) + _F(1e-16) - self.energy)
        pace = min(1, 2 * (1 - (self.step - 1) / self.recipe.steps))
        pace *= np.sqrt(1 - 0.98**self.step) / (1 - 0.9**self.step)
        self.values -= _F(pace) * self.rates * self.momentum / np.sqrt(self.energy)

    def member(self, means: np.ndarray, units: np.ndarray) -> Member:
        """The map so far, for features of which the inputs were `(features - means) * units`."""
        first = self.first * (np.exp(self.log_gates)[self.parts] * units)[:, None]
        bias, scale = self.bias - means @ first, np.exp(self.log_scale)
        first[:, : self.width] *= scale
        bias[: self.width] *= scale
        return Member(first, bias, self.second * scale)
