"""Making a user's module fit to be copied, sent and stored, or saying why it can't be."""

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from byzlab.engines.copies import copy_of
from byzlab.engines.dropout import key_dropout
from byzlab.errors import InputError, first_line

_WEIGHT_TYPES = (torch.float16, torch.float32, torch.float64)


def prepare_model(model: nn.Module) -> None:
    """In place."""
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise InputError("the model has no trainable parameters")
    check_types(model)
    for layer in model.modules():
        for name, value in vars(layer).items():
            if isinstance(value, Tensor) and not value.is_leaf:  # as `weight_norm` leaves one
                vars(layer)[name] = value.detach()
    key_dropout(model)


def first_copy(model: nn.Module) -> nn.Module:
    try:
        return copy_of(model, training=True)
    except Exception as error:  # A user's attribute can refuse in any way.
        raise InputError(
            f"each client needs a copy of the model, and deepcopy fails: {first_line(error)}"
        ) from error


def check_types(model: nn.Module) -> None:
    """What travels must be of a type that NumPy has, as files and messages hold its arrays."""
    saved = model.state_dict()
    trained = [(n, p) for n, p in model.named_parameters() if p.requires_grad]
    for name, tensor in (*trained, *((n, b) for n, b in model.named_buffers() if n in saved)):
        is_whole = not (tensor.is_floating_point() or tensor.is_complex())
        if tensor.layout != torch.strided or not (is_whole or tensor.dtype in _WEIGHT_TYPES):
            kind = tensor.dtype if tensor.layout == torch.strided else tensor.layout
            raise InputError(
                f"the model's {name} is {kind}, but weights and buffers must be dense and float16, "
                "float32 or float64: keep it in float32, and convert it or use torch.autocast "
                "inside forward"
            )


def unfit(inputs: Tensor, error: Exception) -> InputError:
    given = f"{inputs.dtype} inputs of shape {list(inputs.shape[1:])}"
    return InputError(f"the model fails on {given}: {first_line(error)}")


@torch.no_grad()
def size_lazy_layers(model: nn.Module, inputs: Tensor) -> None:
    if not any(map(is_lazy, (*model.parameters(), *model.buffers()))):
        return
    model.eval()
    try:
        model(inputs.clone())
    except (RuntimeError, IndexError, ValueError, TypeError) as error:
        raise unfit(inputs, error) from error
    model.train()
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        if is_lazy(tensor):
            raise InputError(f"the model's {name} is lazy and is never used, so it has no size")
