"""Hugging Face models, tiny and with random weights, in a folder. Only the last test downloads."""

import json
import os
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch

import byzlab
from byzlab.models.backbone import Backbone, Pixels

transformers, peft = map(pytest.importorskip, ("transformers", "peft"))

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "dull", "fine", "film"]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")


def save_bert(folder):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=9, intermediate_size=8, initializer_range=0.5, **sizes
    )
    transformers.BertModel(config, add_pooling_layer=False).save_pretrained(folder)


@pytest.fixture
def text(tmp_path):
    vocabulary = {word: at for at, word in enumerate(WORDS)}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=256).save_pretrained(
        tmp_path / "m"
    )
    save_bert(tmp_path / "m")
    rows = [f"a {('dull', 'fine')[at % 2]}{' film' * (at % 3)},{at % 2}\n" for at in range(60)]
    (tmp_path / "d.csv").write_text("text,label\n" + "".join(rows))
    data = "dataset=text", f"dataset.path={tmp_path}/d.csv", "num_clients=3", "rounds=3"
    return [*data, "model=huggingface", f"model.name={tmp_path}/m"]


@pytest.mark.parametrize("freeze_a", [False, True])
def test_only_the_adapter_is_trained_and_it_loads_with_peft_alone(freeze_a, text, run, tmp_path):
    given = *text, "model.rank=2", f"model.freeze_a={freeze_a}"
    workload, result = byzlab.build(given).workload, run(*given)
    factors, pooler, classifier = 2 * (2 - freeze_a) * 8 * 2, 8 * 8 + 8, 8 * 2 + 2
    assert workload.layout.size == factors + pooler + classifier
    with np.load(result.path / "model.npz") as stored:
        assert sum(array.size for array in stored.values()) == 2 * 2 * 8 * 2 + pooler + classifier
        assert all(stored[name].any() for name in stored if "lora_B" in name)

    base = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "m")
    model, test = (
        peft.PeftModel.from_pretrained(base, result.path / "adapter"),
        workload.data.dataset.test,
    )
    logits = model(test.inputs, test.inputs > 0).logits
    loss = torch.nn.functional.cross_entropy(logits, test.labels)
    assert loss.item() == pytest.approx(result.summary["loss"], 1e-5)
    assert test.inputs.unique(dim=0)[0].tolist() == [2, 5, 6, 3, 0, 0]


def test_copies_share_the_frozen_weights_and_no_others(text):
    model = byzlab.build(text).workload.model
    for original, copy in zip(model.parameters(), deepcopy(model).parameters(), strict=True):
        assert (original is copy) != original.requires_grad


@pytest.mark.parametrize("dropout", [False, True])
def test_dropout_can_be_turned_off(dropout, text):
    model = byzlab.build([*text, f"model.dropout={dropout}"]).workload.model
    ids = torch.tensor([[2, 5, 6, 3]])
    assert torch.equal(model.train()(ids), model.eval()(ids)) != dropout


def test_a_lora_run_resumes_to_the_bit(text, resumes):
    resumes(*text, "aggregator=median", "attack=sign_flip", "num_byzantine=1", after=2)


def test_features_are_computed_once_and_again_for_other_weights(text, run, tmp_path, monkeypatch):
    calls, forward = [], Backbone.forward
    monkeypatch.setattr(Backbone, "forward", lambda *given: calls.append(1) or forward(*given))
    given = *text, "model.tune=features", "engine=compiled", "local.lr=1", "local.epochs=10"
    first, count = run(*given), len(calls)
    assert first.summary["accuracy"] == 1 and count > 0
    assert not run(*given, "seed=1").reused and len(calls) == count
    assert (
        len(
            json.loads((first.path / "inputs.json").read_text())["preprocessing"]["features"]["std"]
        )
        == 8
    )
    save_bert(tmp_path / "m")
    assert not run(*given).reused and len(calls) == 2 * count


def test_a_causal_model_learns_the_next_token(text, run, tmp_path):
    config = transformers.GPT2Config(
        vocab_size=9, n_embd=8, n_layer=1, n_head=2, initializer_range=0.5
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "m")
    result = run(*text, "objective=next_token", "local.epochs=3", "local.lr=0.03")
    rows = [json.loads(line) for line in (result.path / "rounds.jsonl").read_text().splitlines()]
    assert rows[-1]["perplexity"] < 0.9 * rows[0]["perplexity"]


def test_images_are_rescaled_for_the_model():
    feed = Pixels([0.5], [0.25], mean=[0, 0.5, 1], std=[1, 0.5, 0.25], side=4)
    values = feed(torch.ones(1, 1, 2, 2))["pixel_values"]  # of 0.75
    torch.testing.assert_close(
        values, torch.tensor([0.75, 0.5, -1]).view(3, 1, 1).expand(1, 3, 4, 4)
    )


