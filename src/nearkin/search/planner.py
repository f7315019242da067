"""Chooses the engine."""

from dataclasses import dataclass
from typing import Any

from nearkin.search.engine import Engine
from nearkin.search.foreign import ForeignEngine
from nearkin.search.inputs import is_sparse
from nearkin.search.metrics import Foreign, Metric
from nearkin.search.plain import Plain


@dataclass(frozen=True)
class Settings:
    threads: int | None = None
    recall: float | None = None
    engine: str = "auto"
    device: str = "cpu"


def engine_for(data: Any, metric: Metric, settings: Settings, on_disk: bool = False) -> Engine:
    if is_sparse(data):
        from nearkin.search.sparse import SparseEngine

        return SparseEngine(data, metric, settings.threads)
    if isinstance(metric, Foreign):
        return ForeignEngine(data, metric, settings.threads)
    return Plain(data, metric, settings.threads)
