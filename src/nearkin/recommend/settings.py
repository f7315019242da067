"""A recommender's settings, and which values they may take."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from nearkin.checks import check_choice, checked_k
from nearkin.errors import InputError

AUTO = "auto"
SIMILARITIES = ("cosine", "jaccard", "pearson", "msd")  # in the order of the kernels' codes
CENTERS = ("baseline", "mean", None)
MOST_LEARNED_NEIGHBOURS = 400

_LARGEST_AMOUNT = 1e12
_SPELLINGS = {"item": "items", "user": "users", "means": "mean", "baselines": "baseline", "none": None}


@dataclass(frozen=True)
class Settings:
    """Each but `based_on` may be "auto" until tuning has settled it. `Recommender` says what they mean."""

    based_on: str = "items"
    n_neighbors: Any = AUTO
    similarity: Any = AUTO
    center: Any = AUTO
    shrinkage: Any = AUTO
    damping: Any = AUTO
    ridge: Any = AUTO

    def checked(self) -> Settings:
        """The same settings in their usual spelling, or an error that names the one at fault."""
        return replace(
            self,
            based_on=_choice("based_on", self.based_on, ("items", "users")),
            n_neighbors=checked_k(self.n_neighbors),
            similarity=_choice("similarity", self.similarity, (*SIMILARITIES, AUTO)),
            center=_choice("center", self.center, (*CENTERS, AUTO)),
            shrinkage=_amount("shrinkage", self.shrinkage or 0),
            damping=_amount("damping", self.damping or 0),
            ridge=_amount("ridge", self.ridge or 0) or None,
        )


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == AUTO


def _choice(name: str, value: Any, choices: tuple[str | None, ...]) -> Any:
    spelled = _SPELLINGS.get(value.lower(), value.lower()) if isinstance(value, str) else value
    check_choice(name, spelled, choices)
    return spelled


def _amount(name: str, value: Any) -> Any:
    if _is_auto(value):
        return value
    if not isinstance(value, Real) or math.isnan(value) or not 0 <= float(value) <= _LARGEST_AMOUNT:
        raise InputError(f"{name} must be a number from 0 to {_LARGEST_AMOUNT:g}, or 'auto', not {value!r}.")
    return float(value)
