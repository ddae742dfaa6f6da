"""A model as the kernels read it, and the means to write one down layer by layer."""

from dataclasses import dataclass, replace

import numpy as np

from byzlab.kernels.layers import (
    ARRANGE,
    CACHE_LINE,
    CONVOLUTION,
    DROPOUT,
    LANES,
    LAYER,
    LINEAR,
    RELU,
    TILE,
    WIDE_PIECE,
)

_STRIP = 9000  # floats of input, of which the pieces in use stay in the first-level cache
_WINOGRAD_FROM = 16  # input channels; with fewer, its transforms cost more than it saves


@dataclass(frozen=True)
class Program:
    layers: np.ndarray
    tables: np.ndarray
    input_shape: tuple[int, ...]
    weights: int
    dropouts: int  # keyed layers, each of which needs a key
    arena: int  # floats per sample
    scratch: int  # floats, whatever the batch

    def reaching_inputs(self) -> "Program":
        """One whose backward pass goes on to the inputs."""
        layers = self.layers.copy()
        layers["learns_before"] = True
        return replace(self, layers=layers)

    def without_last_layer(self) -> "Program | None":
        """One that ends in the inputs of the last layer, if that is linear and not the only one."""
        last = self.layers[-1]
        is_head = last["kind"] == LINEAR and last["learns_before"]
        return replace(self, layers=self.layers[:-1]) if is_head else None


