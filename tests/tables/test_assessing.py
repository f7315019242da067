"""A fit is scored once, when that is first needed, and with the same result whenever it is."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tables.samples import people

import nearkin
from nearkin import InputError, TableClassifier, TableRegressor
from nearkin.tables.assessing import Assessor

X, VERDICT, AMOUNT = people(120)
SETTINGS = [{}, {"metric": "euclidean"}, {"metric": "manhattan", "n_neighbors": 3}]


@pytest.fixture
def assessments(monkeypatch):
    """The settings of each one."""
    made, assess = [], Assessor.assess
    monkeypatch.setattr(Assessor, "assess", lambda self, settings: made.append(settings) or assess(self, settings))
    return made


@pytest.mark.parametrize("settings", SETTINGS)
def test_plain_answers_need_no_score_and_agree_with_the_full_ones(assessments, settings):
    classifier, regressor = TableClassifier(**settings).fit(X, VERDICT), TableRegressor(**settings).fit(X, AMOUNT)
    for model, y in (classifier, VERDICT), (regressor, AMOUNT):
        model.partial_fit(X[:5], y[:5]).explain(X[:2])
    classes, shares, estimates = classifier.predict(X), classifier.predict_proba(X), regressor.predict(X)
    scores, k = (classifier.score(X, VERDICT), regressor.score(X, AMOUNT)), regressor.n_neighbors_
    assert not assessments
    frame = classifier.predict_frame(X)
    np.testing.assert_array_equal(frame.prediction, classes)
    np.testing.assert_array_equal(frame.probability_good, shares[:, 1])
    np.testing.assert_array_equal(regressor.predict_frame(X).prediction, estimates)
    assert scores == (classifier.evaluate(X, VERDICT).score.accuracy, regressor.evaluate(X, AMOUNT).score.r2)
    assert regressor.summary_.k == k and len(assessments) == 2


@pytest.mark.parametrize("settings", SETTINGS)
def test_rows_that_come_and_go_first_do_not_change_the_score(settings):
    early, late = (TableClassifier(**settings).fit(X, VERDICT) for _ in range(2))
    score = early.summary_.score
    for model in early, late:
        model.partial_fit(X[:3].assign(home="boat"), ["afloat", "bad", "afloat"]).predict(X[:1])
        model.partial_fit(X[3:6], VERDICT[3:6]).remove([0, 121])
    assert late.summary_ == early.summary_ and late.summary_.score == score
    assert (late.summary_.rows, late.summary_.added, late.summary_.removed) == (124, 6, 2)
    assert 0 not in late.model_.outcomes.rows


def test_changing_the_table_after_the_fit_changes_nothing():
    cells, y = np.random.default_rng(0).normal(size=(80, 3)), np.arange(80.0) % 7
    weights = np.arange(80.0) % 3 + 1
    early, late = (TableRegressor(3, metric="euclidean", ignore=[2]).fit(cells, y, weights) for _ in range(2))
    expected = early.summary_
    cells[:], y[:], weights[:] = np.nan, 0, 1
    assert late.summary_ == expected


def test_copies_hold_the_score(assessments, tmp_path):
    pickled, saved = (TableRegressor(3, metric="euclidean").fit(X, AMOUNT) for _ in range(2))
    saved.save(tmp_path / "model")
    copies = pickle.loads(pickle.dumps(pickled)), nearkin.load(tmp_path / "model")
    assert copies[0].summary_ == copies[1].summary_ == saved.summary_ == pickled.summary_
    assert len(assessments) == 2


def test_threads_that_ask_together_share_one_score_on_the_present_hardware(assessments):
    model = TableRegressor(metric="euclidean").fit(X, AMOUNT).set_params(threads=1)
    with ThreadPoolExecutor(4) as pool:
        intervals = list(pool.map(model.predict_interval, [X] * 4))
    assert all(np.array_equal(one, intervals[0]) for one in intervals)
    assert [settings.threads for settings in assessments] == [1]


def test_an_interrupted_score_is_made_again(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = TableRegressor(metric="euclidean").fit(X, AMOUNT)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("nearkin.tables.assessing._score", interrupt)
        model.summary()
    assert model.summary_ == TableRegressor(metric="euclidean").fit(X, AMOUNT).summary_


def test_faults_and_cautions_still_come_at_the_fit(assessments):
    with pytest.raises(InputError, match="There is no class 'fair'"):
        TableClassifier(3, metric="euclidean", class_weight={"fair": 2}).fit(X, VERDICT)
    with pytest.warns(UserWarning, match="given away by 'told'"):
        TableClassifier(3, metric="euclidean").fit(X.assign(told=VERDICT), VERDICT)
    assert not assessments
