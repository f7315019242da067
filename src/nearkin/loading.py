"""Opens a model file of any kind."""

from typing import Any

import nearkin
from nearkin import storage

# Each class has a classmethod from_saved(saved). Naming them keeps the others, and scikit-learn, unimported.
_CLASSES = {
    "index": "Index",
    "recommender": "Recommender",
    "table classifier": "TableClassifier",
    "table regressor": "TableRegressor",
    "table imputer": "TableImputer",
}


def load(path: storage.PathLike) -> Any:
    """Open a file written by `save` or by the command line. Raises ModelFileError if it cannot be trusted."""
    return storage.load(path, lambda saved: getattr(nearkin, _CLASSES[saved.kind]).from_saved(saved), *_CLASSES)
