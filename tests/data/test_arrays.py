"""Users' arrays, from .npz files and torch Datasets."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import IterableDataset, TensorDataset

import byzlab
from byzlab.data.samples import dataset_of
from byzlab.data.torch_datasets import from_torch

X, Y = np.arange(20.0).reshape(10, 2), np.arange(10) % 2
BLOBS = """
import torch

class Blobs(torch.utils.data.Dataset):
    gap = 6.0

    def __init__(self, size: int = 50):
        self.noise = torch.randn(size, 3, dtype=torch.float64)

    def __len__(self):
        return len(self.noise)

    def __getitem__(self, index):
        return self.noise[index] + self.gap * (index % 2 - 0.5), index % 2
"""


@pytest.fixture
def npz(load, tmp_path):
    def npz(test_share=None, **arrays):
        np.savez(tmp_path / "d.npz", **arrays)
        return load("npz", path="d.npz", test_share=test_share)

    return npz


def test_keras_arrays_become_images(npz):
    images = np.arange(2 * 5 * 6 * 3, dtype=np.uint8).reshape(2, 5, 6, 3)
    dataset = npz(X_train=images, y_train=[[0], [1]], X_test=images[:1], y_test=[[1]])
    assert dataset.input_shape == (3, 5, 6)
    assert dataset.train.inputs[1, 2, 3, 4] == pytest.approx(images[1, 3, 4, 2] / 255)
    assert dataset.test.labels.tolist() == [1]
    scaling = {"kind": "scaling", "divisor": 255, "mean": [0], "std": [1], "channels_last": True}
    assert dataset.preprocessing == scaling
    assert npz(x=images[..., 0].repeat(5, axis=0), y=Y).input_shape == (1, 5, 6)


def test_the_test_set_is_a_share_of_each_class_of_each_client(npz):
    clients = np.repeat(["10", "9", "x"], [40, 80, 1])
    dataset = npz(0.25, x=np.arange(121), y=np.arange(121) % 2, client=clients)
    assert np.bincount(dataset.test.owners * 2 + dataset.test.labels.numpy()).tolist() == [
        5,
        5,
        10,
        10,
    ]
    everything = torch.cat([dataset.train.inputs, dataset.test.inputs])
    assert sorted(everything[:, 0].tolist()) == list(range(121))
    assert not everything.is_floating_point()


def embedding():
    return nn.Sequential(nn.Embedding(20, 3), nn.Flatten(), nn.Linear(6, 2))


class Centred(nn.Linear):
    def __init__(self):
        super().__init__(2, 2)

    def forward(self, inputs):
        assert (inputs - 128).max() < 0
        return super().forward((inputs - 128) / 128)


@pytest.mark.parametrize("stored", ["uint8", "uint16", "int64", "uint64"])
@pytest.mark.parametrize("model", ["embedding", "Centred", "mlp"])
def test_integers_reach_a_model_as_it_takes_them(model, stored, tmp_path):
    np.savez(tmp_path / "d.npz", x=X.astype(stored), y=Y)
    own = [] if model == "mlp" else ["model=custom", f"model._target_={__name__}.{model}"]
    overrides = ["dataset=npz", f"dataset.path={tmp_path}/d.npz", "num_clients=2", "engine=loop"]
    simulation = byzlab.build([*overrides, *own])
    assert simulation.workload.data.dataset.train.inputs.is_floating_point() == (model == "mlp")
    assert np.isfinite(simulation.step()["loss"])


def test_only_values_tell_two_files_apart(npz):
    assert npz(x=X, y=Y).fingerprint == npz(x=X.astype(int), y=Y).fingerprint
    vast = X.astype(int) + 2**40
    assert npz(x=vast, y=Y).fingerprint != npz(x=vast + 1, y=Y).fingerprint


def test_num_classes_says_that_labels_are_class_numbers(load, tmp_path):
    np.savez(tmp_path / "d.npz", x=X, y=Y * 99)
    dataset = load("npz", path="d.npz", num_classes=120)
    assert (dataset.num_classes, dataset.train.labels.unique().tolist()) == (120, [0, 99])


def test_a_client_keeps_a_training_sample(npz):
    assert npz(0.9, x=X, y=Y, client=np.arange(10) // 2).train.owners.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("labels", "classes", "names"),
    [
        ([0, 3, 1, 0], [0, 3, 1, 0], None),
        (["0", "1.0", "1", "2"], [0, 1, 1, 2], None),
        ([True, False, True, True], [1, 0, 1, 1], None),
        ([1, -1, 1, 1], [1, 0, 1, 1], ["-1", "1"]),
        (["10", "9", "2", "9"], [2, 1, 0, 1], ["2", "9", "10"]),
        ([0, 10**9, 0, 0], [0, 1, 0, 0], ["0", "1000000000"]),
        ([0, 1] * 99 + [99, 0], [0, 1] * 99 + [2, 0], ["0", "1", "99"]),
        ([0, 1] * 9 + [9, 0], [0, 1] * 9 + [2, 0], ["0", "1", "9"]),
        ([0, 7] * 9, [0, 7] * 9, None),
    ],
)
def test_labels_are_numbered(labels, classes, names):
    dataset = dataset_of("data", np.zeros(len(labels)), np.array(labels), num_test=1)
    assert dataset.train.labels.tolist() + dataset.test.labels.tolist() == classes
    assert (dataset.class_names, dataset.num_classes) == (names, max(classes) + 1)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": X, "y": Y}, "no array named x, only data, y"),
        ({"x": X, "y": Y[:9]}, "9 rows in y but 10 in x"),
        ({"x": X, "y": Y, "x_test": X}, "no array named y_test"),
        ({"x": X, "y": Y, "x_test": X[:, :1], "y_test": Y}, "training and test x that differ"),
        ({"x": X, "y": Y, "x_test": X, "y_test": Y, "test_share": 0.5}, "test_share has no effect"),
        ({"x": X, "y": Y, "test_share": 1}, "test_share should be less than 1"),
        ({"x": np.where(X == 7, np.nan, X), "y": Y}, "sample 3 holds NaN"),
        ({"x": X, "y": Y / 2}, "the label 0.5, which is not a class"),
        ({"x": np.zeros(40), "y": np.arange(40) ** 2}, "like a quantity.*objective=regression"),
        ({"x": X, "y": np.where(Y, 1, np.nan)}, "label that is NaN"),
        ({"x": X, "y": list("ababab?aba")}, r"y of sample 6 is '\?', a gap"),
        ({"x": X, "y": Y, "client": np.where(Y, np.nan, 1)}, "client of sample 1 is NaN"),
        ({"x": X, "y": np.eye(2)[Y]}, "one label a sample"),
        ({"x": X, "y": Y * 0}, "two or more"),
        ({"x": X[:2], "y": Y[:2]}, "too few samples"),
        ({"x": X.astype(str), "y": Y}, "not numbers"),
        ({"x": X.astype(object), "y": Y}, "file of plain arrays"),
    ],
)
def test_bad_arrays(arrays, message, npz):
    with pytest.raises(byzlab.InputError, match=message):
        npz(**arrays)


def test_an_unchanged_file_is_read_once_and_a_truncated_one_is_named(npz, load, tmp_path):
    assert npz(x=X, y=Y) is load("npz", path="d.npz")
    (tmp_path / "d.npz").write_bytes((tmp_path / "d.npz").read_bytes()[:200])
    with pytest.raises(byzlab.InputError, match=r"d\.npz is not a whole"):
        load("npz", path="d.npz")


def test_a_torch_dataset_runs_by_its_target_and_is_never_stale(run, tmp_path):
    (tmp_path / "my_blobs.py").write_text(BLOBS)
    overrides = "dataset=custom", "dataset._target_=my_blobs.Blobs", "num_clients=2", "rounds=2"
    first = run(*overrides, config_dir=tmp_path)
    assert first.summary["accuracy"] == 1
    torch.manual_seed(1)
    assert run(*overrides).reused
    __import__("my_blobs").Blobs.gap = 5.0
    assert not run(*overrides).reused

    pair = "dataset=torch", "dataset.train._target_=my_blobs.Blobs"
    simulation = byzlab.build([*pair, "dataset.test={_target_:my_blobs.Blobs,size:7}"])
    dataset = simulation.workload.data.dataset
    assert (len(dataset.train), len(dataset.test)) == (50, 7)


def test_an_iterable_dataset_that_reuses_its_buffer_keeps_its_integers():
    class Tokens(IterableDataset):
        def __iter__(self):
            buffer = torch.zeros(2, dtype=torch.long)
            return ((buffer.add_(1), label) for label in "aba")

    inputs = from_torch(Tokens(), Tokens()).train.inputs
    assert (inputs.tolist(), inputs.dtype) == ([[1, 1], [2, 2], [3, 3]], torch.long)


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (TensorDataset(torch.zeros(3, 2)), "must be a pair"),
        ([([1.0], 0), ([1.0, 2.0], 1)], r"mixes samples of shapes \(1,\) and \(2,\)"),
        ([((torch.ones(3), torch.tensor(3)), 0)], "input of list must be one tensor, not a tuple"),
        ([({"ids": torch.ones(3)}, 0)], "must be one tensor, not a dict"),
        ([], "has no samples"),
        (None, "a NoneType is not a torch Dataset"),
    ],
)
def test_bad_torch_datasets(dataset, message):
    with pytest.raises(byzlab.InputError, match=message):
        from_torch(dataset)
