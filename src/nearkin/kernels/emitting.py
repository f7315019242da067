"""Vector code, written in Python and emitted as LLVM instructions.

Numba vectorises a loop only when it may reorder it, and never picks a dot-product instruction. A function marked
`@emitted` runs once, at compile time, on `Value` and `Memory` stand-ins, and what it does to them becomes the code.
Nothing is fused or reordered unless it asks, so floating-point results are the same on every CPU.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


def _width(element: Any) -> int:
    return {F32: 32, F64: 64}.get(element) or element.width


def _shaped(element: Any, lanes: int | None) -> Any:
    return ir.VectorType(element, lanes) if lanes else element


def _arithmetic(on_floats: str, on_integers: str) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        return self.wrap(
            getattr(self.builder, on_floats if self.is_float else on_integers)(self.raw, self.like(other).raw)
        )

    return apply


def _comparison(symbol: str) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        unsigned = self.element == I8
        compare = "fcmp_ordered" if self.is_float else "icmp_unsigned" if unsigned else "icmp_signed"
        return self.wrap(getattr(self.builder, compare)(symbol, self.raw, self.like(other).raw))

    return apply


class Value:
    """A scalar or a vector. Bytes are unsigned, wider integers are signed, and a comparison with NaN is false."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw
        self.lanes: Any = raw.type.count if isinstance(raw.type, ir.VectorType) else None
        self.element = raw.type.element if self.lanes else raw.type
        self.is_float = self.element in (F32, F64)

    __add__, __sub__ = _arithmetic("fadd", "add"), _arithmetic("fsub", "sub")
    __mul__, __truediv__ = _arithmetic("fmul", "mul"), _arithmetic("fdiv", "sdiv")
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __lshift__, __rshift__, shift_signed = _arithmetic("", "shl"), _arithmetic("", "lshr"), _arithmetic("", "ashr")
    __lt__, __le__, __gt__, __ge__ = (_comparison(symbol) for symbol in ("<", "<=", ">", ">="))
    equals, differs = _comparison("=="), _comparison("!=")

    def wrap(self, raw: Any) -> Value:
        return Value(self.builder, raw)

    def constant(self, number: float | list[Any], element: Any, lanes: int | None = None) -> Value:
        return self.wrap(ir.Constant(_shaped(element, lanes), number))

    def like(self, other: Any) -> Value:
        """A number or a scalar, in this value's type and in each of its lanes."""
        if not isinstance(other, Value):
            return self.constant(float(other) if self.is_float else other, self.element, self.lanes)
        return other if other.lanes else other.to(self.element).spread(self.lanes)

    def spread(self, lanes: int | None) -> Value:
        if not lanes:
            return self
        single = self.builder.insert_element(
            ir.Constant(ir.VectorType(self.element, 1), ir.Undefined), self.raw, I32(0)
        )
        return self.wrap(single).take([0] * lanes)

    def take(self, lanes: Sequence[int]) -> Value:
        return self.mix(self, lanes)

    def mix(self, other: Value, lanes: Sequence[int]) -> Value:
        """As `take`, from this vector's lanes followed by the other's."""
        return self.wrap(self.builder.shuffle_vector(self.raw, other.raw, ir.VectorType(I32, len(lanes))(list(lanes))))

    def lane(self, lane: int) -> Value:
        return self.wrap(self.builder.extract_element(self.raw, I32(lane)))

    def to(self, element: Any) -> Value:
        """Convert each lane's number."""
        if element == self.element:
            return self
        wider, unsigned = _width(element) > _width(self.element), self.element in (I1, I8)
        if self.is_float:
            how = "fptosi" if element not in (F32, F64) else "fpext" if wider else "fptrunc"
        elif element in (F32, F64):
            how = "uitofp" if unsigned else "sitofp"
        else:
            how = "trunc" if not wider else "zext" if unsigned else "sext"
        return self.wrap(getattr(self.builder, how)(self.raw, _shaped(element, self.lanes)))

    def view(self, element: Any) -> Value:
        """The same bits, as lanes of another type."""
        lanes = self.lanes and self.lanes * _width(self.element) // _width(element)
        return self.wrap(self.builder.bitcast(self.raw, _shaped(element, lanes)))

    def bits(self) -> Value:
        """A comparison's lanes as the low bits of one integer."""
        return self.wrap(self.builder.zext(self.builder.bitcast(self.raw, ir.IntType(self.lanes)), I64))

    def any(self) -> Value:
        return self.bits().differs(0)

    def choose(self, if_true: Value, if_false: Any) -> Value:
        return self.wrap(self.builder.select(self.raw, if_true.raw, if_true.like(if_false).raw))

    def min(self, other: Any) -> Value:
        return (self < other).choose(self, other)

    def max(self, other: Any) -> Value:
        """The larger of the two; `other` where this is NaN."""
        return (self > other).choose(self, other)

    def call(self, name: str, *others: Value, returns: Any = None) -> Value:
        """Call an LLVM intrinsic, by its full name, on this value and others."""
        arguments = [self.raw, *(other.raw for other in others)]
        signature = ir.FunctionType(returns or self.raw.type, [argument.type for argument in arguments])
        return self.wrap(
            self.builder.call(cgutils.get_or_insert_function(self.builder.module, signature, name), arguments)
        )

    def apply(self, operation: str, *others: Any) -> Value:
        """Apply one of LLVM's generic lane-wise operations, such as sqrt, pow or fmuladd."""
        suffix = (f"v{self.lanes}" if self.lanes else "") + ("f" if self.is_float else "i") + str(_width(self.element))
        return self.call(f"llvm.{operation}.{suffix}", *map(self.like, others))

    def trailing_zeros(self) -> Value:
        return self.call("llvm.cttz.i64", self.constant(0, I1))

    def bit_length(self) -> Value:
        return self.like(32) - self.call("llvm.ctlz.i32", self.constant(0, I1))

    def __abs__(self) -> Value:
        return self.apply("fabs")

    def fold(self, combine: Callable[[Value, Value], Value] = __add__, down_to: int = 1) -> Value:
        """Combine the upper half of the lanes with the lower, again and again."""
        value = self
        while value.lanes > down_to:
            half = value.lanes // 2
            value = combine(value.take(range(half)), value.take(range(half, 2 * half)))
        return value if down_to > 1 else value.lane(0)


