"""The voting layer against a vote taken row by row, on tiny grids where duplicates and ties are everywhere."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import Index
from nearkin.voting import TIE_RULES, Classes, Electorate, Values, Weighting, held_out_curve, validation_curve

FORMULAS = {
    Weighting(): np.ones_like,
    Weighting("distance"): lambda d: 1 / d,
    Weighting("distance", 0.5): lambda d: 1 / (d + 0.5),
    Weighting("inverse_square"): lambda d: 1 / d**2,
    Weighting("gaussian", 1.5): lambda d: np.exp(-(d**2) / 4.5),
    Weighting("exponential", 2.0): lambda d: np.exp(-d / 2),
    Weighting(lambda d: 10 - d): lambda d: 10 - d,
}
quick = settings(derandomize=True, deadline=None, max_examples=120, database=None)


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n = draw(st.integers(8, 30))
    copies = rng.choice(draw(st.sampled_from([[1.0], [0, 1, 2, 3.0], [0, 0.25, 0.5, 1.5]])), n)
    copies[:4] = 1
    return SimpleNamespace(
        X=rng.integers(0, draw(st.integers(1, 4)), (n, 2)).astype(float),
        queries=rng.integers(0, 4, (6, 2)).astype(float),
        codes=rng.integers(0, 3, n),
        y=rng.integers(0, 6, n).astype(float),
        groups=np.arange(n) % draw(st.sampled_from([2, 5, n])),
        copies=copies,
        class_weight=np.array(draw(st.sampled_from([[1, 1, 1.0], [1, 2, 0.5]]))),
        ties=draw(st.sampled_from(TIE_RULES)),
        weighting=draw(st.sampled_from(list(FORMULAS))),
        k=draw(st.integers(1, int(copies.sum()))),
    )


def row_weights(case, query, k, copies, weighting):
    """Each row's weight in one vote, and its distance."""
    distances = np.sqrt(((case.X - query) ** 2).sum(axis=1))
    places = [[row] for row in np.argsort(distances, kind="stable")]
    if case.ties == "fair":
        places = [np.flatnonzero(distances == distance) for distance in np.unique(distances)]
    seats, left = np.zeros(len(copies)), k
    for place in places:
        if size := copies[place].sum():
            seats[place] = copies[place] * min(1, max(left, 0) / size)
            left -= size
    with np.errstate(divide="ignore"):
        weights = np.where(seats > 0, FORMULAS[weighting](distances), 0)
    return seats * (np.isinf(weights) if np.isinf(weights).any() else weights), distances


def answer(case, query, k, copies=None, weighting=None):
    weights, distances = row_weights(
        case, query, k, case.copies if copies is None else copies, weighting or case.weighting
    )
    shares = np.bincount(case.codes, weights, 3) * case.class_weight
    shares /= shares.sum()
    leaders = np.flatnonzero(shares >= shares.max() - 1e-13)
    if case.ties != "first":
        sizes = np.bincount(case.codes, case.copies, 3)
        leaders = sorted(leaders, key=lambda c: (distances[(case.codes == c) & (weights > 0)].min(), -sizes[c], c))
    weights /= weights.sum()
    return SimpleNamespace(shares=shares, leaders=list(leaders), weights=weights, mean=weights @ case.y)


def median(values, weights):
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return (values[order][running >= 0.5 - 1e-9][0] + values[order][running >= 0.5 + 1e-9][0]) / 2


def dense(voters, shape):
    weights = np.zeros(shape)
    weights[voters.query, voters.row] = voters.weight
    return weights


def check(case, votes, expected):
    classes, values = Classes(case.codes, 3, case.class_weight), Values(case.y)
    assert_allclose(classes.probabilities(votes), [each.shares for each in expected], atol=1e-12)
    for winner, each in zip(classes.winners(votes), expected, strict=True):
        assert winner in (each.leaders if case.ties == "first" else each.leaders[:1])
    assert_allclose(values.means(votes), [each.mean for each in expected], atol=1e-12)
    assert_array_equal(values.medians(votes), [median(case.y, each.weights) for each in expected])
    shape = (len(expected), len(case.X))
    assert_allclose(dense(values.voters(votes), shape), [each.weights for each in expected], atol=1e-12)
    explained = dense(classes.voters(votes), shape) @ np.eye(3)[case.codes]
    assert_allclose(explained, classes.probabilities(votes), atol=1e-12)


