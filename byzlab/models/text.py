"""Models of `[samples, length]` token ids, padded at the end."""

import torch
from torch import Tensor, nn

from byzlab.config.ranges import BelowOne, PositiveCount
from byzlab.errors import InputError


class TextBag(nn.Module):
    """Logistic regression on which tokens occur, without a vector as long as the vocabulary."""

    def __init__(
        self, num_classes: int, vocabulary_size: int | None = None, padding_id: int = -1
    ) -> None:
        super().__init__()
        self.padding_id = padding_id
        self.weight = nn.Parameter(torch.zeros(_required(vocabulary_size), num_classes))
        self.bias = nn.Parameter(torch.zeros(num_classes))

    def forward(self, tokens: Tensor) -> Tensor:
        ordered = tokens.long().sort(dim=1).values
        previous = nn.functional.pad(ordered[:, :-1], (1, 0), value=-1)
        counts = (ordered != previous) & (ordered != self.padding_id)
        rows = nn.functional.embedding(ordered, self.weight)
        return (rows * counts[..., None]).sum(dim=1) + self.bias


class TextLSTM(nn.Module):
    """Gives logits for each position if `per_token`, else for the mean of a text's states."""

    def __init__(
        self,
        num_classes: int,
        vocabulary_size: int | None = None,
        padding_id: int = -1,
        per_token: bool = False,
        embedding: PositiveCount = 32,
        hidden: PositiveCount = 128,
        layers: PositiveCount = 1,
        dropout: BelowOne = 0.0,
    ) -> None:
        super().__init__()
        self.padding_id, self.per_token = padding_id, per_token
        self.embedding = nn.Embedding(_required(vocabulary_size), embedding)
        self.lstm = nn.LSTM(embedding, hidden, layers, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(hidden, num_classes)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.lstm(self.embedding(tokens.long()))
        if not self.per_token:
            is_real = (tokens != self.padding_id)[..., None]
            states = (states * is_real).sum(dim=1) / is_real.sum(dim=1).clamp(min=1)
        return self.output(self.dropout(states))


def _required(vocabulary_size: int | None) -> int:
    if vocabulary_size is None:
        raise InputError(
            "this model reads token ids, as dataset=text gives without dataset.bag; "
            "for ids of your own, set +model.vocabulary_size"
        )
    return vocabulary_size
