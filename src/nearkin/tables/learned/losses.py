"""What training minimises. Each function returns the gradient of its loss at a batch of points."""

import numpy as np

from nearkin.kernels.learning import soft_vote_slopes
from nearkin.tables.learned.examples import Examples

_F = np.float32
_RIDGE = 0.003


def vote_slopes(points: np.ndarray, examples: Examples, rows: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """The loss of every point's vote on the first `count`, and the share of the target left unexplained.

    For classes it is the mean log loss. For numbers it is half the logarithm of the mean squared error, as in a
    Gaussian likelihood, so that a close fit counts for more against the penalties than a loose one.
    """
    targets, weights, queries = examples.targets[rows], examples.weights[rows], points[:count]
    pulls, votes, ones = queries @ points.T, np.empty(count, _F), np.ones(len(rows), _F)
    norms = np.vecdot(points, points)
    soft_vote_slopes(pulls, norms, targets, weights, examples.families[rows], examples.n_classes > 0, votes)
    slopes = (ones[:count] @ pulls)[:, None] * points
    slopes -= pulls.T @ queries
    slopes[:count] += (pulls @ ones)[:, None] * queries - pulls @ points
    misses = 1 - votes if examples.n_classes else np.square(votes - targets[:count])
    error = float(weights[:count] @ misses) / count + 1e-6
    slopes *= _F(1 / count / (1 if examples.n_classes else error))
    return slopes, error / examples.chance_error


def line_slopes(points: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Half the logarithm of the loss of a ridge regression on the points, whatever their scale.

    It lines the points up along the target, which a vote alone does slowly.
    """
    means = np.full(len(points), 1 / len(points), _F)
    points, outcomes = points - means @ points, outcomes - means @ outcomes
    products = points.T @ points
    ridge = _RIDGE * float(products.trace()) + 1e-6
    products.flat[:: len(products) + 1] += ridge
    line = np.linalg.solve(products, points.T @ outcomes)
    misses, steepness = points @ line - outcomes, float(np.vdot(line, line))
    loss = float(np.vdot(misses, misses)) + ridge * steepness + 1e-6
    return np.dot(misses, line.T / _F(loss)) + points * _F(_RIDGE * steepness / loss)
