"""The score, the probabilities and the intervals say what new rows will show."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from tables.samples import people

from nearkin import InputError, TableClassifier, TableRegressor
from nearkin.reading import Column
from nearkin.tables import splits


def noise(count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(count, 12))).add_prefix("x"), rng.integers(0, 2, count)


@pytest.fixture(scope="module")
def classifier():
    X, y, _ = people(1500)
    return TableClassifier().fit(X, y)


def test_pure_noise_scores_chance():
    X, y = noise(600)
    assert TableClassifier().fit(X, y).summary_.score.accuracy == pytest.approx(0.5, abs=0.06)
    score = TableRegressor().fit(X, np.random.default_rng(1).normal(size=600)).summary_.score
    assert 0.99 < score.rmse / score.baseline_rmse < 1.15


@pytest.mark.parametrize("metric", ["learned", "euclidean"])
@pytest.mark.parametrize("repeats", [300, 1200])
def test_copies_do_not_raise_the_score(metric, repeats):
    X, y = noise(600)
    rows = np.r_[:600, np.arange(repeats) % 600]
    summary = TableClassifier(metric=metric).fit(X.iloc[rows], y[rows]).summary_
    assert summary.score.accuracy == pytest.approx(0.5, abs=0.1)
    assert "copies" in summary.split


def test_repeats_among_few_combinations_are_real_cases():
    X = np.random.default_rng(0).integers(0, 3, (400, 2))
    summary = TableClassifier(metric="euclidean").fit(X, X.sum(axis=1) % 2).summary_
    assert summary.score.accuracy == 1 and "copies" not in summary.split


def test_a_group_stays_on_one_side():
    X, y = noise(150)
    patients = np.arange(600) % 150
    visits = X.iloc[patients] + np.random.default_rng(1).normal(0, 0.01, (600, 12))
    assert TableClassifier(metric="euclidean").fit(visits, y[patients]).summary_.score.accuracy > 0.9
    model = TableClassifier(metric="euclidean", group="patient").fit(visits.assign(patient=patients), y[patients])
    assert model.summary_.score.accuracy < 0.65
    assert min(model.summary_.curve.held_out) > 0.3
    assert "patient" in model.explain(visits[:1]).columns


@pytest.mark.parametrize("metric", ["learned", "euclidean"])
def test_a_table_sorted_by_date_is_scored_on_its_latest_rows(metric):
    X = pd.DataFrame({"day": pd.date_range("2020", periods=200), "a": np.random.default_rng(0).random(200)})
    y = np.arange(200.0)
    assert TableRegressor(metric=metric).fit(X, y).model_.outcomes.rows.min() == 160
    assert TableRegressor(metric=metric).fit(X[::-1], y[::-1]).model_.outcomes.rows.max() == 39
    assert len(TableRegressor(metric=metric, time=False).fit(X, y).model_.outcomes.rows) == 200
    by_a = TableRegressor(metric=metric, time="a", ignore="a").fit(X, y)
    assert X.a[by_a.model_.outcomes.rows].min() > X.a.drop(by_a.model_.outcomes.rows).max()


@pytest.mark.parametrize("count", [10, 57, 3000, 80_000])
@pytest.mark.parametrize("timed", [False, True])
def test_folds_never_part_a_unit(count, timed):
    rng = np.random.default_rng(count)
    units, target = rng.integers(0, count // 2, count), Column("y", "number", rng.random(count))
    folds = splits.held_out_folds(splits.Bonds.of(units, target if timed else None), target)
    assert folds and np.sum(folds, axis=0).max() == 1
    for fold in folds:
        assert 0 < fold.mean() <= 0.5 and not set(units[fold]) & set(units[~fold])


def test_five_rows_work_without_a_score():
    model = TableRegressor().fit({"height": [40, 55, 60, 150, 160]}, [8, 20, 25, 400, 500])
    assert model.summary_.score is None and 8 <= model.predict({"height": [50]})[0] <= 25
    with pytest.raises(InputError, match="too few"):
        model.predict_interval({"height": [50]})


@pytest.mark.parametrize("options", [{}, {"metric": "gower", "aggregate": "median"}])
def test_intervals_cover_what_they_promise(options):
    X, _, y = people(500)
    new, _, truth = people(2000, seed=1)
    model = TableRegressor(**options).fit(X, y)
    for coverage, (least, most) in {0.9: (0.87, 0.94), 0.5: (0.44, 0.57)}.items():
        lower, upper = model.predict_interval(new, coverage).T
        assert least <= np.mean((lower <= truth) & (truth <= upper)) <= most
    assert (upper - lower)[new.home == "rent"].mean() > (upper - lower)[new.home != "rent"].mean()
    with pytest.raises(InputError, match="between 0 and 1"):
        model.predict_interval(new, 90)


def test_probabilities_are_calibrated_and_the_score_holds_on_new_rows(classifier):
    new, truth, _ = people(3000, seed=1)
    good = classifier.predict_proba(new)[:, 1]
    bins = (good * 9.999).astype(int)
    assert np.abs(np.bincount(bins, good - (truth == "good"))).sum() / len(good) < 0.03
    assert classifier.summary_.score.accuracy == pytest.approx(classifier.score(new, truth), abs=0.035)


def test_scores_match_scikit_learn(classifier):
    new, truth, _ = people(400, seed=2)
    weights = np.random.default_rng(0).random(400)
    score, predicted = classifier.evaluate(new, truth, weights).score, classifier.predict(new)
    good, weighted = classifier.predict_proba(new)[:, 1], {"sample_weight": weights}
    assert score.positive == "good"
    assert score.confusion == metrics.confusion_matrix(truth, predicted).tolist()
    assert score.accuracy == pytest.approx(metrics.accuracy_score(truth, predicted, **weighted))
    assert score.auc == pytest.approx(metrics.roc_auc_score(truth, good, **weighted))
    assert score.brier == pytest.approx(2 * metrics.brier_score_loss(truth == "good", good, **weighted))
    assert score.recall["bad"] == pytest.approx(metrics.recall_score(truth, predicted, pos_label="bad", **weighted))
    for line in score.by_threshold:
        flagged = good >= line["threshold"]
        assert line["precision"] == pytest.approx(metrics.precision_score(truth == "good", flagged, **weighted))


def test_evaluating_on_known_rows_or_new_classes_says_so(classifier):
    X, y, _ = people(1500)
    evaluation = classifier.evaluate(X[:50], ["odd", None, *y[2:50]])
    assert evaluation.set_aside == 1 and evaluation.score.recall["odd"] == 0
    assert "'odd'" in evaluation.notes[0] and "too kind" in evaluation.notes[1]


def test_unusual_rows(classifier):
    new = people(500, seed=3)[0]
    assert classifier.unusual(new).mean() < 0.02
    assert classifier.unusual(new.assign(age=900)).all()
    along = np.random.default_rng(0).random(100)
    model = TableRegressor(metric="euclidean").fit(np.c_[along, along], along)
    assert model.unusual([[0.5, 0.5], [0.1, 0.9]]).tolist() == [False, True]


def test_rare_classes():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.06
    X = np.c_[rng.normal(size=600) + y]
    plain = TableClassifier(25, metric="euclidean").fit(X, y)
    assert plain.summary_.score.recall["True"] < 0.2 and any("missed" in note for note in plain.summary_.notes)
    balanced = TableClassifier(25, metric="euclidean", class_weight="balanced").fit(X, y)
    assert balanced.summary_.score.recall["True"] > 0.4
    moved = TableClassifier(25, metric="euclidean", positive=True, threshold=0.1).fit(X, y)
    np.testing.assert_array_equal(moved.predict_proba(X), plain.predict_proba(X))
    np.testing.assert_array_equal(moved.predict(X), plain.predict_proba(X)[:, 1] >= 0.1)
    np.testing.assert_array_equal(plain.model_.predict(X, positive="true", threshold=0.1).prediction, moved.predict(X))


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_only_the_proportions_of_sample_weights_matter_when_k_is_chosen(scale):
    X, _, y = people(80)
    weights = np.random.default_rng(0).integers(1, 4, 80)
    first, second = (TableRegressor(metric="euclidean").fit(X, y, weights * by).predict(X[:9]) for by in (1, scale))
    np.testing.assert_allclose(first, second)
