"""What users of `Recommender` count on."""

import pickle
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from recommend.collaborative_reference import lines_of, random_grid
from scipy.sparse import csr_array

import nearkin
from nearkin import InputError, ModelFileError, NearkinError, Recommender, storage

FILMS = pd.DataFrame(
    [
        *[(user, item, 5) for user in ("ann", "bo", "cy") for item in ("alien", "brazil", "cube")],
        *[(user, item, 5) for user in ("di", "ed") for item in ("xanadu", "yentl")],
        *[("ann", "yentl", 1), ("di", "alien", 4), ("ed", "cube", 1), ("flo", "alien", 5), ("flo", "brazil", 5)],
    ],
    columns=["user", "item", "rating"],
)
each_model = pytest.mark.parametrize(
    ("based_on", "rating"), [("items", "rating"), ("items", None), ("users", "rating"), ("users", None)]
)


@each_model
def test_recommends_unseen_items_and_says_why(based_on, rating):
    model = Recommender(based_on).fit(FILMS, user="user", item="item", rating=rating)
    found = model.recommend()
    assert list(found.columns) == ["user", "rank", "item", "score", "because"]
    assert found.merge(FILMS, on=["user", "item"]).empty
    assert len(found) == 6 * 5 - len(FILMS)
    np.testing.assert_allclose(found["score"], model.predict(found["user"], found["item"]))
    assert (found.groupby("user")["score"].diff().dropna() <= 0).all()
    first = model.recommend("flo", n=1).iloc[0]
    assert (first["rank"], first["item"]) == (1, "cube")
    voters = set(first["because"].split()) & {*FILMS["user"], *FILMS["item"]}
    assert voters == {"alien", "brazil"} if based_on == "items" else len(voters & {"ann", "bo", "cy"}) == 2


@each_model
def test_filters(based_on, rating):
    model = Recommender(based_on).fit(FILMS, rating=rating)
    assert model.recommend("flo", n=1, exclude=["cube"])["item"].isin(["xanadu", "yentl"]).tolist() == [True]
    assert model.recommend("flo", allow={"xanadu", "alien", "unheard of"})["item"].tolist() == ["xanadu"]
    assert model.recommend_for(["alien"], allow=["cube", "yentl"], exclude="cube")["item"].tolist() == ["yentl"]
    assert model.recommend(allow=[]).empty
    assert model.recommend([]).empty


@each_model
def test_someone_with_no_history_gets_popular_items(based_on, rating):
    model = Recommender(based_on).fit(FILMS, rating=rating)
    for found in (model.recommend("zed", n=2), model.recommend_for([], 2), model.recommend_for(["unheard of"], 2)):
        assert set(found["item"]) == {"alien", "brazil"}
        assert set(found["because"]) == {"popular"}
    assert model.recommend(["zed", "flo", "zed"], n=1)["user"].tolist() == ["zed", "flo", "zed"]


@pytest.mark.parametrize("similarity", ["auto", "cosine", "jaccard", "pearson", "msd"])
@pytest.mark.parametrize("rating", ["rating", None])
def test_one_shared_rating_is_far_from_a_perfect_match(similarity, rating):
    lines = pd.concat([FILMS, pd.DataFrame({"user": "gus", "item": ["p", "q"], "rating": 5})])
    found = Recommender(similarity=similarity).fit(lines, rating=rating).similar_items("p")
    assert found["item"].tolist() == ["q"]
    assert 0 < found["similarity"][0] < 0.2


def test_the_later_of_repeated_ratings_counts():
    lines = {"user": list("uuvu"), "item": list("ijji"), "rating": [2, 1, 3, 5]}
    by_means = Recommender("items", 5, "cosine", "mean")
    assert by_means.fit(lines).predict("stranger", "i") == [5]
    assert by_means.summary_["repeats"] == 1
    assert "1 repeat" in by_means.summary()
    dated = {**lines, "date": ["2024-05-01", "2020-01-01", "2020-01-01", "2023-05-01"]}
    assert by_means.fit(dated).predict("stranger", "i") == [2]
    one_more = {"user": ["u"], "item": ["i"], "rating": [3]}
    assert by_means.partial_fit({**one_more, "date": ["2001-01-01"]}).predict("stranger", "i") == [2]
    assert by_means.partial_fit(one_more).predict("stranger", "i") == [3]
    assert by_means.summary_["repeats"] == 3


def test_many_repeats_match_pandas():
    random = np.random.default_rng(0)
    lines = pd.DataFrame(random.integers(12, size=(400, 4)), columns=["user", "item", "rating", "time"])
    latest = lines.sort_values("time", kind="stable").drop_duplicates(["user", "item"], keep="last")
    assert Recommender().fit(lines).recommend().equals(Recommender().fit(latest).recommend())


