"""Lets one call of a kernel share its loop with idle threads, in under a microsecond and without the GIL.

The caller pins its own arguments on a board. A thread that is watching the board takes a seat, and calls the same
kernel with them. All then claim parts of the loop, so nobody waits for a thread that never comes:

    def kernel(..., crew):
        team = muster(crew)
        for at in claimed(team, count):
            ...
        return disband(crew, team, tally)

`crew` is the kernel's last argument: ALONE, or the board's address plus the number of seats on offer. For a thread that
has joined, it is negative. A `team` is the address of a job, on the caller's stack, plus the thread's own seat.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from nearkin.kernels.compiling import kernel
from nearkin.kernels.emitting import I64, Value, emitted, repeat, where_needed

ALONE = 0
SEAT_BITS = 63
# The board's words: the job and its free seats; how to give way to other threads; and a count of recalls.
_JOB, GIVE_WAY, RECALLS = range(3)
# A job's words: the numbers claimed; who has left, under their tallies; the seats on offer; the entry and arguments.
_CLAIMED, _LEFT, _OTHERS, _ENTRY = 0, 8, 16, 17
_EAGER_LOOKS = 1 << 16  # before a caller that waits for its team starts to give way
_ENTRY_TYPE = ir.FunctionType(I64, [I64])


def _word(owner: Value, at: int, kind: Any = I64) -> Any:
    return owner.builder.inttoptr(((owner & ~SEAT_BITS) + 8 * at).raw, kind.as_pointer())


def _read(owner: Value, at: int) -> Value:
    return owner.wrap(owner.builder.load_atomic(_word(owner, at), "acquire", 8))


def _change(owner: Value, at: int, operation: str, by: Any) -> Value:
    """Returns the word as it was."""
    return owner.wrap(owner.builder.atomic_rmw(operation, _word(owner, at), owner.like(by).raw, "acq_rel"))


def _replace(owner: Value, at: int, old: Value, new: Value) -> Value:
    """Whether the word was still `old`."""
    outcome = owner.builder.cmpxchg(_word(owner, at), old.raw, new.raw, "acq_rel", "acquire")
    return owner.wrap(owner.builder.extract_value(outcome, 1))


def _call(address: Value, argument: Value) -> Value:
    builder = address.builder
    return address.wrap(builder.call(builder.inttoptr(address.raw, _ENTRY_TYPE.as_pointer()), [argument.raw]))


def _entry(callee: Any, arguments: Any) -> Any:
    """A function of a team, which calls the kernel with the job's arguments, and returns its tally."""
    entry = ir.Function(callee.module, _ENTRY_TYPE, callee.module.get_unique_name("entry"))
    entry.linkage = "internal"
    builder = ir.IRBuilder(entry.append_basic_block())
    team = Value(builder, entry.args[0])
    tally, failure = (builder.alloca(I64) for _ in range(2))
    outputs = [builder.bitcast(*each) for each in zip((tally, failure), callee.function_type.args, strict=False)]
    given = cgutils.unpack_tuple(builder, builder.load(_word(team, _ENTRY + 1, arguments)), len(arguments))
    builder.call(callee, [*outputs, *given, (team * -1).raw])
    builder.ret(builder.load(tally))
    return entry


