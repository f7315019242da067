"""The tiles of every instruction set, including those that this CPU cannot run."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from llvmlite import binding, ir
from search.reference import assert_same_bits
from search.samples import KINDS, problem

from nearkin import Index
from nearkin.errors import UnavailableError
from nearkin.kernels import instructions
from nearkin.kernels.codings import coding_for
from nearkin.kernels.emitting import F32, I8, I32, I64, Memory, Value
from nearkin.kernels.instructions import INSTRUCTION_SETS
from nearkin.search.scan import Scan

NORMS = ("squares", "gaps", "widest", "codes", "bits", "sets")


def assembly(tile, triple, features):
    """The tile as a function of its own, compiled for a CPU with only these features."""
    elements = {"codes": I8, "row_terms": F32, "query_codes": I8, "biases": I32}
    elements |= {"query_terms": F32, "scores": F32, "masks": I64}
    module = ir.Module()
    module.triple = triple
    signature = ir.FunctionType(I64, [I64, I64, I64, *(element.as_pointer() for element in elements.values())])
    function = ir.Function(module, signature, "tile")
    builder = ir.IRBuilder(function.append_basic_block())
    block, slot, size, *pointers = (Value(builder, argument) for argument in function.args)
    arrays = {
        name: Memory(pointer, elements[name], size, size) for name, pointer in zip(elements, pointers, strict=True)
    }
    builder.ret(tile.emit(block=block, slot=slot, **arrays).raw)

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    enabled = ",".join(f"+{feature}" for feature in features)
    return binding.Target.from_triple(triple).create_target_machine(features=enabled).emit_assembly(parsed)


def assembly_of(name, norm):
    chosen = INSTRUCTION_SETS[name]
    triple = "aarch64-unknown-linux-gnu" if name == "arm" else "x86_64-unknown-linux-gnu"
    return assembly(coding_for(norm, chosen), triple, chosen.features)


@pytest.mark.parametrize(
    ("name", "norm", "instruction"),
    [
        ("avx512vnni", "squares", r"vpdpbusd\s.*%zmm"),
        ("avxvnni", "squares", r"\{vex\}\s+vpdpbusd\s.*%ymm"),
        ("avx2", "squares", r"vpmaddubsw\s.*%ymm"),
        ("arm", "squares", r"sdot\s"),
        ("portable", "squares", r"pmullw\s"),
        ("avx512vnni", "gaps", r"vpsadbw\s.*%zmm"),
        ("avxvnni", "gaps", r"vpsadbw\s.*%ymm"),
        ("avx2", "gaps", r"vpsadbw\s.*%ymm"),
        ("arm", "gaps", r"uabd\s"),
        ("avx512vnni", "bits", r"vpshufb\s.*%zmm"),
        ("avx2", "bits", r"vpshufb\s.*%ymm"),
        ("arm", "bits", r"cnt\s"),
    ],
)
def test_each_running_total_gets_the_intended_instruction(name, norm, instruction):
    chosen = INSTRUCTION_SETS[name]
    assert len(re.findall(instruction, assembly_of(name, norm))) >= chosen.queries * chosen.vectors


@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_every_tile_compiles_for_its_target_and_calls_no_library(name):
    for norm in NORMS:
        assert not re.search(r"^\s+(callq?|bl)\s", assembly_of(name, norm), re.MULTILINE), norm


def emulated(name):
    """The same tile shape, codes and offsets, with each special instruction in generic vector code."""

    def byte(words, place, signed):
        moved = words << 24 - 8 * place
        return moved.shift_signed(24) if signed else moved >> 24

    def dot(total, rows, query):  # vpdpbusd takes the rows unsigned, and sdot signed
        for place in range(4):
            total = total + byte(rows, place, signed=name == "arm") * byte(query, place, signed=True)
        return total

    return replace(INSTRUCTION_SETS[name], name=f"emulated_{name}", dot=dot, sum_gaps=None, look_up=None)


EMULATED = {name: emulated(name) for name in ("avx512vnni", "avxvnni", "arm")}


@pytest.mark.parametrize(
    ("name", "metric"), [*((name, "euclidean") for name in EMULATED), ("avx512vnni", "hamming"), ("arm", "manhattan")]
)
def test_other_cpus_tiles_give_the_same_bits(monkeypatch, name, metric):
    monkeypatch.setattr(instructions, "chosen", lambda: EMULATED[name])
    for seed, kind in enumerate(KINDS):
        print(kind)  # shown on failure
        data, queries, options = problem(metric, kind, 900, (70, 5, 300)[seed % 3], 13, seed=seed)
        expected = Index(data, engine="plain", **options).search(queries, 5)
        for engine in ("direct", "scan", "clusters"):
            assert_same_bits(Index(data, engine=engine, **options).search(queries, 5), expected)


@pytest.mark.parametrize("name", [*EMULATED, *(f"native {name}" for name in instructions.runnable())])
@pytest.mark.parametrize("columns", [33, 99_999])
def test_the_byte_screen_answers_alone_even_where_its_sums_are_largest(monkeypatch, name, columns):
    """A wrong bias or an overflow could hide behind the finer screen, so here there is none."""
    chosen = EMULATED.get(name) or INSTRUCTION_SETS[name.removeprefix("native ")]
    monkeypatch.setattr(instructions, "chosen", lambda: chosen)
    build = Scan.__init__
    monkeypatch.setattr(Scan, "__init__", lambda self, stock, coding, _: build(self, stock, coding, None))
    random, rows = np.random.default_rng(0), 20 if columns > 1000 else 2000
    half = np.where(random.random((rows, columns), np.float32) < np.linspace(0, 0.5, rows)[:, None], -1, 1)
    data = np.vstack([half, -half, np.zeros((rows, columns))], dtype=np.float32)
    queries = data[[0, 5, rows, rows + 9]]
    assert_same_bits(Index(data, engine="scan").search(queries, 3), Index(data, engine="plain").search(queries, 3))


def test_an_instruction_set_that_this_cpu_lacks_is_refused_every_time(monkeypatch):
    monkeypatch.setattr(instructions, "chosen", cache(instructions.chosen.__wrapped__))
    monkeypatch.setenv("NEARKIN_INSTRUCTIONS", next(iter(INSTRUCTION_SETS.keys() - set(instructions.runnable()))))
    for _ in range(2):
        with pytest.raises(UnavailableError, match=r"runs only .*portable"):
            Index(np.eye(9), engine="scan").search(np.eye(9), 1)
