"""Clients scoring a model on their own held-out samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from byzlab.config.settings import FinetuneSettings
from byzlab.core.layout import ModelState
from byzlab.core.pool import HeldOut, Models, Trainer, model_of, trained_models
from byzlab.data.partitions import Shards
from byzlab.engines.inference import Scorer
from byzlab.engines.workload import Workload

_TUNED_AT_ONCE = 32


class Examiner:
    """Fine-tuning is done by new, honest clients, so nothing that a run keeps is touched."""

    def __init__(
        self,
        workload: Workload,
        validation_shards: Shards,
        finetune: FinetuneSettings,
        new_clients: Callable[[Workload], Trainer],
    ) -> None:
        self.validation_shards = validation_shards
        self._workload, self._finetune, self._new_clients = workload, finetune, new_clients
        self._scorer = Scorer(workload)

    def score(self, ids: Sequence[int], models: Models, split: HeldOut) -> dict[str, np.ndarray]:
        """Each client's `accuracy` and `loss`; NaN for one that has no such samples."""
        data = self._workload.data
        samples, shards = data.dataset.train, self.validation_shards
        if split == "test":
            samples, shards = data.dataset.test, data.test_shards
        if isinstance(models, ModelState) and not self._finetune.is_on:
            losses, accuracies = self._scorer.by_shard(models, samples, [shards[c] for c in ids])
            return {"accuracy": accuracies, "loss": losses}
        scores = []
        for at in range(0, len(ids), _TUNED_AT_ONCE):
            for client, model in self._tuned(ids[at : at + _TUNED_AT_ONCE], models).items():
                scores.append(self._scorer.by_shard(model, samples, [shards[client]]))
        losses, accuracies = np.concatenate(scores, axis=1)
        return {"accuracy": accuracies, "loss": losses}

    def _tuned(self, ids: Sequence[int], models: Models) -> dict[int, ModelState]:
        workload, finetune = self._workload, self._finetune
        if not finetune.is_on:
            return {client: model_of(models, client) for client in ids}
        instruction = replace(
            workload.default_instruction,
            lr=workload.local.lr if finetune.lr is None else finetune.lr,
            epochs=finetune.epochs or 1,
            steps=finetune.steps or None,
        )
        clients = self._new_clients(replace(workload, keys=workload.keys.branch("finetune")))
        updates = clients.train(1, models, dict.fromkeys(ids, instruction))
        tuned = trained_models(updates, models)
        return {client: tuned[client] for client in ids}
