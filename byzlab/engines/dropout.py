"""Dropout whose masks depend on a client's key, not on its row, thread, engine or device."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from byzlab.kernels.splitmix import GOLDEN, MIXERS

_NEXT_CALL = 0x2545F4914F6CDD1D
_NEXT_LAYER = 0x5851F42D4C957F2D


class KeyedDropout(nn.Module):
    """Draws by hashing a key with each element's position, which `vmap` can do row by row."""

    key: Tensor
    p: float
    inplace: bool

    def drawn_dimensions(self, ndim: int) -> int:
        """How many leading dimensions have draws of their own, as torch's layer has it."""
        return ndim

    @property
    def threshold(self) -> int:
        """A value is kept if its hash, as a signed integer, is no less."""
        return int((self.p - 0.5) * 2**64)

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return inputs
        scale = inputs.mul_ if self.inplace else inputs.mul
        if self.p == 1:
            return scale(0)
        drawn = inputs.shape[: self.drawn_dimensions(inputs.ndim)]
        bits = torch.arange(drawn.numel(), device=inputs.device) * GOLDEN + self.key
        self.key.add_(_NEXT_CALL)
        for shift, multiplier in MIXERS:
            bits = (bits ^ ((bits >> shift) & ((1 << 64 - shift) - 1))) * multiplier
        kept = (bits >= self.threshold).view(drawn + (1,) * (inputs.ndim - len(drawn)))
        return scale(kept.to(inputs.dtype) / (1 - self.p))


# Each is still an instance of torch's class, for code that looks for those.
class _Dropout(KeyedDropout, nn.Dropout):
    pass


class _Dropout1d(KeyedDropout, nn.Dropout1d):
    def drawn_dimensions(self, ndim: int) -> int:
        return 2 if ndim == 3 else 1


class _Dropout2d(KeyedDropout, nn.Dropout2d):
    def drawn_dimensions(self, ndim: int) -> int:
        return 2


class _Dropout3d(KeyedDropout, nn.Dropout3d):
    def drawn_dimensions(self, ndim: int) -> int:
        return 2 if ndim == 5 else 1


_KEYED = {keyed.__bases__[1]: keyed for keyed in (_Dropout, _Dropout1d, _Dropout2d, _Dropout3d)}


def key_dropout(model: nn.Module) -> None:
    """Turn the model's dropout layers into keyed ones."""
    device = next((parameter.device for parameter in model.parameters()), None)
    for layer in model.modules():
        if type(layer) in _KEYED:
            layer.__class__ = _KEYED[type(layer)]
            key = torch.zeros((), dtype=torch.long, device=device)
            layer.register_buffer("key", key, persistent=False)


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
