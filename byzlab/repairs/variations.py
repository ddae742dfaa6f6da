"""Many inputs from a few: plausible ones, and corruptions that should not change their class.

The draws come from torch's global generator, which the run keys.
"""

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, interpolate

from byzlab.data.samples import is_channels_last
from byzlab.repairs.base import RepairContext

# Standard deviations. Positions run from -1 to 1, and a gain is the exponential of its draw.
_AFFINE = ((0.09, 0.06, 0.04), (0.06, 0.09, 0.04))
_BEND, _GAIN, _LOCAL_GAIN = 0.045, 0.3, 1.0
_BEND_KNOTS, _GAIN_KNOTS = 4, 7
_SMALLEST_BOX, _LARGEST_BOX = 0.15, 0.6  # shares of the image's side
_COARSE = 2.0  # Interpolating coarse noise weakens it.
_JITTER, _OUTLIER, _MOST_COLUMNS = 0.5, 3.0, 0.3


def refuse_text(context: RepairContext) -> None:
    if context.is_text:
        raise ValueError(
            "it learns what clean inputs look like from the root set, and a few texts leave out "
            "most words, whose meaning the model would lose: use fine_tune or feature_shift"
        )


def variations_of(inputs: Tensor) -> "Images | Rows":
    is_image = inputs.ndim == 4 and not is_channels_last(tuple(inputs.shape[1:]))
    return Images(inputs) if is_image else Rows(inputs)


def uniform(like: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """A number for each sample, shaped to broadcast over it."""
    return like.new_empty(len(like), *[1] * (like.ndim - 1)).uniform_(low, high)


class Images:
    """Black and white are the root images' extremes."""

    def __init__(self, images: Tensor) -> None:
        self._black = images.amin(dim=(0, 2, 3), keepdim=True)
        self._white = images.amax(dim=(0, 2, 3), keepdim=True)
        self._span = self._white - self._black
        rim = torch.cat([images[:, :, [0, -1]].flatten(2), images[..., [0, -1]].flatten(2)], dim=2)
        self._background = rim.transpose(0, 1).flatten(1).median(dim=1).values.view(1, -1, 1, 1)

    def vary(self, images: Tensor) -> Tensor:
        """Stretched, shifted and bent, with another contrast that also changes across the image."""
        count, size = len(images), list(images.shape)
        draws = images.new_empty(count, 2, 3).normal_() * images.new_tensor(_AFFINE)
        grid = affine_grid(torch.eye(2, 3).to(images) + draws, size, align_corners=False)
        grid += _BEND * _smooth_noise(images, 2, _BEND_KNOTS).permute(0, 2, 3, 1)
        warped = grid_sample(images - self._background, grid, align_corners=False)
        local = _LOCAL_GAIN * uniform(images) * _smooth_noise(images, 1, _GAIN_KNOTS)
        gain = (_GAIN * uniform(images).normal_() + local).exp()
        return self.clamp(self._background + warped * gain)

    def clamp(self, images: Tensor) -> Tensor:
        return images.clamp(self._black, self._white)

    def corrupt(self, images: Tensor, patched: float, noise: float) -> Tensor:
        """A box, plain or speckled, on the share `patched` of them; then fine or coarse noise."""
        rows, columns = (self._band(images, side) for side in images.shape[2:])
        inside = rows[:, None, :, None] & columns[:, None, None, :] & (uniform(images) < patched)
        # Half of the ink is clamped, since most triggers are black or white.
        shade = torch.where(uniform(images) < 0.5, uniform(images), torch.rand_like(images))
        ink = self._black + self._span * (2 * shade - 0.5).clamp(0, 1)
        coarse = _COARSE * _smooth_noise(images, images.shape[1], (max(images.shape[2:]) + 1) // 2)
        grain = torch.where(uniform(images) < 0.5, torch.randn_like(images), coarse)
        grain *= _levels(images, noise) * self._span
        return self.clamp(torch.where(inside, ink, images) + grain)

    def _band(self, images: Tensor, side: int) -> Tensor:
        """`[samples, side]`. It may overhang the edge, so that corners are covered as often."""
        centres = uniform(images, 0, side).view(-1, 1)
        widths = side * uniform(images, _SMALLEST_BOX, _LARGEST_BOX).view(-1, 1)
        return (torch.arange(side, device=images.device) + 0.5 - centres).abs() < widths / 2


class Rows:
    """A table's rows, or any other real numbers. Each column is measured by its own spread."""

    def __init__(self, rows: Tensor) -> None:
        self._mean, self._spread = rows.mean(dim=0), rows.std(dim=0, correction=0)
        # A column that is constant in the root set may still hold a trigger.
        self._reach = self._spread.clamp(min=self._spread.mean())

    def vary(self, rows: Tensor) -> Tensor:
        return rows + uniform(rows, 0, _JITTER) * self._spread * torch.randn_like(rows)

    def clamp(self, rows: Tensor) -> Tensor:
        return rows

    def corrupt(self, rows: Tensor, patched: float, noise: float) -> Tensor:
        """Outliers in a few columns of the share `patched` of them; then noise on every column."""
        share = uniform(rows, 0, _MOST_COLUMNS) * (uniform(rows) < patched)
        outliers = self._mean + _OUTLIER * self._reach * torch.randn_like(rows)
        grain = _levels(rows, noise) * self._reach * torch.randn_like(rows)
        return torch.where(torch.rand_like(rows) < share, outliers, rows) + grain


def _levels(like: Tensor, noise: float) -> Tensor:
    """Half of the samples get no noise, which keeps the model accurate on clean ones."""
    return uniform(like, -2 * noise, 2 * noise).clamp(min=0)


def _smooth_noise(images: Tensor, channels: int, knots: int) -> Tensor:
    coarse = images.new_empty(len(images), channels, knots, knots).normal_()
    return interpolate(coarse, images.shape[2:], mode="bilinear", align_corners=True)
