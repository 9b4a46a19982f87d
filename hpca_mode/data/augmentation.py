"""Augmentations of preprocessed images, B×C×H×W.

These functions draw no random numbers. The caller passes them in, with one row for each image.
"""

import torch
from torch import Tensor

from hpca_mode.data.preprocessing import to_unit_length

#: The `crop` augmentations move an image by up to this many pixels.
CROP_PADDING = 4

#: The copies of an image that `fourfold` can make.
ORIGINAL = 0
FLIPPED = 1
ROTATED = 2
SHIFTED = 3

#: The augmentations of the fully and locally connected models show several copies of every image in each epoch.
COPIES_PER_EPOCH = {
    "threefold": (ORIGINAL, ROTATED, SHIFTED),
    "fourfold": (ORIGINAL, FLIPPED, ROTATED, SHIFTED),
}


def flip(images: Tensor, mask: Tensor) -> Tensor:
    """Mirror, from left to right, the images for which `mask` (B booleans) is true."""
    return torch.where(mask.view(-1, 1, 1, 1), images.flip(3), images)


def shift(images: Tensor, offsets: Tensor) -> Tensor:
    """Crop each reflection-padded image to its own size, at `offsets` (B×2: down, right) from the centre."""
    height, width = images.shape[2:]
    rows, columns = _make_coordinates(images)
    down, right = offsets.view(-1, 2, 1, 1).unbind(1)
    return _gather_pixels(images, _reflect(rows + down, height), _reflect(columns + right, width))


def rotate(images: Tensor, angles: Tensor) -> Tensor:
    """Rotate each image about its centre by `angles` (B, in radians), bilinearly, wrapping around at the edges."""
    height, width = images.shape[2:]
    rows, columns = _make_coordinates(images)
    centre_y = (height - 1) / 2
    centre_x = (width - 1) / 2
    y = rows - centre_y
    x = columns - centre_x
    cos = angles.cos().view(-1, 1, 1)
    sin = angles.sin().view(-1, 1, 1)
    source_y = cos * y + sin * x + centre_y
    source_x = cos * x - sin * y + centre_x
    top = source_y.floor().long()
    left = source_x.floor().long()

    def interpolate_along(row: Tensor) -> Tensor:
        left_pixels = _gather_pixels(images, row % height, left % width)
        right_pixels = _gather_pixels(images, row % height, (left + 1) % width)
        return left_pixels.lerp(right_pixels, (source_x - left).unsqueeze(1))

    upper = interpolate_along(top)
    lower = interpolate_along(top + 1)
    return upper.lerp(lower, (source_y - top).unsqueeze(1))


def fourfold(images: Tensor, copies: Tensor, angles: Tensor, offsets: Tensor) -> Tensor:
    """Make one copy of each image, and bring it to zero mean and unit length.

    `copies` (B) says which: ORIGINAL, FLIPPED, ROTATED by its entry of `angles`, or SHIFTED by its row of `offsets`.
    """
    images = flip(images, copies == FLIPPED)
    for copy, transform, amounts in ((ROTATED, rotate, angles), (SHIFTED, shift, offsets)):
        chosen = (copies == copy).nonzero().squeeze(1)
        if len(chosen):
            images[chosen] = transform(images[chosen], amounts[chosen])
    return _centre_and_normalize(images)


def normalize_like_training(images: Tensor, augmentation: str) -> Tensor:
    """Normalize unaugmented images as `augmentation` normalizes the training images, so that a readout fits both.

    Only `threefold` and `fourfold` normalize. For any other augmentation, the images are returned unchanged.
    """
    return _centre_and_normalize(images) if augmentation in COPIES_PER_EPOCH else images


def _centre_and_normalize(images: Tensor) -> Tensor:
    rows = images.flatten(1)
    return to_unit_length(rows - rows.mean(1, keepdim=True)).view(images.shape)


def _make_coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return the row numbers as 1×H×1 and the column numbers as 1×1×W."""
    height, width = images.shape[2:]
    rows = torch.arange(height, device=images.device)
    columns = torch.arange(width, device=images.device)
    return rows.view(1, -1, 1), columns.view(1, 1, -1)


def _gather_pixels(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Return images whose pixels come from `rows` and `columns`, which broadcast to B×H×W."""
    flat_index = (rows * images.shape[3] + columns).flatten(1)
    flat_index = flat_index.unsqueeze(1).expand(-1, images.shape[1], -1)
    return images.flatten(2).gather(2, flat_index).view(images.shape)


def _reflect(index: Tensor, size: int) -> Tensor:
    """Map indices that lie outside `range(size)` back into it, as reflection padding does."""
    period = max(2 * (size - 1), 1)
    index = index % period
    return torch.minimum(index, period - index)
