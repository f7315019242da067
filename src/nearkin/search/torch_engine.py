"""The GPU engine: a half-precision matrix product proposes candidates, and the usual formula measures them.

Rows and queries are rounded to float16 and extended, so that one product gives, for each pair, the score
    (1 - c) (|q|² + |x|²) - 2 q'·x'.
Rounding moves each value by at most u = 2^-11 of itself, so 2 q·x exceeds 2 q'·x' by at most (2u + u²)(|q|² + |x|²).
Tensor cores add in float32 and may truncate, which costs at most 2^-22 of the terms' magnitudes, 2 (|q|² + |x|²), for
each term. With c above the sum of those shares, a score is at most the squared distance, apart from its own rounding to
float16 and from values too small for float16 to hold. A row outside a query's lowest scores is therefore at least as
far away as the highest of them says, and that is the shortlist's promise.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from nearkin.errors import UnavailableError
from nearkin.forks import lock_of
from nearkin.kernels.norms import ROUNDING_PER_LENGTH
from nearkin.search.engine import Engine
from nearkin.search.sampling import sample_rows
from nearkin.search.screening import Batch, Screening
from nearkin.search.stock import Stock
from nearkin.threads import checkpoint, run, slices

_USUAL_LENGTH, _LONGEST = 8.0, 120.0  # the square of twice the longest still fits in float16
_FOLD = 16
_SCORES_PER_TILE = {"cuda": 1 << 29, "cpu": 1 << 24}
_CELLS_PER_TASK = 1 << 20
_CELLS_PER_BLOCK = 1 << 27
_MOST_ROWS_PER_BLOCK = 1 << 18
_HALF_SUM_FLAGS = ("allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation")


def checked_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise UnavailableError(f"PyTorch knows no device {name!r}: {error}") from None
    if device.type == "cpu":
        return device
    usable = torch.cuda.device_count() if torch.cuda.is_available() else 0  # too old a driver still counts them
    if (device.index or 0) not in range(usable):
        raise UnavailableError(
            f"There is no GPU {name!r}: PyTorch can use {usable} CUDA devices. "
            'Check the driver and that PyTorch is a CUDA build, or use device="cpu".'
        )
    return device


def spare_bytes(device: torch.device) -> float:
    """How much more may stay on the device, leaving room for a tile and for one streamed block."""
    if device.type == "cpu":
        return np.inf
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached - 3 * _SCORES_PER_TILE["cuda"] - 4 * _CELLS_PER_BLOCK


class TorchEngine(Screening):
    error, rounding, most_queries, least_queries = 0.0, ROUNDING_PER_LENGTH, 4096, 512

    def __init__(self, stock: Stock, device: str, fallback: Callable[[int], Engine]) -> None:
        super().__init__(stock, fallback)
        self.width, self._device = stock.geometry.columns, checked_device(device)
        if self._device == torch.device("cuda"):  # which each thread would take to mean its own current GPU
            self._device = torch.device("cuda", torch.cuda.current_device())
        self._coded_width = -(-(self.width + 4) // 8) * 8
        sample, _ = stock.embed(sample_rows(len(stock), 512))
        usual = np.sort(np.linalg.norm(sample, axis=1))[len(sample) * 99 // 100]
        self._scale = _USUAL_LENGTH / 2.0 ** int(np.clip(np.frexp(usual)[1], -20, 40))
        self._block_rows = (
            max(1, min(_MOST_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // self._coded_width) // _FOLD**2) * _FOLD**2
        )
        with _reporting_full_memory():
            blocks = [self._code_block(block) for block in slices(len(stock), self._block_rows)]
        self._blocks = [codes for codes, _ in blocks]
        self.strays = stock.rows(np.concatenate([strays for _, strays in blocks])).astype(np.int32)

    def _code_block(self, block: slice) -> tuple[torch.Tensor, np.ndarray]:
        """The block's codes, on the device if there is room, and the positions of its strays."""
        count = block.stop - block.start
        padded = -(-count // _FOLD**2) * _FOLD**2
        stays = spare_bytes(self._device) > 0
        # The threads fill an array, not a tensor: they share neither the caller's CUDA stream nor its inference mode.
        vectors, unusable = np.zeros((padded, self.width), np.float32), np.ones(padded, bool)

        def embed(part: slice) -> None:
            vectors[part], lengths = self.stock.embed(np.arange(block.start + part.start, block.start + part.stop))
            unusable[part] = lengths == np.inf

        run(embed, slices(count, max(1, _CELLS_PER_TASK // self.width)), self.stock.threads, "Indexing")
        codes, too_long = self._code(torch.from_numpy(vectors).to(self._device), is_row=True)
        barred = too_long | torch.from_numpy(unusable).to(self._device)
        codes[:, self.width].masked_fill_(barred, torch.inf)
        return codes if stays else codes.cpu(), block.start + np.flatnonzero(barred[:count].cpu().numpy())

    def _code(self, vectors: torch.Tensor, is_row: bool) -> tuple[torch.Tensor, torch.Tensor]:
        """Each vector in float16, then its shrunken norm in two pieces opposite two ones. Also, which are too long."""
        vectors = vectors * self._scale
        norms = vectors.square().sum(dim=1)
        too_long = ~(norms <= _LONGEST**2)
        vectors.masked_fill_(too_long[:, None], 0)
        shrunk = norms.masked_fill(too_long, 0) * (1 - 1.01 * 2.0**-10 - (self._coded_width + 32) * 1.25 * 2.0**-21)
        codes = vectors.new_zeros((len(vectors), self._coded_width), dtype=torch.float16)
        codes[:, : self.width] = vectors if is_row else -2 * vectors
        own, other = (self.width, self.width + 2) if is_row else (self.width + 2, self.width)
        codes[:, own] = shrunk
        codes[:, own + 1] = shrunk - codes[:, own]
        codes[:, other : other + 2] = 1
        return codes, too_long

    def fill(self, batch: Batch) -> None:
        lists, states = batch.lists, batch.lists.states
        count = min(lists.rank + lists.rank // 4 + 8 if batch.bold else lists.capacity, lists.capacity)
        vectors = torch.from_numpy(batch.vectors.astype(np.float32))
        # One tile at a time, while the other threads embed and measure.
        with lock_of(TorchEngine), _summing_in_float32(self._device), _reporting_full_memory():
            queries, too_long = self._code(vectors.to(self._device), is_row=False)
            found = (*self._lowest_scores(queries, count, batch.allowed), too_long)
            scores, positions, unserved = (each.cpu().numpy() for each in found)
        # A tiny value is off by up to t = 2^-25. Times a value v, that is at most 2^-20 v² + 2^18 t², and c has room
        # for the first part.
        underflow = self.width * 2.0**-29 + 2.0**-22
        least = np.sqrt(np.maximum(scores.astype(float) * (1 - 2.0**-10) - underflow, 0)) / self._scale
        least = least * (1 - 2.0**-20) - states["margin"][:, None].clip(max=1e300)  # a stray's is infinite
        within = (least <= states["reach"][:, None]) & (scores < np.inf)
        all_listed = (scores[:, -1] == np.inf) | (scores.shape[1] < count)
        promise = np.where(all_listed, np.inf, np.nextafter(least[:, -1], -np.inf))
        hopeless = unserved if batch.bold else unserved | (promise < states["reach"])
        states["reach"] = np.where(hopeless, -1, np.minimum(states["reach"], promise))
        states["start"], states["size"] = np.arange(len(states)) * scores.shape[1], np.count_nonzero(within, axis=1)
        lists.rows[: positions.size] = self.stock.rows(positions.ravel().clip(max=len(self.stock) - 1))

    def _lowest_scores(
        self, queries: torch.Tensor, count: int, allowed: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Each query's `count` lowest scores, ascending, and the positions of their rows."""
        best = queries.new_empty((len(queries), 0)), queries.new_empty((len(queries), 0), dtype=torch.int64)
        for block, kept in zip(slices(len(self.stock), self._block_rows), self._blocks, strict=True):
            checkpoint()
            codes = kept.to(self._device, copy=len(allowed) > 0)
            if len(allowed):
                barred = torch.from_numpy(~allowed[self.stock.rows(np.arange(block.start, block.stop))])
                codes[: len(barred), self.width].masked_fill_(barred.to(self._device), torch.inf)
            tiles = queries.split(max(1, _SCORES_PER_TILE[self._device.type] // len(codes)))
            scores, places = map(torch.cat, zip(*(_lowest(tile @ codes.T, count) for tile in tiles), strict=True))
            scores, places = torch.cat([best[0], scores], dim=1), torch.cat([best[1], places + block.start], dim=1)
            scores, chosen = scores.topk(min(count, scores.shape[1]), largest=False)
            best = scores, places.gather(1, chosen)
        return best


def _lowest(scores: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The `count` lowest of each line, and their places.

    A minimum is far cheaper than a selection. The lowest scores lie in the groups with the lowest minima, so only
    those groups are looked into.
    """
    groups = scores.shape[1] // _FOLD
    if scores.shape[1] % _FOLD or groups < 4 * count:
        return scores.topk(min(count, scores.shape[1]), largest=False, sorted=False)
    _, chosen = _lowest(scores.view(len(scores), _FOLD, groups).amin(dim=1), count)
    places = (chosen[:, :, None] + groups * torch.arange(_FOLD, device=scores.device)).flatten(1)
    lowest, chosen = scores.gather(1, places).topk(count, largest=False, sorted=False)
    return lowest, places.gather(1, chosen)


@contextmanager
def _summing_in_float32(device: torch.device) -> Iterator[None]:
    """The bound needs float32 sums, whatever the caller's program has asked of PyTorch."""
    flags = torch.backends.cuda.matmul
    # A flag that is off is left alone, because setting it also resets the caller's choice about split-K.
    lax = [name for name in _HALF_SUM_FLAGS if getattr(flags, name)]
    try:
        for name in lax:
            setattr(flags, name, False)
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        for name in lax:
            setattr(flags, name, True)


@contextmanager
def _reporting_full_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise UnavailableError(
            'The GPU has run out of memory. A search needs about 2 GB free: release some, or use device="cpu".'
        ) from None
