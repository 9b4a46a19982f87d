"""Pixel arrays in any usual form → N×C×H×W, as uint8 where that is exact and otherwise float32 on 0–1."""

from collections.abc import Sequence
from math import isqrt, prod

import numpy as np
from PIL import Image

from hpca_mode.data.scale import Scale, extent_of
from hpca_mode.data.store import allocate, spans
from hpca_mode.errors import HpcaError


def to_pixels(values: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """`ends` are the values of black and white."""
    (low, high), parts = ends, list(spans(len(values), values[0].size))
    if values.dtype == np.uint8 and ends == (0, 255) and values.flags.c_contiguous:
        return values

    def shifted(span: slice) -> np.ndarray:
        return values[span].astype(np.float32) - np.float32(low)

    def levels(span: slice) -> np.ndarray:
        return (shifted(span) * np.float32(255 / (high - low))).clip(0, 255)

    # float16 holds k/255 only to its own resolution.
    slack = 0.07 if values.dtype == np.float16 and high == 1 else 1e-3
    whole = values.dtype == np.uint8 and ends == (0, 255)
    exact = whole or all(np.abs((part := levels(span)) - part.round()).max() <= slack for span in parts)
    pixels = allocate(values.shape, np.uint8 if exact else np.float32)
    for span in parts:
        pixels[span] = (
            values[span]
            if whole
            else levels(span).round()
            if exact
            else (shifted(span) / np.float32(high - low)).clip(0, 1)
        )
    return pixels


def unit_range(images: np.ndarray) -> np.ndarray:
    return images / np.float32(255) if images.dtype == np.uint8 else images


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """One after another, in uint8 if all are."""
    if len(parts) == 1:
        return parts[0]
    exact, start = all(part.dtype == np.uint8 for part in parts), 0
    whole = allocate((sum(map(len, parts)), *parts[0].shape[1:]), np.uint8 if exact else np.float32)
    for part in parts:
        for span in spans(len(part), prod(part.shape[1:])):
            whole[start:][span] = part[span] if exact else unit_range(part[span])
        start += len(part)
    return whole


def channels_first(images: np.ndarray, name: str, channels: str | None = None) -> np.ndarray:
    """A view, of N×H×W, N×C×H×W, N×H×W×C, or rows of square grey images. Every band is kept."""
    if images.size == 0:
        raise HpcaError(f"{name} is empty")
    if images.ndim == 2 and isqrt(images.shape[1]) ** 2 == images.shape[1]:
        images = images.reshape(len(images), isqrt(images.shape[1]), -1)
    if images.ndim == 3:
        return images[:, None]
    if images.ndim != 4:
        raise HpcaError(f"{name} has shape {images.shape}; give N×H×W, N×H×W×C or N×C×H×W")
    _, a, b, c = images.shape
    first, last = (a <= 4, c <= 4) if min(a, c) <= 4 else (b == c, a == b)
    if not channels and first == last:
        raise HpcaError(
            f"{name} has shape {images.shape}, and either of axes 1 and 3 may be the channels; "
            "say which with --channels first or --channels last"
        )
    return images if channels == "first" or (first and not channels) else images.transpose(0, 3, 1, 2)


def over_white(images: np.ndarray) -> np.ndarray:
    """Grey + alpha and RGBA as a viewer shows them on a white page; other images as they are."""
    if images.shape[1] not in (2, 4):
        return images
    colour, alpha = unit_range(images[:, :-1]), unit_range(images[:, -1:])
    shown = colour * alpha + (1 - alpha)
    return (shown * 255).round().astype(np.uint8) if images.dtype == np.uint8 else shown


def on_scale(images: np.ndarray, scale: Scale, name: str) -> np.ndarray:
    """New N×C×H×W images, read on the scale of the training data."""
    if ends := scale.ends(extent_of(images, name)):
        return to_pixels(images, ends)
    each = [scale.ends_of_one(extent_of(image[None], name)) for image in images]
    if len(set(each)) == 1:
        return to_pixels(images, each[0])
    return joined([to_pixels(image[None], ends) for image, ends in zip(images, each, strict=True)])


def resize(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """The whole image, never a crop: averaged by area where it shrinks, bilinear where it grows."""
    if images.shape[2:] == (height, width):
        return images
    shrinks = height <= images.shape[2] and width <= images.shape[3]
    method = Image.Resampling.BOX if shrinks else Image.Resampling.BILINEAR
    result = allocate((*images.shape[:2], height, width), images.dtype)
    for index in np.ndindex(images.shape[:2]):
        result[index] = Image.fromarray(images[index]).resize((width, height), method)
    return result


def with_channels(images: np.ndarray, channels: int, name: str = "an image") -> np.ndarray:
    """Grey repeated into colour, or colour as its luma. Beside either, a last band is taken as alpha."""
    if images.shape[1] == channels:
        return images
    if channels not in (1, 3) or images.shape[1] > 4:
        raise HpcaError(f"{name} has {images.shape[1]} bands, and the network takes {channels}")
    images = over_white(images)
    if images.shape[1] in (1, channels):
        return images.repeat(channels // images.shape[1], axis=1)
    luma = np.einsum("nchw,c->nhw", images, np.array([0.299, 0.587, 0.114], np.float32))[:, None]
    return luma.round().astype(np.uint8) if images.dtype == np.uint8 else luma
