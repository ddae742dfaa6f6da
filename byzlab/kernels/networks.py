"""Sorting networks that run in registers, on eight columns at once.

They compare floats as integers, of which a CPU orders up to twice as many in a cycle.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from byzlab.kernels.jit import intrinsic
from byzlab.kernels.layers import LANES

BLOCK = 8  # rows; two blocks fill AVX2's sixteen registers

Pairs = Sequence[tuple[int, int]]

_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


def merge_exchange(n: int) -> list[tuple[int, int]]:
    """The pairs that Batcher's network for n values compares (Knuth, 5.2.2, M)."""
    pairs, top = [], 1 << max(0, (n - 1).bit_length() - 1)
    p = top
    while p:
        q, r, distance = top, 0, p
        while distance:
            pairs += [(i, i + distance) for i in range(n - distance) if i & p == r]
            distance, q, r = q - p, q // 2, p
        p //= 2
    return pairs


def needed_for(pairs: Pairs, wanted: range) -> list[tuple[int, int]]:
    """The comparisons that have a bearing on the values at these places."""
    places, needed = set(wanted), []
    for pair in reversed(pairs):
        if places.intersection(pair):
            places.update(pair)
            needed.append(pair)
    return needed[::-1]


def _odd_even_merge(places: range) -> list[tuple[int, int]]:
    """Of two sorted halves, whose length is a power of two."""
    if len(places) == 2:
        return [(places[0], places[1])]
    neighbours = zip(places[1:-1:2], places[2::2], strict=True)
    return [*_odd_even_merge(places[::2]), *_odd_even_merge(places[1::2]), *neighbours]


def _slot(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _INTEGERS.as_pointer())


def _turned(builder: Any, bits: Any) -> Any:
    """From floats to integers in the same order, or back."""
    signs = builder.ashr(bits, _INTEGERS([31] * LANES))
    return builder.xor(bits, builder.lshr(signs, _INTEGERS([1] * LANES)))


def _network(pairs: Pairs, takes_floats: bool) -> Callable[..., Any]:
    """An operation on a tuple of pointers to blocks, and the distance between a block's rows."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        blocks, stride = cgutils.unpack_tuple(builder, arguments[0]), arguments[1]
        offsets = [builder.mul(stride, stride.type(row)) for row in range(BLOCK)]
        slots = [_slot(builder, block, offset) for block in blocks for offset in offsets]
        values = [builder.load(slot, align=4) for slot in slots]
        values = [_turned(builder, value) for value in values] if takes_floats else values
        for i, j in pairs:
            a, b = values[i], values[j]
            is_less = builder.icmp_signed("<", a, b)
            values[i], values[j] = builder.select(is_less, a, b), builder.select(is_less, b, a)
        for value, slot in zip(values, slots, strict=True):
            builder.store(value, slot, align=4)

    return intrinsic(lambda _, blocks, stride: (types.void(blocks, types.intp), generate))


sort_block = _network(merge_exchange(BLOCK), takes_floats=True)
merge_blocks = _network(_odd_even_merge(range(2 * BLOCK)), takes_floats=False)


@intrinsic
def restore_floats(_: Any, pointer: Any) -> Any:
    """Undo, for one register's worth, what `sort_block` did to the bits."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        slot = builder.bitcast(arguments[0], _INTEGERS.as_pointer())
        builder.store(_turned(builder, builder.load(slot, align=4)), slot, align=4)

    return types.void(pointer), generate
