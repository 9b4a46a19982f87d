"""Conversion of numpy images to the stored form.

Stored images are N×C×H×W. They are uint8 if that loses nothing, and otherwise float32 in the range 0–1.
"""

from collections.abc import Sequence
from math import isqrt, prod

import numpy as np
from PIL import Image

from hpca_mode.data.allocation import allocate, chunk_slices
from hpca_mode.data.scale import PixelScale, measure_range
from hpca_mode.errors import HpcaError

#: An axis up to this long is taken for the channels: grey or RGB, each with or without alpha.
MAX_COLOUR_CHANNELS = 4
#: The share of red, green and blue in an image's brightness.
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)


def to_stored_pixels(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Convert images to uint8 if every value is one of its 256 levels, and otherwise to float32 in the range 0–1.

    `limits` are the values of black and white. Values beyond them are clipped.
    """
    black, white = limits
    chunks = list(chunk_slices(len(values), values[0].size))

    if values.dtype == np.uint8 and limits == (0, 255):
        if values.flags.c_contiguous:
            return values
        pixels = allocate(values.shape, np.uint8)
        for rows in chunks:
            pixels[rows] = values[rows]
        return pixels

    def subtract_black(rows: slice) -> np.ndarray:
        return values[rows].astype(np.float32) - np.float32(black)

    def to_levels(rows: slice) -> np.ndarray:
        return (subtract_black(rows) * np.float32(255 / (white - black))).clip(0, 255)

    # float16 stores k/255 only approximately.
    tolerance = 0.07 if values.dtype == np.float16 and white == 1 else 1e-3
    fits_uint8 = all(np.abs(levels - levels.round()).max() <= tolerance for levels in map(to_levels, chunks))
    pixels = allocate(values.shape, np.uint8 if fits_uint8 else np.float32)
    for rows in chunks:
        if fits_uint8:
            pixels[rows] = to_levels(rows).round()
        else:
            pixels[rows] = (subtract_black(rows) / np.float32(white - black)).clip(0, 1)
    return pixels


def to_unit_range(images: np.ndarray) -> np.ndarray:
    """Return stored images as float32 in the range 0–1."""
    return images / np.float32(255) if images.dtype == np.uint8 else images


def concatenate_images(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate arrays of stored images. The result is uint8 if all of them are, and otherwise float32."""
    if len(parts) == 1:
        return parts[0]
    all_uint8 = all(part.dtype == np.uint8 for part in parts)
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    result = allocate(shape, np.uint8 if all_uint8 else np.float32)
    start = 0
    for part in parts:
        target = result[start : start + len(part)]
        for rows in chunk_slices(len(part), prod(part.shape[1:])):
            target[rows] = part[rows] if all_uint8 else to_unit_range(part[rows])
        start += len(part)
    return result


def _guess_channel_axis(shape: tuple[int, ...], name: str) -> str:
    """Return "first" or "last". The channels are the short axis or, if neither is short, the one beside a square."""
    _, first, middle, last = shape
    if min(first, last) <= MAX_COLOUR_CHANNELS:
        may_be_first = first <= MAX_COLOUR_CHANNELS
        may_be_last = last <= MAX_COLOUR_CHANNELS
    else:
        may_be_first = middle == last
        may_be_last = first == middle
    if may_be_first == may_be_last:
        raise HpcaError(
            f"{name} has shape {shape}, so either of axes 1 and 3 could be the channels; "
            "choose with --channels first or --channels last"
        )
    return "first" if may_be_first else "last"


def channels_first(images: np.ndarray, name: str, channels: str | None = None) -> np.ndarray:
    """Return an N×C×H×W view of the images, with every channel kept.

    Args:
        images: An array of N×H×W, N×C×H×W or N×H×W×C, or a matrix whose rows are square grey images.
        name: The array's name, for messages.
        channels: The position of the channel axis, "first" or "last". By default it is inferred from the shape.
    """
    if images.size == 0:
        raise HpcaError(f"{name} is empty")
    if images.ndim == 2:
        side = isqrt(images.shape[1])
        if side**2 == images.shape[1]:
            images = images.reshape(len(images), side, side)
    if images.ndim == 3:
        return images[:, None]
    if images.ndim != 4:
        raise HpcaError(f"{name} has shape {images.shape}; give N×H×W, N×H×W×C or N×C×H×W")
    channels = channels or _guess_channel_axis(images.shape, name)
    return images if channels == "first" else images.transpose(0, 3, 1, 2)


def remove_alpha(images: np.ndarray) -> np.ndarray:
    """Blend images of two or four channels onto a white background. Other images are returned unchanged."""
    if images.shape[1] not in (2, 4):
        return images
    colour = to_unit_range(images[:, :-1])
    alpha = to_unit_range(images[:, -1:])
    blended = colour * alpha + (1 - alpha)
    return (blended * 255).round().astype(np.uint8) if images.dtype == np.uint8 else blended


def apply_scale(images: np.ndarray, scale: PixelScale, name: str) -> np.ndarray:
    """Convert new N×C×H×W images to the stored form, using the scale of the training data.

    If they do not fit that scale, each image gets its own, so that its result never depends on the rest of the batch.
    """
    shared_limits = scale.find_limits(measure_range(images, name))
    if shared_limits:
        return to_stored_pixels(images, shared_limits)
    own_limits = [scale.find_or_infer_limits(measure_range(image[None], name)) for image in images]
    if len(set(own_limits)) == 1:
        return to_stored_pixels(images, own_limits[0])
    converted = [to_stored_pixels(image[None], limits) for image, limits in zip(images, own_limits, strict=True)]
    return concatenate_images(converted)


def resize_image(image: Image.Image, height: int, width: int) -> Image.Image:
    """Resize an image without cropping. Shrinking averages by area, and enlarging is bilinear."""
    shrinks = height <= image.height and width <= image.width
    return image.resize((width, height), Image.Resampling.BOX if shrinks else Image.Resampling.BILINEAR)


def resize(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize N×C×H×W images, each channel as `resize_image` does."""
    if images.shape[2:] == (height, width):
        return images
    result = allocate((*images.shape[:2], height, width), images.dtype)
    for index in np.ndindex(images.shape[:2]):
        result[index] = resize_image(Image.fromarray(images[index]), height, width)
    return result


def convert_channels(images: np.ndarray, num_channels: int, name: str = "an image") -> np.ndarray:
    """Convert N×C×H×W images between grey and RGB. A second or fourth channel is taken as alpha."""
    if images.shape[1] == num_channels:
        return images
    if num_channels not in (1, 3) or images.shape[1] > MAX_COLOUR_CHANNELS:
        raise HpcaError(f"{name} has {images.shape[1]} channels, but the network takes {num_channels}")
    images = remove_alpha(images)
    if images.shape[1] in (1, num_channels):
        return images.repeat(num_channels // images.shape[1], axis=1)
    luma = np.einsum("nchw,c->nhw", images, _LUMA_WEIGHTS)[:, None]
    return luma.round().astype(np.uint8) if images.dtype == np.uint8 else luma


def convert_shape(images: np.ndarray, shape: tuple[int, int, int], name: str = "an image") -> np.ndarray:
    """Resize N×C×H×W images and convert their channels, so that each has the given (C, H, W)."""
    num_channels, height, width = shape
    return convert_channels(resize(images, height, width), num_channels, name)
