"""Distillation on variations of the root set, and the same training without a teacher."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from byzlab.config.ranges import AtLeastOne, NonNegative, Positive, PositiveCount, Share
from byzlab.repairs.base import Repair, RepairContext
from byzlab.repairs.project import Project
from byzlab.repairs.training import Backward, BatchSize, Loss, Several, trainable
from byzlab.repairs.variations import refuse_text, uniform, variations_of

Teacher = Callable[[Tensor, Tensor], Tensor]  # from inputs and their mixed labels to targets

_MIXED = -0.3, 0.5  # the second sample's share of an input; below 0, it sharpens the first
_WITHIN_CLASS = 0.7  # the share of inputs that mix two samples of one class
_BATCHES_AT_ONCE, _PASSES = 16, 4  # Making and labelling an input costs more than a step on it.
_WARM_UP, _BETAS = 20, (0.9, 0.99)


@dataclass(eq=False)
class RootAlone(Repair):
    """The reference: a new model, trained as by `distil` but on the root set's own labels.

    A repair that scores no more than this gains nothing from the clients.
    """

    root_size: Several = 100
    steps: PositiveCount = 512
    batch_size: BatchSize = 64
    lr: Positive = 0.004
    patched: Share = 0.4
    noise: NonNegative = 0.04

    def prepare(self, model: nn.Module, context: RepairContext) -> None:
        refuse_text(context)
        labels = context.root_data.labels
        if labels.ndim != 1 or labels.is_floating_point():
            raise ValueError("it learns a class for each sample, and this objective has none")

    def repair(self, model: nn.Module, context: RepairContext) -> nn.Module | None:
        student = context.new_model()
        self._train(student, lambda _, labels: labels, _soft_loss(1), context)
        return student

    def _train(
        self, student: nn.Module, teacher: Teacher, loss: Loss, context: RepairContext
    ) -> None:
        batches = self._batches(teacher, _one_hot_labels(student, context), context)
        backward = Backward(student, loss, context)
        optimizer = torch.optim.Adam(trainable(student), self.lr, _BETAS, fused=True)
        for step, batch in enumerate(islice(batches, self.steps)):
            backward(*batch)
            share = min(1, (step + 1) / _WARM_UP, 2 * (1 - step / self.steps))
            optimizer.param_groups[0]["lr"] = self.lr * share
            optimizer.step()

    def _batches(
        self, teacher: Teacher, labels: Tensor, context: RepairContext
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Corrupted inputs, with the targets that they had before their corruption."""
        root, count = context.root_data, _BATCHES_AT_ONCE * self.batch_size
        variations = variations_of(root.inputs)
        while True:
            drawn = torch.randint(len(root), [count], device=labels.device)
            varied, partners = variations.vary(root.inputs[drawn]), _partners(root.labels[drawn])
            shares = uniform(varied, *_MIXED)
            inputs = variations.clamp(varied.lerp(varied[partners], shares))
            mixed = labels[drawn].lerp(labels[drawn[partners]], shares.view(-1, 1).relu())
            targets = teacher(inputs, mixed)
            for _ in range(_PASSES):
                for batch in torch.randperm(count, device=labels.device).split(self.batch_size):
                    corrupted = variations.corrupt(inputs[batch], self.patched, self.noise)
                    yield corrupted, targets[batch]


@dataclass(eq=False)
class Distil(RootAlone):
    """Projects the model hard, then teaches it its old answers on clean inputs.

    The student starts as `project` leaves the model at this `floor`. The teacher is the unrepaired
    model at `temperature`, on warped mixtures of root samples, which the student sees corrupted.
    A warp can resemble a trigger, so the teacher may give no class more than `cap` times what it
    gives it on average for clean samples with that label. The target then gets `label_weight` of
    the true labels.
    """

    lr: Positive = 0.0015
    floor: Positive = 1.0
    temperature: Positive = 2.0
    cap: AtLeastOne = 2.0
    label_weight: Share = 0.0

    def prepare(self, model: nn.Module, context: RepairContext) -> None:
        super().prepare(model, context)
        Project().prepare(model, context)

    def repair(self, model: nn.Module, context: RepairContext) -> None:
        teacher = self._teacher(model, context)
        Project(floor=self.floor).repair(model, context)
        self._train(model, teacher, _soft_loss(self.temperature), context)

    def _teacher(self, model: nn.Module, context: RepairContext) -> Teacher:
        weights, labels = context.model.layout.read(model).weights, _one_hot_labels(model, context)

        def answers(inputs: Tensor) -> Tensor:
            return (context.model.predict(weights, inputs) / self.temperature).softmax(dim=1)

        by_label = (labels / labels.sum(dim=0).clamp(min=1)).T @ answers(context.root_data.inputs)

        def targets(inputs: Tensor, mixed: Tensor) -> Tensor:
            # What is cut off goes to no other class, so a suspect input just counts for less.
            capped = answers(inputs).minimum(self.cap * mixed @ by_label)
            return capped.lerp(mixed, self.label_weight)

        return targets


def _soft_loss(temperature: float) -> Loss:
    return lambda outputs, targets: cross_entropy(outputs / temperature, targets, reduction="none")


@torch.no_grad()
def _one_hot_labels(model: nn.Module, context: RepairContext) -> Tensor:
    """The root set's, as wide as the model's outputs."""
    root = context.root_data
    return one_hot(root.labels, model(root.inputs[:2].clone()).shape[1]).to(root.inputs)


def _partners(labels: Tensor) -> Tensor:
    """For each sample, the position of the one to mix it with."""
    by_class, anyone = labels.argsort(stable=True), torch.randperm(len(labels)).to(labels.device)
    alike = torch.empty_like(by_class).scatter_(0, by_class, by_class.roll(1))
    is_alike = torch.rand(len(labels), device=labels.device) < _WITHIN_CLASS
    return torch.where(is_alike, alike, anyone)
