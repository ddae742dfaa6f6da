"""Dropout whose masks depend on a client's key, not on its row, thread, engine or device."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from byzlab.kernels.splitmix import GOLDEN, MIXERS

_NEXT_CALL = 0x2545F4914F6CDD1D
_NEXT_LAYER = 0x5851F42D4C957F2D

# How many trailing dimensions share one draw.
_SHARED_DIMENSIONS = {nn.Dropout: 0, nn.Dropout1d: 1, nn.Dropout2d: 2, nn.Dropout3d: 3}


class KeyedDropout(nn.Module):
    """Draws by hashing a key with each element's position, which `vmap` can do row by row."""

    key: Tensor

    def __init__(self, p: float, shared_dimensions: int) -> None:
        super().__init__()
        self.p = p
        self.shared_dimensions = shared_dimensions
        self.register_buffer("key", torch.zeros((), dtype=torch.long), persistent=False)

    @property
    def threshold(self) -> int:
        """A value is kept if its hash, as a signed integer, is no less."""
        return int((self.p - 0.5) * 2**64)

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return inputs
        if self.p == 1:
            return inputs * 0
        drawn = inputs.shape[: inputs.ndim - self.shared_dimensions]
        bits = torch.arange(drawn.numel(), device=inputs.device) * GOLDEN + self.key
        self.key.add_(_NEXT_CALL)
        for shift, multiplier in MIXERS:
            bits = (bits ^ ((bits >> shift) & ((1 << 64 - shift) - 1))) * multiplier
        kept = (bits >= self.threshold).view(drawn + (1,) * self.shared_dimensions)
        return inputs * (kept.to(inputs.dtype) / (1 - self.p))


def key_dropout(model: nn.Module) -> None:
    """Replace the model's dropout layers with keyed ones."""
    for parent in list(model.modules()):
        # Unlike named_children, this lists a layer at every place where it is reused.
        for name, layer in list(parent._modules.items()):
            if layer is not None and type(layer) in _SHARED_DIMENSIONS:
                keyed = KeyedDropout(float(layer.p), _SHARED_DIMENSIONS[type(layer)])  # type: ignore[arg-type, index]
                setattr(parent, name, keyed)


def dropout_keys(model: nn.Module, seeds: Sequence[int], device: torch.device) -> dict[str, Tensor]:
    """For each keyed layer's buffer, by name, one key per seed."""
    names = [name for name, layer in model.named_modules() if isinstance(layer, KeyedDropout)]
    return {
        f"{name}.key": torch.tensor([layer_key(seed, n) for seed in seeds], device=device)
        for n, name in enumerate(names)
    }


def layer_key(seed: int, layer: int, calls: int = 0) -> int:
    """The key that a model's keyed layer, counted from 0, holds after so many calls."""
    key = (seed + layer * _NEXT_LAYER) % 2**63 + calls * _NEXT_CALL
    return (key + 2**63) % 2**64 - 2**63
