"""Language modelling: each position predicts the token after it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from byzlab.data.dataset import NO_TOKEN, Dataset
from byzlab.errors import InputError
from byzlab.objectives.base import Objective

_LARGEST_LOSS = 700  # whose exponential is still a float

_BLOCK = 256  # samples


class NextToken(Objective):
    """Cross-entropy of `[samples, length, tokens]` logits. A negative label is padding.

    With one label for each sample, as LEAF's Shakespeare has, logits are `[samples, tokens]`.
    """

    headline = "perplexity"
    numeric_labels = True
    predicts_tokens = True

    def prepare(self, dataset: Dataset) -> Dataset:
        splits = []
        for split in (dataset.train, dataset.test):
            labels = split.labels.reshape(len(split), -1)
            if split.inputs.is_floating_point() or (labels != labels.long()).any():
                raise ValueError("inputs and labels must be token ids, as dataset=text gives")
            if (labels < 0).all(dim=1).any():
                raise ValueError("a sample has only padding for labels: leave it out")
            splits.append(replace(split, labels=labels.long().masked_fill(labels < 0, NO_TOKEN)))
        train, test = splits
        self._length = train.labels.shape[1]
        if dataset.vocabulary is not None:
            self._tokens = dataset.vocabulary.size
        else:
            last = [max(_largest(split.inputs), int(split.labels.max())) for split in splits]
            self._tokens = 1 + max(last)
            if last[0] > last[1]:
                dataset = dataset.fitting("the number of tokens", "give the test set the last id")
        return replace(dataset, train=train, test=test, num_classes=self._tokens)

    def check_outputs(self, outputs: Tensor, samples: int) -> None:
        shape, wanted = list(outputs.shape), [samples, self._length, self._tokens]
        if wanted[:2] not in (shape[:-1], [*shape[:-1], 1]) or shape[-1] < self._tokens:
            raise InputError(
                f"the model must return logits of shape {wanted}, as model=lstm does, not {shape}"
            )

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return _surprise(outputs, labels).sum(dim=1) / (labels != NO_TOKEN).sum(dim=1)

    def condense(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """`[samples, 2]`: each sample's summed loss, and its number of correct tokens."""
        hits = outputs.argmax(dim=-1).view_as(labels) == labels
        return torch.stack([_surprise(outputs, labels).double().sum(1), hits.sum(1)], dim=1)

    def metrics(self, outputs: Tensor, labels: Tensor) -> dict[str, Any]:
        """Over tokens, so that a long sample counts for more than a short one."""
        surprise, accuracy = (outputs.sum(dim=0) / (labels != NO_TOKEN).sum()).tolist()
        return {"perplexity": math.exp(min(surprise, _LARGEST_LOSS)), "token_accuracy": accuracy}

    def pool(self, scores: Sequence[float], sizes: Sequence[int]) -> float:
        if self.headline != "perplexity":
            return super().pool(scores, sizes)
        return math.exp(super().pool([math.log(score) for score in scores], sizes))


def _surprise(outputs: Tensor, labels: Tensor) -> Tensor:
    """Each token's cross-entropy, and 0 for padding."""
    logits = outputs.reshape(-1, outputs.shape[-1])
    losses = functional.cross_entropy(
        logits, labels.flatten(), ignore_index=NO_TOKEN, reduction="none"
    )
    return losses.view_as(labels)


def _largest(tokens: Tensor) -> int:
    """A block at a time, since the inputs may be lazy."""
    return max(int(tokens[at : at + _BLOCK].max()) for at in range(0, len(tokens), _BLOCK))