@pytest.mark.parametrize("tune", ["lora", "all"])
def test_an_image_model_takes_a_backdoor_and_keeps_its_statistics_if_frozen(tune, run, tmp_path):
    config = transformers.ResNetConfig(
        embedding_size=4, hidden_sizes=[4], depths=[1], layer_type="basic"
    )
    transformers.ResNetForImageClassification(config).save_pretrained(tmp_path / "m")
    settings = {"image_processor_type": "ConvNextImageProcessor", "size": {"shortest_edge": 16}}
    (tmp_path / "m/preprocessor_config.json").write_text(json.dumps(settings))
    given = "model=huggingface", f"model.name={tmp_path}/m", f"model.tune={tune}", "rounds=1"
    result = run(*given, "num_clients=3", "local.steps=2", "attack=backdoor", "num_byzantine=1")
    assert "attack_success" in result.summary
    with np.load(result.path / "model.npz") as stored:
        assert any("running_mean" in name for name in stored) == (tune == "all")
    assert (result.path / ("adapter" if tune == "lora" else "pretrained")).is_dir()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["dataset.tokenizer=words"], "the ids of its own tokenizer"),
        (["dataset.max_length=300"], "reads 256 tokens"),
        (["model.tune=features", "model.rank=4"], "model.rank has no effect"),
        (["model.targets=[query,valeu]"], "no layer named 'valeu'"),
        (["objective=next_token"], "sees the tokens that it should predict"),
    ],
)
def test_what_would_mislead_is_refused(overrides, message, text):
    with pytest.raises(byzlab.InputError, match=message):
        byzlab.build([*text, *overrides])


def test_a_damaged_model_and_a_missing_library_are_named(text, tmp_path, monkeypatch):
    with (
        monkeypatch.context() as patch,
        pytest.raises(byzlab.InputError, match=r"peft.*pretrained\]"),
    ):
        patch.setitem(sys.modules, "peft", None)
        byzlab.build(text)
    (tmp_path / "m/model.safetensors").write_bytes(b"cut")
    with pytest.raises(byzlab.InputError, match="cannot load"):
        byzlab.build(text)


@pytest.mark.skipif("BYZLAB_DOWNLOADS" not in os.environ, reason="set BYZLAB_DOWNLOADS=1")
def test_published_models(text, run):
    minilm = (
        "model.name=sentence-transformers/all-MiniLM-L6-v2",
        "local.lr=0.3",
        "local.batch_size=4",
    )
    assert run(*text[:-1], *minilm, "eval_every=3").summary["accuracy"] == 1
    resnet = "model.name=timm/resnet18.a1_in1k", "model.tune=features", "model.image_size=32"
    assert run("model=huggingface", *resnet, "rounds=10").summary["accuracy"] > 0.8


def save_vit(folder, **processor):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.ViTConfig(**sizes, num_hidden_layers=1, image_size=16, patch_size=4)
    transformers.ViTModel(config).save_pretrained(folder)
    usual = {"image_processor_type": "ViTImageProcessor", "size": 16}
    (folder / "preprocessor_config.json").write_text(json.dumps(usual | processor))
    return ["model=huggingface", f"model.name={folder}"]


@pytest.mark.parametrize(
    "processor",
    [
        {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.1]},
        {"do_normalize": False},
        {"do_rescale": False, "image_mean": [120, 110, 100], "image_std": [60, 50, 40]},
        {"image_processor_type": "MobileViTImageProcessor", "crop_size": 16},  # It wants BGR.
        {"image_processor_type": "EfficientNetImageProcessor", "rescale_offset": True},
    ],
)
def test_images_are_normalised_as_the_models_own_processor_does_it(processor, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(40, 16, 16, 3), dtype=np.uint8)
    np.savez(
        tmp_path / "d.npz", x=images, y=np.arange(40) % 2, x_test=images, y_test=np.arange(40) % 2
    )
    data = "dataset=npz", f"dataset.path={tmp_path}/d.npz"
    workload = byzlab.build([*data, *save_vit(tmp_path / "m", **processor)]).workload
    own = transformers.AutoImageProcessor.from_pretrained(tmp_path / "m")
    expected = own(list(images), return_tensors="pt")["pixel_values"]
    found = workload.model.feed(workload.data.dataset.test.inputs)["pixel_values"]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("tune", ["lora", "features"])
def test_a_vision_transformer_takes_images_of_another_size(tune, run, tmp_path):
    model = *save_vit(tmp_path / "m"), "model.image_size=8", f"model.tune={tune}"
    summary = run(*model, "rounds=1", "num_clients=2", "local.steps=1").summary
    assert summary["status"] == "finished" and not summary["rounds_idle"]
