"""Layers that never leave a client. Outside this file, a model is its shared layers alone."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor

from byzlab.core.layout import Layout, ModelState
from byzlab.core.tasks import Task
from byzlab.core.updates import Updates
from byzlab.engines.copies import copy_of
from byzlab.engines.memory_format import crashes_channels_last
from byzlab.engines.traits import trial_samples
from byzlab.engines.workload import Engine, WholeModel, Workload
from byzlab.errors import InputError


def without_private(workload: Workload, names: Collection[str]) -> Workload:
    """The workload as the server and the attacks know it, given these parameters and buffers."""
    if not names:
        return workload
    layout, traits, model = workload.layout, workload.traits, copy_of(workload.model)
    if layout.shapes.keys() <= set(names):
        raise InputError("every layer would be private, which is baseline=local")
    for name in layout.shapes.keys() & set(names):
        model.get_parameter(name).requires_grad_(False)
    outputs = traits.output_weights and tuple(n for n in traits.output_weights if n not in names)
    shared = replace(traits, constants=traits.constants | set(names), output_weights=outputs)
    if traits.channels_last:
        inputs = trial_samples(workload.data.dataset.train).inputs
        if crashes_channels_last(model, inputs):
            shared = replace(shared, channels_last=False, by_winograd=False)
    return replace(
        workload,
        model=model,
        layout=Layout(model, shared.constants),
        traits=replace(shared, dense=None),
        program=None,
        with_private=WholeModel(workload.model, layout, traits, workload.program),
    )


class PrivateLayers:
    """Each client's own, which start as the initial model's. A model may have none."""

    def __init__(self, workload: Workload) -> None:
        self._shared, self._whole = workload, workload.whole()
        self.kept: dict[int, dict[str, Tensor]] = {}  # by client, and then by name

    def of(self, client: int) -> Mapping[str, Tensor]:
        return self.kept.get(client, self._initial)

    def joined(self, client: int, model: ModelState) -> ModelState:
        """The whole model that this client makes of the shared one."""
        if self._whole is self._shared:
            return model
        named, layout = {**self._shared.layout.named(model), **self.of(client)}, self._whole.layout
        return ModelState(layout.flatten(named), {n: named[n] for n in layout.buffer_names})

    def train(
        self, engine: Engine, tasks: Mapping[int, Task], into: Updates, keeps: bool = True
    ) -> None:
        """As an engine does, on tasks and rows of the shared layers. The others stay here."""
        if self._whole is self._shared or not tasks:
            engine.train(tasks, into)
            return
        lifted = [self._lifted(task) for task in tasks.values()]
        whole, rows = Updates.blank(range(len(lifted)), lifted[0].start), list(tasks)
        engine.train(dict(enumerate(lifted)), whole)
        index = torch.tensor(rows, device=whole.deltas.device)
        into.deltas[index] = whole.deltas.index_select(1, self._columns)
        for name, values in into.buffers.items():
            values[index] = whole.buffers[name]
        into.losses[rows], into.samples[rows] = whole.losses, whole.samples
        models = whole.trained_models(dict(enumerate(task.start for task in lifted)))
        for task, model, is_sound in zip(lifted, models.values(), whole.well_formed(), strict=True):
            if keeps and is_sound:  # One NaN would otherwise silence the client for good.
                named = self._whole.layout.named(model)
                self.kept[task.client] = {name: named[name].clone() for name in self._initial}

    @cached_property
    def _initial(self) -> dict[str, Tensor]:
        if self._whole is self._shared:
            return {}
        layout, shared = self._whole.layout, self._shared.layout
        named = layout.named(layout.read(self._whole.model))
        return {n: v for n, v in named.items() if n not in (*shared.shapes, *shared.buffer_names)}

    @cached_property
    def _columns(self) -> Tensor:
        """Where the shared weights lie among all."""
        everything = torch.arange(self._whole.layout.size, device=self._whole.device)
        return self._shared.layout.flatten(self._whole.layout.unflatten(everything))

    def _lifted(self, task: Task) -> Task:
        """Its hooks see, and act on, the shared weights alone."""
        at, start, local = self._columns, self.joined(task.client, task.start), self._whole.local
        lifted, ones = replace(task, start=start, frozen=None), torch.ones_like(start.weights)
        if (extra := task.extra_loss) is not None:
            lifted = replace(lifted, extra_loss=lambda weights, batch: extra(weights[at], batch))
        if (correct := task.correction) is not None:
            lifted = replace(
                lifted,
                correction=lambda g, w, batch: g.index_copy(0, at, correct(g[at], w[at], batch)),
            )
        if (project := task.projection) is not None:
            lifted = replace(lifted, projection=lambda w: w.index_copy(0, at, project(w[at])))
        mask = ones if (own := task.gradient_mask) is None else ones.index_copy(0, at, own.to(ones))
        if task.frozen is None:
            return lifted if own is None else replace(lifted, gradient_mask=mask)
        moves = (ones.index_fill(0, at, 0) == 1) == (task.frozen == "shared")
        lifted, inner = (
            replace(lifted, gradient_mask=mask * moves),
            lifted.projection or torch.clone,
        )
        if local.weight_decay or local.optimizer is not None:  # These move it without a gradient.
            return replace(lifted, projection=lambda w: torch.where(moves, inner(w), start.weights))
        return lifted
