"""A run's compression, as its settings and its local algorithm have it."""

from dataclasses import dataclass

from torch import Tensor

from byzlab.compression.base import Compressor, Draws, build_compressor
from byzlab.config.components import Node
from byzlab.errors import InputError


@dataclass(frozen=True)
class Channel:
    compressor: Compressor
    has_feedback: bool  # a client adds to its next message what this one left out
    contracts: bool  # an unbiased result is divided by 1 + omega, or its errors would grow

    def sent(self, rows: Tensor, draws: Draws) -> Tensor:
        return self._contracted(rows, draws) if self.contracts else self._decoded(rows, draws)

    def forged(self, rows: Tensor, draws: Draws, is_added_up: bool) -> Tensor:
        """What an attacker sends for these rows. One that fits the format goes as it is.

        Where messages add up, the rest can follow in later rounds. Elsewhere it takes as much of
        the gain 1 + omega as lets it go the whole way along its row.
        """
        sent, most = self._contracted(rows, draws), 1 + self.compressor.variance(rows.shape[1])
        if is_added_up or most == 1:
            return sent
        wanted = rows.double()
        gain = wanted.square().sum(dim=1, keepdim=True) / (wanted * sent).sum(dim=1, keepdim=True)
        return sent * gain.nan_to_num(1.0).clamp(1, most).to(sent)

    def message_bytes(self, weights: Tensor) -> int:
        return -(-self.compressor.bits(len(weights), 8 * weights.itemsize) // 8)

    def variance(self, weights: Tensor) -> float:
        """Omega. A biased compressor has none, and gets that of a Rand-k with as many bytes."""
        if self.compressor.unbiased:
            return self.compressor.variance(len(weights))
        return max(0, weights.nbytes / self.message_bytes(weights) - 1)

    def _contracted(self, rows: Tensor, draws: Draws) -> Tensor:
        decoded, variance = self._decoded(rows, draws), self.compressor.variance(rows.shape[1])
        return decoded / (1 + variance) if variance else decoded

    def _decoded(self, rows: Tensor, draws: Draws) -> Tensor:
        decoded = self.compressor.compress(rows, draws)
        if not isinstance(decoded, Tensor) or decoded.shape != rows.shape:
            name = type(self.compressor).__name__
            raise InputError(f"{name} must return a tensor of its rows' shape, {list(rows.shape)}")
        return decoded.to(rows)


def build_channel(node: Node, sends_changes: bool, needs_contraction: bool) -> Channel | None:
    """An algorithm that sends changes to an estimate makes up for their errors by itself."""
    if "_target_" not in node:
        return None
    compressor = build_compressor({**node, "error_feedback": None}, "compression")
    if not isinstance(feedback := node.get("error_feedback"), bool | None):
        raise InputError(f"compression.error_feedback is true, false or null, not {feedback!r}")
    if feedback and sends_changes:
        raise InputError(
            "the local algorithm already corrects the compressor's errors: "
            "leave out compression.error_feedback"
        )
    if feedback is None:
        feedback = not (compressor.unbiased or sends_changes)
    return Channel(compressor, feedback, feedback or needs_contraction)
