"""Hugging Face models: with LoRA, as a frozen source of features, or trained whole."""

from dataclasses import replace
from hashlib import sha256
from inspect import signature
from typing import Any, Literal

import torch
from PIL import Image
from torch import nn

from byzlab.config.ranges import Positive, PositiveCount
from byzlab.data.dataset import Dataset
from byzlab.data.hub import from_hub, hub_errors, library
from byzlab.data.vocabulary import Pretrained
from byzlab.errors import InputError
from byzlab.models.backbone import Backbone, Pixels, Tokens
from byzlab.models.dense import logistic_regression
from byzlab.models.extraction import extract
from byzlab.models.inputs import WithData
from byzlab.models.timm_resnet import timm_resnet, timm_settings

_RANK = 8


def huggingface(
    for_dataset: Dataset,
    pretrained: str,
    tune: Literal["lora", "features", "all"] = "lora",
    rank: PositiveCount | None = None,
    alpha: Positive | None = None,
    targets: list[str] | None = None,
    freeze_a: bool = False,
    image_size: PositiveCount | None = None,
    dropout: bool = True,
) -> WithData:
    """A Hugging Face model, of the kind that the data needs."""
    dataset = for_dataset
    lora = {"rank": rank, "alpha": alpha, "targets": targets, "freeze_a": freeze_a}
    if tune != "lora" and (given := [name for name, value in lora.items() if value]):
        raise InputError(f"model.{given[0]} has no effect with model.tune={tune}")
    is_text = _is_text(dataset, pretrained)
    if is_text and image_size is not None:
        raise InputError("model.image_size has no effect on text")
    timm, has_head = None if is_text else timm_settings(pretrained), tune != "features"
    if timm:
        classes = dataset.num_classes if has_head else None
        net = timm_resnet(pretrained, timm["architecture"], classes)
        new = {name for name in net.state_dict() if name.startswith("classifier.")}
    else:
        net, new = _load(pretrained, dataset, is_text, has_head)
    feed = _tokens(net, dataset) if is_text else _pixels(pretrained, net, timm, dataset, image_size)
    if not is_text and dataset.pixel_scale.is_measured:
        dataset = dataset.fitting("the pixels' range", "store them as bytes, or from 0 to 1")
    # A folder's weights can be edited, and the hub's replaced.
    source = _digest(net, new)
    fingerprint = sha256(f"{dataset.fingerprint}{source}".encode()).hexdigest()[:12]
    steps = {"pretrained": pretrained, **feed.describe()}
    if tune == "features":
        dataset = extract(Backbone(net, feed, pools=True), dataset, f"{source}{feed}")
        model = logistic_regression(dataset.input_shape, dataset.num_classes)
    else:
        if tune == "lora":
            net = _with_lora(net, _head(net, new), rank or _RANK, alpha, targets, freeze_a)
        model = Backbone(net, feed, dropout=dropout)
    steps = {**(dataset.preprocessing or {}), "model": steps}
    return WithData(model, replace(dataset, fingerprint=fingerprint, preprocessing=steps))


def _is_text(dataset: Dataset, name: str) -> bool:
    has_numbers = dataset.train.inputs.is_floating_point()
    if has_numbers and len(dataset.input_shape) == 3 and dataset.input_shape[0] in (1, 3):
        return False
    if has_numbers or not isinstance(dataset.vocabulary, Pretrained):
        raise InputError(
            "a Hugging Face model reads grey or colour images, or the ids of its own tokenizer: "
            f"dataset=text dataset.tokenizer={name}"
        )
    return True


def _load(name: str, dataset: Dataset, is_text: bool, has_head: bool) -> tuple[Any, set[str]]:
    """The model, and the names of the tensors in it that are not pretrained."""
    auto_class, options = "AutoModel", {}
    if dataset.has_token_labels:
        if not has_head:
            raise InputError("model.tune=features gives one vector a text: use model.tune=lora")
        auto_class = "AutoModelForCausalLM"
    elif has_head:
        auto_class = f"AutoModelFor{'Sequence' if is_text else 'Image'}Classification"
        options = {"num_labels": dataset.num_classes, "ignore_mismatched_sizes": True}
    net, found = from_hub(
        auto_class, name, dtype=torch.float32, output_loading_info=True, **options
    )
    if (net.main_input_name == "input_ids") != is_text or net.config.is_encoder_decoder:
        raise InputError(f"{name} is no encoder or decoder of {'text' if is_text else 'images'}")
    if dataset.has_token_labels and not getattr(net.config, "is_decoder", True):
        raise InputError(f"{name} sees the tokens that it should predict: choose a causal model")
    return net, {*found["missing_keys"], *(key for key, *_ in found["mismatched_keys"])}


