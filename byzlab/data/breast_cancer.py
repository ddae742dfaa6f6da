"""The 569 samples of Breast Cancer Wisconsin (Diagnostic) that scikit-learn bundles (UCI)."""

import numpy as np
import torch

from byzlab.data.dataset import Dataset, Split, scaling

_TEST_EVERY = 5


def breast_cancer() -> Dataset:
    """Every fifth sample of each class is held out, and the rest set each feature's scale."""
    from sklearn.datasets import load_breast_cancer

    table = load_breast_cancer()
    held_out = np.zeros(len(table.target), bool)
    held_out[np.argsort(table.target, kind="stable")[::_TEST_EVERY]] = True
    mean, std = table.data[~held_out].mean(axis=0), table.data[~held_out].std(axis=0)
    inputs = torch.tensor((table.data - mean) / std, dtype=torch.float32)
    everything = Split(inputs, torch.tensor(table.target, dtype=torch.long))
    train, test = (everything.take(np.flatnonzero(side)) for side in (~held_out, held_out))
    return Dataset(
        train,
        test,
        2,
        class_names=table.target_names.tolist(),
        files=(),
        preprocessing=scaling(1, mean.tolist(), std.tolist()),
    ).fitting(
        "the features' means and deviations", "scale a copy by public figures, for dataset=csv"
    )
