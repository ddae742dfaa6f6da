import gzip
import struct
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import numpy as np
import pytest
import torch

from byzlab import InputError
from byzlab.config.components import build
from byzlab.config.options import option_node

PIXELS = np.arange(60, dtype=np.uint8).reshape(3, 4, 5) * 4
IMAGES = struct.pack(">4i", 2051, 3, 4, 5) + PIXELS.tobytes()
LABELS = struct.pack(">2i", 2049, 3) + bytes([2, 0, 1])
FILES = {
    "train-images-idx3-ubyte": IMAGES,
    "train-labels-idx1-ubyte": LABELS,
    "t10k-images-idx3-ubyte": struct.pack(">4i", 2051, 1, 4, 5) + bytes(20),
    "t10k-labels-idx1-ubyte": struct.pack(">2i", 2049, 1) + bytes([1]),
}
CHECKSUMS = [sha256(content).hexdigest() for content in FILES.values()]


def write(folder, packed=True):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in FILES.items():
        (folder / (name + ".gz" * packed)).write_bytes(
            gzip.compress(content) if packed else content
        )
    return folder


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "MNIST" / "raw"


@pytest.fixture
def mnist(load, offline_url):
    return lambda **changes: load("mnist", **{"sha256s": CHECKSUMS, "url": offline_url} | changes)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize(
    ("name", "folder"), [("mnist", "MNIST"), ("fashion_mnist", "FashionMNIST")]
)
def test_files_are_read_gzipped_or_not(name, folder, packed, load, tmp_path, offline_url):
    write(tmp_path / folder / "raw", packed)
    dataset = load(name, sha256s=CHECKSUMS, url=offline_url, mean=0.5, std=2)
    assert dataset.train.inputs[:, 0].numpy() == pytest.approx((PIXELS / 255 - 0.5) / 2, abs=1e-6)
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([2, 0, 1], [1])
    assert dataset.num_classes == 3


def test_resize(mnist, raw):
    write(raw)
    assert mnist(resize=8).input_shape == (1, 8, 8)


def test_real_mnist(mnist_dir, offline_url):
    node = {**option_node("dataset", "mnist"), "url": offline_url}
    dataset = build(node, "dataset", data_dir=mnist_dir)
    assert (len(dataset.train), len(dataset.test)) == (60_000, 10_000)
    assert dataset.train.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert torch.std_mean(dataset.train.inputs) == pytest.approx((1, 0), abs=1e-3)


def test_digits_hold_out_a_fifth_of_each_class(load):
    dataset = load("digits")
    assert (len(dataset.train), len(dataset.test), dataset.input_shape) == (1437, 360, (1, 8, 8))
    assert (dataset.train.labels.bincount() / 4 - dataset.test.labels.bincount()).abs().max() < 2


def test_each_file_is_downloaded_once_even_by_jobs_side_by_side(web, tmp_path):
    write(web.folder)
    node = {**option_node("dataset", "mnist"), "sha256s": CHECKSUMS, "url": web.url}
    with ThreadPoolExecutor(3) as pool:
        datasets = list(pool.map(lambda _: build(node, "dataset", data_dir=tmp_path), range(4)))
    assert [dataset.train.labels.tolist() for dataset in datasets] == [[2, 0, 1]] * 4
    assert sorted(web.requests) == sorted(f"/{name}.gz" for name in FILES)


@pytest.mark.parametrize("fault", ["login page", "other data", "hang-up", "missing"])
def test_a_bad_download_is_not_left_behind(fault, mnist, web, raw):
    served = write(web.folder) / "train-images-idx3-ubyte.gz"
    if fault == "missing":
        served.unlink()
    elif fault == "hang-up":
        web.hang_up = True
    else:
        served.write_bytes(
            b"<html>" if fault == "login page" else gzip.compress(IMAGES[:-1] + b"x")
        )
    with pytest.raises(InputError, match="cannot download"):
        mnist(url=web.url)
    assert [path for path in raw.iterdir() if path.suffix != ".lock"] == []
    write(web.folder)
    web.hang_up = False
    assert len(mnist(url=web.url).train) == 3


def test_offline_the_error_says_which_files_go_where(mnist, raw):
    with pytest.raises(InputError) as caught:
        mnist()
    assert all(part in str(caught.value) for part in (*FILES, str(raw), "data_dir"))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("length", [0, 3, 10, 40])
def test_a_truncated_file_is_named_in_one_line_and_kept(length, packed, mnist, raw):
    [path] = write(raw, packed).glob("train-images*")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=rf"^\S*{path.name} is truncated.*again\Z"):
        mnist()
    assert path.stat().st_size == length


def test_other_data_is_refused_unless_accepted_and_then_has_its_own_identity(mnist, raw):
    write(raw, packed=False)
    before = mnist(sha256s=None).fingerprint
    (raw / "train-labels-idx1-ubyte").write_bytes(LABELS[:-1] + bytes([0]))
    with pytest.raises(InputError, match="differs from the published file"):
        mnist()
    assert mnist(sha256s=None).fingerprint != before
