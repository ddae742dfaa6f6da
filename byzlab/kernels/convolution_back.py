"""The gradients of a convolution and its pool.

Pooling and the ReLU leave most of the output without a gradient, so this lists the values that
have one, and works on those alone.
"""

from byzlab.kernels.jit import kernel
from byzlab.kernels.layers import LANES, TILE, WIDE_PIECE, Layer
from byzlab.kernels.simd import Pointer, Vector, fma, load, load_three, shift, store, zeros
from byzlab.kernels.tables import clear, gather, scatter

# The gradients, the corners of their input patches, and where each channel's entries start.
Listing = tuple[Pointer, Pointer, Pointer]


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
    indices: Pointer,
) -> None:
    size, order = layer.channels * layer.patch, shift(tables, layer.backward_table)
    packed, totals, factors = scratch, shift(scratch, size), shift(scratch, 2 * size)
    listing = factors, shift(indices, layer.channels + 1), indices
    pieces, biases = shift(tables, layer.piece_table), shift(gradient, layer.bias)
    gather(weights, order, size, packed)
    clear(totals, size)
    clear(biases, layer.channels)
    for sample in range(batch):
        source = layer.source * batch + sample * layer.inputs
        sides = shift(arena, source), totals, shift(slopes, source), packed
        incoming = shift(slopes, layer.target * batch + sample * layer.outputs)
        winners = shift(arena, layer.winners * batch + sample * layer.outputs)
        if layer.learns_before:
            clear(shift(slopes, source), layer.inputs)
        _add_channel_sums(layer, incoming, biases, factors)
        if layer.piece == LANES and not (layer.pooled or layer.learns_before):
            _add_densely(layer, pieces, incoming, sides[0], totals)
            continue
        for top in range(0, layer.height, layer.strip):
            _list_slopes(layer, top, incoming, winners, listing)
            if layer.piece == WIDE_PIECE:
                _visit_patches(layer, pieces, listing, sides, zeros(WIDE_PIECE))
            elif layer.piece == TILE:
                _visit_patches(layer, pieces, listing, sides, zeros(TILE))
            else:
                _visit_patches(layer, pieces, listing, sides, zeros(LANES))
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
def _add_densely(
    layer: Layer, pieces: Pointer, slopes: Pointer, image: Pointer, totals: Pointer
) -> None:
    """For patches so small that listing the gradients would cost more than their zeros do."""
    width, depth, pixel, like = layer.width, layer.depth, layer.pixel, zeros(TILE)
    for first in range(0, layer.patch, TILE):
        i, j, k = pieces[first // LANES], pieces[first // LANES + 1], pieces[first // LANES + 2]
        for channel in range(0, layer.channels, 4):
            a = b = c = d = like
            for y in range(layer.height):
                row, four = shift(image, y * layer.row), shift(slopes, y * width * depth + channel)
                for x in range(width):
                    patch, at = load_three(shift(row, x * pixel), i, j, k), x * depth
                    a, b = fma(four[at], patch, a), fma(four[at + 1], patch, b)
                    c, d = fma(four[at + 2], patch, c), fma(four[at + 3], patch, d)
            for offset in range(min(4, layer.channels - channel)):
                own = shift(totals, (channel + offset) * layer.patch + first)
                store(own, 0, fma(1.0, (a, b, c, d)[offset], load(own, 0, like)))


@kernel
def _list_slopes(layer: Layer, top: int, slopes: Pointer, winners: Pointer, out: Listing) -> None:
    """The non-zero gradients in a strip of the output, channel by channel."""
    factors, corners, starts = out
    width, depth, pixel, pooled = layer.width, layer.depth, layer.pixel, layer.pooled
    count = starts[0] = 0
    for channel in range(layer.channels):
        for y in range(top, min(layer.height, top + layer.strip)):
            left = y * layer.row
            for x in range(width):
                at = (y * width + x) * depth + channel
                slope = factors[count] = slopes[at]
                corners[count] = int(winners[at]) if pooled else left + x * pixel
                count += slope != 0  # A branch here would be mispredicted half the time.
        starts[channel + 1] = count


@kernel
def _visit_patches(
    layer: Layer,
    pieces: Pointer,
    listing: Listing,
    sides: tuple[Pointer, Pointer, Pointer, Pointer],
    like: Vector,
) -> None:
    """Add the listed patches to the weights' gradient, and the weights to the patches' gradient.

    Three pieces of every patch are done at a time, so that they stay in the first-level cache.
    """
    (factors, corners, starts), (image, totals, back, weights) = listing, sides
    piece, size = layer.piece, layer.patch
    for number in range(0, size // piece, 3):
        i, j, k = pieces[number], pieces[number + 1], pieces[number + 2]
        for channel in range(layer.channels):
            own = shift(totals, channel * size + number * piece)
            a, b, c = load(own, 0, like), load(own, piece, like), load(own, 2 * piece, like)
            for entry in range(starts[channel], starts[channel + 1]):
                slope, patch = factors[entry], shift(image, corners[entry])
                a = fma(slope, load(patch, i, like), a)
                b = fma(slope, load(patch, j, like), b)
                c = fma(slope, load(patch, k, like), c)
            store(own, 0, a)
            store(own, piece, b)
            store(own, 2 * piece, c)
    for number in range(0, size // piece if layer.learns_before else 0, 3):
        i, j, k = pieces[number], pieces[number + 1], pieces[number + 2]
        for channel in range(layer.channels):
            own = shift(weights, channel * size + number * piece)
            a, b, c = load(own, 0, like), load(own, piece, like), load(own, 2 * piece, like)
            for entry in range(starts[channel], starts[channel + 1]):
                slope, patch = factors[entry], shift(back, corners[entry])
                store(patch, i, fma(slope, a, load(patch, i, like)))
                store(patch, j, fma(slope, b, load(patch, j, like)))
                store(patch, k, fma(slope, c, load(patch, k, like)))
