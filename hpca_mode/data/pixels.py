"""Pixel arrays in any usual form → N×C×H×W, as uint8 where that is exact and otherwise float32 on 0–1."""

from math import isqrt

import numpy as np
import psutil
from PIL import Image

from hpca_mode.errors import HpcaError

#: Fractional values that end between 1 and this are as likely 0–1 with overshoot as a dark 0–255.
_AMBIGUOUS_BELOW = 8


def check_fits(size: int, what: str) -> None:
    free = psutil.virtual_memory().available
    if size > free:
        raise HpcaError(
            f"{what} would need {size / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB is free; "
            "use a smaller --image-size, or fewer images"
        )


def white_level(values: np.ndarray, name: str) -> int:
    """The value that means full brightness: 1, 255 or 65535."""
    if values.dtype.kind not in "buif":
        raise HpcaError(f"{name} must hold numbers, not {values.dtype}")
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        raise HpcaError(f"{name} has NaN or infinite pixels")
    if values.dtype.kind == "u" and values.itemsize == 2 and high > 255:
        return 65535
    if low < -1e-6 or high > 255.001:
        raise HpcaError(f"{name} runs from {low:g} to {high:g}; give raw pixels on 0–1 or 0–255, not standardised ones")
    if values.dtype.kind in "ui":
        return 255
    if 1 + 1e-6 < high < _AMBIGUOUS_BELOW and (values != values.round()).any():
        raise HpcaError(f"{name} runs up to {high:g}, which may mean 0–1 or 0–255; clip it to 0–1, or give uint8")
    return 1 if high <= 1 + 1e-6 else 255


def to_pixels(values: np.ndarray, white: int) -> np.ndarray:
    if values.dtype == np.uint8:
        return values
    parts = np.array_split(values, min(len(values), 1 + values.size // 2**22))
    # float16 holds k/255 only to its own resolution.
    slack = 0.07 if values.dtype == np.float16 and white == 1 else 1e-3
    exact = []
    for part in parts:
        levels = part.astype(np.float32) * np.float32(255 / white)
        if np.abs(levels - levels.round()).max() > slack:
            return (values.astype(np.float32) / np.float32(white)).clip(0, 1)
        exact.append(levels.round().astype(np.uint8))
    return np.concatenate(exact)


def unit_range(images: np.ndarray) -> np.ndarray:
    return images / np.float32(255) if images.dtype == np.uint8 else images


def channels_first(images: np.ndarray, name: str) -> np.ndarray:
    """From N×H×W, N×C×H×W, N×H×W×C, or rows of square grey images."""
    if images.ndim == 2 and isqrt(images.shape[1]) ** 2 == images.shape[1]:
        images = images.reshape(len(images), isqrt(images.shape[1]), -1)
    if images.ndim == 3:
        return images[:, None]
    if images.ndim == 4:
        first, last = images.shape[1] <= 4, images.shape[3] <= 4
        if first != last:
            return images if first else images.transpose(0, 3, 1, 2)
        raise HpcaError(f"{name} has shape {images.shape}: exactly one of axes 1 and 3 must be the channels (1 to 4)")
    raise HpcaError(f"{name} has shape {images.shape}; give N×H×W, N×H×W×C or N×C×H×W")


def over_white(images: np.ndarray) -> np.ndarray:
    """Grey + alpha and RGBA as a viewer shows them on a white page; other images as they are."""
    if images.shape[1] not in (2, 4):
        return images
    colour, alpha = unit_range(images[:, :-1]), unit_range(images[:, -1:])
    shown = colour * alpha + (1 - alpha)
    return (shown * 255).round().astype(np.uint8) if images.dtype == np.uint8 else shown


def as_images(values: np.ndarray, name: str, white: int | None = None) -> np.ndarray:
    if values.size == 0:
        raise HpcaError(f"{name} is empty")
    images = channels_first(values, name)
    return np.require(over_white(to_pixels(images, white or white_level(values, name))), requirements=["C", "W"])


def resize(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """The whole image, never a crop: averaged by area where it shrinks, bilinear where it grows."""
    if images.shape[2:] == (height, width):
        return images
    check_fits(images.shape[0] * images.shape[1] * height * width * images.itemsize, f"images of {height}×{width}")
    shrinks = height <= images.shape[2] and width <= images.shape[3]
    method = Image.Resampling.BOX if shrinks else Image.Resampling.BILINEAR
    result = np.empty((*images.shape[:2], height, width), images.dtype)
    for index in np.ndindex(images.shape[:2]):
        result[index] = Image.fromarray(images[index]).resize((width, height), method)
    return result


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    """Grey repeated into colour, or colour as its luma."""
    if images.shape[1] == channels:
        return images
    if channels == 3:
        return images.repeat(3, axis=1)
    luma = np.einsum("nchw,c->nhw", images, np.array([0.299, 0.587, 0.114], np.float32))[:, None]
    return luma.round().astype(np.uint8) if images.dtype == np.uint8 else luma
