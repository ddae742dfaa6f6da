"""The 1,797 handwritten 8x8 digits that scikit-learn bundles (Alpaydin and Kaynak, UCI)."""

import numpy as np
import torch

from byzlab.data.dataset import Dataset, Split, scaling

_MEAN, _STD = 0.305, 0.376
_TEST_EVERY = 5


def digits() -> Dataset:
    """Every fifth sample of each class is held out for testing, whatever the seed."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    images = torch.tensor((pixels / 16 - _MEAN) / _STD, dtype=torch.float32).view(-1, 1, 8, 8)
    everything = Split(images, torch.tensor(labels, dtype=torch.long))
    held_out = np.zeros(len(labels), bool)
    held_out[np.argsort(labels, kind="stable")[::_TEST_EVERY]] = True
    train, test = (everything.take(np.flatnonzero(side)) for side in (~held_out, held_out))
    mean, std = (_MEAN,), (_STD,)
    return Dataset(train, test, 10, mean, std, files=(), preprocessing=scaling(16, mean, std))
