"""What a model does beside computing its outputs, seen by watching plain torch run it."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from inspect import isbuiltin
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from byzlab.core.randomness import global_states
from byzlab.engines.copies import copy_of
from byzlab.engines.dispatch import Watcher
from byzlab.engines.dropout import KeyedDropout
from byzlab.engines.operations import is_known, is_known_alone

_MODULE_FIELDS = frozenset(vars(nn.Module()))
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
# The fast engines compute these without calling them.
_METHODS, _FUNCTIONS = ("forward", "_conv_forward"), ("conv2d", "linear", "max_pool2d", "relu")
_TORCHS_LAYERS = "torch.nn.modules.", "torch.nn.parallel."
_TORCHS_FUNCTIONS = "torch.nn.functional", "torch._jit_internal"
# `vmap` runs these without complaint, and with another meaning.
_AUTOGRAD_TRICKS = {
    Tensor.register_hook: "a tensor hook",
    Tensor.retain_grad: "retain_grad",
    Tensor.data.__get__: ".data",  # type: ignore[attr-defined]
    Tensor.data.__set__: ".data",  # type: ignore[attr-defined]
    Tensor.grad.__get__: ".grad",  # type: ignore[union-attr]
}


@dataclass(frozen=True)
class SideEffects:
    written: frozenset[str]  # the parameters and buffers that it changes
    keeps: str | None  # something that it changes, and that does not travel with its weights
    draws: bool  # from a global generator
    unknown: str | None  # an operation that isn't known to stack
    runs_alone: bool  # it has no other obstacle than operations that are known for one client

    @property
    def obstacle(self) -> str | None:
        """Why only plain torch may run it."""
        if self.keeps is not None:
            return f"it changes {self.keeps} as it runs"
        if self.draws:
            return "it draws from a global generator"
        return self.unknown and f"it uses {self.unknown}"


def watch(template: nn.Module, inputs: Tensor, training: bool) -> SideEffects:
    model = copy_of(template, training)
    tensors = dict((*model.named_parameters(), *model.named_buffers()))
    attributes, generators = dict(_attributes(model)), global_states(inputs.device)
    with torch.set_grad_enabled(training), _Tricks() as tricks, _Operations() as operations:
        model(inputs.clone())

    before = dict((*template.named_parameters(), *template.named_buffers()))
    after = dict((*model.named_parameters(), *model.named_buffers()))
    written = {
        name
        for name in before.keys() | after.keys()
        if after.get(name) is not tensors.get(name)
        or _address(after[name]) in operations.written
        or not _is_same(after[name], before[name])
    }
    kept = {name for name, _ in attributes.items() ^ dict(_attributes(model)).items()}
    kept |= written - _accounted_for(template, after, training)
    moved = [name for name, _ in template.named_parameters() if name in written]
    unknown = tricks.found or operations.unknown or (f"{moved[0]} as a store" if moved else None)
    draws = generators != global_states(inputs.device)
    runs_alone = operations.runs_alone and not (kept or draws or tricks.found or moved)
    return SideEffects(frozenset(written), min(kept, default=None), draws, unknown, runs_alone)


def tampering(model: nn.Module) -> str | None:
    """Code that hangs on the model from outside its `forward` methods."""
    if any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _HOOKS):
        return "all modules have a hook"
    for function in _FUNCTIONS:
        if not _is_torchs_function(function):
            return f"torch.nn.functional.{function} has been patched"
    for name, layer in model.named_modules():
        if isinstance(layer, torch.jit.ScriptModule):
            return f"{name or 'it'} is TorchScript"
        if vars(layer).keys() & _METHODS or any(getattr(layer, hooks) for hooks in _HOOKS):
            return f"{name or 'it'} has a hook, or has been given another forward"
        for method in _METHODS if _is_torchs(type(layer)) else ():
            found = getattr(type(layer), method, None)
            if found is not None and not _home_of(found).startswith(_TORCHS_LAYERS):
                return f"{type(layer).__name__}.{method} has been patched"
    for name, parameter in model.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            return f"{name} has a hook"
    return None


def _is_torchs_function(name: str) -> bool:
    found = getattr(functional, name)
    is_torchs = isbuiltin(found) or _home_of(found).startswith(_TORCHS_FUNCTIONS)
    return is_torchs and found.__name__ == name


def _home_of(function: object) -> str:
    """By its globals, since a wrapper may copy the name and the module of what it wraps."""
    return str(getattr(function, "__globals__", {}).get("__name__", ""))


def is_stock(model: nn.Module) -> bool:
    """Whether it is made of torch's own layers alone."""
    return all(
        isinstance(layer, KeyedDropout) or _is_torchs(type(layer)) for layer in model.modules()
    )


