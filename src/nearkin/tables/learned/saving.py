"""A learned distance as JSON settings and plain arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nearkin.reading.column import CODED_KINDS
from nearkin.storage import Saved, require
from nearkin.tables.learned.features import Features
from nearkin.tables.learned.member import Member
from nearkin.tables.learned.scales import Scales
from nearkin.tables.learned.terms import Vocabulary

# Saved weights only mean something with the features that they were learned on, so a change to how features are
# computed needs a new version, with this one kept readable.
_VERSION = 1


def to_state(
    features: Features, members: list[Member], importances: np.ndarray
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    pieces: dict[str, Any] = {"scales": features.scales}
    pieces |= {f"terms{at}": vocabulary for at, vocabulary in features.vocabularies.items()}
    pieces |= {f"member{at}": member for at, member in enumerate(members)}
    arrays = {
        f"{prefix}.{name}": value
        for prefix, piece in pieces.items()
        for name, value in vars(piece).items()
        if isinstance(value, np.ndarray)
    }
    settings = {"version": _VERSION, "kinds": list(features.kinds), "members": len(members)}
    return settings, arrays | {"importances": importances}


def from_state(
    settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> tuple[Features, list[Member], np.ndarray]:
    require(settings["version"] == _VERSION, "its distance was learned by a later release of nearkin")
    require(
        all(np.isfinite(array).all() for array in arrays.values()), "its distance holds numbers that are not finite"
    )
    saved, kinds = Saved("distance", dict(settings), dict(arrays)), tuple(settings["kinds"])
    vocabularies = {at: _vocabulary(saved, at, kind) for at, kind in enumerate(kinds) if kind in CODED_KINDS}
    features = Features(kinds, vocabularies, _scales(saved))
    require(len(features.scales.medians) == len(features.signal_owners), "its distance does not match its columns")
    members = [_member(saved, at, len(features.owners[0])) for at in range(settings["members"])]
    require(members, "its distance has no members")
    return features, members, saved.array("importances", np.float64, (len(kinds),))


def _vocabulary(saved: Saved, at: int, kind: str) -> Vocabulary:
    hashes = saved.array(f"terms{at}.hashes", np.int64, (None,))
    slots = saved.array(f"terms{at}.slots", np.int32, hashes.shape)
    require(((slots >= -1) & (slots < len(slots))).all(), "its distance has indicators out of range")
    effects = saved.array(f"terms{at}.effects", np.float64, (len(hashes), None))
    require(effects.shape[1] <= effects.size, "its distance has effects without terms")
    return Vocabulary(hashes, slots, effects, kind == "text")


def _scales(saved: Saved) -> Scales:
    medians = saved.array("scales.medians", np.float64, (None,))
    spreads = saved.array("scales.spreads", np.float64, medians.shape)
    flagged = saved.array("scales.flagged", np.int32, (None,), below=len(medians))
    ramped = saved.array("scales.ramped", np.int32, (None,), below=len(medians))
    starts = saved.array("scales.starts", np.float32, ramped.shape)
    widths = saved.array("scales.widths", np.float32, ramped.shape)
    require((spreads > 0).all() and (widths > 0).all(), "its distance has a scale of zero")
    return Scales(medians, spreads, flagged, ramped, starts, widths)


def _member(saved: Saved, at: int, n_features: int) -> Member:
    second = saved.array(f"member{at}.second", np.float32, (None, None))
    require(second.shape[1], "its distance has no coordinates")
    bias = saved.array(f"member{at}.bias", np.float32, (sum(second.shape),))
    first = saved.array(f"member{at}.first", np.float32, (n_features, len(bias)))
    return Member(*(np.require(array, requirements=["C", "A", "W"]) for array in (first, bias, second)))
