"""What the terminal and the report say about one prediction."""

from datetime import date

import numpy as np
import pytest

from nearkin import InputError, Recommender, TableClassifier, TableRegressor, plot
from nearkin.reading import Source
from nearkin.report import page, wording
from nearkin.report.atlas import survey


def sentences(model, query, n):
    return list(wording.on_agreement(model.model_.compare(query, n), 0, model.summary_))


def test_agreement_is_about_the_voters_that_are_shown():
    table = {"x": np.arange(40.0), "c": ["near"] * 8 + ["far"] * 32}
    model = TableRegressor(40, scaling="none", feature_weights={"c": 0.01}).fit(table, np.arange(40) % 7)
    query = {"x": [0.0], "c": ["near"]}
    assert "c (near here, far or near there)" in sentences(model, query, None)[-1]
    assert sentences(model, query, 5) == ["The voters shown are like it in x, c."]
    (case,) = page.explanation_report(model.model_, Source.of(query), np.array([0]))["cases"]
    assert case["agreement"] == sentences(model, query, 8) == sentences(model, query, 5)


@pytest.mark.parametrize(
    ("cells", "asked", "said"),
    [
        (["ash"] * 4, "yew", "yew here, ash there"),
        (["ash", "elm", "elm", None], "yew", "yew here, elm or missing or ash there"),
        (["ash", "elm", "oak", "yew"], "yew", "yew here, ash or elm or others there"),
        ([1, 1, 8, 9], 5, "5 here, 1 to 9 there"),
        ([3, 3, 3, None], 50, "50 here, 3 or missing there"),
        ([None] * 4, 50, "50 here, missing there"),
        ([1, 2, 3, 4], None, "missing here, 1 to 4 there"),
        ([date(2024, 1, day) for day in (1, 2, 3, 4)], date(2025, 1, 1), "2025-01-01 here, 2024-01-01 to 2024-01-04"),
    ],
)
def test_a_difference_is_true_of_every_voter(cells, asked, said):
    others = [7, 8] if asked is None or asked == 5 else [asked, cells[0] or 7]
    table = {"x": [0, 0, 0, 0, 9, 9], "c": cells + others}
    model = TableRegressor(4, feature_weights={"c": 0}).fit(table, [1, 2, 3, 4, 5, 6])
    assert sentences(model, {"x": [0], "c": [asked]}, 4)[-1].startswith(f"They differ in c ({said}")


def test_sharing_a_gap_is_no_likeness():
    model = TableRegressor(1, textbook=True).fit({"a": [0, 5, 9], "b": [None, 1, 2]}, [1, 2, 3])
    assert sentences(model, {"a": [0], "b": [None]}, 1) == ["The voters shown are like it in a."]


def test_a_probability_is_not_rounded_up_to_certainty():
    model = TableClassifier(2, weights="inverse_square", textbook=True).fit([[0], [100]], ["a", "b"])
    answers = model.model_.predict([[1], [0]])
    assert [wording.answer(answers, at)[1].split("probability ")[1] for at in (0, 1)] == ["over 99.9%.", "100.0%."]


@pytest.mark.parametrize("k", [3, 4])
def test_the_map_shows_the_median_of_a_model_that_takes_medians(k):
    X, y = np.arange(7.0)[:, None] ** 2, np.array([1, 2, 4, 90, 5, 700, 6])
    model = TableRegressor(k, aggregate="median").fit(X, y).model_
    for ballot in survey(model).ballots:
        assert ballot.tally == pytest.approx(np.median(y[ballot.voters]))


def test_a_figure_of_the_wrong_kind_of_model():
    for draw in plot.curve, plot.importances:
        with pytest.raises(InputError, match="not a Recommender"):
            draw(Recommender())
