"""BackdoorIndicator.

Li and Dai, "BackdoorIndicator: Leveraging OOD Data for Proactive Backdoor Detection in Federated
Learning", USENIX Security 2024.
"""

import logging

import numpy as np
import torch
from torch import Tensor

from byzlab.config.ranges import NonNegative, Positive, PositiveCount, PositiveShare
from byzlab.core.randomness import Keys, normal_like
from byzlab.core.updates import Updates
from byzlab.data.dataset import Split
from byzlab.errors import InputError
from byzlab.objectives import Classification
from byzlab.protocol.judgement import Aggregate, Context

from .base import ModelRunner, by_client, outlier_verdicts
from .kernels.means import weighted_mean

logger = logging.getLogger(__name__)

_BATCH_SIZE = 64
_SGD: dict = {"momentum": 0.9, "weight_decay": 5e-4}


class BackdoorIndicator(ModelRunner):
    """Plants an out-of-distribution task in the model, and rejects the clients that keep it.

    The server trains on `samples` inputs with balanced random labels, under the extra loss
    (proximal / 2) |w' - w|. A row is rejected if its model, with the planted BatchNorm statistics,
    gets `threshold` of some class right. The rest are averaged. The inputs are standard normal
    noise, unless `inputs` gives others. It doesn't use f.
    """

    claims = ("anonymous", "size_free")

    def __init__(
        self,
        threshold: PositiveShare = 0.95,
        epochs: PositiveCount = 200,
        lr: Positive = 0.005,
        proximal: NonNegative = 0.1,
        samples: PositiveCount = 800,
        start: PositiveCount = 1,
        inputs: Tensor | None = None,
        input_shape: list[PositiveCount] | None = None,
    ) -> None:
        if inputs is not None and len(inputs) < samples:
            raise ValueError(f"samples = {samples}, but there are {len(inputs)} inputs")
        self.threshold, self.epochs, self.lr, self.proximal = threshold, epochs, lr, proximal
        self.samples, self.start, self.blind_rounds = samples, start, start - 1
        self.inputs, self.input_shape = inputs, input_shape

    def broadcast(self, weights: Tensor, context: Context) -> Tensor:
        if context.round < self.start:
            return weights
        self.state.setdefault("seed", context.keys.integer("indicator"))
        indicator = self._indicator(context)
        with context.keys.global_generators(weights.device, "planting", context.round):
            planted, self.state["buffers"] = self._planted(indicator, context)
        if not planted.isfinite().all():
            raise InputError("planting the indicator diverged: lower aggregator.lr")
        context.log["planted"] = strength = float(self._scores(planted[None], context)[0])
        if strength < self.threshold and not self.state.get("has_warned"):
            self.state["has_warned"] = True
            message = "the indicator reached only %.2f in round %d, so it may reject nobody: %s"
            logger.warning(message, strength, context.round, "raise aggregator.epochs or lr")
        return planted

    def aggregate(self, updates: Updates, context: Context) -> Aggregate:
        kept = np.ones(len(updates), bool)
        if "buffers" in self.state:
            scores = self._scores(self.model_of(context)[1] + updates.deltas, context)
            context.log["scores"] = by_client(updates, scores)
            kept = scores < self.threshold
        return Aggregate(weighted_mean(updates.deltas, kept), kept, outlier_verdicts(kept))

    def _indicator(self, context: Context) -> Split:
        """Drawn again from its seed, so that the state stays small."""
        (model, start), rng = self.model_of(context), Keys(self.state["seed"]).rng("indicator")
        if not isinstance(model.objective, Classification):
            raise InputError("BackdoorIndicator needs classes: set objective=classification")
        if self.inputs is None:
            shape = self.shape_of_inputs(context, self.input_shape)
            inputs = normal_like(start.new_empty(self.samples, *shape), rng)
        else:
            inputs = self.inputs[rng.permutation(len(self.inputs))[: self.samples]]
            inputs = inputs.to(start if inputs.is_floating_point() else start.device)
        classes = model.predict(start, inputs[:1]).shape[1]
        return Split(inputs, torch.arange(self.samples, device=start.device) % classes)

    @torch.enable_grad()
    def _planted(self, indicator: Split, context: Context) -> tuple[Tensor, dict[str, Tensor]]:
        model, start = self.model_of(context)
        module = model.module(start).train()
        parameters = {n: p for n, p in module.named_parameters() if n in model.layout.shapes}
        optimizer = torch.optim.SGD(parameters.values(), self.lr, **_SGD)
        # No batch has one sample, for which BatchNorm has no statistics.
        batches = np.array_split(np.arange(self.samples), -(-self.samples // _BATCH_SIZE))
        for batch in [indicator.take(samples) for samples in batches] * self.epochs:
            optimizer.zero_grad()
            distance = (torch.cat([p.reshape(-1) for p in parameters.values()]) - start).norm()
            loss = model.objective.loss(module(batch.inputs.clone()), batch.labels).mean()
            (loss + self.proximal / 2 * distance).backward()
            optimizer.step()
        trained = model.layout.read(module)
        return trained.weights.to(start), dict(trained.buffers)

    def _scores(self, models: Tensor, context: Context) -> np.ndarray:
        """Each model's best accuracy on one class; 1 if its outputs are not finite."""
        indicator = self._indicator(context)
        model = self.model_of(context)[0].with_buffers(self.state["buffers"])
        outputs, labels = model.predict(models, indicator.inputs), indicator.labels.cpu().numpy()
        right = outputs.argmax(dim=2).cpu().numpy() == labels
        best = [(np.bincount(labels, own) / np.bincount(labels)).max() for own in right]
        return np.where(outputs.isfinite().flatten(1).all(dim=1).cpu().numpy(), best, 1.0)
