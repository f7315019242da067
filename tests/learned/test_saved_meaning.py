"""Saved weights rely on how features are computed. If this fails, models saved earlier would predict differently."""

import numpy as np

from nearkin.reading import Column
from nearkin.tables.learned import LearnedDistance

DAY = 86_400
HASHES = {"oak": -4117646661190466910, "old": -3233454937757477128}


def test_version_one_features_keep_their_meaning():
    words = sorted(HASHES, key=HASHES.get)
    width = 10
    arrays = {
        "importances": np.full(3, 1 / 3),
        "scales.medians": np.array([10.0, 0, 0, 0, 0, 0]),
        "scales.spreads": np.array([2.0, 100 * DAY, DAY, DAY, 10 * DAY, 1]),
        "scales.flagged": np.array([0], np.int32),
        "scales.ramped": np.array([0], np.int32),
        "scales.starts": np.array([1], np.float32),
        "scales.widths": np.array([8], np.float32),
        "terms2.hashes": np.array([HASHES[word] for word in words]),
        "terms2.slots": np.array([{"oak": 0, "old": 1}[word] for word in words], np.int32),
        "terms2.effects": np.array([[{"oak": 1.0, "old": 2.0}[word]] for word in words]),
        "member0.first": np.eye(width, dtype=np.float32),
        "member0.bias": np.zeros(width, np.float32),
        "member0.second": np.zeros((0, width), np.float32),
    }
    settings = {"version": 1, "kinds": ["number", "datetime", "text"], "members": 1}
    columns = [
        Column("size", "number", np.array([16, np.nan])),
        Column("when", "datetime", np.array([400.5 * DAY, np.nan])),
        Column("note", "text", np.array([0, 1], np.int32), ("An OLD oak, old", "elm")),
    ]
    (points,) = LearnedDistance.from_state(settings, arrays).embed(columns)
    signals = np.array([3, 4.005, 0.5, 1.5, 3.52575, 3])
    np.testing.assert_allclose(points[0], [*signals / np.hypot(1, signals / 4), 0, 0.25, 1, 1], rtol=1e-6)
    np.testing.assert_array_equal(points[1], [0, 0, 0, 0, 0, 0, 1, 0, 0, 0])
