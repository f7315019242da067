"""What the terminal and the report say about one prediction."""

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
    assert "c (near here, far there)" in sentences(model, query, None)[-1]
    assert sentences(model, query, 5) == ["The voters shown are like it in x, c."]
    (case,) = page.explanation_report(model.model_, Source.of(query), np.array([0]))["cases"]
    assert case["agreement"] == sentences(model, query, 8) == sentences(model, query, 5)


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
