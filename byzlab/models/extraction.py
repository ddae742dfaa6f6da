"""A frozen model's features for a whole dataset, computed once and kept in the user's cache."""

import logging
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from byzlab.core.files import replacing
from byzlab.data.dataset import Dataset
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

_BATCH = 32


def extract(backbone: nn.Module, dataset: Dataset, key: str) -> Dataset:
    """The dataset with standardised features as inputs. `key` identifies the backbone."""
    if dataset.augment is not None:
        raise InputError("features are computed only once: set dataset.augment=false")
    backbone.eval().to(dataset.train.inputs.device)
    splits = dataset.train, dataset.test
    features = [_features(backbone, split.inputs, key) for split in splits]
    spread, mean = torch.std_mean(features[0].double(), dim=0, correction=0)
    std = torch.where(spread > 0, spread, 1)
    train, test = (
        replace(split, inputs=((own - mean) / std).float())
        for split, own in zip(splits, features, strict=True)
    )
    steps = {
        **(dataset.preprocessing or {}),
        "features": {"mean": mean.tolist(), "std": std.tolist()},
    }
    return replace(
        dataset,
        train=train,
        test=test,
        mean=(0.0,),
        std=(1.0,),
        vocabulary=None,
        preprocessing=steps,
    ).fitting("the features' means and deviations", "set model.tune=lora")


def _features(backbone: nn.Module, inputs: Tensor, key: str) -> Tensor:
    import pooch

    digest = sha256(f"{key}{inputs.dtype}{inputs.shape}{inputs.device.type}".encode())
    digest.update(inputs.contiguous().cpu().numpy().data)
    file = Path(pooch.os_cache("byzlab"), "features", f"{digest.hexdigest()[:32]}.npy")
    with suppress(OSError, ValueError, EOFError):
        return torch.from_numpy(np.load(file)).to(inputs.device)
    logger.info("computing the features of %d samples, to keep in %s", len(inputs), file.parent)
    with torch.no_grad():
        features = torch.cat([backbone(batch) for batch in inputs.split(_BATCH)])
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as opened:
            np.save(opened, features.cpu().numpy())
    except OSError as error:
        logger.warning("the features will be computed again for the next run: %s", error)
    return features