class ProgramWriter:
    """Keeps track of the latest output: `places` holds where each of its values lies."""

    def __init__(self, input_shape: tuple[int, ...]) -> None:
        self._input_shape = input_shape
        self._layers: list[dict[str, float]] = []
        self._tables = [np.zeros(0, np.int32)]
        self._arena = self._scratch = self._dropouts = 0
        self._has_parameters = False
        self._size = int(np.prod(input_shape))
        self._offset = self._reserve(self._size)
        self.places = np.arange(self._size).reshape(input_shape)

    def finish(self, weights: int) -> Program:
        self._arrange(self.places)
        layers = np.zeros(len(self._layers), LAYER)
        for position, fields in enumerate(self._layers):
            for name, value in fields.items():
                layers[name][position] = value
        tables = np.concatenate(self._tables)
        return Program(
            layers, tables, self._input_shape, weights, self._dropouts, self._arena, self._scratch
        )

    def flatten(self) -> None:
        self.places = self.places.reshape(-1)

    def relu(self) -> None:
        self._add(RELU)

    def dropout(self, p: float, threshold: int, shared_dimensions: int) -> None:
        shape = self.places.shape
        drawn = shape[: len(shape) - shared_dimensions] + (1,) * shared_dimensions
        count = int(np.prod(drawn))
        draws = np.zeros(self._size, int)
        draws[self.places] = np.arange(count).reshape(drawn)
        self._needs(count)
        settings = {"draws": count, "threshold": threshold, "scale": 1 / (1 - p)}
        self._add(DROPOUT, None, table=self._table(draws), key=self._dropouts, **settings)
        self._dropouts += 1

    def linear(self, outputs: int, weight: int, bias: int) -> None:
        self._arrange(self.places)
        self._add(LINEAR, outputs, weight=weight, bias=bias)
        self.places = np.arange(outputs)

    def convolution(
        self, weights: np.ndarray, bias: int, padding: tuple[int, ...], pooled: bool
    ) -> None:
        """`weights` holds each weight's position in the flat weights, in torch's shape."""
        channels, given, tall, wide = weights.shape
        pixel = _rounded(given, LANES) if self._has_parameters or given > LANES else given
        borders = [*((border, border) for border in padding), (0, pixel - given)]
        image = np.pad(self.places.transpose(1, 2, 0), borders, constant_values=-1)
        self._arrange(image)

        shrink, row, depth = 2 if pooled else 1, image[0].size, _rounded(channels, LANES)
        height = (image.shape[0] - tall + 1) // shrink
        width = (image.shape[1] - wide + 1) // shrink
        outputs, strip = height * width * depth, max(1, (_STRIP // row - tall + 1) // shrink)
        by_tap = weights.transpose(0, 2, 3, 1)
        forward = self._forward_tables(by_tap, bias, row, pixel)
        backward = self._backward_tables(by_tap, row, pixel)
        is_even = pooled or height % 2 == width % 2 == 0
        forward["by_winograd"] = tall == wide == 3 and is_even and given >= _WINOGRAD_FROM
        transforms = 16 * given * depth + 64 * (pixel + depth) if forward["by_winograd"] else 0
        self._needs((forward["taps"] + 1) * depth + transforms)
        self._needs(
            2 * channels * backward["patch"] + min(strip, height) * width * depth + depth + 2
        )
        sizes = {"channels": channels, "depth": depth, "height": height, "width": width}
        steps = {"pixel": pixel, "row": row, "strip": strip, "pooled": pooled}
        winners = self._reserve(outputs) if pooled else 0
        self._add(
            CONVOLUTION, outputs, bias=bias, winners=winners, **sizes | steps | forward | backward
        )
        self.places = np.arange(outputs).reshape(height, width, depth).transpose(2, 0, 1)[:channels]

    def _forward_tables(
        self, by_tap: np.ndarray, bias: int, row: int, pixel: int
    ) -> dict[str, int]:
        channels = len(by_tap)
        y, x, channel = np.indices(by_tap.shape[1:])
        matrix = np.column_stack([bias + np.arange(channels), by_tap.reshape(channels, -1)])
        matrix = np.pad(matrix, [(0, -channels % LANES), (0, 0)], constant_values=-1)
        registers = np.arange(len(matrix) // LANES)
        widths = [
            LANES * len(block) for block in np.array_split(registers, -(-len(matrix) // TILE))
        ]
        blocks = np.split(matrix, np.cumsum(widths)[:-1])
        return {
            "taps": y.size,
            "tap_table": self._table(np.asarray(y * row + x * pixel + channel)),
            "block_table": self._table(np.array(widths)),
            "forward_table": self._table(np.concatenate([block.T.ravel() for block in blocks])),
        }

    def _backward_tables(self, by_tap: np.ndarray, row: int, pixel: int) -> dict[str, int]:
        """Each row of a patch is cut into pieces. What they take in beyond it has no weight."""
        channels, tall, wide, _ = by_tap.shape
        piece = LANES if wide * pixel <= LANES else TILE if pixel % WIDE_PIECE else WIDE_PIECE
        runs = _padded(by_tap, pixel).reshape(channels, tall, -1)
        runs = _padded(runs, _rounded(wide * pixel, piece))
        # Pieces go down, then across, so that stores to neighbouring patches don't collide.
        pieces = runs.reshape(channels, tall, -1, piece).transpose(0, 2, 1, 3)
        offsets = np.add.outer(np.arange(0, runs.shape[-1], piece), np.arange(tall) * row).ravel()
        patch = _rounded(pieces[0].size, 3 * piece)
        return {
            "patch": patch,
            "piece": piece,
            "piece_table": self._table(np.pad(offsets, (0, -len(offsets) % 3))),
            "backward_table": self._table(_padded(pieces.reshape(channels, -1), patch)),
        }

    def _arrange(self, wanted: np.ndarray) -> None:
        """Bring the values into this order, with a zero for each -1."""
        order = wanted.ravel()
        is_real = order >= 0
        if len(order) != self._size or (order != np.arange(self._size))[is_real].any():
            self._add(ARRANGE, len(order), table=self._table(order))

    def _add(self, kind: int, outputs: int | None = None, **fields: float) -> None:
        """A layer that gives no size for its output works in place."""
        before = {
            "inputs": self._size,
            "source": self._offset,
            "learns_before": self._has_parameters,
        }
        if outputs is not None:
            self._size, self._offset = outputs, self._reserve(outputs)
        after = {"outputs": self._size, "target": self._offset}
        self._layers.append({"kind": kind, **before, **after, **fields})
        self._has_parameters |= kind in (LINEAR, CONVOLUTION)

    def _reserve(self, floats: int) -> int:
        offset = self._arena
        self._arena += _rounded(floats, CACHE_LINE)
        return offset

    def _needs(self, floats: int) -> None:
        self._scratch = max(self._scratch, floats)

    def _table(self, values: np.ndarray) -> int:
        self._tables.append(values.ravel().astype(np.int32))
        return sum(map(len, self._tables[:-1]))


def _rounded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _padded(table: np.ndarray, length: int) -> np.ndarray:
    widths = [(0, 0)] * (table.ndim - 1) + [(0, length - table.shape[-1])]
    return np.pad(table, widths, constant_values=-1)