def _is_torchs(owner: type) -> bool:
    return owner.__module__.startswith(_TORCHS_LAYERS)


def _accounted_for(template: nn.Module, after: dict[str, Tensor], training: bool) -> set[str]:
    """The tensors that every task sets anew, so that a change to them reaches nobody else."""
    saved = template.state_dict()
    names = {n for n, p in template.named_parameters() if p.requires_grad}
    for name, buffer in template.named_buffers():
        if name in saved and name in after and after[name].shape == buffer.shape:
            names.add(name)
    keyed = (n for n, layer in template.named_modules() if isinstance(layer, KeyedDropout))
    return names | {f"{name}.key" for name in keyed} if training else set()


def _attributes(model: nn.Module) -> Iterator[tuple[str, object]]:
    """Each layer's plain attributes, in a form that changes when they do."""
    for path, layer in model.named_modules():
        is_plain = _is_torchs(type(layer)) and not any(getattr(layer, h) for h in _HOOKS)
        for name, value in () if is_plain else vars(layer).items():
            # A recurrent layer rebuilds its lists of weights after being copied.
            if name not in _MODULE_FIELDS and not name.startswith("_flat_weight"):
                yield f"{path}.{name}".lstrip("."), _fingerprint(value)


def _fingerprint(value: object) -> object:
    if not callable(value):
        with suppress(Exception):  # Anything can refuse to be pickled, in any way.
            return hash(pickle.dumps(value))
    return id(value)


def _address(tensor: Tensor) -> int | None:
    return tensor.untyped_storage().data_ptr() if tensor.layout == torch.strided else None


def _is_same(first: Tensor, second: Tensor) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    first, second = first.to_dense(), second.to_dense()
    return torch.equal(first, second) or torch.allclose(first, second, 0, 0, equal_nan=True)


class _Tricks(TorchFunctionMode):
    found: str | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        self.found = self.found or _AUTOGRAD_TRICKS.get(func)
        return func(*args, **(kwargs or {}))


def _attention_backends() -> tuple[bool, bool]:
    """All threads share these switches, which `sdpa_kernel` sets. They govern the CPU too."""
    return torch.backends.cuda.flash_sdp_enabled(), torch.backends.cuda.math_sdp_enabled()


class _Operations(Watcher):
    def __init__(self) -> None:
        super().__init__()
        self.unknown: str | None = None
        self.runs_alone, self._backends = True, _attention_backends()
        self.written: set[int] = set()  # addresses

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        formal = func._schema.arguments
        given = dict(zip((a.name for a in formal), args, strict=False)) | (kwargs or {})
        for argument in formal:
            if argument.alias_info is not None and argument.alias_info.is_write:
                target = given.get(argument.name)
                targets = target if isinstance(target, list | tuple) else [target]
                self.written |= {a for t in targets if torch.is_tensor(t) and (a := _address(t))}
        if self.runs_alone and not is_known(func, given):
            self.runs_alone = (
                is_known_alone(func, given) and self._backends == _attention_backends()
            )
            self.unknown = f"{func.overloadpacket.__name__} in a way that isn't known to stack"
        return func(*args, **(kwargs or {}))
