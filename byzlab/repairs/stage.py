"""When a run's repair is applied, and to what."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from byzlab.config.components import Node, build, call, parameters_of
from byzlab.config.ranges import PositiveCount
from byzlab.core.doubles import set_apart
from byzlab.core.layout import ModelState, saved_tensors
from byzlab.core.randomness import Keys
from byzlab.core.reach import Lent
from byzlab.data.dataset import Split
from byzlab.engines.copies import copy_of
from byzlab.engines.workload import Workload
from byzlab.errors import Illegal, InputError
from byzlab.repairs.base import Repair, RepairContext

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Timing:
    every: PositiveCount | None = None


class RepairStage(Lent):
    """A run with `repair=none`. Each hook takes the global model, and gives the next one."""

    repair: Repair | None = None
    root_size = 0
    unrepaired: ModelState | None = None  # the global model before its repair, if it is repaired
    is_closed = False  # the model was repaired because the run ended

    @property
    def is_pending(self) -> bool:
        """Whether `close` has yet to repair the global model."""
        return self.repair is not None and self.unrepaired is None and not self.is_closed

    def take_root(self, shared: Split | None) -> None:
        """Called once, with the rule's root set."""

    def after_round(self, model: ModelState, round_number: int) -> ModelState:
        return model

    def close(self, model: ModelState) -> ModelState:
        """The model that the run hands over."""
        return model

    def reopen(self, model: ModelState) -> ModelState:
        """The model that further rounds start from, as if the run had never ended."""
        return model

    def rehearse(self, model: ModelState, samples: Split, keys: Keys) -> ModelState:
        """What a new instance of the repair makes of this model, with a root set from `samples`."""
        return model

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        pass


def repair_stage(node: Node, workload: Workload) -> RepairStage:
    is_set = "_target_" in node or parameters_of(node)
    return _Repairing(node, workload) if is_set else RepairStage()


