import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import nearkin
from nearkin import plot

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 2))
VALUES = X[:, 0] + RNG.normal(size=300)
LABELS = np.where(VALUES > 0.5, "high", "low")


@pytest.fixture(scope="module")
def classifier():
    return nearkin.TableClassifier(5, textbook=True).fit(X[:200], LABELS[:200])


@pytest.fixture(scope="module")
def regressor():
    return nearkin.TableRegressor(5, textbook=True).fit(X[:200], VALUES[:200])


def test_each_figure_has_a_function_of_its_name(classifier, regressor):
    drawn = [nearkin.plot.figures(model) for model in (classifier, regressor)]
    assert {name for figures in drawn for name in figures} == set(plot.__all__) - {"figures", "report"}
    for model, figures in zip((classifier, regressor), drawn, strict=True):
        for name, figure in figures.items():
            assert getattr(plot, name)(model).to_json() == figure.to_json()


def test_the_curve_is_the_models_own(classifier):
    held_out, training, mark = plot.curve(classifier).data
    curve = classifier.summary_.curve
    assert (list(held_out.y), list(training.y), mark.x) == (curve.held_out, curve.training, (5, 5))
    drop_in = nearkin.KNeighborsRegressor("auto").fit(X, VALUES)
    held_out, _, mark = plot.curve(drop_in).data
    np.testing.assert_array_equal(held_out.y, drop_in.curve_["held_out_error"][held_out.x - 1])
    assert mark.x[0] == drop_in.n_neighbors_ in held_out.x


def test_figures_of_new_rows(classifier, regressor):
    new, labels = X[200:], LABELS[200:]
    said = classifier.predict(new)
    counts = [[str(np.sum((labels == true) & (said == one))) for one in ("high", "low")] for true in ("high", "low")]
    assert list(map(list, plot.confusion(classifier, new, labels).data[0].text)) == counts
    dots, high = plot.calibration(classifier, new, labels).data[1], classifier.predict_proba(new)[:, 0]
    assert dots.customdata.sum() == 100 and np.all(np.diff(dots.x) > 0)
    assert dots.x @ dots.customdata == pytest.approx(high.sum())
    assert dots.y @ dots.customdata == pytest.approx(np.sum(labels == "high"))
    dots = plot.predicted_against_actual(regressor, new, VALUES[200:]).data[1]
    np.testing.assert_array_equal([dots.x, dots.y], [VALUES[200:], regressor.predict(new)])


@pytest.mark.parametrize(("asked", "row", "own"), [(None, 17, 17), (X[200:], 3, 203)])
def test_the_map_marks_a_rows_voters(classifier, asked, row, own):
    (voters,) = plot.row_map(classifier, asked, row).select_traces({"meta": "voters"})
    nearest = [at for at in np.argsort(np.linalg.norm(X[:200] - X[own], axis=1)) if at != own][:5]
    np.testing.assert_array_equal(np.column_stack([voters.x, voters.y]), X[nearest])


def test_a_figure_that_does_not_apply_says_why(classifier, regressor):
    drop_in = nearkin.KNeighborsClassifier(3).fit(X, LABELS)
    for call, message in [
        (lambda: plot.confusion(regressor), "needs a classifier"),
        (lambda: plot.predicted_against_actual(classifier), "needs a regressor"),
        (lambda: plot.curve(drop_in), 'n_neighbors="auto"'),
        (lambda: plot.row_map(drop_in), "needs a TableClassifier"),
        (lambda: plot.row_map(classifier, row=200), "no row 200"),
        (lambda: plot.row_map(classifier, X[:3], 3), "no row 3"),
        (lambda: plot.calibration(classifier, y=LABELS), "without X"),
        (lambda: plot.report(classifier, "nowhere/page.html"), "Cannot write"),
    ]:
        with pytest.raises(nearkin.InputError, match=message):
            call()
    with pytest.raises(NotFittedError):
        plot.curve(nearkin.TableClassifier())
