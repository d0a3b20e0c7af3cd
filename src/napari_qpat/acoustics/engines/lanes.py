"""Sixteen float32 values that numba keeps in a vector register.

numba vectorises loops, but turns a table look-up into sixteen loads. Neighbouring pixels hear
nearly the same samples, so `pick` loads those once and shuffles them in the register instead,
which is several times faster. It uses AVX-512 or AVX2 where the CPU has them; the rest is
portable LLVM. The functions work only inside numba code, and check no bounds.
"""

import operator
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
Lanes = Any
"""What annotations call the vector type."""

_FLOAT, _INT, _PAIR = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS = ir.VectorType(_FLOAT, WIDTH), ir.VectorType(_INT, WIDTH)
_INTERLEAVED = [lane + part for lane in range(WIDTH) for part in (0, WIDTH)]
"""The lanes of two vectors in turn."""


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, _FLOATS)


_LANES = _LanesType()


def _instruction(returns: Any, *takes: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a numba function of `emit(builder, *values)`.

    An argument that `takes` marks as `types.Array` arrives as a pointer to its first item, and
    a number marked as lanes arrives in every lane.
    """

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = []
            given = cgutils.unpack_tuple(builder, packed[0])
            for value, actual, wanted in zip(given, signature.args[0], takes, strict=True):
                if wanted is types.Array:
                    value = context.make_array(actual)(context, builder, value).data
                elif wanted is _LANES and actual != _LANES:
                    value = _repeat(builder, context.cast(builder, value, actual, types.float32))
                else:
                    value = context.cast(builder, value, actual, wanted)
                values.append(value)
            result = emit(builder, *values)
            return context.get_dummy_value() if returns is types.none else result

        def declare(typing_context: Any, *arguments: Any) -> Any:
            return returns(types.StarArgTuple.from_types(arguments)), lower

        declare.__name__, declare.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(declare)

    return decorate


@cache
def _features() -> list[str]:
    return cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def can_shuffle() -> bool:
    """Whether `pick` is any quicker than `gather` on this CPU."""
    return "+avx2" in _features()


def has_wide_vectors() -> bool:
    """Whether one register holds all 16 lanes."""
    return "+avx512f" in _features()


def _repeat(builder: Any, value: Any) -> Any:
    one = builder.insert_element(_FLOATS(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(one, one, _INTS(None))


def _at(builder: Any, pointer: Any, start: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [start]), kind.as_pointer())


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _shuffle(builder: Any, first: Any, second: Any, order: Iterable[int]) -> Any:
    order = list(order)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))


def _gather(builder: Any, array: Any, start: Any, places: Any) -> Any:
    first, indices = builder.gep(array, [start]), builder.fptosi(places, _INTS)
    result = _FLOATS(ir.Undefined)
    for index in map(_INT, range(WIDTH)):
        item = builder.load(builder.gep(first, [builder.extract_element(indices, index)]))
        result = builder.insert_element(result, item, index)
    return result


@_instruction(_LANES, types.Array, types.intp)
def load(builder: Any, array: Any, start: Any) -> Any:
    """``array.flat[start : start + 16]``"""
    return builder.load(_at(builder, array, start, _FLOATS), align=4)


@_instruction(types.none, types.Array, types.intp, _LANES)
def store(builder: Any, array: Any, start: Any, values: Any) -> None:
    """``array.flat[start : start + 16] = values``"""
    builder.store(values, _at(builder, array, start, _FLOATS), align=4)


@_instruction(types.none, types.Array, types.intp, _LANES)
def store_whole(builder: Any, array: Any, start: Any, values: Any) -> None:
    """`store` into an array of int32, rounded toward zero."""
    builder.store(builder.fptosi(values, _INTS), _at(builder, array, start, _INTS), align=4)


@_instruction(types.none, types.Array, types.intp, _LANES, _LANES)
def store_pairs(builder: Any, array: Any, start: Any, real: Any, imaginary: Any) -> None:
    """`store` into an array of complex64."""
    pairs = _shuffle(builder, real, imaginary, _INTERLEAVED)
    builder.store(pairs, _at(builder, array, start, pairs.type), align=4)


@_instruction(types.none, types.Array, types.intp, types.Array, types.intp)
def add_pair(builder: Any, sums: Any, place: Any, pairs: Any, index: Any) -> None:
    """``sums.flat[place] += pairs.flat[index]`` for complex64, both parts in one addition."""
    kind = ir.VectorType(_FLOAT, 2)
    total, pair = _at(builder, sums, place, kind), _at(builder, pairs, index, kind)
    added = builder.fadd(builder.load(total, align=4), builder.load(pair, align=4))
    builder.store(added, total, align=4)


@_instruction(types.none, types.Array, types.intp, types.Array, types.intp, types.intp, types.intp)
def transpose(
    builder: Any, out: Any, place: Any, array: Any, start: Any, step: Any, rows: Any
) -> None:
    """Store 16 × 16 items, transposed, at ``out.flat[place]``.

    Their rows begin `step` apart from ``array.flat[start]``. Beyond `rows`, the last is repeated.
    """
    last, vectors = builder.sub(rows, rows.type(1)), []
    for row in map(rows.type, range(WIDTH)):
        row = builder.select(builder.icmp_signed("<", row, last), row, last)
        first = builder.add(start, builder.mul(row, step))
        vectors.append(builder.load(_at(builder, array, first, _FLOATS), align=4))
    for _ in range(WIDTH.bit_length() - 1):  # each round moves one bit from the row to the column
        pairs = zip(vectors[: WIDTH // 2], vectors[WIDTH // 2 :], strict=True)
        halves = _INTERLEAVED[:WIDTH], _INTERLEAVED[WIDTH:]
        vectors = [_shuffle(builder, *pair, half) for pair in pairs for half in halves]
    for row, vector in enumerate(vectors):
        first = builder.add(place, place.type(row * WIDTH))
        builder.store(vector, _at(builder, out, first, _FLOATS), align=4)


@_instruction(_LANES, _LANES)
def every(builder: Any, value: Any) -> Any:
    """A number in every lane."""
    return value


@_instruction(_LANES, _LANES)
def sqrt(builder: Any, values: Any) -> Any:
    """The square root of each lane."""
    return _call(builder, f"llvm.sqrt.v{WIDTH}f32", values)


@_instruction(_LANES, _LANES)
def whole(builder: Any, values: Any) -> Any:
    """Each lane rounded toward zero."""
    return builder.sitofp(builder.fptosi(values, _INTS), _FLOATS)


@_instruction(_LANES, _LANES, _LANES)
def larger(builder: Any, left: Any, right: Any) -> Any:
    """The larger of each pair of lanes."""
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_instruction(_LANES, _LANES, _LANES)
def smaller(builder: Any, left: Any, right: Any) -> Any:
    """The smaller of each pair of lanes."""
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@_instruction(_LANES, _LANES, _LANES, _LANES)
def by_sign(builder: Any, values: Any, if_negative: Any, otherwise: Any) -> Any:
    """``np.where(values < 0, if_negative, otherwise)``"""
    return builder.select(builder.fcmp_ordered("<", values, _FLOATS(None)), if_negative, otherwise)


@_instruction(_LANES, types.Array, types.intp, _LANES)
def gather(builder: Any, array: Any, start: Any, places: Any) -> Any:
    """``array.flat[start + places]``"""
    return _gather(builder, array, start, places)


@_instruction(_LANES, types.Array, types.intp, _LANES)
def interpolate(builder: Any, array: Any, start: Any, places: Any) -> Any:
    """``array.flat`` at ``start + places``, linearly between items, each pair in one load."""
    first, indices = builder.gep(array, [start]), builder.fptosi(places, _INTS)
    pairs = ir.VectorType(_PAIR, WIDTH)(ir.Undefined)
    for index in map(_INT, range(WIDTH)):
        pair = _at(builder, first, builder.extract_element(indices, index), _PAIR)
        pairs = builder.insert_element(pairs, builder.load(pair, align=4), index)
    items = builder.bitcast(pairs, ir.VectorType(_FLOAT, 2 * WIDTH))
    before, after = (_shuffle(builder, items, items, range(one, 2 * WIDTH, 2)) for one in (0, 1))
    share = builder.fsub(places, builder.sitofp(indices, _FLOATS))
    rise = builder.fmul(share, builder.fsub(after, before), flags=["contract"])
    return builder.fadd(before, rise, flags=["contract"])


@_instruction(_LANES, types.Array, types.intp, _LANES)
def pick(builder: Any, array: Any, start: Any, places: Any) -> Any:
    """`gather` for places from 0 to 15, by a shuffle where the CPU has one."""
    if not can_shuffle():
        return _gather(builder, array, start, places)
    window = builder.load(_at(builder, array, start, _FLOATS), align=4)
    indices = builder.fptosi(places, _INTS)
    if has_wide_vectors():
        return _call(builder, "llvm.x86.avx512.permvar.sf.512", window, indices)
    halves, picked = (range(8), range(8, 16)), []
    for half in halves:
        own = _shuffle(builder, indices, indices, half)
        low, high = (
            _call(builder, "llvm.x86.avx2.permps", _shuffle(builder, window, window, part), own)
            for part in halves
        )
        picked.append(builder.select(builder.icmp_signed("<", own, own.type([8] * 8)), low, high))
    return _shuffle(builder, picked[0], picked[1], range(WIDTH))


def _define(operation: Callable[[Any, Any], Any], name: str) -> None:
    @_instruction(_LANES, _LANES, _LANES)
    def apply(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, name)(left, right, flags=["contract"])

    @overload(operation)
    def _(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if _LANES in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