class _Repairing(RepairStage):
    repair: Repair

    def __init__(self, node: Node, workload: Workload) -> None:
        self._workload, self._latest_round = workload, 0
        self._root: Split | None = None
        self._node = {key: value for key, value in node.items() if key != "every"}
        self._every = call(_Timing, {"every": node.get("every")}, "repair").every
        self.repair = self._build()
        self.root_size = self.repair.root_size
        if not isinstance(self.root_size, int) or self.root_size < 0:
            raise InputError(f"repair.root_size must be a whole number, not {self.root_size!r}")

    def take_root(self, shared: Split | None) -> None:
        """The rule's samples come first, and clients give up only those that are still lacking."""
        data, parts = self._workload.data, [shared] if shared else []
        if (lacking := self.root_size - sum(map(len, parts))) > 0:
            parts.append(data.dataset.train.take(data.withdraw(lacking)))
        if self.root_size:
            inputs, labels = zip(*((part.inputs, part.labels) for part in parts), strict=True)
            self._root = Split(torch.cat(inputs), torch.cat(labels)).take(np.arange(self.root_size))
        self._prepare(self.repair, self._root, self._workload.keys)
        if self._root is not None and data.dataset.has_classes:
            held, classes = (len(s.labels.unique()) for s in (self._root, data.dataset.train))
            if held < classes:
                message = "the root set has %d of the %d classes, and a repair may forget the rest"
                logger.warning(f"{message}: raise repair.root_size", held, classes)

    def after_round(self, model: ModelState, round_number: int) -> ModelState:
        self.unrepaired, self.is_closed, self._latest_round = None, False, round_number
        return self._repaired(model) if self._every and round_number % self._every == 0 else model

    def close(self, model: ModelState) -> ModelState:
        if not self.is_pending:
            return model
        self.is_closed = True
        return self._repaired(model)

    def reopen(self, model: ModelState) -> ModelState:
        if self.is_closed and self.unrepaired is not None:
            model, self.unrepaired = self.unrepaired, None
        self.is_closed = False
        return model

    def rehearse(self, model: ModelState, samples: Split, keys: Keys) -> ModelState:
        size, root = self.root_size, None
        if size:
            drawn = keys.rng("root set").choice(len(samples), size, size > len(samples))
            root = samples.take(drawn)
        with set_apart(type(self.repair)).acting():
            repair = self._build()
            self._prepare(repair, root, keys)
            return self._apply(repair, model, root, keys, self._latest_round)

    def state_dict(self) -> dict[str, Any]:
        kept = self.unrepaired and (self.unrepaired.weights, dict(self.unrepaired.buffers))
        progress = {"is_closed": self.is_closed, "round": self._latest_round}
        return {"own": self.repair.state_dict(), "unrepaired": kept, **progress}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.repair.load_state_dict(state["own"])
        self.unrepaired = ModelState(*state["unrepaired"]) if state["unrepaired"] else None
        self.is_closed, self._latest_round = state["is_closed"], state["round"]

    def _repaired(self, model: ModelState) -> ModelState:
        if not model.is_finite():
            return model
        self.unrepaired = model
        return self._apply(self.repair, model, self._root, self._workload.keys, self._latest_round)

    def _build(self) -> Repair:
        if not isinstance(repair := build(self._node, "repair"), Repair):
            raise InputError(f"repair: {type(repair).__name__} must subclass byzlab.Repair")
        if type(repair).repair is Repair.repair:
            raise InputError(f"{type(repair).__name__} must define repair(self, model, context)")
        return repair

    def _prepare(self, repair: Repair, root: Split | None, keys: Keys) -> None:
        initial = self._workload.layout.read(self._workload.model)
        context = self._context(initial, root, keys, 0)
        try:
            with keys.global_generators(self._workload.device, "repair", 0):
                repair.prepare(context.model.module(initial.weights), context)
        except ValueError as error:
            raise Illegal(f"repair={self._node.get('name')}: {error}") from error

    def _apply(
        self, repair: Repair, model: ModelState, root: Split | None, keys: Keys, at: int
    ) -> ModelState:
        context = self._context(model, root, keys, at)
        module = context.model.module(model.weights)
        with keys.global_generators(self._workload.device, "repair", at), torch.enable_grad():
            answer = repair.repair(module, context)
        return self._read(module if answer is None else answer, type(repair).__name__)

    def _context(self, model: ModelState, root: Split | None, keys: Keys, at: int) -> RepairContext:
        workload, dataset = self._workload, self._workload.data.dataset
        return RepairContext(
            at,
            keys.rng("repair", at),
            workload.function().with_buffers(model.buffers),
            self._new_model,
            dataset.augment,
            dataset.vocabulary is not None or not dataset.train.inputs.is_floating_point(),
            deepcopy(root),
            workload.program,
        )

    def _new_model(self) -> nn.Module:
        """The template may be pretrained or stored, so its layers are drawn anew."""
        workload = self._workload
        model, trained = copy_of(workload.model, training=False), workload.layout
        if workload.untrained is not None:  # Not every layer can draw its own parameters.
            names = {*trained.shapes, *trained.buffer_names} & workload.untrained.keys()
            model.load_state_dict({name: workload.untrained[name] for name in names}, strict=False)
        for layer in model.modules():
            own = [parameter.requires_grad for parameter in layer.parameters(recurse=False)]
            if own and all(own) and callable(reset := getattr(layer, "reset_parameters", None)):
                reset()
        return model

    def _read(self, module: object, author: str) -> ModelState:
        """Only what clients train is the global model, so a change to anything else is refused."""
        if not isinstance(module, nn.Module):
            raise InputError(f"{author}.repair must return None or a module, not {type(module)}")
        layout, template = self._workload.layout, self._workload.model
        found, wanted = _tensors(module), _tensors(template)
        for name in sorted(found.keys() | wanted.keys()):
            if not (name in found and name in wanted and found[name].shape == wanted[name].shape):
                raise InputError(f"{author} must keep the architecture, but it changed {name}")
        layers = dict(module.named_modules())
        for name, original in reversed(list(template.named_modules())):
            if name not in layers or _behaviour(layers[name]) != _behaviour(original):
                raise InputError(
                    f"{author} must keep the architecture, but it changed {name or 'the model'} "
                    "or left a hook on it: only parameters and buffers reach the global model"
                )
        frozen = (name for name, p in template.named_parameters() if not p.requires_grad)
        for name in (*frozen, *layout.constant_names):
            if not found[name].equal(wanted[name]):
                raise InputError(f"{author} changed {name}, which is frozen")
        return layout.read(module)


def _behaviour(layer: nn.Module) -> tuple[object, ...]:
    """What decides its outputs, beside its tensors."""
    hooks = len(layer._forward_hooks), len(layer._forward_pre_hooks)
    return type(layer).__name__, layer.extra_repr(), hooks, [*dict(layer.named_children())]


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    """A pretrained model's `state_dict` leaves out its frozen weights."""
    return {**dict(model.named_parameters()), **saved_tensors(model)}
