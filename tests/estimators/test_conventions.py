import doctest
import inspect
from importlib import import_module

import pytest
from sklearn import impute, neighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearkin

CLASSES = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "NearestNeighbors",
    "KNeighborsTransformer",
    "RadiusNeighborsTransformer",
    "LocalOutlierFactor",
    "KNNImputer",
]


@parametrize_with_checks(
    [
        *(getattr(nearkin, name)() for name in CLASSES),
        nearkin.LocalOutlierFactor(novelty=True),
        nearkin.KNeighborsRegressor(ties="fair", weights="distance", aggregate="median"),
    ]
)
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", [*CLASSES, "kneighbors_graph", "radius_neighbors_graph"])
def test_takes_the_same_arguments(name):
    ours = inspect.signature(getattr(nearkin, name)).parameters
    theirs = inspect.signature(getattr(impute if name == "KNNImputer" else neighbors, name)).parameters
    for argument in theirs.values():
        assert (ours[argument.name].kind, repr(ours[argument.name].default)) == (argument.kind, repr(argument.default))


@pytest.mark.parametrize("module", ["nearest", "searching", "outliers", "imputer"])
def test_docstring_examples(module):
    results = doctest.testmod(import_module(f"nearkin.estimators.{module}"))
    assert results.attempted
    assert not results.failed
