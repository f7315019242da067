"""The instruction sets that the scan is tuned for, and the few operations in which they differ."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from llvmlite import ir
from numba.core.registry import cpu_target

from nearkin.errors import UnavailableError
from nearkin.kernels.emitting import I8, I16, I32, I64, Value

_BITS_IN_NIBBLE = [number.bit_count() for number in range(16)]


@dataclass(frozen=True, eq=False)
class InstructionSet:
    """A tile is `queries` by `vectors` running totals, which must all fit in registers.

    `dot` adds the products of row bytes and signed query bytes to totals of the type `dot_lanes`. Codes run from
    -levels to levels, and rows are stored plus `offset`, because x86 takes one side unsigned.
    """

    name: str
    features: frozenset[str]
    lanes: int  # of 32 bits
    queries: int
    vectors: int
    dot: Callable[[Value, Value, Value], Value]
    dot_lanes: ir.IntType
    levels: int
    offset: int
    sum_gaps: str | None = None  # the instruction that sums absolute differences over eight bytes
    look_up: str | None = None  # the byte shuffle, where bits are best counted by table


def _vnni(total: Value, rows: Value, query: Value) -> Value:
    return total.call(f"llvm.x86.avx512.vpdpbusd.{32 * total.lanes}", rows, query)


def _pairs_avx2(total: Value, rows: Value, query: Value) -> Value:
    return total + rows.view(I8).call("llvm.x86.avx2.pmadd.ub.sw", query.view(I8), returns=total.raw.type)


def _sdot(total: Value, rows: Value, query: Value) -> Value:
    return total.call("llvm.aarch64.neon.sdot.v4i32.v16i8", rows.view(I8), query.view(I8))


def _pairs_portable(total: Value, rows: Value, query: Value) -> Value:
    rows, query = rows.view(I16), query.view(I16)
    return (
        total
        + (rows << 8).shift_signed(8) * (query << 8).shift_signed(8)
        + rows.shift_signed(8) * query.shift_signed(8)
    )


_AVX2 = {"sum_gaps": "llvm.x86.avx2.psad.bw", "look_up": "llvm.x86.avx2.pshuf.b"}
_AVX512 = {"sum_gaps": "llvm.x86.avx512.psad.bw.512", "look_up": "llvm.x86.avx512.pshuf.b.512"}

# Best first. AVX2's multiply saturates at 16 bits, so it takes 7-bit codes.
INSTRUCTION_SETS = {
    each.name: each
    for each in (
        InstructionSet("avx512vnni", frozenset({"avx512bw", "avx512vnni"}), 16, 6, 4, _vnni, I32, 127, 128, **_AVX512),
        InstructionSet("avxvnni", frozenset({"avx2", "fma", "avxvnni"}), 8, 6, 2, _vnni, I32, 127, 128, **_AVX2),
        InstructionSet("avx2", frozenset({"avx2", "fma"}), 8, 6, 2, _pairs_avx2, I16, 63, 64, **_AVX2),
        InstructionSet("arm", frozenset({"dotprod"}), 4, 6, 4, _sdot, I32, 127, 0),
        InstructionSet("portable", frozenset(), 4, 4, 2, _pairs_portable, I16, 127, 0),
    )
}


def dot_shorts(rows: Value, query: Value) -> Value:
    """The products of 16-bit halves, summed over each 32-bit lane. On x86, LLVM makes this one instruction."""
    products = rows.view(I16).to(I32) * query.view(I16).to(I32)
    return products.take(range(0, products.lanes, 2)) + products.take(range(1, products.lanes, 2))


def sum_gaps(instructions: InstructionSet, rows: Value, query: Value) -> Value:
    """Absolute differences of bytes, summed over each 64-bit lane on x86 and over each 16-bit lane elsewhere."""
    rows, query = rows.view(I8), query.view(I8)
    if instructions.sum_gaps:
        return rows.call(instructions.sum_gaps, query, returns=rows.view(I64).raw.type)
    gaps = byte_gaps(rows, query).view(I16)
    return (gaps & 255) + (gaps >> 8)


def byte_gaps(rows: Value, query: Value) -> Value:
    return rows.apply("umax", query) - rows.apply("umin", query)


def counts_bits_by_table(instructions: InstructionSet) -> bool:
    """x86 can count the bits in a vector's bytes only from AVX-512 BITALG on."""
    return instructions.look_up is not None and not (instructions.lanes == 16 and "avx512bitalg" in _features())


def count_bits(instructions: InstructionSet, values: Value) -> Value:
    """How many bits are set in each byte. Where that is done by table, only the low four may be."""
    values = values.view(I8)
    if instructions.look_up and counts_bits_by_table(instructions):
        table = values.constant(_BITS_IN_NIBBLE * (values.lanes // 16), I8, values.lanes)
        return table.call(instructions.look_up, values)
    return values.apply("ctpop")


@cache
def _features() -> frozenset[str]:
    _, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    implied = ["dotprod"] if cpu.startswith("apple-m") else []  # LLVM lists no features on macOS
    return frozenset([*implied, *(feature[1:] for feature in features.split(",") if feature.startswith("+"))])


def has_wide_vectors() -> bool:
    """Of eight float64 lanes. It follows the CPU, as the cache of kernels does, and not the chosen set."""
    return "avx512f" in _features()


def runnable() -> tuple[str, ...]:
    """The instruction sets that Numba's target has, best first."""
    return tuple(name for name, each in INSTRUCTION_SETS.items() if each.features <= _features())


@cache
def chosen() -> InstructionSet:
    name = os.environ.get("NEARKIN_INSTRUCTIONS") or runnable()[0]
    if name not in runnable():
        raise UnavailableError(f"NEARKIN_INSTRUCTIONS is {name!r}, but this CPU runs only {', '.join(runnable())}.")
    return INSTRUCTION_SETS[name]