@intrinsic
def muster(_: Any, crew: Any) -> Any:
    """Call it from the kernel itself. Until `disband`, the kernel must not return."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        crew, arguments = Value(builder, given[0]), cgutils.make_anonymous_struct(builder, builder.function.args[2:-1])
        job = cgutils.alloca_once(builder, ir.LiteralStructType([ir.ArrayType(I64, _ENTRY + 1), arguments.type]))
        job.align = SEAT_BITS + 1
        team = crew.wrap(builder.ptrtoint(job, I64))
        for at, value in ((_CLAIMED, I64(0)), (_LEFT, I64(0)), (_OTHERS, (crew & SEAT_BITS).raw)):
            builder.store(value, _word(team, at))

        def pin() -> list[Value]:
            builder.store(builder.ptrtoint(_entry(builder.function, arguments.type), I64), _word(team, _ENTRY))
            builder.store(arguments, _word(team, _ENTRY + 1, arguments.type))
            _replace(crew, _JOB, crew.like(0), team | crew & SEAT_BITS)  # a board in use leaves the caller alone
            return []

        where_needed(crew > ALONE, [], pin)
        return (crew < 0).choose(crew * -1, team).raw

    return types.int64(types.int64), generate


@emitted(types.int64)
def seat_of(team: Value) -> Value:
    """0 for the caller."""
    return team & SEAT_BITS


class _Claims(types.SimpleIteratorType):
    """Points at a team, a count, the start and end of the part in hand, and how many numbers were then left."""


register_model(_Claims)(models.OpaqueModel)
_CLAIMS = _Claims("claims", types.int64)


@intrinsic
def claimed(_: Any, team: Any, count: Any) -> Any:
    """Those numbers below `count` that no other thread takes first. A team shares one loop.

    The caller works from the front and the others from the back, so that each tends to meet its own cached rows again.
    A claim is slow between distant cores, so the parts are large at first.
    """

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        state = cgutils.pack_array(builder, [*given, I64(0), I64(0), given[1]])
        return builder.bitcast(cgutils.alloca_once_value(builder, state), cgutils.voidptr_t)

    return _CLAIMS(types.int64, types.int64), generate


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _next_claim(context: Any, builder: Any, signature: Any, given: Any, result: Any) -> None:
    state = builder.bitcast(given[0], ir.ArrayType(I64, 5).as_pointer())
    team, count, at, end, left = (
        Value(builder, each) for each in cgutils.unpack_tuple(builder, builder.load(state), 5)
    )

    def claim_part() -> list[Value]:
        is_caller, others = (team & SEAT_BITS).equals(0), _read(team, _OTHERS)
        size = (left / (others * 3 + 1)).max(count / (others * 24 + 1)).max(1)
        claims = _change(team, _CLAIMED, "add", is_caller.choose(size, size << 32))
        front, back = claims & 0xFFFFFFFF, count - (claims >> 32)
        start, stop = is_caller.choose(front, front.max(back - size)), is_caller.choose(back.min(front + size), back)
        return [start, stop, back - front - size]

    at, end, left = where_needed((at >= end) & (left > 0), [at, end, left], claim_part)
    builder.store(cgutils.pack_array(builder, [each.raw for each in (team, count, at + 1, end, left)]), state)
    result.set_valid((at < end).raw)
    result.yield_(at.raw)


@emitted(types.int64)
def disband(crew: Value, team: Value, tally: Value) -> Value:
    """The caller waits for all who joined, and gets the sum of the tallies, which are not negative."""

    def wait() -> list[Value]:
        joined = (crew & SEAT_BITS) - (_change(crew, _JOB, "xchg", 0) & SEAT_BITS)

        def look(looks: Value) -> list[Value]:
            where_needed(looks > _EAGER_LOOKS, [], lambda: _give_way(crew))
            return [looks + 1]

        repeat([crew.like(0)], lambda _: (_read(team, _LEFT) & SEAT_BITS) < joined, look)
        return [tally + _read(team, _LEFT) / (SEAT_BITS + 1)]

    def if_pinned() -> list[Value]:
        return where_needed((_read(crew, _JOB) & ~SEAT_BITS).equals(team), [tally], wait)

    return where_needed(crew > ALONE, [tally], if_pinned)[0]


def _give_way(board: Value) -> list[Value]:
    _call(_read(board, GIVE_WAY), board)
    return []


@emitted(types.int64)
def _look(board: Value, recalls: Value) -> Value:
    """Work on the pinned job if it has a free seat. Returns 1 after working, -1 when recalled, and otherwise 0."""
    team = _read(board, _JOB)

    def work() -> list[Value]:
        _change(team, _LEFT, "add", _call(_read(team, _ENTRY), team) * (SEAT_BITS + 1) + 1)
        return [board.like(1)]

    def take_seat() -> list[Value]:
        return where_needed(_replace(board, _JOB, team, team - 1), [board.like(0)], work)

    [outcome] = where_needed((team & SEAT_BITS) > 0, [board.like(0)], take_seat)
    return _read(board, RECALLS).equals(recalls).choose(outcome, -1)


@emitted(types.void)
def _rest(board: Value) -> None:
    _give_way(board)


@kernel(variant="any")
def watch(board: int, recalls: int, patience: int) -> None:
    """Join jobs until `patience` looks in a row find none, or the count of recalls changes."""
    idle = 0
    while idle < patience * 512:
        outcome = _look(board, recalls)
        if outcome < 0:
            break
        idle = 0 if outcome else idle + 1
        if idle % 512 == 511:
            _rest(board)
