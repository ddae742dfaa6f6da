"""A convolution together with its 2x2 max pool."""

from byzlab.kernels.jit import inlined, kernel
from byzlab.kernels.layers import LANES, PAIR, TILE, Layer
from byzlab.kernels.simd import Pointer, Vector, fma, full, load, shift, store, where_above, zeros
from byzlab.kernels.tables import gather


@kernel
def convolve(
    layer: Layer, tables: Pointer, weights: Pointer, arena: Pointer, batch: int, scratch: Pointer
) -> None:
    gather(weights, shift(tables, layer.forward_table), (layer.taps + 1) * layer.depth, scratch)
    taps = shift(tables, layer.tap_table)
    for sample in range(batch):
        image = shift(arena, layer.source * batch + sample * layer.inputs)
        channel = block = 0
        while channel < layer.depth:
            out = shift(arena, layer.target * batch + sample * layer.outputs + channel)
            winners = shift(arena, layer.winners * batch + sample * layer.outputs + channel)
            packed = shift(scratch, channel * (layer.taps + 1))
            width = tables[layer.block_table + block]
            if width == TILE:
                _convolve_block(layer, taps, packed, image, out, winners, width, zeros(TILE))
            elif width == LANES:
                _convolve_block(layer, taps, packed, image, out, winners, width, zeros(LANES))
            else:
                _convolve_block(layer, taps, packed, image, out, winners, width, zeros(PAIR))
            channel, block = channel + width, block + 1


@kernel
def _convolve_block(
    layer: Layer,
    taps: Pointer,
    packed: Pointer,
    image: Pointer,
    out: Pointer,
    winners: Pointer,
    block: int,
    like: Vector,
) -> None:
    """Some channels of one image, two by two pixels at a time."""
    height, width, pooled = layer.height, layer.width, layer.pooled
    pixel, row, count = layer.pixel, layer.row, layer.taps
    rows, columns = (2 * height, 2 * width) if pooled else (height, width)
    for y in range(0, rows, 2):
        dy = min(1, rows - 1 - y)  # At an odd edge, the tile repeats its first row or column.
        for x in range(0, columns, 2):
            dx = min(1, columns - 1 - x)
            corner, right, down = y * row + x * pixel, dx * pixel, dy * row
            pa, pb = shift(image, corner), shift(image, corner + right)
            pc, pd = shift(pa, down), shift(pb, down)
            a = b = c = d = load(packed, 0, like)
            for tap in range(count):
                at, factors = taps[tap], load(packed, (tap + 1) * block, like)
                a, b = fma(pa[at], factors, a), fma(pb[at], factors, b)
                c, d = fma(pc[at], factors, c), fma(pd[at], factors, d)
            store_square(layer, (y, x, dy, dx), (a, b, c, d), (out, winners))


@inlined
def store_square(
    layer: Layer,
    square: tuple[int, int, int, int],
    values: tuple[Vector, Vector, Vector, Vector],
    places: tuple[Pointer, Pointer],
) -> None:
    """Store 2x2 outputs, or the greatest of them and the corner of the patch that gave it."""
    (y, x, dy, dx), (a, b, c, d), (out, winners) = square, values, places
    width, depth, pixel, row = layer.width, layer.depth, layer.pixel, layer.row
    if layer.pooled:
        top, at = y * row + x * pixel, ((y >> 1) * width + (x >> 1)) * depth
        upper = where_above(b, a, full(top + pixel, a), full(top, a))
        lower = where_above(d, c, full(top + row + pixel, a), full(top + row, a))
        a, c = where_above(b, a, b, a), where_above(d, c, d, c)
        store(out, at, where_above(c, a, c, a))
        store(winners, at, where_above(c, a, lower, upper))
    else:
        store(out, (y * width + x) * depth, a)
        store(out, (y * width + x + dx) * depth, b)
        store(out, ((y + dy) * width + x) * depth, c)
        store(out, ((y + dy) * width + x + dx) * depth, d)