@pytest.mark.parametrize("rating", ["rating", None])
def test_a_newcomer_gets_what_a_known_user_with_that_history_would(rating):
    model = Recommender().fit(FILMS, rating=rating)
    own, expected = FILMS[FILMS["user"] == "ed"], model.recommend("ed").drop(columns="user")
    pairs = list(zip(own["item"], own["rating"], strict=True))
    histories = [own, pairs, dict(pairs), {**dict(pairs), "alien": None}, own.set_index("item")["rating"]]
    if not rating:
        histories += [own["item"], own["item"].tolist() * 2, set(own["item"]), pa.array(own["item"])]
    for history in histories:
        pd.testing.assert_frame_equal(model.recommend_for(history), expected)


@pytest.mark.parametrize("cells", [np.asarray, np.nan_to_num, np.isfinite])
def test_a_row_of_the_grid_is_a_history(cells):
    grid = cells(random_grid(0).round())
    model, row = Recommender().fit(grid), pd.Series(grid[4])
    for history in (grid[4], row, row.to_dict(), csr_array(np.nan_to_num(grid[[4]]))):
        assert model.recommend_for(history).equals(model.recommend(4).drop("user"))


def test_a_column_of_numbered_items_is_not_taken_for_ratings():
    model = Recommender().fit(lines_of(random_grid(0)))
    assert model.recommend_for(pd.Series([12, 3], index=[7, 9])).equals(model.recommend_for([12, 3]))


@pytest.mark.parametrize("rating", ["rating", None])
def test_rows_that_were_fitted_on_do_not_count_in_a_test(rating):
    lines = pd.DataFrame(lines_of(random_grid(0)))
    model = Recommender().fit(lines[::2], rating=rating)
    assert model.evaluate(lines) == model.evaluate(lines[1::2]) | {"already_known": len(lines[::2])}


def test_similar_items_can_be_filtered():
    model = Recommender().fit(FILMS, rating=None)
    best, second = model.similar_items("alien", 2)["item"]
    assert model.similar_items("alien", 1, exclude=best)["item"].tolist() == [second]


@each_model
def test_added_interactions_equal_a_fresh_fit(based_on, rating):
    lines = pl.DataFrame(lines_of(random_grid(0))).sample(fraction=1, shuffle=True, seed=0)
    lines = lines.rename({"user": "who", "item": "what"})
    whole = Recommender(based_on).fit(lines, "who", "what", rating)
    grown = (
        Recommender(based_on).fit(lines[:20], "who", "what", rating).partial_fit(lines[20:90]).partial_fit(lines[90:])
    )
    assert grown.recommend().equals(whole.recommend())


def test_a_failed_addition_changes_nothing():
    model = Recommender().fit(FILMS)
    before = model.recommend()
    with pytest.raises(InputError, match="holds ratings"):
        model.partial_fit({"user": ["gus"], "item": ["cube"]})
    assert model.recommend().equals(before)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_frames_come_back_in_their_own_kind(convert):
    frame = convert(FILMS)
    model = Recommender().fit(frame)
    for found in (model.recommend(), model.recommend([]), model.similar_items("cube"), model.similar_users("bo")):
        assert type(found) is type(frame)
    assert len(model.predict(frame["user"], frame["item"])) == len(FILMS)


@pytest.mark.parametrize(
    "rename",
    [
        lambda code: code - 3,
        lambda code: 2**62 + 10**9 * code,
        lambda code: 2**64 - 1 - code,
        lambda code: f"{code:03}",
        lambda code: code + 0.5,
        lambda code: uuid.UUID(int=code),
        lambda code: ("shop", code),
        lambda code: code if code % 2 else f"x{code}",
    ],
)
def test_any_ids(rename, tmp_path):
    lines = pd.DataFrame(lines_of(random_grid(0)))
    renamed = lines.assign(**{name: [rename(code) for code in lines[name]] for name in ("user", "item")})
    plain, model = Recommender().fit(lines), Recommender().fit(renamed)
    model.save(tmp_path / "model")
    for fitted in (model, nearkin.load(tmp_path / "model")):
        np.testing.assert_allclose(
            fitted.predict(renamed["user"], renamed["item"]), plain.predict(lines["user"], lines["item"])
        )
    assert model.similar_items(rename(3))["item"].tolist() == [rename(code) for code in plain.similar_items(3)["item"]]