class Memory:
    """A contiguous array, addressed by flat position. `size` is the length of its last axis, `count` of all of it."""

    def __init__(self, pointer: Value, element: Any, size: Value, count: Value) -> None:
        self.pointer, self.element, self.size, self.count = pointer, element, size, count
        self.per_cache_line = 512 // _width(element)

    def line(self, line: Value | int) -> Memory:
        """The array from the start of this line on."""
        at = self.size.like(line) * self.size
        return Memory(self.pointer.wrap(self._address(at, self.element)), self.element, self.size, self.count - at)

    def _address(self, at: Value | int, kind: Any) -> Any:
        builder = self.pointer.builder
        return builder.bitcast(builder.gep(self.pointer.raw, [self.size.like(at).raw]), kind.as_pointer())

    def load(self, at: Value | int, lanes: int | None = None, element: Any = None) -> Value:
        address = self._address(at, _shaped(element or self.element, lanes))
        return self.pointer.wrap(self.pointer.builder.load(address, align=1))

    def load_near_end(self, at: Value, lanes: int) -> Value:
        """As `load`, but lanes that lie past the end of the array are not read, and hold anything."""
        builder, kind = self.pointer.builder, _shaped(self.element, lanes)
        spare, address, inside = cgutils.alloca_once(builder, kind), self._address(at, kind), builder.block
        with builder.if_then((at + lanes > self.count).raw, likely=False):
            cgutils.raw_memcpy(builder, spare, address, (self.count - at).raw, _width(self.element) // 8)
        source = builder.phi(address.type)
        source.add_incoming(address, inside)
        source.add_incoming(spare, inside.terminator.operands[1])
        return self.pointer.wrap(builder.load(source, align=1))

    def load_bytes(self, at: Value, lanes: int) -> Value:
        """As `load`, but lanes that lie past the end of this line of bytes are zeros."""
        inside = at.constant(list(range(lanes)), I8, lanes) < (self.size - at).min(lanes)
        return inside.choose(self.load_near_end(at, lanes), 0)

    def store(self, at: Value | int, value: Value) -> None:
        self.pointer.builder.store(value.raw, self._address(at, value.raw.type), align=1)

    def prefetch_start(self) -> None:
        """Start loading the first two cache lines of a line; the hardware follows on from there."""
        self.prefetch(0)
        self.prefetch(self.size.min(self.per_cache_line))

    def prefetch(self, at: Value | int, for_writing: bool = False) -> None:
        options = (self.size.constant(option, I32) for option in (int(for_writing), 3, 1))  # into every cache, as data
        self.pointer.wrap(self._address(at, I8)).call("llvm.prefetch.p0", *options, returns=ir.VoidType())


def joined(scalars: Sequence[Value]) -> Value:
    """A vector of these lanes."""
    builder, vector = scalars[0].builder, ir.Constant(ir.VectorType(scalars[0].element, len(scalars)), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar.raw, I32(lane))
    return Value(builder, vector)


def repeat(state: Sequence[Value], going: Callable[..., Value], body: Callable[..., Sequence[Value]]) -> list[Value]:
    """While going(*state): state = body(*state). Returns the last state."""
    builder = state[0].builder
    before = builder.block
    head, inside, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(head)
    builder.position_at_end(head)
    current = [value.wrap(builder.phi(value.raw.type)) for value in state]
    builder.cbranch(going(*current).raw, inside, after)
    builder.position_at_end(inside)
    for phi, first, later in zip(current, state, body(*current), strict=True):
        phi.raw.add_incoming(first.raw, before)
        phi.raw.add_incoming(later.raw, builder.block)
    builder.branch(head)
    builder.position_at_end(after)
    return current


def loop(
    start: Value | int, stop: Value, step: Value | int, state: Sequence[Value], body: Callable[..., Sequence[Value]]
) -> list[Value]:
    """For `at` in range(start, stop, step): state = body(at, *state). Returns the last state."""
    return repeat(
        [stop.like(start), *state], lambda at, *_: at < stop, lambda at, *rest: [at + step, *body(at, *rest)]
    )[1:]


def where_needed(condition: Value, otherwise: Sequence[Value], body: Callable[[], Sequence[Value]]) -> list[Value]:
    """body() if the condition holds, and `otherwise` if not."""
    builder = condition.builder
    before = builder.block
    with builder.if_then(condition.raw):
        results = body()
        inside = builder.block
    chosen = [value.wrap(builder.phi(value.raw.type)) for value in otherwise]
    for phi, first, later in zip(chosen, otherwise, results, strict=True):
        phi.raw.add_incoming(first.raw, before)
        phi.raw.add_incoming(later.raw, inside)
    return chosen


def list_bits(mask: Value, start: Value, positions: Memory, count: Value) -> Value:
    """After the first `count` positions, write `start` plus that of each set bit. It may spoil three more places."""

    def write_four(mask: Value, place: Value) -> list[Value]:
        for ahead in range(4):  # writing a few too many is cheaper than a branch on each
            positions.store(place + ahead, (start + mask.trailing_zeros()).to(positions.element))
            mask &= mask - 1
        return [mask, place + 4]

    repeat([mask, count], lambda mask, _: mask.differs(0), write_four)
    return count + mask.apply("ctpop")


def emitted(returns: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function of `Value`s and `Memory`s callable from kernels, with numbers and contiguous arrays."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            def stand_in(kind: Any, raw: Any) -> Value | Memory:
                if not isinstance(kind, types.Array):
                    return Value(builder, raw)
                array = context.make_array(kind)(context, builder, raw)
                size = Value(builder, builder.extract_value(array.shape, kind.ndim - 1))
                return Memory(
                    Value(builder, array.data), context.get_data_type(kind.dtype), size, Value(builder, array.nitems)
                )

            result = emit(*map(stand_in, signature.args[0], cgutils.unpack_tuple(builder, packed[0]), strict=True))
            if result is None:
                return context.get_dummy_value()
            if isinstance(result, Value):
                return result.raw
            return context.make_tuple(builder, returns, [value.raw for value in result])

        def resolve(_: Any, *kinds: Any) -> Any:
            return returns(types.StarArgTuple.from_types([types.unliteral(kind) for kind in kinds])), generate

        return intrinsic(resolve)

    return decorate


@emitted(types.int64)
def lowest_bit(word: Value) -> Value:
    """The position of the lowest set bit of a word that is not zero."""
    return word.trailing_zeros()


@emitted(types.void)
def prefetch_row(data: Memory, row: Value) -> None:
    data.line(row).prefetch_start()
