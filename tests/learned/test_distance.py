"""What the learned distance promises, through its public interface."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from nearkin.errors import InputError
from nearkin.reading import Column
from nearkin.tables.learned import LearnedDistance, ensemble, learn_distance
from nearkin.tables.learned import distance as distance_module

DAY = 86_400


def numbers(matrix):
    return [Column(f"x{at}", "number", np.array(values, float)) for at, values in enumerate(np.transpose(matrix))]


def labels(cells, kind="category"):
    levels = sorted({str(cell) for cell in cells if cell is not None})
    codes = {level: at for at, level in enumerate(levels)}
    values = np.array([-1 if cell is None else codes[str(cell)] for cell in cells], np.int32)
    return Column("label", kind, values, tuple(levels))


def take(columns, rows):
    return [column.take(rows) for column in columns]


def held_out_votes(columns, y, n_classes=0, **options):
    """Learn on the first three quarters. Returns the votes on the rest, their truth and the distance."""
    cut = len(y) * 3 // 4
    options = {name: values[:cut] for name, values in options.items()}
    learned = learn_distance(take(columns, slice(cut)), y[:cut], n_classes=n_classes, **options)
    outcomes, votes = np.eye(n_classes)[y[:cut]] if n_classes else y[:cut], []
    for points in learned.embed(columns):
        distances = cdist(points[cut:], points[:cut])
        weights = np.exp(distances.min(axis=1, keepdims=True) - distances)
        votes.append(weights / weights.sum(axis=1, keepdims=True) @ outcomes)
    return np.mean(votes, axis=0), y[cut:], learned


def error(columns, y, n_classes=0, **options):
    """The misclassified share, or the RMSE over the target's standard deviation."""
    votes, truth, _ = held_out_votes(columns, y, n_classes, **options)
    return np.mean(votes.argmax(axis=1) != truth) if n_classes else np.sqrt(np.mean((votes - truth) ** 2)) / y.std()


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def mixed():
    """A column of every kind, the target, and the distance learned from them."""
    random, n = np.random.default_rng(1), 300
    x, kinds = random.normal(size=(n, 3)), random.integers(20, size=n)
    y = 2 * x[:, 0] + kinds % 2
    x[::7, 1] = np.nan
    notes = [f"secret{a} note{b}" for a, b in random.integers(15, size=(n, 2))]
    when = Column("when", "datetime", random.uniform(1e9, 2e9, n))
    columns = [*numbers(x), labels([f"secret{kind}" for kind in kinds]), labels(notes, "text"), when]
    return columns, y, learn_distance(columns, y)


