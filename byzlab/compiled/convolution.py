"""A convolution together with its 2x2 max pool.

Pooling and the ReLU leave most of the output without a gradient, so the backward pass lists the
values that have one, and works on those alone.
"""

from byzlab.compiled.jit import kernel
from byzlab.compiled.layers import LANES, TILE, Layer
from byzlab.compiled.simd import Pointer, Vector, fma, full, load, shift, store, where_above, zeros
from byzlab.compiled.tables import clear, gather, scatter

_PAIR = 2 * LANES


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
                _convolve_block(layer, taps, packed, image, out, winners, width, zeros(_PAIR))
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
    height, width, depth, pooled = layer.height, layer.width, layer.depth, layer.pooled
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
            if pooled:
                upper = where_above(b, a, full(corner + right, like), full(corner, like))
                lower = where_above(
                    d, c, full(corner + down + right, like), full(corner + down, like)
                )
                a, c = where_above(b, a, b, a), where_above(d, c, d, c)
                at = ((y >> 1) * width + (x >> 1)) * depth
                store(out, at, where_above(c, a, c, a))
                store(winners, at, where_above(c, a, lower, upper))
            else:
                store(out, (y * width + x) * depth, a)
                store(out, (y * width + x + dx) * depth, b)
                store(out, ((y + dy) * width + x) * depth, c)
                store(out, ((y + dy) * width + x + dx) * depth, d)


@kernel
def convolve_back(
    layer: Layer,
    tables: Pointer,
    weights: Pointer,
    arena: Pointer,
    slopes: Pointer,
    batch: int,
    gradient: Pointer,
    scratch: Pointer,
    corners: Pointer,
) -> None:
    size, order = layer.channels * layer.patch, shift(tables, layer.backward_table)
    packed, totals, factors = scratch, shift(scratch, size), shift(scratch, 2 * size)
    pieces, biases = shift(tables, layer.piece_table), shift(gradient, layer.bias)
    gather(weights, order, size, packed)
    clear(totals, size)
    clear(biases, layer.channels)
    for sample in range(batch):
        source = layer.source * batch + sample * layer.inputs
        image, back = shift(arena, source), shift(slopes, source)
        incoming = shift(slopes, layer.target * batch + sample * layer.outputs)
        winners = shift(arena, layer.winners * batch + sample * layer.outputs)
        if layer.learns_before:
            clear(back, layer.inputs)
        _add_channel_sums(layer, incoming, biases, factors)
        for top in range(0, layer.height, layer.strip):
            for channel in range(layer.channels):
                slope, winner = shift(incoming, channel), shift(winners, channel)
                count = _list_slopes(layer, top, slope, winner, factors, corners)
                own = shift(packed, channel * layer.patch), shift(totals, channel * layer.patch)
                listed = factors, corners, count
                if layer.piece == TILE:
                    _visit_patches(layer, pieces, listed, own, image, back, zeros(TILE))
                else:
                    _visit_patches(layer, pieces, listed, own, image, back, zeros(LANES))
    scatter(totals, order, size, gradient)


@kernel
def _add_channel_sums(layer: Layer, values: Pointer, out: Pointer, scratch: Pointer) -> None:
    for channel in range(0, layer.depth, LANES):
        total = zeros(LANES)
        for pixel in range(layer.height * layer.width):
            total = fma(1.0, load(values, pixel * layer.depth + channel, total), total)
        store(scratch, 0, total)
        for lane in range(min(LANES, layer.channels - channel)):
            out[channel + lane] += scratch[lane]


@kernel
def _list_slopes(
    layer: Layer, top: int, slopes: Pointer, winners: Pointer, factors: Pointer, corners: Pointer
) -> int:
    """One channel's non-zero gradients in a strip, each with the corner of its input patch."""
    count, width, depth, pixel, pooled = 0, layer.width, layer.depth, layer.pixel, layer.pooled
    for y in range(top, min(layer.height, top + layer.strip)):
        left = y * layer.row
        for x in range(width):
            at = (y * width + x) * depth
            slope = factors[count] = slopes[at]
            corners[count] = int(winners[at]) if pooled else left + x * pixel
            count += slope != 0  # A branch here would be mispredicted half the time.
    return count


@kernel
def _visit_patches(
    layer: Layer,
    pieces: Pointer,
    listed: tuple[Pointer, Pointer, int],
    own: tuple[Pointer, Pointer],
    image: Pointer,
    back: Pointer,
    like: Vector,
) -> None:
    """Add the listed patches to a channel's gradient, and its weights to their gradients."""
    (factors, corners, count), (weights, totals) = listed, own
    piece, first, number = layer.piece, 0, 0
    while first < layer.patch:
        second, third = first + piece, first + 2 * piece
        i, j, k = pieces[number], pieces[number + 1], pieces[number + 2]
        a, b, c = load(totals, first, like), load(totals, second, like), load(totals, third, like)
        for entry in range(count):
            slope, patch = factors[entry], shift(image, corners[entry])
            a = fma(slope, load(patch, i, like), a)
            b = fma(slope, load(patch, j, like), b)
            c = fma(slope, load(patch, k, like), c)
        store(totals, first, a)
        store(totals, second, b)
        store(totals, third, c)
        if layer.learns_before:
            a, b = load(weights, first, like), load(weights, second, like)
            c = load(weights, third, like)
            for entry in range(count):
                slope, patch = factors[entry], shift(back, corners[entry])
                store(patch, i, fma(slope, a, load(patch, i, like)))
                store(patch, j, fma(slope, b, load(patch, j, like)))
                store(patch, k, fma(slope, c, load(patch, k, like)))
        first, number = third + piece, number + 3
