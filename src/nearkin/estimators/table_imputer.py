"""scikit-learn's face on the table imputer."""

from dataclasses import replace
from typing import Any, Self

from narwhals.dependencies import is_pandas_series
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from nearkin import storage
from nearkin.estimators.checks import check_fitted, warn
from nearkin.estimators.table_base import TakesTables, name_of
from nearkin.reading import Source
from nearkin.reading.words import listed
from nearkin.tables import Imputer
from nearkin.tables.asking import is_one_row


class TableImputer(OneToOneFeatureMixin, TransformerMixin, TakesTables):
    """Fills numbers and categories from the nearest rows, and changes no other cell. A frame comes back as a frame.

    `notes_` says which columns cannot be filled, and which cells were read as missing. Each note is also a warning.

    >>> TableImputer(n_neighbors=1).fit_transform([[1.0, 10.0], [9.0, 90.0], [2.0, float("nan")]])[2].tolist()
    [2.0, 10.0]
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep the rows of `X` as donors. A column that `y` names is ignored, or the fills would give it away."""
        source, settings, target = self._source(X), self._settings(), y if isinstance(y, str) else name_of(y)
        if target and source.named and source.get(target) is not None:
            settings["ignore"] = [*listed(self.ignore), target]
        self._adopt(Imputer.fit(source, **settings))
        for note in self.notes_:
            warn(note)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X`, of the same kind and shape, with its gaps filled."""
        check_fitted(self)
        if not is_one_row(X):
            table = self.imputer_.fill(self._of_known_width(Source.of(X))).table
            return _as_records(table) if isinstance(X, list) and isinstance(table, dict) else table
        if is_pandas_series(X):
            return self.imputer_.fill(X.to_frame().T.infer_objects()).table.iloc[0]
        return _as_records(self.imputer_.fill([X]).table)[0]

    def save(self, path: storage.PathLike) -> None:
        """Write a file for `nearkin.load`. It contains the donor rows."""
        check_fitted(self)
        self.imputer_.save(path)

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Self:
        imputer = Imputer.from_saved(saved)
        return cls._with(imputer.settings, imputer.layout)._adopt(imputer)

    def _use_hardware(self) -> None:
        old = self.imputer_
        settings = replace(old.settings, threads=self.threads, device=self.device)
        self.imputer_: Imputer = Imputer(old.donors, old.layout, settings, old.notes)

    def _adopt(self, imputer: Imputer) -> Self:
        self.imputer_, self.notes_ = imputer, imputer.notes
        self._note_columns(imputer.layout)
        return self


def _as_records(columns: dict[str, Any]) -> list[dict[str, Any]]:
    rows = zip(*(cells.tolist() for cells in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