def test_grids_equal_their_lines():
    grid = random_grid(0).round()
    expected = Recommender().fit(lines_of(grid)).recommend()
    pivoted = pd.DataFrame(lines_of(grid)).pivot(index="user", columns="item", values="rating")
    labelled = pl.DataFrame({"who": np.arange(30), **{str(item): grid[:, item] for item in range(20)}})
    for table in (
        grid,
        pivoted,
        pivoted.reset_index(),
        pd.concat({"rating": pivoted}, axis=1),
        pd.DataFrame(grid),
        np.nan_to_num(grid),
        labelled,
        csr_array(np.nan_to_num(grid)),
    ):
        found = Recommender().fit(table).recommend()
        assert list(map(int, found["item"])) == expected["item"].to_list()
        assert list(found["user"]) == expected["user"].to_list()


def test_a_grid_of_ones_and_zeros_is_clicks():
    grid = pd.DataFrame({"tea": [1, 1, 1], "jam": [1, 1, 0], "oil": [0, 0, 0]}, index=["ann", "bo", "cy"])
    model = Recommender().fit(grid)
    assert (model.summary_["feedback"], model.summary_["interactions"]) == ("clicks", 5)
    assert model.recommend("cy", 1).iloc[0][["item", "because"]].tolist() == ["jam", "you liked tea"]


def test_titles_label_the_output():
    titles = pd.DataFrame({"title": ["Alien", "Cube"], "item": ["alien", "cube"]})
    for given in (
        titles,
        titles.set_index("item"),
        titles.set_index("item")["title"],
        {"alien": "Alien", "cube": "Cube"},
    ):
        model = Recommender().fit(FILMS, titles=given)
        first = model.recommend("flo", 1).iloc[0]
        assert (first["item"], first["title"]) == ("cube", "Cube")
        assert {"Alien", "brazil"} < set(first["because"].split())


def test_rows_with_blanks_are_set_aside_and_counted():
    blanks = pd.DataFrame({"user": [None, "gus", "hal"], "item": ["zardoz", " ", "zelig"], "rating": [1, 2, None]})
    model = Recommender().fit(pd.concat([FILMS, blanks]))
    assert (model.summary_["set_aside"], model.summary_["interactions"]) == (3, len(FILMS))
    assert set(model.recommend("flo")["item"]) == {"cube", "xanadu", "yentl"}


def test_a_code_for_missing_is_not_a_rating():
    coded = pd.concat([FILMS, pd.DataFrame({"user": "flo", "item": ["cube", "yentl"], "rating": -999})])
    model = Recommender().fit(coded)
    assert model.recommend().equals(Recommender().fit(FILMS).recommend())
    assert "-999" in model.summary()


def test_zero_and_negative_ratings_are_ratings():
    lines = lines_of(random_grid(0).round())
    shifted = Recommender().fit({**lines, "rating": lines["rating"] - 3})
    np.testing.assert_allclose(shifted.predict(4, range(25)), Recommender().fit(lines).predict(4, range(25)) - 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Recommender().fit(FILMS, item="film"), "no column 'film'"),
        (lambda: Recommender().fit(FILMS, rating="stars"), "no column 'stars'"),
        (lambda: Recommender().fit(FILMS.drop(columns="item")), "no item column"),
        (lambda: Recommender().fit(FILMS, item="user"), "a column each"),
        (lambda: Recommender().fit(FILMS[:0]), "empty"),
        (lambda: Recommender().fit(FILMS.assign(rating=np.nan)), "no row has"),
        (lambda: Recommender().fit(FILMS.assign(rating=["4", "good", *"3" * 16])), "'rating' has 'good' in row 1"),
        (lambda: Recommender().fit(FILMS.assign(rating=np.inf)), "'inf' in row 0"),
        (lambda: Recommender().fit(FILMS.assign(when="soon"), time="when"), "dates or numbers"),
        (lambda: Recommender(based_on="both").fit(FILMS), "based_on must be"),
        (lambda: Recommender(similarity="dice").fit(FILMS), "similarity must be"),
        (lambda: Recommender(n_neighbors=0).fit(FILMS), "n_neighbors must be"),
        (lambda: Recommender(shrinkage=-1).fit(FILMS), "shrinkage must be"),
        (lambda: Recommender(ridge=1).fit(FILMS), "only for clicks"),
        (lambda: Recommender().fit(FILMS).recommend(n=0), "n must be"),
        (lambda: Recommender().fit(FILMS).recommend(["ann", None]), "blank"),
        (lambda: Recommender().fit(FILMS).similar_items("zardoz"), "no item 'zardoz'"),
        (lambda: Recommender().fit(FILMS).predict(["ann", "bo"], list("abc")), "2 and 3"),
        (lambda: Recommender().fit({"user": [1, 2], "item": [1, 1]}).evaluate(), "nothing to hold out"),
        (lambda: Recommender().fit(FILMS).evaluate(FILMS), "fitted on every row"),
        (lambda: Recommender().fit(FILMS).recommend_for(FILMS), "one person's"),
        (lambda: Recommender().fit(FILMS, titles={1: "Alien"}), "none for the model's items"),
        (lambda: Recommender().recommend(), "not fitted"),
    ],
)
def test_bad_input_gets_a_clear_error(call, message):
    with pytest.raises(NearkinError, match=message):
        call()