def assert_same_points(first, second):
    for one, other in zip(first, second, strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("threads", [1, 3])
def test_the_same_input_gives_the_same_distance(mixed, threads):
    columns, y, learned = mixed
    assert_same_points(learn_distance(columns, y, threads=threads).embed(columns), learned.embed(columns))


def test_a_row_has_the_same_bits_in_any_batch(mixed, monkeypatch):
    columns, _, learned = mixed
    whole = learned.embed(columns)
    for rows in ([5], [299, 0, 7], []):
        assert_same_points(learned.embed(take(columns, rows)), [points[rows] for points in whole])
    monkeypatch.setattr(distance_module, "_CHUNK_FEATURES", 10_000)
    assert_same_points(learned.embed(columns, threads=2), whole)


@pytest.mark.parametrize(("factor", "offset"), [(1000, 0), (1.8, 32), (1e-200, 0), (1e200, 0)])
def test_units_do_not_matter(mixed, factor, offset):
    columns, y, learned = mixed
    changed = [replace(c, values=c.values * factor + offset) if c.kind == "number" else c for c in columns]
    found = learn_distance(changed, y * factor + offset).embed(changed)
    for points, expected in zip(found, learned.embed(columns), strict=True):
        np.testing.assert_allclose(points, expected, atol=1e-3)


def test_rows_of_weight_zero_play_no_part(mixed):
    columns, y, learned = mixed
    rows = np.r_[0:300, 0:50]
    again = learn_distance(take(columns, rows), np.r_[y, -y[:50]], sample_weight=np.arange(350) < 300)
    assert_same_points(again.embed(columns), learned.embed(columns))
    with pytest.raises(InputError, match="weight"):
        learn_distance(columns, y, sample_weight=np.zeros(300))


def test_heavy_rows_decide_what_matters(random):
    x, heavy = random.normal(size=(600, 2)), np.arange(600) % 2 == 0
    learned = learn_distance(numbers(x), np.where(heavy, x[:, 0], x[:, 1]), sample_weight=np.where(heavy, 100, 1))
    assert learned.importances[0] > 0.8


def test_labels_are_matched_by_text_and_unseen_ones_are_alike(mixed):
    columns, _, learned = mixed
    rows = take(columns, [0, 0, 0])
    rows[3] = labels([columns[3].levels[columns[3].values[0]].upper(), "new", "newer"])
    for points, known in zip(learned.embed(rows), learned.embed(columns), strict=True):
        np.testing.assert_array_equal(points[0], known[0])
        np.testing.assert_array_equal(points[1], points[2])
        assert not np.array_equal(points[0], points[1])


@pytest.mark.parametrize("cell", [np.nan, 1e308, -1e308])
def test_missing_and_wild_queries_stay_finite(mixed, cell):
    columns, _, learned = mixed
    row = [replace(c, values=np.array([-1], np.int32) if c.coded else np.array([cell])) for c in columns]
    assert all(np.isfinite(points).all() for points in learned.embed(row))


def test_importances_name_the_columns_that_matter(mixed):
    importances = mixed[2].importances
    assert importances.sum() == pytest.approx(1)
    assert list(np.argsort(-importances)[:2]) == [0, 3]


def test_contributions_add_up_to_the_distance_and_spare_equal_cells(mixed):
    columns, _, learned = mixed
    left, right = take(columns, slice(0, 100)), take(columns, slice(100, 200))
    right[0] = left[0]
    shares = learned.contributions(left, right)
    lengths = [np.linalg.norm(a - b, axis=1) for a, b in zip(learned.embed(left), learned.embed(right), strict=True)]
    np.testing.assert_allclose(shares.sum(axis=1), np.mean(lengths, axis=0), rtol=1e-3, atol=1e-4)
    assert (shares >= 0).all() and not shares[:, 0].any()
    assert not learned.contributions(left, left).any()


def test_state_round_trips_and_holds_no_text(mixed):
    columns, _, learned = mixed
    saved, arrays = learned.state()
    assert "secret" not in json.dumps(saved) and all(array.dtype.kind in "if" for array in arrays.values())
    again = LearnedDistance.from_state(json.loads(json.dumps(saved)), arrays)
    assert_same_points(again.embed(columns), learned.embed(columns))


def test_damaged_state_is_refused(mixed):
    saved, arrays = mixed[2].state()
    for name, array in arrays.items():
        for damaged in (array[:-1], array.astype(np.complex64), np.full_like(array, -5 if array.dtype == "i4" else 0)):
            if damaged.any() or "spreads" in name:
                with pytest.raises(ValueError):
                    LearnedDistance.from_state(saved, arrays | {name: damaged})
    with pytest.raises(ValueError, match="later release"):
        LearnedDistance.from_state(saved | {"version": 99}, arrays)


def test_heavy_tails_contribute(random):
    x = random.normal(size=(1000, 2))
    assert error(numbers(np.exp(5 * x)), x.sum(axis=1)) < 0.2


def test_a_sharp_threshold_is_found(random):
    x = random.lognormal(size=(2000, 4))
    assert error(numbers(x), ((x[:, 0] > 3.1) & (x[:, 1] > 0.4)).astype(int), 2) < 0.01


def test_a_column_that_is_mostly_zero_keeps_its_detail(random):
    x = random.uniform(1, 5, size=(3000, 1)) * (random.random((3000, 1)) < 0.1)
    assert error(numbers(x), (x[:, 0] // 1 % 2).astype(int), 2) < 0.006


def test_gaps_contribute(random):
    x, y = random.normal(size=(400, 3)), random.integers(2, size=400)
    x[y == 1, 0] = np.nan
    assert error(numbers(x), y, 2) == 0
    assert error([labels([None if gap else "ab"[at % 2] for at, gap in enumerate(y)])], y, 2) == 0


def test_a_thousand_categories_contribute(random):
    codes, x = random.integers(1000, size=6000), random.normal(size=(6000, 1))
    assert error([labels(codes), *numbers(x)], random.normal(size=1000)[codes] + x[:, 0]) < 0.3


def test_words_contribute(random):
    words, effects = random.integers(300, size=(2000, 4)), random.normal(size=300)
    texts = [", ".join(f"Word{word}" for word in row) for row in words]
    assert error([labels(texts, "text")], effects[words].sum(axis=1)) < 0.3


@pytest.mark.parametrize("cycle", [DAY, 7 * DAY, 365.2425 * DAY, 5000 * DAY])
def test_hours_weekdays_seasons_and_trends_contribute(random, cycle):
    seconds = random.uniform(1.5e9, 1.7e9, 500)
    assert error([Column("when", "datetime", seconds)], np.sin(2 * np.pi * seconds / cycle)) < 0.2


def test_columns_that_only_matter_together_are_found(random):
    x = random.normal(size=(1200, 8))
    assert error(numbers(x), (x[:, 0] * x[:, 1] > 0).astype(int), 2) < 0.06


def test_hundreds_of_classes(random):
    y = random.integers(200, size=2000)
    x = np.c_[random.normal(size=(200, 6))[y] + 0.1 * random.normal(size=(2000, 6)), random.normal(size=(2000, 6))]
    assert error(numbers(x), y, 200) < 0.05


def test_fifty_noise_columns_cost_little(random):
    x = random.normal(size=(800, 54))
    y = x[:, 0] + np.abs(x[:, 1]) + x[:, 2] * (x[:, 3] > 0) + x[:, 3] + 0.5 * random.normal(size=800)
    assert error(numbers(x), y) < 1.1 * error(numbers(x[:, :4]), y)


def test_pure_noise_gives_votes_near_the_base_rate(random):
    columns = [*numbers(random.normal(size=(800, 10))), labels(random.integers(300, size=800))]
    votes, truth, _ = held_out_votes(columns, random.integers(2, size=800), 2)
    assert np.mean((votes[:, 1] - truth) ** 2) < 0.265


@pytest.mark.parametrize("bond", ["groups", "time_order"])
def test_kin_do_not_vouch_for_each_other(random, bond):
    kin, x = np.arange(1000) // 20, random.normal(size=(1000, 1))
    columns, y = [labels(kin), *numbers(x)], 2 * random.normal(size=50)[kin] + x[:, 0]
    assert learn_distance(columns, y).importances[0] > 0.5
    assert learn_distance(columns, y, **{bond: kin}).importances[0] < 0.5


def test_a_draft_differs_but_finds_the_same_columns(mixed):
    columns, y, learned = mixed
    draft = learn_distance(columns, y, draft=True)
    assert 0 < np.abs(draft.importances - learned.importances).max() < 0.1


def test_an_interrupt_stops_learning_at_the_next_round(mixed, monkeypatch):
    monkeypatch.setattr(ensemble, "_ROUND_PRODUCTS", 1e7)
    shares, advance = [], ensemble.Trainer.advance

    def interrupted(trainer, share):
        shares.append(share)
        if len(shares) >= 3:
            raise KeyboardInterrupt
        advance(trainer, share)

    monkeypatch.setattr(ensemble.Trainer, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        learn_distance(*mixed[:2], threads=2)
    assert max(shares) < 0.1


def test_a_long_table_is_sampled(random, monkeypatch):
    monkeypatch.setattr(distance_module, "_MOST_TRAINING_CELLS", 0)
    monkeypatch.setattr(distance_module, "_FEWEST_SAMPLED_ROWS", 300)
    x = random.normal(size=(2000, 3))
    assert error(numbers(x), x[:, 0], groups=np.arange(2000) // 2) < 0.1


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.data(), st.sampled_from([1, 2, 3, 8, 30]), st.sampled_from([0, 1, 2, 9]))
def test_any_small_table_gives_a_usable_distance(data, n_rows, n_classes):
    def draw(cells):
        return data.draw(st.lists(cells, min_size=n_rows, max_size=n_rows))

    finite = st.floats(allow_nan=False, allow_infinity=False)
    columns = [
        labels(draw(st.none() | st.text("ab ", max_size=4)), kind)
        if kind in ("category", "text")
        else Column("x", kind, np.array(draw(st.just(np.nan) | finite)))
        for kind in data.draw(
            st.lists(st.sampled_from(["number", "datetime", "category", "text"]), min_size=1, max_size=3)
        )
    ]
    y = np.array(draw(st.integers(0, n_classes - 1) if n_classes else finite))
    weights, groups = np.array(draw(st.floats(1e-9, 1e9))), np.array(draw(st.integers(0, 5)))
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        learned = learn_distance(columns, y, n_classes=n_classes, sample_weight=weights, groups=groups)
        embedded = LearnedDistance.from_state(*learned.state()).embed(columns)
    assert learned.importances.sum() == pytest.approx(1)
    assert all(
        np.isfinite(points).all() and points.dtype == np.float32 and points.shape[1] <= 32 for points in embedded
    )
