"""The two kinds of compressor, and the chain that they form."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from byzlab.config.components import Node, build
from byzlab.config.options import whole_node
from byzlab.config.ranges import PositiveShare
from byzlab.core.edits import Watched
from byzlab.core.randomness import Keys
from byzlab.errors import InputError


@dataclass(frozen=True)
class Draws:
    """A generator for each row, keyed by its client and round. The server can repeat them."""

    keys: Keys
    clients: Iterable[int]
    round: int

    def __iter__(self) -> Iterator[np.random.Generator]:
        return (self.keys.rng("compression", client, self.round) for client in self.clients)


class Compressor(Watched):
    """As it stands, it sends every number. Its methods take `[n, d]` rows, and keep no state."""

    unbiased = True  # the expected result is the row itself

    def compress(self, rows: Tensor, draws: Draws) -> Tensor:
        """What the server decodes of these rows. It must leave them unchanged."""
        return rows

    def bits(self, size: int, float_bits: int) -> int:
        """The length of the message for a row of `size` numbers."""
        return size * float_bits

    def variance(self, size: int) -> float:
        """For an unbiased one, omega in E|Q(x) - x|^2 <= omega |x|^2. Otherwise 0."""
        return 0.0


class Sparsifier(Compressor):
    """Keeps the share `share` of each row, and hands those values to the compressor `then`."""

    def __init__(self, share: PositiveShare = 0.1, then: str | Node | None = None) -> None:
        self.share = share
        self.then = Compressor() if then is None else build_compressor(then, "compression.then")
        self._rescales, self.unbiased = self.unbiased, self.unbiased and self.then.unbiased

    def positions(self, rows: Tensor, count: int, draws: Draws) -> Tensor:
        """`[n, count]`: the columns that each row keeps."""
        raise NotImplementedError

    def position_bits(self, size: int, count: int) -> int:
        """A list of the columns or, if that is longer, one bit for each."""
        return min(count * (size - 1).bit_length(), size)

    def count(self, size: int) -> int:
        return max(1, math.floor(self.share * size + 0.5))

    def compress(self, rows: Tensor, draws: Draws) -> Tensor:
        columns = self.positions(rows, self.count(rows.shape[1]), draws)
        its_draws = replace(draws, keys=draws.keys.branch("then"))
        values = self.then.compress(rows.gather(1, columns), its_draws)
        return torch.zeros_like(rows).scatter_(1, columns, values * self._gain(rows.shape[1]))

    def bits(self, size: int, float_bits: int) -> int:
        count = self.count(size)
        return self.position_bits(size, count) * (count < size) + self.then.bits(count, float_bits)

    def variance(self, size: int) -> float:
        return self._gain(size) * (1 + self.then.variance(self.count(size))) - 1

    def _gain(self, size: int) -> float:
        return size / self.count(size) if self._rescales else 1


def build_compressor(choice: str | Node, where: str) -> Compressor:
    node = dict(whole_node("compression", choice, where))
    if node.pop("error_feedback", None) is not None:
        raise InputError(f"{where}.error_feedback is for the whole chain: set it on the first")
    if not isinstance(compressor := build(node, where), Compressor):
        name = type(compressor).__name__
        raise InputError(f"{where}: {name} must subclass byzlab.compression.Compressor")
    return compressor
