"""What several parts of a backdoor need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from byzlab.core.tasks import Task
from byzlab.data.dataset import Split

from ..base import Attack, Scene, Sees, View

BATCH_SIZE = 64


def clean_updates(scene: Scene, task: Task, clients: Sequence[int]) -> Tensor:
    """`[len(clients), d]`: what these members would send, if they did the task honestly."""
    return scene.train([Task(c, task.round, task.start, task.instruction) for c in clients])


class Imitates(Attack):
    """A way of sending that is modelled on the updates that its members would honestly send."""

    sees = Sees.COLLUDERS
    caches = ("latest_task",)
    latest_task: Task  # of the round being crafted

    def alter_task(self, task: Task) -> Task:
        self.latest_task = task
        return task

    def clean_rows(self, view: View, clients: Sequence[int], take: int = 0) -> Tensor:
        """Honest updates. A `take` above 0 uses a later round's batches."""
        task = self.latest_task
        start = replace(task.start, weights=view.weights)  # The way of training may have moved it.
        return clean_updates(
            self.scene, replace(task, start=start, round=task.round + take), clients
        )


class PixelRange:
    """Black and white as inputs. A user's images need not lie between them, so they may widen."""

    def __init__(self, scene: Scene) -> None:
        own = scene.data(*scene.members).inputs
        mean, self._std = scene.dataset.pixel_scale.like(own)
        self._darkest = (-mean / self._std).minimum(own.amin(dim=(0, 2, 3))[:, None, None])
        self._brightest = ((1 - mean) / self._std).maximum(own.amax(dim=(0, 2, 3))[:, None, None])

    def clamped(self, images: Tensor) -> Tensor:
        return images.clamp(self._darkest, self._brightest)

    def added(self, images: Tensor, pixels: Tensor) -> Tensor:
        """With a pattern added, in which 1 is the distance from black to white."""
        return self.clamped(images + pixels / self._std)


def draw_batch(data: Split, rng: np.random.Generator, size: int = BATCH_SIZE) -> Split:
    return data.take(rng.choice(len(data), min(size, len(data)), replace=False))


def drawn_from(examples: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """With replacement, and without waiting for a GPU."""
    drawn = torch.from_numpy(rng.integers(len(examples), size=count))
    return examples[drawn.to(examples.device, non_blocking=True)]


def one_epoch(data: Split, rng: np.random.Generator) -> Iterator[Split]:
    order = rng.permutation(len(data))
    return (data.take(order[at : at + BATCH_SIZE]) for at in range(0, len(order), BATCH_SIZE))


def mean_cosine(weights: Tensor, others: Tensor, tensors: Sequence[slice]) -> Tensor:
    """The mean over these tensors of the cosine with `others`, which is `[d]` or `[k, d]`."""
    cosines = [cosine_similarity(weights[part], others[..., part], dim=-1) for part in tensors]
    return torch.stack(cosines).mean(dim=0)


def output_layer(scene: Scene) -> tuple[str, Tensor]:
    """The output layer's name, and its places in the weights: a row for each output."""
    positions = torch.arange(scene.layout.size, device=scene.dataset.train.labels.device)
    by_name, found = scene.layout.unflatten(positions), scene.model.output_weights or ()
    if len(found) != 1 or found[0].rpartition(".")[2] != "weight":
        raise ValueError("it needs a model that ends in a trainable layer, such as nn.Linear")
    prefix, outputs = found[0].removesuffix("weight"), len(by_name[found[0]])
    parts = (by_name[name] for name in (found[0], f"{prefix}bias") if name in by_name)
    return prefix.removesuffix("."), torch.cat([part.view(outputs, -1) for part in parts], dim=1)
