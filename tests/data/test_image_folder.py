import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import byzlab
from byzlab.models.resnet import resnet20


@pytest.fixture
def save(tmp_path):
    def save(name, colour=(0, 0, 0), size=(4, 2), mode="RGB", **options):
        (path := tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        (Image.new(mode, size, colour) if mode else colour).save(path, **options)
        return path

    return save


@pytest.fixture
def read(load):
    return lambda **changes: load("image_folder", path="images", **changes)


def pixels(dataset, split):
    mean, std = (np.reshape(values, (-1, 1, 1)) for values in (dataset.mean, dataset.std))
    return ((split.inputs.numpy() * std + mean) * 255).round().astype(int)


def test_classes_are_folders_and_scaling_is_the_training_images(save, read, tmp_path, caplog):
    save("Train/dog/deep/1.PNG", (255, 51, 0))
    save("Train/cat/1.bmp", (0, 51, 102))
    save("val/dog/1.png", (255, 255, 255))
    for junk in ("Train/cat/._1.bmp", "Train/.DS_Store", "Train/cat/notes.txt"):
        (tmp_path / "images" / junk).write_text("junk")
    dataset = read()
    assert (dataset.class_names, dataset.input_shape) == (["cat", "dog"], (3, 2, 4))
    assert (dataset.mean, dataset.std) == ([0.5, 0.2, 0.2], [0.5, 1, 0.2])
    assert dataset.test.inputs[0, :, 0, 0].tolist() == pytest.approx([1, 0.8, 4])
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([0, 1], [1])
    assert "1 files left out" in caplog.text and "notes.txt" in caplog.text


def test_one_tree_is_split_though_a_class_is_called_train(save, read):
    for at in range(20):
        save(f"{('bus', 'train')[at % 2]}/{at}.png", (at, 0, 0))
    dataset = read(per_class=5)
    assert dataset.class_names == ["bus", "train"]
    assert (dataset.train.labels.bincount().tolist(), len(dataset.test)) == ([4, 4], 2)
    assert (pixels(dataset, dataset.train)[:, 0, 0, 0] % 2 == dataset.train.labels.numpy()).all()


def test_an_image_is_read_as_a_viewer_shows_it(save, read):
    turned = Image.Exif()
    turned[0x0112] = 6  # to be turned clockwise
    save("train/a/1.png", Image.fromarray(np.uint8([[10, 20], [30, 40]])), mode=None, exif=turned)
    save("train/a/2.png", 100 * 256, (2, 2), "I;16")
    save("train/b/3.png", (0, 0, 0, 0), (2, 2), "RGBA")
    save("test/b/4.png", Image.fromarray(np.uint8([[0, 1, 2, 0], [0, 3, 4, 0]])), mode=None)
    dataset = read(size=2, channels=1)
    expected = [[30, 10, 40, 20], [100] * 4, [255] * 4]
    assert pixels(dataset, dataset.train).reshape(3, 4).tolist() == expected
    assert pixels(dataset, dataset.test).ravel().tolist() == [1, 2, 3, 4]


def test_a_new_or_edited_image_is_new_data(save, read):
    for name in ("train/a/1.png", "train/b/1.png", "test/a/1.png"):
        save(name)
    seen = [read().fingerprint]
    for name in ("train/a/1.png", "train/a/2.png"):
        save(name, (9, 9, 9))
        seen.append(read().fingerprint)
    assert len(set(seen)) == 3


def test_a_fault_is_named(save, read):
    def refused(message, **changes):
        with pytest.raises(byzlab.InputError, match=message):
            read(**changes)

    save("train/1.png"), save("test/a/1.png")
    refused("train needs a folder of images for each class")
    save("train/a/1.png")
    odd = save("train/b/1.png", size=(3, 3))
    refused("b/1.png is 3x3, but .* is 4x2: set dataset.size")
    refused("lower dataset.size", size=10**6)
    odd.write_bytes(odd.read_bytes()[:45])
    refused("cannot read .*b/1.png")
    odd.unlink()
    refused("b has no image file")


def test_a_model_learns_from_augmented_jpegs(save, run, tmp_path):
    for at in range(30):
        noise = np.random.default_rng(at).integers(128, size=(16, 16, 3), dtype=np.uint8)
        noise[..., at % 2] += 100
        save(f"{at % 2}/{at}.jpg", Image.fromarray(noise), mode=None)
    given = "dataset=image_folder", f"dataset.path={tmp_path}/images", "dataset.augment=true"
    assert run(*given, "model=logreg", "num_clients=2", "local.lr=0.01").summary["accuracy"] == 1


def test_resnet20_has_the_papers_layers():
    def convolutions(inputs, outputs, count):  # with a scale and a shift for each channel
        return 9 * inputs * outputs + (count - 1) * 9 * outputs**2 + 2 * count * outputs

    body = convolutions(3, 16, 7) + convolutions(16, 32, 6) + convolutions(32, 64, 6)
    shortcuts, classifier = 18 * 32 + 34 * 64, 65 * 10
    parameters = resnet20((3, 32, 32), 10).parameters()
    assert sum(p.numel() for p in parameters) == body + shortcuts + classifier


def test_an_unlabelled_test_folder_is_passed_over(save, read):
    for at in range(10):
        for folder in ("train/a/images", "train/b/images", "test/images", "val/a", "val/b"):
            save(f"{folder}/{at}.png", (at, 0, 0))
    dataset = read()
    assert dataset.class_names == ["a", "b"] and dataset.test.labels.bincount().tolist() == [10, 10]


def deep_png(path, samples):
    """`[height, width, 3]`, by the PNG specification, since Pillow can't write 48 bits."""

    def chunk(kind, data):
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    head = struct.pack(">IIBBBBB", samples.shape[1], len(samples), 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples)
    parts = chunk(b"IHDR", head), chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


@pytest.mark.parametrize("kind", ["png", "tiff", "pgm", "colour.png"])
@pytest.mark.parametrize("white", [65535, 4095, 255])
def test_sixteen_bits_are_all_read(kind, white, save, read):
    shades = np.array([[0, 1, 2], [white - 2, white - 1, white]], np.uint16)
    for name in ("train/a", "train/b", "test/a", "test/b"):
        path = save(f"{name}/1.{kind}", Image.fromarray(shades), mode=None)
        if kind == "colour.png":
            deep_png(path, np.dstack([shades] * 3))
    dataset = read()
    mean, std = dataset.pixel_scale.like(dataset.train.inputs)
    assert dataset.preprocessing["divisor"] == white
    assert (((dataset.train.inputs * std + mean) * white).round().numpy() == shades).all()


def test_a_given_scaling_replaces_the_measured_one(save, read):
    for name in ("train/a", "train/b", "test/a", "test/b"):
        save(f"{name}/1.png", (255, 51, 0))
    dataset = read(mean=0.2, std=[1, 2, 0.1])
    assert dataset.train.inputs[0, :, 0, 0].tolist() == pytest.approx([0.8, 0, -2], abs=1e-6)
    assert not dataset.fitted and read().fitted
