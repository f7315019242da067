"""Each method against the slow reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recommend.collaborative_reference import click_similarities, estimates, lines_of, random_grid, ridge_weights

from nearkin import Recommender
from nearkin.recommend import neighbours

KINDS = ["cosine", "jaccard", "pearson", "msd"]
SIDES = ["items", "users"]


def predict_all(model, shape):
    users, items = np.indices(shape).reshape(2, -1)
    return model.predict(users, items).reshape(shape)


def tastes(seed=0, n_users=400, n_items=120):
    """Users and items with hidden tastes, which decide both what is seen and how it is rated."""
    random = np.random.default_rng(seed)
    match = random.normal(size=(n_users, 3)) @ random.normal(size=(3, n_items))
    users, items = np.nonzero(match + random.normal(size=n_items) + random.normal(size=match.shape) > 1.5)
    ratings = np.rint(1.5 + 0.7 * match[users, items] + random.normal(0, 0.3, len(users))).clip(1, 5)
    return {"user": users, "item": items, "rating": ratings}


@pytest.mark.parametrize("center", [None, "mean", "baseline"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("based_on", SIDES)
def test_estimates_match_the_reference(based_on, kind, center):
    grid = random_grid(1)
    k = 100 if kind == "pearson" else 3  # two shared ratings always correlate perfectly, and so tie
    shrinkage, damping = (0, 0) if center == "mean" else (4, 0.2)
    model = Recommender(based_on, k, kind, center, shrinkage, damping=damping).fit(lines_of(grid))
    expected = estimates(grid, based_on, k, kind, center, shrinkage, damping)
    np.testing.assert_allclose(predict_all(model, grid.shape), expected, rtol=1e-9)


def test_estimates_match_where_few_rows_are_reached():
    grid = random_grid(2, 70, 90, 0.005)
    model = Recommender("items", 5, "msd", None, 0).fit(lines_of(grid))
    np.testing.assert_allclose(predict_all(model, grid.shape), estimates(grid, "items", 5, "msd", None, 0, 0))


def test_the_textbook_setting_by_hand():
    grid = np.array([[5, 3, np.nan], [5, 4, 2], [3, 3, 5]])
    model = Recommender(based_on="users", n_neighbors=40, similarity="msd", center=None, shrinkage=0)
    near, far = 1 / (1 + 0.5), 1 / (1 + 2)
    assert model.fit(lines_of(grid)).predict(0, 2) == pytest.approx((2 * near + 5 * far) / (near + far))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.integers(0, 1000),
    st.sampled_from([(30, 20, 0.3), (300, 400, 0.002), (12, 700, 0.3), (1, 5, 0.5), (5, 1, 0.5)]),
    st.sampled_from(KINDS),
    st.sampled_from(SIDES),
    st.sampled_from([0, 3]),
    st.integers(1, 12),
)
def test_click_votes_and_rankings_match_the_reference(seed, shape, kind, based_on, shrinkage, n):
    grid = random_grid(seed, *shape)
    clicks = 1.0 * ~np.isnan(grid)
    model = Recommender(based_on, 1000, kind, shrinkage=shrinkage).fit(lines_of(grid), rating=None)
    alike = click_similarities(clicks.T if based_on == "items" else clicks, kind, shrinkage)
    votes = clicks @ alike if based_on == "items" else alike @ clicks
    np.testing.assert_allclose(predict_all(model, grid.shape), votes, rtol=1e-4, atol=1e-6)

    found = model.recommend(n=n)
    users, items, scores = (found[name].to_numpy() for name in ("user", "item", "score"))
    best = np.sort(np.where(clicks, -1, votes))[:, ::-1][:, :n]
    np.testing.assert_allclose(scores, best[best >= 0], rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(scores, votes[users, items], rtol=1e-4, atol=1e-6)
    assert not clicks[users, items].any()
    assert len(set(zip(users, items, strict=True))) == len(found)

    similar = (model.similar_items if based_on == "items" else model.similar_users)(0, n)["similarity"]
    np.testing.assert_allclose(similar, np.sort(alike[0][alike[0] > 0])[::-1][:n], rtol=1e-5)


def test_each_item_votes_for_its_k_nearest_only():
    grid = random_grid(3, 200, 600, 0.1)
    alike = click_similarities(1.0 * ~np.isnan(grid).T, "cosine", 0)
    model = Recommender("items", 7, "cosine", shrinkage=0).fit(lines_of(grid), rating=None)
    for item in (0, 299, 599):
        np.testing.assert_allclose(model.recommend_for([item], 9)["score"], [*np.sort(alike[item])[:-8:-1], 0, 0], 1e-5)


@pytest.mark.parametrize("budget", [1 << 28, 20_000])
@pytest.mark.parametrize("shape", [(60, 25, 0.25), (300, 200, 0.002)])
def test_learned_weights_solve_the_ridge_regression(monkeypatch, budget, shape):
    monkeypatch.setattr(neighbours, "_OVERLAP_BUDGET", budget)
    grid = random_grid(4, *shape)
    clicks = 1.0 * ~np.isnan(grid)
    model = Recommender("items", 100, "cosine", ridge=5).fit(lines_of(grid), rating=None)
    np.testing.assert_allclose(predict_all(model, grid.shape), (clicks @ ridge_weights(clicks, 5)).clip(0), atol=2e-3)


def test_because_names_the_two_strongest_voters():
    grid = random_grid(5, 80, 30)
    clicks = 1.0 * ~np.isnan(grid)
    alike = click_similarities(clicks.T, "cosine", 0)
    model = Recommender("items", 100, "cosine", shrinkage=0).fit(lines_of(grid), rating=None)
    for user, _, item, _, because in model.recommend(n=3).iter_rows():
        voters, votes = [int(word) for word in because.split() if word.isdigit()], clicks[user] * alike[:, item]
        np.testing.assert_allclose(votes[voters], np.sort(votes[votes > 0])[::-1][:2], rtol=1e-5)


@pytest.mark.parametrize("based_on", SIDES)
@pytest.mark.parametrize("rating", ["rating", None])
def test_tuned_defaults_beat_popularity_and_ignore_threads_and_row_order(based_on, rating):
    lines = tastes()
    model = Recommender(based_on, threads=1).fit(lines, rating=rating)
    report = model.evaluate()
    assert model.summary_["tuned"]
    assert report["score"]["ndcg"] > 1.5 * report["popularity"]["ndcg"]
    assert rating is None or report["score"]["rmse"] < 0.85 * report["popularity"]["rmse"]
    backwards = {name: column[::-1] for name, column in lines.items()}
    assert Recommender(based_on, threads=2).fit(backwards, rating=rating).recommend().equals(model.recommend())


def test_fixed_settings_are_kept_and_nothing_is_tuned():
    model = Recommender(n_neighbors=7, similarity="cosine").fit(tastes(), rating=None)
    assert (model.settings_["n_neighbors"], model.settings_["ridge"], model.summary_["tuned"]) == (7, None, False)
    assert Recommender(shrinkage=1, center="means").fit(tastes()).settings_.items() >= {
        ("shrinkage", 1),
        ("center", "mean"),
    }


def test_evaluation_by_hand():
    model = Recommender().fit({"user": [1, 1, 2, 2, 2, 3, 4], "item": list("ababcad")})
    assert model.recommend(3)["item"].to_list() == ["b", "c", "d"]
    report = model.evaluate({"user": [3, 3], "item": ["c", "never seen"]})
    second = 1 / np.log2(3)
    assert report["score"] == pytest.approx({"ndcg": second / (1 + second), "recall": 0.5})


def test_evaluation_with_nothing_left_to_recommend():
    assert Recommender().fit({"user": [1], "item": [1]}).evaluate({"user": [1], "item": [2]})["score"]["recall"] == 0


def test_the_latest_interactions_are_held_out():
    users, steps = np.indices((50, 5)).reshape(2, -1)
    lines = {"user": users, "item": 5 * users + steps, "rating": np.where(steps == 0, 5, 1), "time": -steps}
    assert Recommender().fit(lines).evaluate()["score"]["rmse"] == pytest.approx(4)
