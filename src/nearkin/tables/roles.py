"""Which columns describe a row, which only name it, and which say nothing."""

import re
from dataclasses import dataclass, replace

import numpy as np

from nearkin.errors import InputError
from nearkin.reading import Column, Source, learn_columns
from nearkin.reading.words import counted, quoted
from nearkin.tables.leaks import GUESSABLE, telling
from nearkin.tables.settings import Settings

MOST_COLUMNS = 20_000

# Names are matched as lower-case words.
_ALWAYS_ID = re.compile(r"id|uuid|guid|row ?(id|names?|number)|unnamed 0")
_LIKELY_ID = re.compile(r"(.* )?(id|uuid|guid|identifier)|id .*|(customer|user|patient|passenger|order|member|loan)id")
_PERHAPS_ID = re.compile(r"(.* )?(number|no|nr|key|code|ref|serial|name)|index|idx|row|")
_PERSON = re.compile(r"((full|customer|client|patient|employee|applicant|member|student|user|contact) ?)?name")
_MEASURE = re.compile(
    r"[a-z] ?\d*|(.* )?(year|month|week|day|hour|minute|second|time|age|step|period|size|rank)s?( .*)?"
)
_ROWS_TO_JUDGE = 20  # in a shorter table, any column may be all distinct by chance


@dataclass(frozen=True)
class Roles:
    """Each column's role by name, in the table's order; the columns typed to decide that; weights set by hand."""

    of: dict[str, str]
    typed: dict[str, Column]
    weights: dict[str, float]

    @property
    def inputs(self) -> tuple[Column, ...]:
        return tuple(self.typed[name] for name, role in self.of.items() if role == "input")

    @property
    def labels(self) -> list[str]:
        return [name for role in ("id", "group") for name in self.of if self.of[name] == role]


def assign_roles(source: Source, settings: Settings, target: Column | None = None) -> Roles:
    """Decide on every column but the target."""
    if len(source.names) > MOST_COLUMNS:
        raise InputError(
            f"The table has {counted(len(source.names), 'column')}, and the limit is {MOST_COLUMNS:,}. "
            "For vectors, use Index or KNeighborsClassifier."
        )
    declared = _declared(source, settings)
    names = [name for name in source.names if target is None or name != target.name]
    categorical = (*source.options.categories, *settings.categorical)
    options = replace(source.options, categories=categorical)
    typed = {column.name: column for column in learn_columns(source, (n for n in names if n not in declared), options)}
    weights = _feature_weights(source, names, settings.feature_weights)
    weighted = weights if isinstance(settings.feature_weights, dict) else ()
    wanted = {source.find(name) for name in (*categorical, *settings.keep, *weighted)}
    roles = {name: declared.get(name) or _variety(typed[name]) for name in names}
    open_to_doubt = [name for name in names if roles[name] == "input" and name not in wanted]
    ids = [name for name in open_to_doubt if _is_id(typed[name], source, target)]
    if len(ids) == list(roles.values()).count("input"):  # with nothing else to go on, only a plain name is believed
        ids = [name for name in ids if _ALWAYS_ID.fullmatch(_words(name))]
    codes = [name for name in open_to_doubt if name not in ids and named_as_id(name) and _whole(typed[name])]
    typed |= {column.name: column for column in learn_columns(source, codes, replace(options, categories=codes))}
    return Roles(roles | dict.fromkeys(ids, "id"), typed, weights)


def require_inputs(roles: Roles, n_rows: int) -> None:
    if n_rows == 1 and not roles.inputs:
        raise InputError("The table has one row, and 1 sample is too few to compare rows by. Add more.")
    if not roles.inputs:
        left_out = ", ".join(f"{quoted([name])} ({role})" for name, role in list(roles.of.items())[:10])
        raise InputError(
            f"No column is left to compare rows by{f': {left_out}' if left_out else ''}. "
            "The table needs a column that varies and is not an id."
        )


def named_as_id(name: str) -> bool:
    return bool(_LIKELY_ID.fullmatch(_words(name)))


def _declared(source: Source, settings: Settings) -> dict[str, str]:
    given = [(name, "id") for name in (*source.saved_index, *settings.id_columns)]
    given += [(name, "ignored") for name in settings.ignore]
    given += [(settings.group, "group"), (settings.weight_column, "weight")]
    return {source.find(name): role for name, role in given if name is not None}


def _feature_weights(
    source: Source, names: list[str], given: dict[str, float] | list[float] | None
) -> dict[str, float]:
    if not isinstance(given, list):
        return {source.find(name): weight for name, weight in (given or {}).items()}
    if len(given) != len(names):
        raise InputError(
            f"feature_weights lists {len(given)} weights for {len(names)} columns. Give one each, or by name."
        )
    return dict(zip(names, given, strict=True))


def _variety(column: Column) -> str:
    missing = column.missing
    if missing.all():
        return "empty"
    return "constant" if not missing.any() and column.values.min() == column.values.max() else "input"


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _whole(column: Column) -> bool:
    return column.kind == "number" and not any(np.any(part % 1 > 0) for part in (column.values[:99], column.values))


def _is_id(column: Column, source: Source, target: Column | None) -> bool:
    name = _words(column.name) if source.named else "?"
    if _ALWAYS_ID.fullmatch(name):
        return True
    if column.kind == "text" and _PERSON.fullmatch(name):
        return _holds_full_names(column)
    if column.kind != "category" and not _whole(column) and not (column.coded and named_as_id(column.name)):
        return False
    values = column.values[~column.missing]
    distinct = (len(column.levels) if column.coded else 1 + np.count_nonzero(np.diff(np.sort(values)))) / len(values)
    long = len(values) >= _ROWS_TO_JUDGE
    if named_as_id(column.name):
        return distinct >= (0.2 if long else 0.9)
    if distinct < 0.9:
        return False
    if _PERHAPS_ID.fullmatch(name):
        return True
    if column.coded:
        return long and distinct >= 0.95
    # Whoever passes a bare array has chosen its columns already.
    if not long or isinstance(source.native, np.ndarray) or _MEASURE.fullmatch(name):
        return False
    first = column.name == source.names[0]
    if distinct == 1 and np.ptp(values) < 2 * len(values):  # a running number, perhaps with some rows taken out
        return source.named or first
    return not source.named and _serial(values, first) and (target is None or telling([column], target)[0] < GUESSABLE)


def _holds_full_names(column: Column) -> bool:
    """Nearly all different, and too short to describe anything, as the name of a car or of a flat to let does."""
    short = np.mean([level.count(" ") < 3 and not re.search(r"\d", level) for level in column.levels[:1000]])
    return bool(short >= 0.9 and len(column.levels) >= 0.9 * np.count_nonzero(~column.missing))


def _serial(values: np.ndarray, first: bool) -> bool:
    """Long numbers that lead the table, or that lie as close together as those issued by a counter."""
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    return bool(values.min() >= 10_000 and (first or high - low < 0.05 * middle))
