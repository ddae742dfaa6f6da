import pickle
import shutil
import struct
from collections import Counter
from fractions import Fraction
from hashlib import md5
from pathlib import Path

import numpy as np
import pytest
import torch

import byzlab
from byzlab.data.augmentation import CropAndFlip

PIXELS = np.random.default_rng(0).integers(256, size=(6, 2, 3072), dtype=np.uint8)
BATCHES = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]


def python2_batch(pixels, key, labels):
    """As Python 2 and NumPy 1 pickled the published files, with every string as raw bytes."""

    def text(value):
        return b"T" + struct.pack("<i", len(value)) + value

    def numbers(*values):
        return b"(" + b"".join(b"J" + struct.pack("<i", value) for value in values)

    return b"".join(
        [
            b"\x80\x02}(" + text(b"data"),
            b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\nK\x00\x85U\x01btR",
            numbers(1) + numbers(*pixels.shape) + b"t",
            b"cnumpy\ndtype\n(U\x02u1K\x00K\x01tR(K\x03U\x01|NNN" + numbers(-1, -1, 0)[1:] + b"tb",
            b"\x89" + text(pixels.tobytes()) + b"tb",
            text(key) + numbers(*labels) + b"lu.",
        ]
    )


def write_cifar10(root):
    folder = root / "cifar-10-batches-py"
    folder.mkdir()
    for number, name in enumerate(BATCHES):
        (folder / name).write_bytes(python2_batch(PIXELS[number], b"labels", [number, 9]))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": list("abcdefghij")}, 2))
    return folder


def test_cifar10(load, tmp_path, offline_url):
    write_cifar10(tmp_path)
    dataset = load("cifar10", url=offline_url)
    assert dataset.train.labels.tolist() == [0, 9, 1, 9, 2, 9, 3, 9, 4, 9]
    assert (dataset.test.labels.tolist(), dataset.class_names[1]) == ([5, 9], "b")
    green_at_row_2_column_3 = PIXELS[1, 0, 1024 + 2 * 32 + 3] / 255
    expected = (green_at_row_2_column_3 - 0.4822) / 0.2435
    assert dataset.train.inputs[2, 1, 2, 3] == pytest.approx(expected, abs=1e-5)
    assert dataset.augment.fill[1] == pytest.approx(-0.4822 / 0.2435)
    assert load("cifar10", url=offline_url, augment=False).augment is None


def test_cifar100_has_the_fine_labels(load, tmp_path, offline_url):
    (folder := tmp_path / "cifar-100-python").mkdir()
    for name in ("train", "test"):
        batch = {"data": PIXELS[0], "coarse_labels": [1, 2], "fine_labels": [99, 7]}
        (folder / name).write_bytes(pickle.dumps(batch, 2))
    (folder / "meta").write_bytes(pickle.dumps({"fine_label_names": list(map(str, range(100)))}))
    dataset = load("cifar100", url=offline_url)
    assert (dataset.train.labels.tolist(), dataset.num_classes) == ([99, 7], 100)


def test_the_archive_is_downloaded_checked_and_read(load, web, tmp_path):
    write_cifar10(web.folder)
    served = Path(shutil.make_archive(web.folder / "c", "gztar", web.folder, "cifar-10-batches-py"))
    url, kept = f"{web.url}/c.tar.gz", tmp_path / "cifar-10-python.tar.gz"
    with pytest.raises(byzlab.InputError, match="not the published file"):
        load("cifar10", url=url)
    assert not kept.exists()
    dataset = load("cifar10", url=url, archive_md5=md5(served.read_bytes()).hexdigest())
    assert dataset.test.labels.tolist() == [5, 9]
    kept.write_bytes(served.read_bytes()[:9000])
    with pytest.raises(byzlab.InputError, match="is truncated or damaged"):
        load("cifar10", url=url)


def test_offline_the_error_says_what_goes_where(load, tmp_path, offline_url):
    with pytest.raises(byzlab.InputError, match=f"cifar-10-batches-py in {tmp_path}"):
        load("cifar10", url=offline_url)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps(Fraction(1, 2)), "it names fractions.Fraction"),
        (python2_batch(PIXELS[0], b"labels", [0, 1])[:500], "truncated"),
        (python2_batch(PIXELS[0], b"labels", [0, 10]), "labels outside 0 to 9"),
    ],
    ids=["other code", "truncated", "label"],
)
def test_a_bad_batch_is_named(content, message, load, tmp_path, offline_url):
    (write_cifar10(tmp_path) / "data_batch_3").write_bytes(content)
    with pytest.raises(byzlab.InputError, match=f"data_batch_3: .*{message}"):
        load("cifar10", url=offline_url)


def test_every_crop_and_flip_is_equally_likely():
    image = torch.arange(24.0).view(2, 3, 4)
    padded = np.stack([np.pad(image[c], 1, constant_values=-1 - c) for c in (0, 1)])
    crops = [padded[:, top : top + 3, left : left + 4] for top in range(3) for left in range(3)]
    expected = {crop[..., ::step].tobytes() for crop in crops for step in (1, -1)}
    batch = image.repeat(3600, 1, 1, 1)
    changed = CropAndFlip([-1, -2], padding=1)(batch, np.random.default_rng(0))
    seen = Counter(one.numpy().tobytes() for one in changed)
    assert set(seen) == expected
    assert list(seen.values()) == pytest.approx([200] * 18, abs=50)
    assert (batch == image).all()


def test_both_engines_train_on_the_same_augmented_batches(tmp_path, offline_url):
    write_cifar10(tmp_path)

    def deltas(*overrides):
        cifar = ["dataset=cifar10", f"data_dir={tmp_path}", f"dataset.url={offline_url}"]
        server = byzlab.build([*cifar, "num_clients=3", "model=logreg", *overrides]).server
        return server.run_round().updates.deltas

    batched = deltas("engine=batched")
    torch.testing.assert_close(batched, deltas("engine=loop"))
    assert not torch.allclose(batched, deltas("dataset.augment=false"), atol=1e-3)
