"""One step as the fast engines would take it, set against plain torch's."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import starmap

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from byzlab.engines.copies import copy_of
from byzlab.errors import first_line

Tensors = dict[str, Tensor]

_OWN_SHARE, _OVERALL_SHARE = 1e-3, 1e-4  # of a tensor's norm, and of the largest of its kind
_KINK_SLACK = 50  # times those, where rounding has put a ReLU on its other side


def mismatch(
    model: nn.Module, inputs: Tensor, arrange: Callable[[Tensor], Tensor], stacks: bool = True
) -> str | None:
    """Where two clients, with their own weights and batches, would differ from plain torch."""
    if len({parameter.dtype for parameter in model.parameters() if parameter.requires_grad}) > 1:
        return "its weights are of several types"
    try:
        pairs = _found_and_expected(model, inputs, arrange, stacks)
    except Exception as error:  # A user's module can fail in any way under a transform.
        return first_line(error)
    if (name := next(filter(None, starmap(_difference, pairs)), None)) is None:
        return None
    # Among a large model's activations some lie within rounding of a kink, but not in float64.
    if not any(_difference(*pair, _KINK_SLACK) for pair in pairs):
        with suppress(Exception):
            exact = inputs.double() if inputs.is_floating_point() else inputs
            pairs = _found_and_expected(copy_of(model).double(), exact, arrange, stacks)
            if not any(_difference(*pair, slack=1e-3) for pair in pairs):
                return None
    return f"{name} would differ from plain torch's"


def _found_and_expected(
    model: nn.Module, inputs: Tensor, arrange: Callable[[Tensor], Tensor], stacks: bool
) -> list[tuple[Tensors, Tensors]]:
    batches = [inputs, inputs.flip(0)]
    starts = [_shaken(model) for _ in batches]
    with warnings.catch_warnings():
        # Without a batching rule, vmap loops over rows and is slower than the loop engine.
        warnings.filterwarnings("error", "There is a performance drop")
        plain = [_plain(model, *client) for client in zip(starts, batches, strict=True)]
        alone = _functional(model, starts[0], arrange(inputs), lambda forward: forward)
        if not stacks:
            return [(alone, plain[0])]
        stacked = {name: torch.stack([start[name] for start in starts]) for name in starts[0]}
        together = _functional(model, stacked, torch.stack(batches), vmap)
    rows = [{name: values[row] for name, values in together.items()} for row in range(len(plain))]
    return list(zip([*rows, alone], [*plain, plain[0]], strict=True))


def _shaken(model: nn.Module) -> Tensors:
    """Other weights than the model's, which shows up code that holds on to those."""
    trained = ((n, p.detach()) for n, p in model.named_parameters() if p.requires_grad)
    shaken = {n: p * (1 + torch.randn_like(p) / 4) + torch.randn_like(p) / 100 for n, p in trained}
    return shaken | dict(model.named_buffers())


def _plain(template: nn.Module, start: Tensors, inputs: Tensor) -> Tensors:
    model = copy_of(template, training=True)
    for name, parameter in model.named_parameters():
        if name in start:
            parameter.data.copy_(start[name])
    outputs = model(inputs.clone())
    return _results(outputs, dict((*model.named_parameters(), *model.named_buffers())))


def _functional(
    template: nn.Module,
    start: Tensors,
    inputs: Tensor,
    transform: Callable[..., Callable[..., Tensor]],
) -> Tensors:
    model, trained = copy_of(template, training=True), dict(template.named_parameters())
    tensors = {n: tensor.clone().requires_grad_(n in trained) for n, tensor in start.items()}
    # A dictionary of its own, as in the engine: a buffer that is replaced must not reach ours.
    outputs = transform(partial(functional_call, model))(dict(tensors), (inputs.clone(),))
    return _results(outputs, tensors)


def _results(outputs: Tensor, tensors: Tensors) -> Tensors:
    # Given its slopes as an argument, `backward` imports SymPy.
    (outputs * outputs.detach().cos()).sum().backward()
    found = {"the outputs": outputs.detach()}
    for name, tensor in tensors.items():
        if tensor.is_leaf and tensor.grad is not None:
            found[f"the gradient of {name}"] = tensor.grad
        elif not isinstance(tensor, nn.Parameter) and not tensor.requires_grad:
            found[name] = tensor
    return found


def _difference(found: Tensors, expected: Tensors, slack: float = 1) -> str | None:
    if odd := found.keys() ^ expected.keys():
        return min(odd)
    slopes = [float(v.double().norm()) for n, v in expected.items() if n.startswith("the gradient")]
    for name, wanted in expected.items():
        if found[name].shape != wanted.shape:
            return name
        if torch.equal(found[name], wanted):
            continue
        allowed = _OWN_SHARE * float(wanted.double().norm())
        if name.startswith("the gradient"):  # One that should be zero is all rounding.
            allowed += _OVERALL_SHARE * max(slopes)
        gap = float((found[name].double() - wanted.double()).norm())
        if not (wanted.is_floating_point() and gap <= slack * allowed):
            return name
    return None