@each_model
def test_saving_and_pickling_keep_the_answers(based_on, rating, tmp_path):
    model = Recommender(based_on).fit(FILMS, rating=rating, titles={"cube": "Cube"})
    model.save(tmp_path / "films.nearkin")
    for copy in (nearkin.load(tmp_path / "films.nearkin"), pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(copy.recommend(), model.recommend())
        assert (copy.summary(), repr(copy)) == (model.summary(), repr(model))


@pytest.mark.parametrize("name", ["history items", "history offsets", "ballot items", "ballot offsets"])
@pytest.mark.parametrize("value", [-1, 10**6])
def test_a_file_with_wild_indices_is_refused(name, value, tmp_path):
    path = tmp_path / "films.nearkin"
    Recommender().fit(FILMS, rating=None).save(path)
    saved = storage.load(path, lambda saved: saved, "recommender")
    saved.arrays[name][1] = value
    storage.save(path, saved.kind, saved.settings, saved.arrays)
    with pytest.raises(ModelFileError, match="damaged"):
        nearkin.load(path)


@pytest.mark.parametrize(("name", "score"), [("ratings", 4.4797), ("clicks", 0.098666)])
def test_files_from_the_first_release_still_open(name, score):
    first = nearkin.load(Path(__file__).with_name(f"{name}-0.1.0.nearkin")).recommend("flo", 1).row(0, named=True)
    assert (first["item"], first["title"], first["score"]) == ("cube", "Cube", pytest.approx(score, rel=1e-4))


def test_the_options_for_reading_are_those_of_the_command_line():
    ratings = {"user": [*range(40), "guest"], "item": ["tea"] * 41, "rating": [-999] * 4 + [3, 4, 5] * 12 + [1]}
    assert Recommender().fit(ratings).summary_["set_aside"] == 4
    model = Recommender().fit(ratings, keep_negatives=True, missing={"user": "guest"})
    assert model.summary_["set_aside"] == 1
    with pytest.raises(InputError, match="not 'usr'"):
        model.partial_fit(ratings, usr="user")


def test_a_title_in_place_of_an_id_is_refused():
    model = Recommender().fit(FILMS, titles={"cube": "The Cube", "alien": "brazil", "gone": "Gone"})
    for ask in (
        lambda: model.recommend("flo", exclude="The Cube"),
        lambda: model.recommend_for({"The Cube": 5}),
        lambda: model.recommend_for({"item": ["The Cube"]}),
        lambda: model.similar_items("The Cube"),
        lambda: model.predict("flo", ["alien", "The Cube"]),
    ):
        with pytest.raises(InputError, match=r"'The Cube' is a title.*'cube'"):
            ask()
    assert model.recommend("flo", 1, exclude=["brazil", "Gone", None])["item"].tolist() == ["cube"]


@pytest.mark.parametrize("more", [pd.DataFrame({"A": [5]}, index=["di"]), {"user": "di", "item": "A", "rating": 5}])
def test_adding_one_row_to_a_grid(more):
    grid = pd.DataFrame({"A": [5, 4, None], "B": [None, 4, 2]}, index=["ann", "bo", "cy"])
    model = Recommender().fit(grid).partial_fit(more)
    assert (model.summary_["interactions"], model.recommend("di")["item"].tolist()) == (5, ["B"])


def test_a_dictionary_of_dictionaries_gets_a_remedy():
    ratings = {"ann": {"A": 5, "B": 3}, "bo": {"A": 4}}
    with pytest.raises(InputError, match='orient="index"'):
        Recommender().fit(ratings)
    assert Recommender().fit(pd.DataFrame.from_dict(ratings, orient="index")).users_.tolist() == ["ann", "bo"]


def test_too_many_recommendations_are_refused(monkeypatch):
    monkeypatch.setattr("nearkin.recommend.recommender.MOST_RECOMMENDATIONS", 20)
    model = Recommender().fit(FILMS, user="user", item="item", rating="rating")
    with pytest.raises(InputError, match="30 recommendations, and the limit is 20"):
        model.recommend(n=10**6)
    assert len(model.recommend(n=10**6, allow=["cube"])) == 2
