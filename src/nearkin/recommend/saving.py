"""A fitted recommender as settings and arrays for the model file, and back."""

from dataclasses import asdict, dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearkin.recommend.ids import Ids
from nearkin.recommend.interactions import Interactions, matrix_of
from nearkin.recommend.layout import Layout
from nearkin.recommend.ledger import Ledger
from nearkin.recommend.ratings import Model, model_for, voting_in
from nearkin.recommend.settings import AUTO, Settings
from nearkin.storage import Saved, require


@dataclass(frozen=True)
class Fitted:
    """All that fitting leaves behind."""

    ledger: Ledger
    model: Model
    tuned: bool
    layout: Layout
    titles: dict[str, str]
    backend: str
    notes: tuple[str, ...]


def pack(fitted: Fitted, asked: Settings) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    ledger, model, data = fitted.ledger, fitted.model, fitted.ledger.data
    settings = {
        "asked": asdict(asked),
        "settled": asdict(model.settings),
        "tuned": fitted.tuned,
        "layout": asdict(fitted.layout),
        "backend": fitted.backend,
        "notes": fitted.notes,
        "repeats": ledger.repeats,
        "blanks": ledger.blanks,
    }
    arrays = {
        "users": _storable(ledger.users),
        "items": _storable(ledger.items),
        "titles": np.array(list(fitted.titles.items()), object).reshape(-1, 2),
        **_pack_lists("history", data.by_user),
    }
    if data.rated:
        arrays["ratings"] = data.by_user.data
    if data.times is not None:
        arrays["times"] = data.times
    if model.settings.based_on == "items":
        ballots = voting_in(model).ballots
        arrays |= {**_pack_lists("ballot", ballots), "votes": ballots.data}
    return settings, arrays


def unpack(saved: Saved) -> tuple[Fitted, Settings]:
    """The kernels check no bounds, so every offset and code is checked here."""
    given, users, items = saved.settings, _unpack_ids(saved, "users"), _unpack_ids(saved, "items")
    settings = Settings(**given["settled"]).checked()
    require(AUTO not in asdict(settings).values(), "its settings are incomplete")
    rated = "ratings" in saved.arrays
    by_user = _unpack_lists(saved, "history", "ratings" if rated else None, np.float64, (len(users), len(items)))
    require(by_user.nnz and by_user.has_canonical_format, "its histories are out of order")
    times = saved.array("times", np.float64, (by_user.nnz,)) if "times" in saved.arrays else None
    data = Interactions(by_user, rated, times)
    model = model_for(data, settings, None)
    if settings.based_on == "items":
        voting_in(model).ballots = _unpack_lists(saved, "ballot", "votes", np.float32, (len(items), len(items)))
    ledger = Ledger(users, items, data, int(given["repeats"]), int(given["blanks"]))
    titles = {str(item): str(title) for item, title in saved.array("titles", object, (None, 2))}
    backend = (
        given["backend"] if given["backend"] in ("pandas", "pyarrow") and find_spec(given["backend"]) else "polars"
    )
    notes = tuple(map(str, given["notes"]))
    fitted = Fitted(ledger, model, bool(given["tuned"]), Layout(**given["layout"]), titles, backend, notes)
    return fitted, Settings(**given["asked"]).checked()


def _storable(ids: Ids) -> np.ndarray:
    """Ids that are neither numbers nor text, such as UUIDs, are kept as they are written, and still match."""
    if ids.values.dtype != object:
        return ids.values
    pairs = zip(ids.values, ids.texts, strict=True)
    return np.array([value if isinstance(value, str | int | float) else text for value, text in pairs], object)


def _unpack_ids(saved: Saved, name: str) -> Ids:
    if saved.arrays[name].dtype != object:
        ids = Ids(saved.array(name, np.int64, (None,)))
        require((ids.values[1:] > ids.values[:-1]).all(), f"its {name} are out of order")
        return ids
    ids = Ids(saved.array(name, object, (None,)))
    require(len(set(ids.texts)) == len(ids), f"its {name} repeat")
    return ids


def _pack_lists(name: str, matrix: csr_array) -> dict[str, np.ndarray]:
    return {f"{name} offsets": matrix.indptr.astype(np.int64), f"{name} items": matrix.indices.astype(np.int32)}


def _unpack_lists(saved: Saved, name: str, values_name: str | None, dtype: type, shape: tuple[int, int]) -> csr_array:
    offsets = saved.array(f"{name} offsets", np.int64, (shape[0] + 1,))
    members = saved.array(f"{name} items", np.int32, (None,), below=shape[1])
    require(offsets[0] == 0 and offsets[-1] == len(members), f"its {name} offsets are out of range")
    require((offsets[1:] >= offsets[:-1]).all(), f"its {name} offsets are out of order")
    values = saved.array(values_name, dtype, members.shape) if values_name else np.ones(len(members), np.float32)
    require(np.isfinite(values).all(), f"its {values_name} are not all numbers")
    return matrix_of(values, members, offsets, shape[1])
