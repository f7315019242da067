import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from nearkin.report import atlas
from nearkin.report.atlas import survey
from nearkin.tables import Settings, TableModel

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(60, 2)) * [1, 40] + [3, 100]
TABLE = {"a": POINTS[:, 0], "b": POINTS[:, 1], "y": np.where(POINTS[:, 0] + RNG.normal(size=60) > 3, "up", "down")}


def fitted(table=TABLE, **given):
    return TableModel.fit(table, "y", Settings(**given))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_voters_and_reach_match_brute_force(metric):
    drawn = survey(fitted(metric=metric, scaling="standard", n_neighbors=5, weights="uniform"))
    scale, name = POINTS.std(axis=0), metric.replace("manhattan", "cityblock")
    for position, ballot, outline in zip(drawn.positions, drawn.ballots, drawn.outlines, strict=True):
        distances = cdist(POINTS[[position]] / scale, POINTS / scale, name)[0]
        nearest = np.argsort(distances)[1:6]
        assert ballot.voters.tolist() == nearest.tolist()
        assert ballot.tally[0] == pytest.approx(np.mean(TABLE["y"][nearest] == "down"))
        around = cdist(POINTS[[position]] / scale, outline / scale, name)
        np.testing.assert_allclose(around, distances[nearest[-1]], rtol=0.005)


@pytest.mark.parametrize("metric", ["gower", "learned"])
def test_the_outline_holds_the_voters(metric):
    drawn = survey(fitted(metric=metric, n_neighbors=5))
    held = [
        np.all((outline.min(axis=0) <= POINTS[ballot.voters]) & (POINTS[ballot.voters] <= outline.max(axis=0)), axis=1)
        for ballot, outline in zip(drawn.ballots, drawn.outlines, strict=True)
    ]
    assert np.mean(held) > 0.9  # a learned distance may dip again beyond the outline


def test_regions_are_the_vote_at_each_spot():
    plane = survey(fitted(textbook=True, n_neighbors=1)).plane
    xs, ys, predicted = plane.regions(np.array(plane.bounds))
    spots = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    assert predicted.ravel().tolist() == TABLE["y"][cdist(spots, POINTS).argmin(axis=1)].tolist()


def test_the_projection_keeps_the_distances_of_a_flat_table():
    points = POINTS @ np.random.default_rng(1).normal(size=(2, 5))
    drawn = survey(fitted({f"c{at}": points[:, at] for at in range(5)} | {"y": TABLE["y"]}, textbook=True))
    np.testing.assert_allclose(pdist(drawn.spots), pdist(points[drawn.positions]), rtol=1e-6)


def test_a_sample_keeps_a_rare_class_and_all_rows_still_vote():
    values = np.random.default_rng(1).permutation(3000) / 7
    drawn = survey(fitted({"a": values, "y": ["rare"] * 3 + ["usual"] * 2997}, textbook=True, n_neighbors=2), None, 50)
    assert len(drawn.positions) == 50 and {0, 1, 2} <= set(drawn.positions)
    for position, ballot in zip(drawn.positions, drawn.ballots, strict=True):
        assert set(ballot.voters) == set(np.argsort(np.abs(values - values[position]))[1:3])


def test_masses_of_twins_are_drawn_once_and_bound_the_work(monkeypatch):
    rng = np.random.default_rng(1)
    model = fitted({"a": rng.integers(3, size=6000), "y": rng.normal(size=6000)}, metric="euclidean", n_neighbors=3)
    drawn = survey(model)
    assert len(drawn.positions) == 3 and sum(ballot.count + 1 for ballot in drawn.ballots) == 6000
    monkeypatch.setattr(atlas, "_MOST_VOTERS", 3000)
    monkeypatch.setattr(atlas, "_MOST_VOTERS_AT_ONCE", 6000)
    drawn = survey(model)
    assert len(drawn.positions) == len(drawn.ballots) == len(drawn.spots) == 2
