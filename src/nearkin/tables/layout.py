"""How the fitted table was laid out, so that later ones can be matched to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nearkin.errors import InputError
from nearkin.reading import Column, Source
from nearkin.reading.column import ReadOptions
from nearkin.storage import require


@dataclass(frozen=True)
class Layout:
    """`names` are the lists of names that a table without a header may have. `options` were given for reading it."""

    names: Sequence[Sequence[str]]
    named: bool
    options: ReadOptions = field(default_factory=ReadOptions)

    @classmethod
    def of(cls, source: Source, *other_names: Sequence[str]) -> Layout:
        given = source.options
        options = ReadOptions((), given.missing, given.date_order, None, given.keep_negatives)
        return cls([source.names, *other_names], source.named, options)

    def source(self, data: Any) -> Source:
        source = Source.of(data)
        if not self.named and source.named and not all(name in source.columns for name in self.names[-1]):
            source = replace(source, named=False)  # fitted by position, so matched by position
        return source.named_like(*self.names)

    def order_of(self, columns: Sequence[Column]) -> list[int]:
        """The positions of these columns, in the order that the fitted table had them."""
        places = {name: at for at, name in enumerate(self.names[0])}
        return sorted(range(len(columns)), key=lambda at: places.get(columns[at].name, len(places)))

    def to_json(self) -> dict[str, Any]:
        options = vars(self.options) | {"missing": list(self.options.missing.items())}
        return {"names": self.names, "named": self.named, "options": options}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Layout:
        require(saved["names"], "the columns have no names")
        options = saved.get("options", {"missing": []})
        options = ReadOptions(**options | {"missing": dict(options["missing"])})
        return cls([[str(name) for name in names] for names in saved["names"]], bool(saved["named"]), options)


def nonempty_source(data: Any) -> Source:
    source = Source.of(data)
    if source.origin and not len(source):
        raise InputError(f"{source.origin} has a header and no rows. If that line is data, use --header-row 0.")
    if not len(source) or not source.names:
        lacking = "feature" if len(source) else "sample"  # in scikit-learn's words, which its callers look for
        shape = len(source), len(source.names)
        raise InputError(f"The table is empty: it has 0 {lacking}(s) (shape={shape}) while a minimum of 1 is required.")
    return source
