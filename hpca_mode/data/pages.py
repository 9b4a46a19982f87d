"""Noticing the image files of which Pillow would read only a part: one page, one frame, or some of the bands."""

from itertools import islice
from typing import IO

from PIL import Image, ImageSequence, TiffImagePlugin
from PIL.TiffImagePlugin import EXTRASAMPLES, SAMPLESPERPIXEL, TiffImageFile

#: The values of a TIFF's ExtraSamples that declare an alpha channel. Any other extra band is data.
_ALPHA_SAMPLES = (1, 2)
#: The further pictures in these formats are previews or layers of the first one.
_SINGLE_PICTURE_FORMATS = ("MPO", "PSD", "TIFF")
_MAX_PAGES_TO_INSPECT = 32


class UnreadPagesError(ValueError):
    """A sound file that cannot be read whole. The message says what the file is, and follows "NAME is"."""


def is_animation(image: Image.Image) -> bool:
    """Return whether a file has further frames, as an animated GIF has."""
    return image.format not in _SINGLE_PICTURE_FORMATS and getattr(image, "is_animated", False)


def check_reads_every_band(image: Image.Image) -> None:
    """Raise UnreadPagesError for a TIFF with several pages, or with a band that is neither a colour nor alpha.

    Smaller pages are thumbnails or the levels of a pyramid, and are not needed.
    """
    if not isinstance(image, TiffImageFile):
        return
    num_bands = image.tag_v2.get(SAMPLESPERPIXEL, 1)
    num_alphas = sum(sample in _ALPHA_SAMPLES for sample in image.tag_v2.get(EXTRASAMPLES, ()))
    num_colours = len(set(image.getbands()) - {"A", "a", "X"})
    if num_bands > num_colours + num_alphas:
        raise UnreadPagesError(f"a TIFF with {num_bands} bands, of which only {num_colours} would be read")
    if image.is_animated:
        areas = [page.width * page.height for page in islice(ImageSequence.Iterator(image), _MAX_PAGES_TO_INSPECT)]
        if max(areas[1:]) >= areas[0]:
            raise UnreadPagesError(f"a TIFF with {image.n_frames} pages, of which only the first would be read")
        image.seek(0)


def check_tiff_bands(file: IO[bytes]) -> None:
    """Raise UnreadPagesError if a file that Pillow cannot open is a TIFF with several bands."""
    file.seek(0)
    header = file.read(8)
    if not header.startswith(tuple(TiffImagePlugin.PREFIXES)):
        return
    is_big_tiff = header[2] == 43
    tags = TiffImagePlugin.ImageFileDirectory_v2(header + file.read(8) if is_big_tiff else header)
    file.seek(tags.next)
    tags.load(file)
    num_bands = tags.get(SAMPLESPERPIXEL, 1)
    if num_bands > 1:
        raise UnreadPagesError(f"a TIFF with {num_bands} bands, in a form that Pillow does not decode")
