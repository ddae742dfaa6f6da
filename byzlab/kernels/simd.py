"""Pointers, and vectors that stay in registers. A loop that LLVM vectorises keeps too few there."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from byzlab.kernels.jit import intrinsic
from byzlab.kernels.layers import LANES

Pointer: TypeAlias = Any
Vector: TypeAlias = Any

_REGISTER = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, registers: int) -> None:
        self.registers = registers
        super().__init__(f"Vector{registers * LANES}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.ArrayType(_REGISTER, kind.registers))


def _emits(signature: Any, emit: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, arguments: emit(builder, *arguments)


def _split(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_value(vector, at) for at in range(vector.type.count)]


def _each(builder: Any, work: Callable[..., Any], *vectors: Any) -> Any:
    registers = zip(*(_split(builder, vector) for vector in vectors), strict=True)
    return cgutils.pack_array(builder, [work(*operands) for operands in registers])


def _call(builder: Any, name: str, *registers: Any) -> Any:
    kind = ir.FunctionType(_REGISTER, [_REGISTER] * len(registers))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, registers)


def _shuffle(builder: Any, register: Any, lanes: Sequence[int]) -> Any:
    order = ir.Constant(ir.VectorType(_INT, LANES), list(lanes))
    return builder.shuffle_vector(register, register, order)


def _repeat(builder: Any, number: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_REGISTER(None), number, _INT(0)), [0] * LANES)


def _slot(builder: Any, pointer: Any, index: Any, register: int = 0) -> Any:
    first = builder.bitcast(builder.gep(pointer, [index]), _REGISTER.as_pointer())
    return builder.gep(first, [_INT(register)])


@intrinsic
def address(_: Any, array: Any) -> Any:
    """A pointer to an array's first element."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate


@intrinsic
def shift(_: Any, pointer: Any, count: Any) -> Any:
    return _emits(pointer(pointer, types.intp), lambda builder, p, n: builder.gep(p, [n]))


@intrinsic
def zeros(_: Any, width: Any) -> Any:
    """`width` is a constant, and a multiple of `LANES`."""
    if not isinstance(width, types.IntegerLiteral):
        return None  # Numba then asks again, with the constant's value.
    registers = width.literal_value // LANES
    return _emits(
        _VectorType(registers)(width), lambda *_: ir.ArrayType(_REGISTER, registers)(None)
    )


@intrinsic
def full(_: Any, number: Any, like: Any) -> Any:
    def emit(builder: Any, value: Any, _: Any) -> Any:
        return cgutils.pack_array(builder, [_repeat(builder, value)] * like.registers)

    return _emits(like(types.float32, like), emit)


@intrinsic
def load(_: Any, pointer: Any, index: Any, like: Any) -> Any:
    def emit(builder: Any, base: Any, at: Any, _: Any) -> Any:
        slots = [_slot(builder, base, at, register) for register in range(like.registers)]
        return cgutils.pack_array(builder, [builder.load(slot, align=4) for slot in slots])

    return _emits(like(pointer, types.intp, like), emit)


@intrinsic
def load_three(_: Any, pointer: Any, first: Any, second: Any, third: Any) -> Any:
    """One register from each of three places."""

    def emit(builder: Any, base: Any, *places: Any) -> Any:
        slots = [_slot(builder, base, at) for at in places]
        return cgutils.pack_array(builder, [builder.load(slot, align=4) for slot in slots])

    return _emits(_VectorType(3)(pointer, *[types.intp] * 3), emit)


@intrinsic
def load_first(_: Any, pointer: Any, places: Any, count: Any) -> Any:
    """A register from each of these places, with zeros after `count` floats, which go unread."""

    def emit(builder: Any, base: Any, starts: Any, wanted: Any) -> Any:
        lanes = ir.VectorType(_INT, LANES)
        bound = builder.insert_element(lanes(None), builder.trunc(wanted, _INT), _INT(0))
        mask = builder.icmp_signed(
            "<", lanes([*range(LANES)]), _shuffle(builder, bound, [0] * LANES)
        )
        kind = ir.FunctionType(_REGISTER, [_REGISTER.as_pointer(), _INT, mask.type, _REGISTER])
        name = f"llvm.masked.load.v{LANES}f32.p0"
        masked = cgutils.get_or_insert_function(builder.module, kind, name)
        slots = (_slot(builder, base, at) for at in cgutils.unpack_tuple(builder, starts))
        registers = [builder.call(masked, [slot, _INT(4), mask, _REGISTER(None)]) for slot in slots]
        return cgutils.pack_array(builder, registers)

    return _emits(_VectorType(len(places))(pointer, places, types.intp), emit)


