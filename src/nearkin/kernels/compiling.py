"""The one place that sets Numba's options."""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import ffi
from numba import types
from numba.core import caching, cgutils, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from nearkin.forks import delay_forks_while_held

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_RELAXED = {"reassoc", "contract", "nsz"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(r"^from nearkin\.kernels\.(\w+) import", re.MULTILINE)

delay_forks_while_held(ffi.lib._lock)
delay_forks_while_held(global_compiler_lock)


class _LabelledFiles(caching.IndexDataCacheFile):
    """One file for each signature and CPU, which says what it holds.

    Numba's own index is not used, because processes that save at once can leave it pointing at the wrong code.
    """

    def save(self, key: Any, data: Any) -> None:
        self._save_data(self._name(key), (self._label(key), data))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a missing or damaged file costs a compilation, nothing more
            label, data = self._load_data(self._name(key))
            if label == self._label(key):
                return data
        return None

    def _name(self, key: Any) -> str:
        return self._data_name(zlib.crc32(repr(key[:-1]).encode()))  # without the digest, so new code replaces old

    def _label(self, key: Any) -> Any:
        return numba.__version__, self._source_stamp, key


class _Cache(caching.FunctionCache):
    """Numba's disk cache, keyed also on the files that a kernel draws on, which Numba does not watch."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _LabelledFiles(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return sig, codegen.magic_tuple(), numba.config.BOUNDSCHECK, _source_digest(self._py_func.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that it needs for compiling, which takes a quarter of a short command."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs a later compilation, nothing more
            super().save_overload(sig, data)


@cache
def _source_digest(module: str) -> str:
    """A digest of a module and of every kernel module that it imports, however indirectly."""
    folder, digest = Path(__file__).parent, hashlib.sha256()
    names = [module.rpartition(".")[2]]
    for name in names:
        with suppress(OSError):
            source = (folder / f"{name}.py").read_bytes()
            digest.update(source)
            names += [found for found in _IMPORT.findall(source.decode()) if found not in names]
    return digest.hexdigest()


def _name(function: Callable[..., Any], variant: str | None) -> None:
    """Cached code from two processes can bear the same symbol, and one copy would then be run for the other."""
    if variant:
        function.__qualname__ = f"{function.__name__}_{variant}"
    elif function.__closure__:
        raise TypeError(f"{function.__qualname__} closes over its parts, so it needs a variant that names them.")


def kernel(
    function: Callable[..., Any] | None = None,
    *,
    relaxed: bool = False,
    variant: str | None = None,
    inner: bool = False,
) -> Any:
    """Compile on first use, release the GIL and cache on disk. `relaxed` lets sums be reordered.

    A kernel that closes over its parts must name them in `variant`. Like a helper, a variant cannot
    allocate. An `inner` one is called only from kernels, which may be by address.
    """

    def compile_lazily(function: Callable[..., Any]) -> Any:
        _name(function, variant)
        options = {"fastmath": _RELAXED if relaxed else False, "_nrt": variant is None, "no_cpython_wrapper": inner}
        compiled = numba.njit(**options, **_OPTIONS)(function)
        with suppress(RuntimeError):  # no folder is writable
            compiled._cache = _Cache(function)
        return compiled

    return compile_lazily(function) if function else compile_lazily


def helper(
    function: Callable[..., Any] | None = None,
    *,
    relaxed: bool = False,
    inline: bool = False,
    variant: str | None = None,
) -> Any:
    """A function that only kernels call. It cannot allocate, and so pays for no reference counting."""

    def compile_lazily(function: Callable[..., Any]) -> Any:
        if not inline:
            _name(function, variant)
        options = {"fastmath": _RELAXED if relaxed else False, "forceinline": inline, "no_cpython_wrapper": True}
        return numba.njit(_nrt=False, **options, **_OPTIONS)(function)

    return compile_lazily(function) if function else compile_lazily


def address_of(compiled: Any, *kinds: Any) -> int:
    """Of a kernel that returns a whole number, for `call_at` with arguments of just these types."""
    compiled.compile(kinds)
    result = compiled.overloads[kinds]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@intrinsic
def call_at(_: Any, *kinds: Any) -> Any:
    """Call the kernel at the address that comes first, with the other arguments."""
    kinds = tuple(map(types.unliteral, kinds))

    def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
        (address, *given), convention = cgutils.unpack_tuple(builder, packed[0]), context.call_conv
        callee = builder.inttoptr(address, convention.get_function_type(types.int64, kinds[1:]).as_pointer())
        status, result = convention.call_function(builder, callee, types.int64, kinds[1:], given)
        with builder.if_then(status.is_error, likely=False):  # only a check of bounds can fail
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.StarArgTuple.from_types(kinds)), generate


@intrinsic
def viewed(_: Any, flat: Any, kind: Any) -> Any:
    """As `flat.view(kind)`, which takes a tenth of a second to compile."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        old, new = context.make_array(flat)(context, builder, given[0]), context.make_array(result)(context, builder)
        new.data, new.itemsize = builder.bitcast(old.data, new.data.type), old.itemsize.type(kind.dtype.bitwidth // 8)
        new.nitems = builder.udiv(builder.mul(old.nitems, old.itemsize), new.itemsize)
        new.shape, new.strides = (cgutils.pack_array(builder, [each]) for each in (new.nitems, new.itemsize))
        return new._getvalue()

    result = flat.copy(dtype=kind.dtype)
    return result(flat, kind), generate


@intrinsic
def shaped_like(_: Any, space: Any, model: Any) -> Any:
    """The start of a flat array in the shape of a matrix whose cells are as wide. `reshape` is slow to compile."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        flat, matrix = (
            context.make_array(kind)(context, builder, raw) for kind, raw in zip(signature.args, given, strict=True)
        )
        shaped = context.make_array(signature.return_type)(context, builder)
        shaped.data, shaped.shape, shaped.strides = flat.data, matrix.shape, matrix.strides
        shaped.nitems, shaped.itemsize = matrix.nitems, matrix.itemsize
        return shaped._getvalue()

    return space.copy(ndim=2)(space, model), generate


@contextmanager
def on_compile(notify: Callable[[], object]) -> Iterator[None]:
    """Call `notify` whenever a kernel is about to be compiled, as opposed to loaded from the cache."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            notify()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
