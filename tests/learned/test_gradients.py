"""The hand-written gradients, against finite differences of a slow, obvious loss."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from nearkin.reading import Column
from nearkin.tables.learned.examples import Examples
from nearkin.tables.learned.features import learn_features
from nearkin.tables.learned.inputs import Inputs
from nearkin.tables.learned.training import Recipe, Trainer, Weights

ROWS, QUERIES = 60, 25


def obvious_loss(trainer, values, kept):
    gates, scale, first, bias, second = values
    examples, width = trainer.examples, trainer.width
    units = trainer.inputs.matrix * (np.exp(gates) * kept)[trainer.inputs.parts] @ first + bias
    points = (units[:, :width] + np.maximum(units[:, width:], 0) @ second) * np.exp(scale)
    shares = np.exp(-cdist(points, points)) * examples.weights * (examples.families[:, None] != examples.families)
    shares /= shares.sum(axis=1, keepdims=True)
    y, weights = examples.targets, examples.weights[:QUERIES]
    if examples.n_classes:
        loss = -np.mean(weights * np.log((shares * (y[:, None] == y)).sum(axis=1) + 0.003)[:QUERIES])
    else:
        loss = np.log(np.mean(weights * (shares @ y - y)[:QUERIES] ** 2)) / 2
    points, outcomes = points - points.mean(axis=0), examples.outcomes - examples.outcomes.mean(axis=0)
    ridge = 0.003 * (points**2).sum()
    line = np.linalg.solve(points.T @ points + ridge * np.eye(width), points.T @ outcomes)
    line_loss = ((points @ line - outcomes) ** 2).sum() + ridge * (line**2).sum()
    return loss + trainer.recipe.line_weight * np.log(line_loss) / 2


def make_trainer(n_classes, line_weight):
    random = np.random.default_rng(0)
    x = random.normal(size=(4, ROWS))
    y = random.integers(n_classes, size=ROWS) if n_classes else x[0] + random.normal(size=ROWS)
    examples = Examples.of(y.astype(float), n_classes, random.uniform(0.5, 2, ROWS), np.arange(ROWS) // 2, None)
    columns = [Column(str(at), "number", values) for at, values in enumerate(x)]
    inputs = Inputs.of(*learn_features(columns, examples), examples)
    trainer = Trainer(inputs, examples, Recipe(10, QUERIES, ROWS, ROWS, 8, line_weight, seed=0))
    trainer.advance(1)
    return trainer


@pytest.mark.parametrize("line_weight", [0.0, 0.5])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_gradients_match_finite_differences(n_classes, line_weight):
    trainer, kept = make_trainer(n_classes, line_weight), np.array([1.2, 0, 1.2, 1.2], np.float32)
    trainer.find_slopes(np.arange(ROWS), kept)
    learned = [trainer.gates, trainer.scale, trainer.first, trainer.bias, trainer.second]
    values = [weights.values.astype(float) for weights in learned]
    for array, weights in zip(values, learned, strict=True):
        chosen = np.random.default_rng(1).permutation(array.size)[:25]
        expected = []
        for at in chosen:
            losses = []
            for shift in (1e-5, -2e-5, 1e-5):
                array.flat[at] += shift
                losses.append(obvious_loss(trainer, values, kept))
            expected.append((losses[0] - losses[1]) / 2e-5)
        # The kernel's exponential is a close approximation.
        np.testing.assert_allclose(weights.slopes.flat[chosen], expected, atol=0.03 * np.abs(expected).max() + 1e-4)


def test_the_member_is_the_map_that_was_trained():
    trainer = make_trainer(0, 0.5)
    inputs, width, member = trainer.inputs, trainer.width, trainer.member()
    units = inputs.matrix * np.exp(trainer.gates.values)[inputs.parts] @ trainer.first.values + trainer.bias.values
    expected = (units[:, :width] + np.maximum(units[:, width:], 0) @ trainer.second.values) * np.exp(
        trainer.scale.values
    )
    points = np.empty((ROWS, width), np.float32)
    member.embed(inputs.matrix / inputs.units + inputs.means, points)
    np.testing.assert_allclose(points, expected, atol=1e-4)


def test_weights_settle_where_slope_and_decay_balance():
    weights = Weights(np.zeros((2, 2)), rate=0.01, decay=2.0)
    weights.anchors[:], weights.slopes[:] = 1.0, [[1, -1], [0, 4]]
    for step in range(1000):
        weights.descend(1 - step / 1000)
    np.testing.assert_allclose(weights.values, [[0.5, 1.5], [1, -1]], atol=0.01)