@intrinsic
def store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def emit(builder: Any, base: Any, at: Any, values: Any) -> None:
        for number, register in enumerate(_split(builder, values)):
            builder.store(register, _slot(builder, base, at, number), align=4)

    return _emits(types.void(pointer, types.intp, vector), emit)


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Ask for a line of memory. Any address is safe."""

    def emit(builder: Any, base: Any, at: Any) -> None:
        byte = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [byte, _INT, _INT, _INT])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, nearest_cache, data = _INT(0), _INT(3), _INT(1)
        line = builder.bitcast(builder.gep(base, [at]), byte)
        builder.call(fetch, [line, for_reading, nearest_cache, data])

    return _emits(types.void(pointer, types.intp), emit)


@intrinsic
def fma(_: Any, factor: Any, vector: Any, total: Any) -> Any:
    """`factor * vector + total`. The factor is a number, or one register that serves for all."""
    is_register = isinstance(factor, _VectorType)

    def emit(builder: Any, scale: Any, values: Any, sums: Any) -> Any:
        scale = _split(builder, scale)[0] if is_register else _repeat(builder, scale)
        return _each(builder, partial(_call, builder, "fmuladd", scale), values, sums)

    return _emits(total(factor if is_register else types.float32, vector, total), emit)


@intrinsic
def sums(_: Any, vector: Any) -> Any:
    """The sum of each register, as a tuple."""

    def emit(builder: Any, values: Any) -> Any:
        def total(register: Any) -> Any:
            for half in (8, 4, 2, 1)[LANES < 16 :]:
                partner = _shuffle(builder, register, [lane ^ half for lane in range(LANES)])
                register = builder.fadd(register, partner)
            return builder.extract_element(register, _INT(0))

        return _each(builder, total, values)

    return _emits(types.UniTuple(types.float32, vector.registers)(vector), emit)


@intrinsic
def where_above(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` where `left > right` or `left` is NaN, as max pooling has it."""

    def emit(builder: Any, *vectors: Any) -> Any:
        def select(a: Any, b: Any, yes: Any, no: Any) -> Any:
            wins = builder.or_(builder.fcmp_ordered(">", a, b), builder.fcmp_unordered("!=", a, a))
            return builder.select(wins, yes, no)

        return _each(builder, select, *vectors)

    return _emits(left(left, right, chosen, otherwise), emit)


def transform_by(matrix: np.ndarray) -> Callable[..., Any]:
    """An operation that reads a square X of registers, and writes `matrix @ X @ matrix.T`.

    Its arguments are `source, places, target, places, outside`. Places are a stride, or a table of
    offsets in which a negative one stands for the register at `outside`.
    """
    rows, columns = matrix.shape

    def combined(builder: Any, factors: np.ndarray, registers: Sequence[Any]) -> Any:
        terms = [(float(f), register) for f, register in zip(factors, registers, strict=True) if f]
        (first, total), *others = sorted(terms, key=lambda term: term[0] != 1)
        total = builder.fmul(total, _REGISTER([first] * LANES))
        for factor, register in others:
            total = _call(builder, "fmuladd", _REGISTER([factor] * LANES), register, total)
        return total

    def slot(builder: Any, base: Any, places: Any, outside: Any, number: int) -> Any:
        if isinstance(places.type, ir.IntType):
            return _slot(builder, base, builder.mul(places, places.type(number)))
        at = builder.load(builder.gep(places, [_INT(number)]))
        is_outside = builder.icmp_signed("<", at, at.type(0))
        return _slot(builder, builder.select(is_outside, outside, builder.gep(base, [at])), _INT(0))

    def emit(builder: Any, source: Any, read: Any, target: Any, written: Any, outside: Any) -> None:
        halfway = []
        for y in range(columns):
            slots = (slot(builder, source, read, outside, y * columns + x) for x in range(columns))
            line = [builder.load(each, align=4) for each in slots]
            halfway.append([combined(builder, factors, line) for factors in matrix])
        for x, y in product(range(rows), repeat=2):
            value = combined(builder, matrix[y], [line[x] for line in halfway])
            builder.store(value, slot(builder, target, written, outside, y * rows + x), align=4)

    @intrinsic
    def transform(_: Any, source: Any, read: Any, target: Any, written: Any, outside: Any) -> Any:
        return _emits(types.void(source, read, target, written, outside), emit)

    return transform
