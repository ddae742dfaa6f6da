"""The 1,797 handwritten 8x8 digits that scikit-learn bundles (Alpaydin and Kaynak, UCI)."""

from importlib.metadata import distribution

import numpy as np
import torch

from byzlab.data.dataset import Dataset, Split, scaling

_MEAN, _STD = 0.305, 0.376
_TEST_EVERY = 5


def digits() -> Dataset:
    """Every fifth sample of each class is held out for testing, whatever the seed."""
    # Importing scikit-learn would take longer than the run, so its file is read without it.
    file = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    table = np.loadtxt(str(file), delimiter=",")
    pixels, labels = table[:, :-1], table[:, -1].astype(int)
    images = torch.tensor((pixels / 16 - _MEAN) / _STD, dtype=torch.float32).view(-1, 1, 8, 8)
    everything = Split(images, torch.tensor(labels, dtype=torch.long))
    held_out = np.zeros(len(labels), bool)
    held_out[np.argsort(labels, kind="stable")[::_TEST_EVERY]] = True
    train, test = (everything.take(np.flatnonzero(side)) for side in (~held_out, held_out))
    mean, std = (_MEAN,), (_STD,)
    return Dataset(train, test, 10, mean, std, files=(), preprocessing=scaling(16, mean, std))