def _tokens(net: Any, dataset: Dataset) -> Tokens:
    assert dataset.vocabulary is not None
    if dataset.vocabulary.size > net.get_input_embeddings().num_embeddings:
        raise InputError("dataset.tokenizer has more tokens than the model: use the model's own")
    net.config.pad_token_id, net.config.use_cache = dataset.vocabulary.padding, False
    return Tokens(dataset.vocabulary.padding, per_token=dataset.has_token_labels)


def _pixels(
    name: str, net: Any, timm: dict[str, Any] | None, dataset: Dataset, side: int | None
) -> Pixels:
    if timm:
        mean, std, (*_, own_side) = (
            timm["pretrained_cfg"][k] for k in ("mean", "std", "input_size")
        )
        order = [0, 1, 2]
    else:
        processor = from_hub("AutoImageProcessor", name)
        mean, std, order = _scaling_by(processor, name)
        is_cropped = getattr(processor, "do_center_crop", None) is not False
        size = (is_cropped and getattr(processor, "crop_size", None)) or processor.size
        own_side = size.get("height") or size.get("shortest_edge")
    side = side or own_side
    # A transformer has a learnt vector for each position in an image of its own size.
    stretches = "interpolate_pos_encoding" in signature(net.forward).parameters
    stretches &= side != getattr(net.config, "image_size", None)
    return Pixels(*dataset.pixel_scale[:2], mean, std, side, order, stretches)


def _scaling_by(processor: Any, name: str) -> tuple[list[float], list[float], list[int]]:
    """Each channel's mean, std and source, found by processing plain colours.

    `image_mean` is not enough: a processor may ignore it, rescale otherwise, or want BGR.
    """
    colours = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (51, 102, 204)]
    with hub_errors(name):
        images = [Image.new("RGB", (32, 32), colour) for colour in colours]
        made = processor(images, return_tensors="pt")["pixel_values"].double()
    black, *primaries, mixed = made[..., made.shape[-2] // 2, made.shape[-1] // 2]
    gains, order = (torch.stack(primaries) - black).max(dim=0)
    expected = black + gains * torch.tensor(colours[-1])[order] / 255
    if mixed.shape != (3,) or not torch.allclose(mixed, expected, atol=1e-3 * float(gains.max())):
        raise InputError(f"the image processor of {name} does more than scale each colour")
    mean, std = ([float(f"{x:.6g}") for x in v.tolist()] for v in (-black / gains + 0, 1 / gains))
    return mean, std, order.tolist()


def _digest(net: nn.Module, new: set[str]) -> str:
    digest = sha256()
    for name, tensor in net.state_dict().items():
        if name not in new:
            digest.update(tensor.contiguous().numpy().data)
    return digest.hexdigest()


def _head(net: Any, new: set[str]) -> list[str]:
    """The layers that are trained whole: the classifier, and any other that is not pretrained."""
    layers = {name.rpartition(".")[0] for name in new}
    if not type(net).__name__.endswith("Classification"):
        return sorted(layers)
    children = (child for child in net.named_children() if child[1] is not net.base_model)
    tops = {name for name, layer in children if [*layer.parameters()]}
    return sorted(tops | {name for name in layers if not name.startswith(tuple(tops))})


def _with_lora(
    net: Any,
    head: list[str],
    rank: int,
    alpha: float | None,
    targets: list[str] | None,
    freeze_a: bool,
) -> Any:
    peft = library("peft")
    names = [name for name, _ in net.named_modules()]
    for target in targets or ():
        if not any(f".{name}".endswith(f".{target}") for name in names):
            raise InputError(f"model.targets: the model has no layer named '{target}'")
    usual = peft.utils.TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING.get(net.config.model_type)
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=alpha or 2 * rank,
        target_modules=targets or usual or _weighted_layers(net, head),
        modules_to_save=head or None,
        # GPT-2's linear layers hold their weights transposed.
        fan_in_fan_out=any(type(layer).__name__ == "Conv1D" for layer in net.modules()),
    )
    adapted = peft.get_peft_model(net, config)
    for name, parameter in adapted.named_parameters():
        if freeze_a and (".lora_A." in name or ".lora_embedding_A." in name):
            parameter.requires_grad_(False)
    return adapted


def _weighted_layers(net: Any, head: list[str]) -> list[str]:
    return [
        name
        for name, layer in net.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
        and getattr(layer, "groups", 1) == 1
        and layer is not net.get_output_embeddings()
        and not name.startswith(tuple(head))
    ]
