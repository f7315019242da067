import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import Index, InputError
from nearkin.voting import Classes, Electorate, Values, Weighting, held_out_curve


def column(*values):
    return np.array(values, float)[:, None]


def test_masses_of_duplicates_are_searched_once():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (40_000, 2)).astype(np.float32), rng.normal(size=40_000)
    electorate, values = Electorate(Index(X)), Values(y)
    found = electorate.held_out(electorate.rows, 5)
    assert len(electorate.index) == 4
    assert len(found.ids) <= 5 * len(X)
    twins = np.flatnonzero((X[0] == X).all(axis=1))[1:]
    assert_allclose(values.means(found.votes(5))[0], y[twins].mean())
    first = found.take(np.array([0])).votes(5)
    assert_allclose(values.medians(first), np.median(y[twins]))
    assert_array_equal(values.voters(first).row, twins)


def test_a_large_group_is_barred_from_the_search():
    X = np.concatenate([np.linspace(0, 1, 2500), [10, 11, 12, 13]])[:, None]
    groups = ["crowd"] * 2500 + ["few"] * 4
    found = Electorate(Index(X)).held_out(np.array([2503, 0, 7]), 2, groups)
    assert_array_equal(Values(X[:, 0]).voters(found.votes(2)).row, [2499, 2498, 2500, 2501, 2500, 2501])
    assert_allclose(found.reach(1), [12, 10, 10 - X[7, 0]])


def test_a_query_with_nobody_to_ask_gets_the_base_rate():
    electorate = Electorate(Index(column(0, 1, 2, 3)))
    found = electorate.held_out(np.array([0]), 1, groups=[7, 7, 7, 7])
    assert_allclose(Classes([0, 1, 1, 1], 2).probabilities(found.votes(1)), [[0.25, 0.75]])
    assert np.isnan(Values([1, 2, 3, 4]).means(found.votes(1))).all()
    assert np.isnan(Values([1, 2, 3, 4]).medians(found.votes(1))).all()
    assert found.reach(1) == np.inf


def test_two_classes_get_an_odd_k_only_under_a_plain_vote():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 2))
    classes = Classes(X[:, 0] + rng.normal(size=300) > 0, 2)
    electorate = Electorate(Index(X))
    assert held_out_curve(electorate, classes, 4).best()[0] == 3
    assert held_out_curve(electorate, classes, 4, [Weighting("gaussian", 5.0)]).best()[0] == 4


def test_the_sampled_curve_is_the_same_every_time():
    rng = np.random.default_rng(2)
    electorate, values = Electorate(Index(rng.normal(size=(2500, 2)))), Values(rng.normal(size=2500))
    curves = [held_out_curve(electorate, values, 3, most_rows=2100, n_threads=n) for n in (1, 2)]
    assert_array_equal(curves[0].loss, curves[1].loss)
    assert curves[0].training[0] == 0


def test_a_borrowed_index_keeps_its_rows():
    index = Index(column(0, 0, 1))
    assert len(Electorate(index, borrowed=True).index) == 2
    assert len(index) == 3


def test_it_pickles_after_a_vote():
    electorate, values = Electorate(Index(column(0, 0, 5))), Values([1, 3, 9])
    assert values.means(electorate.neighbours(column(1), 1).votes(1)) == 2
    assert values.means(pickle.loads(pickle.dumps(electorate)).neighbours(column(1), 1).votes(1)) == 2


def test_balanced_weights_count_copies():
    assert_allclose(Classes.balanced([0, 0, 1], 3, [1, 2, 1]).class_weight, [2 / 3, 2, 1])


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda index: Electorate(index, "random"), "ties must be one of"),
        (lambda index: Electorate(index, sample_weight=[1, -1, 1]), "-1.0 at row 1"),
        (lambda index: Electorate(index, sample_weight=[1, 1]), "3 rows"),
        (lambda index: Electorate(index, sample_weight=[0, 0, 0]), "Every sample weight is zero"),
        (lambda index: Electorate(index).neighbours(column(0), 5), "k is 5, but there are only 3 rows"),
        (lambda index: Electorate(index, sample_weight=0.5).neighbours(column(0), 2), "only 1.5 rows, counting"),
        (lambda index: Electorate(index).neighbours(column(0), 0), "at least 1"),
        (lambda index: Weighting("triangle"), "weights must be one of"),
        (lambda index: Weighting("gaussian"), "positive number"),
        (lambda index: Electorate(index).neighbours(column(9), 2).votes(2, Weighting(np.negative)), "none negative"),
        (lambda index: Classes([0, 1], 2, [1, np.nan]), "class_weight"),
    ],
)
def test_bad_input(act, message):
    with pytest.raises(InputError, match=message):
        act(Index(column(0, 1, 2)))
