"""A Hugging Face model as a function from a tensor to a tensor, whose frozen part is shared."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm


@dataclass(frozen=True)
class Tokens:
    padding: int
    per_token: bool

    def __call__(self, ids: Tensor) -> dict[str, Tensor]:
        if self.per_token:  # No position sees a later one, and padding comes last.
            return {"input_ids": ids}
        is_real = ids != self.padding
        is_real[:, 0] = True  # An empty text must attend to something.
        length = int(is_real.any(dim=0).nonzero().max()) + 1
        return {"input_ids": ids[:, :length], "attention_mask": is_real[:, :length].long()}

    def describe(self) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class Pixels:
    """Rescales images for the model, so that triggers use the dataset's scale."""

    data_mean: Sequence[float]
    data_std: Sequence[float]
    mean: Sequence[float]
    std: Sequence[float]
    side: int
    order: Sequence[int] = (0, 1, 2)  # of red, green and blue
    stretches: bool = False  # the model's position embeddings, to this side

    def __call__(self, images: Tensor) -> dict[str, Any]:
        scales = self.data_mean, self.data_std, self.mean, self.std
        data_mean, data_std, mean, std = (images.new_tensor(v).view(-1, 1, 1) for v in scales)
        pixels = (images * data_std + data_mean).expand(-1, 3, -1, -1)[:, list(self.order)]
        size = self.side, self.side
        given = functional.interpolate((pixels - mean) / std, size, mode="bilinear", antialias=True)
        return {"pixel_values": given} | (
            {"interpolate_pos_encoding": True} if self.stretches else {}
        )

    def describe(self) -> dict[str, Any]:
        steps = {"mean": [*self.mean], "std": [*self.std], "resize": self.side}
        return steps if [*self.order] == [0, 1, 2] else {"channels": [*self.order], **steps}


class Backbone(nn.Module):
    """Gives logits; or, if it `pools`, the mean of the last layer's states over all positions.

    Its `state_dict` holds only what training changes, and its copies share the other weights.
    """

    def __init__(
        self, net: Any, feed: Tokens | Pixels, pools: bool = False, dropout: bool = True
    ) -> None:
        super().__init__()
        self.net, self.feed, self.pools, self.dropout = net, feed, pools, dropout
        self.is_adapter = hasattr(net, "peft_config")
        self.train()

    def forward(self, inputs: Tensor) -> Tensor:
        given = self.feed(inputs)
        outputs = self.net(**given)
        if not self.pools:
            return outputs.logits
        states = outputs.last_hidden_state
        if (mask := given.get("attention_mask")) is not None:
            return (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)
        return states.mean(dim=(2, 3) if states.ndim == 4 else 1)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.net.modules():
            # An adapter can't store new statistics. Attention dropout follows its layer's mode.
            is_live = not self.is_adapter if isinstance(layer, _BatchNorm) else self.dropout
            layer.training = mode and is_live
        return self

    def state_dict(self, **options: Any) -> dict[str, Any]:  # type: ignore[override]
        state: dict[str, Any] = super().state_dict(**options)
        if self.is_adapter:
            prefix, kept = options.get("prefix", ""), self._own()
            for name in [n for n in state if n.startswith(prefix) and n[len(prefix) :] not in kept]:
                del state[name]
        return state

    def load_state_dict(
        self, state: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        if not self.is_adapter:
            return super().load_state_dict(state, strict, assign)
        if strict and (odd := self._own() ^ state.keys()):
            raise RuntimeError(f"the state is not this adapter's: they differ in {min(odd)}")
        return super().load_state_dict(state, False, assign)

    def export(self, run_folder: Path) -> None:
        """In Hugging Face's own format."""
        if self.is_adapter:  # By default peft would ask the hub whether the embeddings changed.
            self.net.save_pretrained(run_folder / "adapter", save_embedding_layers=False)
            if not self.net.name_or_path:  # It was converted, so the hub has no base for it.
                deepcopy(self).net.unload().save_pretrained(run_folder / "pretrained")
        else:
            self.net.save_pretrained(run_folder / "pretrained")

    def _own(self) -> set[str]:
        """What is trained, and a frozen A, without which a stored B would mean nothing."""
        return {n for n, p in self.named_parameters() if p.requires_grad or ".lora_" in n}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        own = self._own()
        memo.update({id(p): p for name, p in self.named_parameters() if name not in own})
        copy = memo[id(self)] = type(self).__new__(type(self))
        copy.__setstate__(deepcopy(vars(self), memo))
        return copy
