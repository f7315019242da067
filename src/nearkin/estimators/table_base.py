"""What the estimators that take raw tables have in common."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from nearkin.errors import InputError
from nearkin.reading import Source
from nearkin.reading.column import MODEL_OPTIONS
from nearkin.sharing import changes
from nearkin.tables import Settings
from nearkin.tables.layout import Layout


@dataclass(eq=False, repr=False)
class TakesTables(BaseEstimator):
    """Its arguments are those of `Settings`, and the options for reading cells. The constructors are generated."""

    n_neighbors: int | str = "auto"
    _: KW_ONLY
    ignore: Any = ()
    categorical: Any = ()
    keep: Any = ()
    missing: Any = None
    date_order: str | None = None
    keep_negatives: bool | None = None
    threads: int | None = None
    device: str = "cpu"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__

    @changes
    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn, but `threads` and `device` apply at once, since a loaded model has no other way."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__() and params.keys() & {"threads", "device"}:
            self._use_hardware()
        return self

    def _use_hardware(self) -> None:
        raise NotImplementedError

    def _source(self, X: Any) -> Source:
        return Source.of(X).with_options({name: getattr(self, name) for name in MODEL_OPTIONS})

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
        estimator = cls().set_params(**{name: getattr(layout.options, name) or None for name in MODEL_OPTIONS})
        return estimator.set_params(**{name: getattr(settings, name) for name in estimator._settings()})


def name_of(y: Any) -> str | None:
    """The name of a series, or of a frame's only column."""
    names = list(y.columns) if hasattr(type(y), "columns") else [getattr(y, "name", None)]
    return names[0] if len(names) == 1 and isinstance(names[0], str) and names[0] else None
