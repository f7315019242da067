"""k-nearest neighbours: classify, estimate, fill gaps and recommend from the nearest known rows."""

from importlib import import_module
from typing import Any

from nearkin import forks  # noqa: F401  (it has to be watching before the process forks)

__version__ = "0.1.0"

# Names load on first use, so that the command line pays only for what it needs.
_HOMES = {
    "KNeighborsClassifier": "estimators.nearest",
    "KNeighborsRegressor": "estimators.nearest",
    "RadiusNeighborsClassifier": "estimators.radius",
    "RadiusNeighborsRegressor": "estimators.radius",
    "NearestNeighbors": "estimators.searching",
    "KNeighborsTransformer": "estimators.graphs",
    "RadiusNeighborsTransformer": "estimators.graphs",
    "kneighbors_graph": "estimators.graphs",
    "radius_neighbors_graph": "estimators.graphs",
    "LocalOutlierFactor": "estimators.outliers",
    "KNNImputer": "estimators.imputer",
    "NearkinError": "errors",
    "InputError": "errors",
    "ModelFileError": "errors",
    "NotFittedError": "errors",
    "SettingTypeError": "errors",
    "UnavailableError": "errors",
    "Index": "search",
    "Ragged": "search",
    "read_table": "reading.files",
    "Recommender": "recommend",
    "TableClassifier": "estimators.table",
    "TableRegressor": "estimators.table",
    "TableImputer": "estimators.table_imputer",
    "load": "loading",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("nearkin.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"nearkin.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*__all__, "plot"]
