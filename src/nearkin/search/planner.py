"""Which engine serves which rows. All give the same answers, so for rows in memory the choice is by speed alone."""

from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from nearkin.errors import InputError, UnavailableError
from nearkin.kernels.distances import FEW_TO_WHITEN
from nearkin.search.catalogue import make_metric
from nearkin.search.choosing import CALL_COST, Chooser
from nearkin.search.direct import Direct
from nearkin.search.engine import Answers, Engine
from nearkin.search.foreign import ForeignEngine
from nearkin.search.geometry import Geometry
from nearkin.search.inputs import is_sparse, stored_dtype
from nearkin.search.mahalanobis import Mahalanobis
from nearkin.search.metrics import Foreign, Metric, Precomputed
from nearkin.search.pacing import pace_for
from nearkin.search.settings import Settings
from nearkin.search.stock import Stock
from nearkin.search.streaming import Streamed
from nearkin.search.whitened import Whitened

_CELLS_PER_DISK_BLOCK = 1 << 24
_EUCLIDEAN_AT_HEART = ("euclidean", "sqeuclidean", "cosine", "correlation", "mahalanobis", "haversine")
_MOST_ROWS = 2**31 - 64  # the engines number their rows in 32 bits


def engine_for(data: Any, metric: Metric, settings: Settings, on_disk: bool = False) -> Engine:
    if settings.on_torch:
        _check_torch_serves(data, metric, settings.device)
    if not isinstance(data, np.ndarray):
        from nearkin.search.sparse import SparseEngine

        return SparseEngine(data, metric, settings.threads)
    if on_disk and not isinstance(metric, Precomputed):  # whose stored rows a search never reads
        dtype = stored_dtype(data, metric.formula == "hamming")
        rows = _CELLS_PER_DISK_BLOCK // (data.shape[1] + 16)
        exact = replace(settings, recall=None)
        return Streamed(
            len(data), rows, lambda block, _: engine_for(np.array(data[block], dtype, order="C"), metric, exact)
        )
    if isinstance(metric, Foreign):
        return ForeignEngine(data, metric, settings.threads)
    if len(data) > _MOST_ROWS:
        return Streamed(len(data), _MOST_ROWS, lambda block, _: Planner(data[block], metric, settings))
    planner = Planner(data, metric, settings)
    if type(metric) is Mahalanobis and metric.columns > FEW_TO_WHITEN and settings == Settings(settings.threads):
        return Whitened(
            data,
            metric,
            settings.threads,
            lambda rows: Planner(rows, make_metric("euclidean", rows, None, None, None), settings),
            planner,
        )
    return planner


def _check_torch_serves(data: Any, metric: Metric, device: str) -> None:
    if is_sparse(data) or metric.formula not in _EUCLIDEAN_AT_HEART:
        what = "sparse data" if is_sparse(data) else "this metric"
        raise InputError(
            f"The GPU engine does not support {what}. It takes dense data under the metrics "
            f'{", ".join(_EUCLIDEAN_AT_HEART)} and seuclidean. Use one of those, or device="cpu".'
        )
    if find_spec("torch") is None:
        raise UnavailableError("The GPU engine needs PyTorch. Install nearkin with its gpu extra: nearkin[gpu].")
    from nearkin.search.torch_engine import checked_device

    checked_device(device)


class Planner:
    """Small searches go straight to the direct engine. Larger ones may pay for building another."""

    def __init__(
        self,
        data: np.ndarray,
        metric: Metric,
        settings: Settings,
        members: np.ndarray | None = None,
        geometry: Geometry | None = None,  # in place of the metric's own
    ) -> None:
        self._data, self._metric, self._settings = data, metric, settings
        self._members, self._geometry = members, geometry
        self._direct: Direct | None = None
        self._chooser: Chooser | None = None

    def nearest(self, queries: np.ndarray, k: int, radii: np.ndarray, allowed: np.ndarray | None) -> Answers:
        direct, settings = self._direct, self._settings
        if direct is None:
            geometry = None if settings.engine == "plain" else self._geometry or self._metric.geometry_for(self._data)
            direct = self._direct = Direct(Stock(self._data, self._metric, geometry, settings.threads, self._members))
        pace = pace_for(direct.work, direct.rows, len(queries), queries.dtype, k, 1)
        if pace.cost < CALL_COST and settings.engine == "auto" and not settings.on_torch:
            return direct.nearest(queries, k, radii, allowed, pace)
        chooser = self._chooser = self._chooser or Chooser(direct, settings, partial(Planner, self._data, self._metric))
        return chooser.engine_for(queries, k, radii, pace.cost).nearest(queries, k, radii, allowed)
