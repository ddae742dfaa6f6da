"""timm's plain ResNets as transformers' own, which spares users timm and torchvision."""

import re
from typing import Any

from byzlab.data.hub import hub_errors, library

_DEPTHS = {
    "resnet18": [2, 2, 2, 2],
    "resnet34": [3, 4, 6, 3],
    "resnet50": [3, 4, 6, 3],
    "resnet101": [3, 4, 23, 3],
    "resnet152": [3, 8, 36, 3],
}
_PARTS = {"conv": "convolution", "bn": "normalization", "0": "convolution", "1": "normalization"}


def timm_settings(name: str) -> dict[str, Any] | None:
    """Its `config.json`, if it is one of these."""
    with hub_errors(name):
        settings, _ = library("transformers").PreTrainedConfig.get_config_dict(name)
    return settings if settings.get("architecture") in _DEPTHS else None


def timm_resnet(name: str, architecture: str, num_classes: int | None) -> Any:
    """The converted model, with a new classifier or none."""
    transformers = library("transformers")
    is_basic = architecture in ("resnet18", "resnet34")
    config = transformers.ResNetConfig(
        depths=_DEPTHS[architecture],
        layer_type="basic" if is_basic else "bottleneck",
        hidden_sizes=[(64 if is_basic else 256) << stage for stage in range(4)],
        num_labels=num_classes or 2,
    )
    net = transformers.ResNetForImageClassification(config)
    with hub_errors(name):
        file = transformers.utils.cached_file(name, "model.safetensors")
        stored = library("safetensors.torch").load_file(file)
    body = {_renamed(key): value for key, value in stored.items() if not key.startswith("fc.")}
    net.resnet.load_state_dict(body)
    return net if num_classes else net.resnet


def _renamed(key: str) -> str:
    if stem := re.fullmatch(r"(conv|bn)1\.(.*)", key):
        return f"embedder.embedder.{_PARTS[stem[1]]}.{stem[2]}"
    stage, block, layer, *rest = key.split(".")
    if layer == "downsample":
        inner = f"shortcut.{_PARTS[rest.pop(0)]}"
    else:
        inner = f"layer.{int(layer[-1]) - 1}.{_PARTS[layer[:-1]]}"
    return f"encoder.stages.{int(stage[-1]) - 1}.layers.{block}.{inner}.{rest[0]}"
