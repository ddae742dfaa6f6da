"""A model's trainable parameters as one vector, with its buffers kept beside it."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

import torch
from torch import Tensor, nn

from byzlab.core.matrices import finite_rows
from byzlab.errors import InputError

Payload = Mapping[str, Tensor]  # what a local algorithm sends beside a model or a delta


@dataclass(frozen=True)
class ModelState:
    """One version of a model. Its tensors are never changed in place.

    An ensemble of k models, which answer by their vote, has k rows in each tensor.
    """

    weights: Tensor
    buffers: Mapping[str, Tensor]
    payload: Payload = field(default_factory=dict)  # only on its way to clients that train

    @classmethod
    def ensemble(cls, members: Sequence["ModelState"]) -> "ModelState":
        buffers = {n: torch.stack([m.buffers[n] for m in members]) for n in members[0].buffers}
        return cls(torch.stack([member.weights for member in members]), buffers)

    @property
    def is_ensemble(self) -> bool:
        return self.weights.ndim == 2

    def members(self) -> list["ModelState"]:
        if not self.is_ensemble:
            return [self]
        return [
            ModelState(weights, {name: values[row] for name, values in self.buffers.items()})
            for row, weights in enumerate(self.weights)
        ]

    def tensors(self) -> list[Tensor]:
        return [self.weights, *self.buffers.values()]

    def is_finite(self) -> bool:
        """For an ensemble, whether any member is, since the others only lose their votes."""
        if self.is_ensemble:
            return any(member.is_finite() for member in self.members())
        if not self.buffers:
            return bool(finite_rows(self.weights[None])[0])
        floats = (tensor.reshape(-1) for tensor in self.tensors() if tensor.is_floating_point())
        return bool(finite_rows(torch.cat([*floats])[None])[0])

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors())

    def sha256(self) -> str:
        return sha256(b"".join(t.cpu().numpy().tobytes() for t in self.tensors())).hexdigest()


Models = ModelState | Mapping[int, ModelState]  # one for all, or one each


def model_of(models: Models, client: int) -> ModelState:
    return models if isinstance(models, ModelState) else models[client]


def saved_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Its `state_dict`, without any extra state of other types."""
    return {name: value for name, value in model.state_dict().items() if torch.is_tensor(value)}


def masks_of(model: nn.Module) -> frozenset[str]:
    """The buffers that are tables with infinite entries, as attention masks are."""
    tables = ((name, b) for name, b in model.named_buffers() if b.ndim > 1)
    return frozenset(name for name, table in tables if table.to_dense().isinf().any())


class Layout:
    """Where each trainable parameter lies in the vector, and which buffers travel with it.

    `constants` are the buffers that stay at home; if they aren't known, the masks do.
    """

    def __init__(self, model: nn.Module, constants: Collection[str] | None = None) -> None:
        self._place({name: p.shape for name, p in model.named_parameters() if p.requires_grad})
        if not self.shapes:
            raise InputError("the model has no trainable parameters")
        saved, constants = model.state_dict(), masks_of(model) if constants is None else constants
        buffers = [name for name, _ in model.named_buffers() if name in saved]
        self.buffer_names = [name for name in buffers if name not in constants]
        self.constant_names = [name for name in buffers if name in constants]

    @classmethod
    def of_shapes(cls, shapes: Mapping[str, torch.Size]) -> "Layout":
        """For tensors that belong to no known model."""
        layout = cls.__new__(cls)
        layout._place(shapes)
        layout.buffer_names, layout.constant_names = [], []
        return layout

    def _place(self, shapes: Mapping[str, torch.Size]) -> None:
        self.shapes = dict(shapes)
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.slices[name] = slice(self.size, self.size + shape.numel())
            self.size += shape.numel()

    def flatten(self, tensors: Mapping[str, Tensor]) -> Tensor:
        return torch.cat([tensors[name].detach().reshape(-1) for name in self.shapes])

    def unflatten(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of `[..., d]` in each parameter's shape, with the leading dimensions kept."""
        leading = flat.shape[:-1]
        return {
            name: flat[..., self.slices[name]].view(leading + shape)
            for name, shape in self.shapes.items()
        }

    def gather(self, gradients: Mapping[str, Tensor], like: Tensor) -> Tensor:
        """Gradients in the form of the weights `like`, with zeros for a parameter that has none."""
        flat = torch.empty_like(like)
        for name, part in self.unflatten(flat).items():
            part.copy_(gradients[name].to_dense()) if name in gradients else part.zero_()
        return flat

    def scatter(self, flat: Tensor, had_gradients: Container[str]) -> dict[str, Tensor]:
        """The way back. An unused parameter stays without a gradient, unless it has gained one."""
        parts = self.unflatten(flat).items()
        return {name: part for name, part in parts if name in had_gradients or part.any()}

    def named(self, state: ModelState) -> dict[str, Tensor]:
        return {**self.unflatten(state.weights), **state.buffers}

    def read(self, model: nn.Module) -> ModelState:
        tensors = model.state_dict()
        return ModelState(self.flatten(tensors), {n: tensors[n].clone() for n in self.buffer_names})

    def write(self, model: nn.Module, state: ModelState) -> None:
        tensors = model.state_dict()
        for name, value in self.named(state).items():
            tensors[name].copy_(value)
