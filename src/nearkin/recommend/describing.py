"""A recommender in words: why each item is recommended, and what the model holds."""

from dataclasses import asdict
from typing import Any

import numpy as np

from nearkin.reading.words import counted
from nearkin.recommend.saving import Fitted

POPULAR = "popular"


def reasons_in_words(reasons: np.ndarray, fitted: Fitted) -> np.ndarray:
    """A phrase for each pair of strongest voters. Only the voters who occur are named, and in bulk."""
    by_items = fitted.model.settings.based_on == "items"
    ids = fitted.ledger.items if by_items else fitted.ledger.users
    occurs = np.zeros(len(ids) + 1, bool)
    occurs[reasons] = True
    voters = np.flatnonzero(occurs[:-1])
    names = [ids.texts[voter] for voter in voters.tolist()]
    if by_items:
        names = [fitted.titles.get(name, name) for name in names]
    opening = [f"you liked {name}" if by_items else f"liked by people like you: {name}" for name in names]
    closing = [f" and {name}" for name in names]
    places = np.empty(len(occurs), np.int32)
    places[voters], places[-1] = np.arange(len(voters)), -1
    first, second = places[reasons].T
    return np.array([*opening, POPULAR], object)[first] + np.array([*closing, ""], object)[second]


def facts(fitted: Fitted) -> dict[str, Any]:
    ledger = fitted.ledger
    return {
        "feedback": "ratings" if ledger.data.rated else "clicks",
        "interactions": len(ledger.data),
        "users": len(ledger.users),
        "items": len(ledger.items),
        "repeats": ledger.repeats,
        "set_aside": ledger.blanks,
        "settings": asdict(fitted.model.settings),
        "tuned": fitted.tuned,
        "notes": list(fitted.notes),
    }


def summary(fitted: Fitted) -> str:
    ledger, settings, rated = fitted.ledger, fitted.model.settings, fitted.ledger.data.rated
    method = [f"{settings.similarity} similarity", f"shrinkage {settings.shrinkage:g}"]
    if rated:
        method += [
            f"centred on {settings.center + 's' if settings.center else 'nothing'}",
            f"damping {settings.damping:g}",
        ]
    if settings.ridge is not None:
        method.append(f"weights learned with ridge {settings.ridge:g}")
    lines = [
        f"{counted(len(ledger.data), 'rating' if rated else 'click')} by {counted(len(ledger.users), 'user')} "
        f"of {counted(len(ledger.items), 'item')}",
        f"The {settings.n_neighbors} nearest {settings.based_on} vote: {', '.join(method)}"
        + (" (tuned on a validation split)" if fitted.tuned else ""),
    ]
    if ledger.repeats:
        kept = "the later rating counts" if rated else "each pair counts once"
        lines.append(f"{counted(ledger.repeats, 'repeat')} of a user and item: {kept}")
    if ledger.blanks:
        lines.append(f"{counted(ledger.blanks, 'row')} set aside for a blank user, item or rating")
    return "\n".join(f"{line}." for line in [*lines, *fitted.notes])
