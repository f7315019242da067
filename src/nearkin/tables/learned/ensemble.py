"""Decides which members to train, and for how long, and trains them side by side."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from nearkin import progress
from nearkin.tables.learned.examples import Examples
from nearkin.tables.learned.features import Features
from nearkin.tables.learned.member import Member
from nearkin.tables.learned.training import Recipe, Trainer
from nearkin.threads import run

_RAMP_WEIGHT = 0.3
_START_RADIUS = 3.0
_WIDTH = 32
_ROUND = 25  # steps between chances to notice Ctrl-C


def train_members(features: Features, matrix: np.ndarray, examples: Examples, threads: int | None) -> list[Member]:
    """Train on `matrix`, which is overwritten."""
    if not matrix.shape[1]:
        return [Member(np.zeros((0, 1), np.float32), np.zeros(1, np.float32), np.zeros((0, 1), np.float32))]
    recipes = _recipes(len(examples), examples.n_classes)
    steps = recipes[0].steps
    # One BLAS thread is faster at these sizes, and sums in the same order on any number of cores.
    with threadpool_limits(1, "blas"), progress.stage("Learning the distance", steps) as advance:
        means, units = _normalise(matrix, features)
        axes = _main_axes(matrix)
        trainers = [Trainer(matrix, features.layout[1], axes, examples, recipe) for recipe in recipes]
        for done in range(0, steps, _ROUND):
            run(partial(Trainer.advance, steps=min(_ROUND, steps - done)), trainers, threads)
            advance(min(_ROUND, steps - done))
        return [trainer.member(means, units) for trainer in trainers]


def _recipes(n_rows: int, n_classes: int) -> list[Recipe]:
    steps = int(np.clip(6 * np.sqrt(n_rows), 150, 3_000))
    voters = min(max(n_rows // 2, min(n_rows, 32)), int(np.clip(4 * n_classes, 512, 1_024)))
    return [Recipe(steps, min(voters, 128 if n_rows < 1_200 else 256), voters, seed) for seed in range(2)]


def _normalise(matrix: np.ndarray, features: Features) -> tuple[np.ndarray, np.ndarray]:
    """Centre and scale in place, so that training starts from a plain, scaled distance. Returns means and units."""
    means = matrix.mean(axis=0, dtype=np.float64).astype(np.float32)
    matrix -= means
    variances = np.einsum("ij,ij->j", matrix, matrix) / len(matrix)
    units = np.ones(matrix.shape[1], np.float32)
    values = slice(len(features.scales.medians))
    units[values] = 1 / np.sqrt(np.maximum(variances[values], 0.25))
    units[features.ramps] = _RAMP_WEIGHT
    units[variances == 0] = 0
    units *= _START_RADIUS / np.sqrt(max(variances @ units**2, 1e-6))
    matrix *= units
    return means, units


def _main_axes(matrix: np.ndarray) -> np.ndarray:
    """Orthonormal directions that hold most of the variance, by a few rounds of subspace iteration."""
    sample = matrix[:: len(matrix) // 2_000 + 1]
    axes = np.random.default_rng(0).standard_normal((matrix.shape[1], min(_WIDTH, matrix.shape[1])), np.float32)
    for _ in range(3):
        axes = np.linalg.qr(sample.T @ (sample @ axes) / len(sample) + np.float32(1e-3) * axes)[0]
    return axes
