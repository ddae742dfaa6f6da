"""Decoding one image file, at its own depth."""

import re
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from byzlab.errors import InputError

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601, as Pillow has it
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16([BLN])")


def read_image(file: Path, size: int | None, channels: int) -> tuple[np.ndarray, int]:
    """`[channels, height, width]`, upright; and the value of white, which is 255 or 65535."""
    try:
        with Image.open(file) as opened:
            is_grey = opened.mode.startswith("I;16") or (opened.mode, opened.format) == ("I", "PPM")
            is_deep = _has_deep_colour(file, opened)
            image = ImageOps.exif_transpose(opened)
        if is_grey or is_deep:
            pixels = np.atleast_3d(np.asarray(image)).astype(np.float32)
            return _from_deep(
                pixels * 256 + _low_bytes(file) if is_deep else pixels, size, channels
            )
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read {file} ({error}): replace it or delete it") from error
    if image.mode in ("I", "F"):
        raise InputError(f"{file} has 32-bit pixels of no known range: save it with 8 or 16 bits")
    if image.has_transparency_data:  # as a viewer shows it
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    image = _fitted(image.convert("L" if channels == 1 else "RGB"), size)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1), 255


def _fitted(image: Image.Image, size: int | None) -> Image.Image:
    return image if size is None else ImageOps.fit(image, (size, size), Image.Resampling.BILINEAR)


def _from_deep(pixels: np.ndarray, size: int | None, channels: int) -> tuple[np.ndarray, int]:
    if pixels.shape[2] == 4:
        opacity = pixels[..., 3:] / 65535
        pixels = pixels[..., :3] * opacity + 65535 * (1 - opacity)
    if pixels.shape[2] > channels:
        pixels = (pixels @ _LUMA)[..., None]
    images = map(Image.fromarray, pixels.transpose(2, 0, 1).copy())
    planes = np.stack([np.asarray(_fitted(image, size)) for image in images])
    return planes.repeat(channels // len(planes), axis=0), 65535


def _has_deep_colour(file: Path, image: Image.Image) -> bool:
    """Pillow has no mode for 16-bit colour, and decodes only the high bytes."""
    tiles = getattr(image, "tile", None)
    if not tiles:
        return False
    is_deep_ppm = image.mode == "RGB" and tiles[0][0].startswith("ppm") and tiles[0][3][-1] > 255
    form = _DEEP_COLOUR.search(str(tiles[0][3]))
    if is_deep_ppm or (form and form[1] == "LA"):
        raise InputError(f"{file} would lose half of its 16 bits: save it as a grey or RGB PNG")
    return form is not None


def _low_bytes(file: Path) -> np.ndarray:
    """Told that the bytes are in the other order, Pillow decodes the other half."""

    def swapped(form: re.Match[str]) -> str:
        is_big_endian = form[2] == "B" or (form[2] == "N" and sys.byteorder == "big")
        return f"{form[1]};16{'L' if is_big_endian else 'B'}"

    with Image.open(file) as image:
        for at, tile in enumerate(image.tile):
            form, *others = tile.args if isinstance(tile.args, tuple) else (tile.args,)
            image.tile[at] = tile._replace(args=(_DEEP_COLOUR.sub(swapped, str(form)), *others))
        return np.asarray(ImageOps.exif_transpose(image))
