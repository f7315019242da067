"""Decides which members to train, and for how long, and trains them side by side."""

import math
from functools import partial

import numpy as np

from nearkin import progress
from nearkin.tables.learned.examples import Examples
from nearkin.tables.learned.features import Features
from nearkin.tables.learned.inputs import Inputs
from nearkin.tables.learned.member import Member
from nearkin.tables.learned.training import Recipe, Trainer
from nearkin.threads import run

_MOST_VOTERS = 1_024
_ROUND_PRODUCTS = 3e9  # multiplications between chances to notice Ctrl-C


def train_members(
    features: Features, matrix: np.ndarray, examples: Examples, draft: bool, threads: int | None
) -> list[Member]:
    """Train on `matrix`, which is overwritten."""
    if not matrix.shape[1]:
        return [Member(np.zeros((0, 1), np.float32), np.zeros(1, np.float32), np.zeros((0, 1), np.float32))]
    recipes = _recipes(len(examples), examples.n_classes, 2 if draft else 1)
    products = max(r.steps * r.late_voters * r.hidden for r in recipes) * (2 * matrix.shape[1] + 400)
    rounds = math.ceil(products / _ROUND_PRODUCTS)
    with progress.stage("Learning the distance", rounds) as advance:
        inputs = Inputs.of(features, matrix, examples)
        trainers = [Trainer(inputs, examples, recipe) for recipe in recipes]
        for done in range(1, rounds + 1):
            run(partial(Trainer.advance, share=done / rounds), trainers, threads)
            advance(1)
    # Among many more voters than a batch holds, the vote can afford to be more local.
    sharpness = min(max(1, len(examples) / _MOST_VOTERS) ** 0.1, 1.5)
    return [trainer.member(sharpness) for trainer in trainers]


def _recipes(n_rows: int, n_classes: int, haste: int) -> list[Recipe]:
    """Two members that err differently: one attends to close neighbours, the other to the broad trend."""
    steps = min(max(int(6 * math.sqrt(n_rows)), 120), 3_000) // haste
    # A batch holds at most half of the rows, so that no row can count on one neighbour, but a few of every class.
    most = min(max(n_rows // 2, min(n_rows, 32)), _MOST_VOTERS)
    few = min(most, max(min(n_rows // 4 + 8, 256), 4 * n_classes, 32))
    recipe = partial(Recipe, steps=steps, hidden=64 if n_rows < 600 else 96, haste=haste)
    line_weight = 0.1 if n_classes else 0.5
    return [
        recipe(queries=160, voters=min(most, max(few, 256)), late_voters=most, line_weight=0.0, seed=0),
        recipe(queries=192, voters=few, late_voters=min(most, max(few, 384)), line_weight=line_weight, seed=1),
    ]
