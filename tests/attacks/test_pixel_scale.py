"""A trigger is white on the scale that a user's images have."""

import numpy as np
import pytest

import byzlab

PIXELS = np.zeros((200, 3, 8, 8))
PIXELS[..., 1:4, 1:4] = np.random.default_rng(0).integers(256, size=(200, 3, 3, 3))
MEAN, STD = np.reshape([0.5, 0.4, 0.1], (3, 1, 1)), np.reshape([0.2, 0.3, 0.4], (3, 1, 1))
SCALES = {
    "0 to 1": lambda pixels: pixels / 255,
    "0 to 255": lambda pixels: pixels,
    "whole numbers": lambda pixels: pixels.astype(np.int16) * 16,
    "-1 to 1": lambda pixels: pixels / 127.5 - 1,
    "normalised": lambda pixels: (pixels / 255 - MEAN) / STD,
}


def stamped(tmp_path, images, *attack):
    np.savez(tmp_path / "images.npz", x=images, y=np.arange(200) % 4)
    data = ["dataset=npz", f"dataset.path={tmp_path / 'images.npz'}", "num_byzantine=4"]
    return byzlab.build([*data, *attack]).adversary.groups[0].attack.success_set().inputs.numpy()


@pytest.mark.parametrize("scale", SCALES)
def test_the_square_is_white(scale, tmp_path):
    white = SCALES[scale](np.full((3, 1, 1), 255.0))
    found = stamped(tmp_path, SCALES[scale](PIXELS), "attack=backdoor")
    assert found[0, :, -1:, -1:] == pytest.approx(white, rel=1e-5)


@pytest.mark.parametrize("attack", ["dba", "a3fl", "cerberus"])
def test_every_trigger_follows_the_scale(attack, tmp_path):
    unit, wide = (stamped(tmp_path, x, f"attack={attack}") for x in (PIXELS / 255, PIXELS))
    assert wide == pytest.approx(255 * unit, abs=1e-3)


def test_outside_images_are_put_on_the_scale(tmp_path):
    outside = np.full((2, 3, 8, 8), 51, np.uint8)
    np.savez(tmp_path / "edge.npz", x_train=outside, x_test=outside)
    attack = "attack=edge_case", f"attack.trigger.path={tmp_path / 'edge.npz'}"
    assert stamped(tmp_path, PIXELS, *attack) == pytest.approx(outside)


def test_images_with_their_channels_last_are_refused(tmp_path):
    with pytest.raises(byzlab.InputError, match="channels first"):
        stamped(tmp_path, PIXELS.transpose(0, 2, 3, 1), "attack=backdoor")
