"""What the estimators that take raw tables have in common."""

from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from nearkin.errors import InputError
from nearkin.reading import Source
from nearkin.tables import Settings
from nearkin.tables.layout import Layout

_READ_OPTIONS = ("missing", "date_order", "keep_negatives")


class TakesTables(BaseEstimator):
    """Its arguments are those of `Settings`, and the options for reading cells."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store each argument of `__init__` unchanged under its own name, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _source(self, X: Any) -> Source:
        return Source.of(X).with_options({name: getattr(self, name) for name in _READ_OPTIONS})

    def _settings(self) -> dict[str, Any]:
        known = {field.name for field in fields(Settings)}
        return {name: value for name, value in self.get_params().items() if name in known}

    def _note_columns(self, layout: Layout) -> None:
        self._widths = {len(names) for names in layout.names}
        self.n_features_in_ = len(layout.names[-1])
        self.__dict__.pop("feature_names_in_", None)
        if layout.named:
            self.feature_names_in_ = np.array(layout.names[-1], object)

    def _of_known_width(self, source: Source) -> Source:
        if not source.named and len(source.columns) not in self._widths:
            raise InputError(
                f"X has {len(source.columns)} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input. Give the columns in the order used to fit, or name them."
            )
        return source

    @classmethod
    def _with(cls, settings: Settings, layout: Layout) -> Self:
        """An estimator that would be fitted as a saved one was."""
        estimator = cls(**{name: getattr(layout.options, name) or None for name in _READ_OPTIONS})
        return estimator.set_params(**{name: getattr(settings, name) for name in estimator._settings()})
