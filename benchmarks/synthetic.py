"""Data and a model whose speed is that of real ones, with nothing to download."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset as TorchDataset

from byzlab.data.dataset import Dataset, Split

_CLASSES, _WORDS = 10, 2000


def images(samples: int = 1000, shape: Sequence[int] = (3, 32, 32)) -> Dataset:
    generator = torch.Generator().manual_seed(0)
    return _labelled(torch.randn(samples, *shape, generator=generator))


def tokens(samples: int = 1000, length: int = 64) -> Dataset:
    generator = torch.Generator().manual_seed(0)
    return _labelled(torch.randint(_WORDS, (samples, length), generator=generator))


def _labelled(inputs: Tensor) -> Dataset:
    labels = torch.arange(len(inputs)) % _CLASSES
    return Dataset(Split(inputs, labels), Split(inputs[:500], labels[:500]), _CLASSES)


class LazyImages(TorchDataset):
    def __init__(self, train: bool = True) -> None:
        self._split = images(2000 if train else 500, (1, 28, 28)).train

    def __len__(self) -> int:
        return len(self._split)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self._split.inputs[index], int(self._split.labels[index])


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.out = nn.Embedding(_WORDS, 32), nn.Linear(128, _CLASSES)
        self.lstm = nn.LSTM(32, 128, batch_first=True)

    def forward(self, words: Tensor) -> Tensor:
        return self.out(self.lstm(self.embedding(words))[0][:, -1])


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding, self.out = nn.Embedding(_WORDS, 64), nn.Linear(64, _CLASSES)
        layer = nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)

    def forward(self, words: Tensor) -> Tensor:
        return self.out(self.encoder(self.embedding(words)).mean(dim=1))