def electorate_of(case):
    return Electorate(Index(case.X), case.ties, case.copies)


@quick
@given(cases())
def test_votes(case):
    votes = electorate_of(case).neighbours(case.queries, case.k).votes(case.k, case.weighting)
    check(case, votes, [answer(case, query, case.k) for query in case.queries])


@quick
@given(cases())
def test_votes_without_own_group(case):
    electorate = electorate_of(case)
    votes = electorate.held_out(electorate.rows, case.k, case.groups).votes(case.k, case.weighting)
    others = [case.copies * (case.groups != case.groups[row]) for row in electorate.rows]
    check(case, votes, [answer(case, case.X[row], case.k, c) for row, c in zip(electorate.rows, others, strict=True)])


@quick
@given(cases())
def test_adding_and_removing_rows_equals_starting_afresh(case):
    electorate = Electorate(Index(case.X[:5]), case.ties, case.copies[:5])
    assert_array_equal(electorate.add(case.X[5:], case.copies[5:]), np.arange(5, len(case.X)))
    electorate.remove([0, 6])
    case.copies[[0, 6]] = 0
    k = min(case.k, int(case.copies.sum()))
    votes = electorate.neighbours(case.queries, k).votes(k, case.weighting)
    check(case, votes, [answer(case, query, k) for query in case.queries])


@settings(quick, max_examples=60)
@given(cases())
def test_curve_equals_a_vote_for_each_k(case):
    electorate, classes = electorate_of(case), Classes(case.codes, 3, case.class_weight)
    rows, weightings = electorate.rows, [case.weighting]
    by_class = held_out_curve(electorate, classes, 6, weightings, groups=case.groups)
    by_value = held_out_curve(electorate, Values(case.y), 6, weightings, groups=case.groups)
    importance = (case.copies * case.class_weight[case.codes])[rows]
    for k in by_class.k:
        held = [answer(case, case.X[r], k, case.copies * (case.groups != case.groups[r])) for r in rows]
        brier = (([each.shares for each in held] - np.eye(3)[case.codes[rows]]) ** 2).sum(axis=1)
        assert_allclose(by_class.loss[0, k - 1], np.average(brier, weights=importance), atol=1e-12)
        wrong = [each.leaders[0] for each in held] != case.codes[rows]
        assert_allclose(by_class.held_out[0, k - 1], np.average(wrong, weights=importance), atol=1e-12)
        trained = [answer(case, case.X[row], k, weighting=Weighting()) for row in rows]
        for error, answers in ((by_value.held_out[0], held), (by_value.training, trained)):
            squares = ([each.mean for each in answers] - case.y[rows]) ** 2
            assert_allclose(error[k - 1] ** 2, np.average(squares, weights=case.copies[rows]), atol=1e-12)


@settings(quick, max_examples=30)
@given(cases())
def test_validation_curve(case):
    curve = validation_curve(electorate_of(case), Values(case.y), case.queries, case.y[:6], 4, [case.weighting])
    means = [[answer(case, query, k).mean for query in case.queries] for k in curve.k]
    assert_allclose(curve.loss[0], ((means - case.y[:6]) ** 2).mean(axis=1), atol=1e-12)


@settings(quick, max_examples=30)
@given(cases())
def test_members_count_equally(case):
    other = SimpleNamespace(**{**vars(case), "X": case.X[::-1].copy()})
    votes = [
        electorate_of(each).neighbours(case.queries, case.k).votes(case.k, case.weighting) for each in (case, other)
    ]
    weights = np.mean([[answer(each, q, case.k).weights for q in case.queries] for each in (case, other)], axis=0)
    values = Values(case.y)
    assert_allclose(dense(values.voters(*votes), weights.shape), weights, atol=1e-12)
    assert_allclose(values.means(*votes), weights @ case.y, atol=1e-12)
    assert_array_equal(values.medians(*votes), [median(case.y, each) for each in weights])
