"""A first opinion on which columns matter, from each one's own relation to the target."""

import numpy as np

from nearkin.tables.learned.examples import Examples
from nearkin.tables.learned.features import positions_of

_SAMPLE_ROWS = 10_000
_STRENGTHS = np.array([2.0, 8.0, 50.0])  # a real effect's variance, in units of a chance effect's
_PRIOR_PARTS = 2.0


def relevance(matrix: np.ndarray, parts: np.ndarray, examples: Examples) -> np.ndarray:
    """For each part, the probability that its centred features are related to the target.

    The share of related parts is estimated from the table. So weak evidence is enough among columns that mostly
    matter, and not among columns that are mostly noise.
    """
    sample = slice(None, None, len(matrix) // _SAMPLE_ROWS + 1)
    matrix, outcomes = matrix[sample], examples.outcomes[sample]
    if not examples.n_classes:
        outcomes = np.sort(outcomes[:, 0]).searchsorted(outcomes)  # ranks, since the test assumes light tails
    outcomes = outcomes - outcomes.mean(axis=0, dtype=np.float64)
    outcomes = outcomes @ _whitener(outcomes)
    odds = np.array(
        [_odds(matrix[:, own].astype(np.float64), outcomes) for own in positions_of(parts, parts.max() + 1)]
    )
    share = 0.5
    for _ in range(30):
        chances = share * odds / (share * odds + 1 - share)
        share = (chances.sum() + _PRIOR_PARTS) / (len(chances) + _PRIOR_PARTS + 0.5)
    return chances


def _odds(features: np.ndarray, outcomes: np.ndarray) -> float:
    """The Bayes factor for a linear relation to the first feature, or to all of them, against none."""
    logs = []
    for used in (features[:, :1], features):
        scores = _whitener(used).T @ (used.T @ outcomes)
        explained = len(used) * np.square(scores).sum()
        logs.append((explained * _STRENGTHS / (1 + _STRENGTHS) - scores.size * np.log1p(_STRENGTHS)) / 2)
    return float(np.exp(np.minimum(logs, 30)).mean())


def _whitener(vectors: np.ndarray) -> np.ndarray:
    """The matrix that turns the columns of `vectors` into an orthonormal basis of their span."""
    variances, axes = np.linalg.eigh(vectors.T @ vectors)
    kept = variances > max(variances[-1] * 1e-6, 1e-12)
    return axes[:, kept] / np.sqrt(variances[kept])
