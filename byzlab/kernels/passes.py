"""A batch's way forward through the layers, its cross-entropy, and the way back."""

import math

import numpy as np

from byzlab.kernels.convolution import convolve
from byzlab.kernels.convolution_back import convolve_back
from byzlab.kernels.jit import entry, kernel
from byzlab.kernels.layers import ARRANGE, CACHE_LINE, CONVOLUTION, DROPOUT, LINEAR, RELU, Layer
from byzlab.kernels.products import add_row_products
from byzlab.kernels.simd import Pointer, address, prefetch, shift
from byzlab.kernels.sparse import mix_skipping_zeros
from byzlab.kernels.splitmix import GOLDEN, MIXERS
from byzlab.kernels.tables import clear, copy, gather, scatter
from byzlab.kernels.winograd import convolve_by_winograd

_ROWS_IN_CACHE = 66  # a whole number of tiles


@entry
def forward(
    layers: np.ndarray,
    tables: np.ndarray,
    weights: np.ndarray,
    inputs: np.ndarray,
    samples: np.ndarray,
    keys: np.ndarray,
    arena: np.ndarray,
    scratch: np.ndarray,
    indices: np.ndarray | None,
) -> None:
    """Fill the arena for these rows of `inputs`. Without keys, nothing drops out.

    `indices` is None for a model without convolutions, and Numba then compiles none of them.
    """
    batch, size = len(samples), inputs.shape[1]
    pool, parameters, spare = address(tables), address(weights), address(scratch)
    for sample in range(batch):
        if not 0 <= samples[sample] < len(inputs):
            raise IndexError("a sample number lies outside the data")
        row = shift(address(inputs), samples[sample] * size)
        following = shift(address(inputs), samples[min(sample + 1, batch - 1)] * size)
        for at in range(0, size, CACHE_LINE):
            prefetch(following, at)
        copy(row, size, shift(address(arena), sample * size))
    for position in range(len(layers)):
        layer = layers[position]
        source = shift(address(arena), layer.source * batch)
        target = shift(address(arena), layer.target * batch)
        if layer.kind == LINEAR:
            width, outputs = layer.inputs, layer.outputs
            matrix, biases = shift(parameters, layer.weight), shift(parameters, layer.bias)
            for first in range(0, batch, _ROWS_IN_CACHE):
                rows, count = shift(source, first * width), min(_ROWS_IN_CACHE, batch - first)
                out = shift(target, first * outputs)
                for sample in range(count):
                    copy(biases, outputs, shift(out, sample * outputs))
                add_row_products(rows, count, matrix, outputs, width, width, out, False)
        elif indices is not None and layer.kind == CONVOLUTION:
            if layer.by_winograd:
                convolve_by_winograd(layer, pool, parameters, address(arena), batch, spare)
            else:
                convolve(layer, pool, parameters, address(arena), batch, spare)
        elif layer.kind == RELU:
            for at in range(batch * layer.outputs):
                target[at] = np.float32(0) if target[at] < 0 else target[at]
        elif layer.kind == DROPOUT and len(keys):
            _drop(layer, pool, keys[layer.key], target, batch, spare)
        elif layer.kind == ARRANGE:
            for sample in range(batch):
                given, place = shift(source, sample * layer.inputs), sample * layer.outputs
                gather(given, shift(pool, layer.table), layer.outputs, shift(target, place))


@entry
def backward(
    layers: np.ndarray,
    tables: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    samples: np.ndarray,
    keys: np.ndarray,
    arena: np.ndarray,
    scratch: np.ndarray,
    indices: np.ndarray | None,
    slopes: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """After `forward`, fill `gradient` and return the mean cross-entropy.

    Without labels, the caller has put another loss's slopes in the last layer's place.
    """
    batch, last, loss = len(samples), layers[len(layers) - 1], 0.0
    pool, parameters, spare = address(tables), address(weights), address(scratch)
    for sample in range(batch if len(labels) else 0):
        at = last.target * batch + sample * last.outputs
        logits, out = shift(address(arena), at), shift(address(slopes), at)
        loss += _cross_entropy(logits, last.outputs, labels[samples[sample]], 1 / batch, out)
    for position in range(len(layers) - 1, -1, -1):
        layer = layers[position]
        values = shift(address(arena), layer.source * batch)
        incoming = shift(address(slopes), layer.target * batch)
        outgoing = shift(address(slopes), layer.source * batch)
        if layer.kind == LINEAR:
            _linear_back(
                layer, parameters, values, incoming, outgoing, batch, address(gradient), spare
            )
        elif indices is not None and layer.kind == CONVOLUTION:
            convolve_back(
                layer,
                pool,
                parameters,
                address(arena),
                address(slopes),
                batch,
                address(gradient),
                spare,
                address(indices),
            )
        elif layer.kind == RELU:
            for at in range(batch * layer.outputs):
                incoming[at] = np.float32(0) if values[at] <= 0 else incoming[at]
        elif layer.kind == DROPOUT and len(keys):
            _drop(layer, pool, keys[layer.key], incoming, batch, spare)
        elif layer.kind == ARRANGE:
            clear(outgoing, batch * layer.inputs)
            for sample in range(batch):
                given, out = shift(incoming, sample * layer.outputs), sample * layer.inputs
                scatter(given, shift(pool, layer.table), layer.outputs, shift(outgoing, out))
        if not layer.learns_before:
            break
    return loss / batch


@kernel
def _linear_back(
    layer: Layer,
    weights: Pointer,
    values: Pointer,
    incoming: Pointer,
    outgoing: Pointer,
    batch: int,
    gradient: Pointer,
    scratch: Pointer,
) -> None:
    width, outputs, one = layer.inputs, layer.outputs, np.int64(1)
    biases = shift(gradient, layer.bias)
    clear(biases, outputs)
    for sample in range(batch):
        for output in range(outputs):
            biases[output] += incoming[sample * outputs + output]
    out = shift(gradient, layer.weight)
    mix_skipping_zeros(incoming, (one, outputs), values, batch, width, width, out, outputs, scratch)
    if layer.learns_before:
        rows = shift(weights, layer.weight)
        mix_skipping_zeros(
            incoming, (outputs, one), rows, outputs, width, width, outgoing, batch, scratch
        )


@kernel
def _drop(
    layer: Layer, tables: Pointer, key: int, values: Pointer, batch: int, scales: Pointer
) -> None:
    """The mask that `KeyedDropout` draws."""
    draws = shift(tables, layer.table)
    for sample in range(batch):
        for draw in range(layer.draws):
            bits = np.uint64(sample * layer.draws + draw) * np.uint64(GOLDEN) + np.uint64(key)
            for distance, multiplier in MIXERS:
                bits = (bits ^ (bits >> np.uint64(distance))) * np.uint64(multiplier)
            scales[draw] = layer.scale if np.int64(bits) >= layer.threshold else np.float32(0)
        row = shift(values, sample * layer.outputs)
        for at in range(layer.outputs):
            row[at] *= scales[draws[at]]


@kernel
def _cross_entropy(logits: Pointer, classes: int, label: int, share: float, out: Pointer) -> float:
    """One sample's loss; `out` gets `share` of its gradient."""
    largest, total = logits[0], 0.0
    for at in range(classes):
        largest = max(largest, logits[at])
    for at in range(classes):
        out[at] = math.exp(logits[at] - largest)
        total += out[at]
    for at in range(classes):
        out[at] = (out[at] / total - (at == label)) * share
    return math.log(total) - (logits[label] - largest)
