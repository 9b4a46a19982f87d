"""Helpers that write image files and read them back."""

from pathlib import Path

from hpca_mode.data import images
from hpca_mode.data.scale import PixelScale
from hpca_mode.data.sources import load_dataset
from tests.helpers.samples import save_image, stripes

#: Sixty distinct images, 60×12×12×3. Image n has the class n % 3.
PIXELS = stripes(60)[0]
#: The folder, below each test's own working folder, in which the helpers write a data set.
ROOT = Path("photos")

_INDEX_BY_CONTENT = {image.transpose(2, 0, 1).tobytes(): index for index, image in enumerate(PIXELS)}


def load(path, image_size=None):
    """Load a data set, given as a string or a Path."""
    return load_dataset(str(path), image_size)


def read_image(path):
    """Decode one file to 1×C×H×W."""
    return images.read_image(images.EncodedImage(str(path), str(path)), PixelScale())


def save_images(root, *names):
    """Write a different image to each of these paths below `root`, and return `root`."""
    for name in names:
        save_image(root / name)
    return root


def save_numbered_images(count=12, pattern="{}.png"):
    """Write the first images of PIXELS below ROOT, each with its index in its name."""
    for index in range(count):
        save_image(ROOT / pattern.format(index), PIXELS[index])


def find_pixel_indices(split):
    """Return the index in PIXELS of each of a split's images."""
    return [_INDEX_BY_CONTENT[image.tobytes()] for image in split.images]


def find_classes_by_index(data):
    """Return the class of each training and test image, or None if it has none, by the image's index in PIXELS."""
    classes = {}
    for split in (data.train, data.test):
        for index, label in zip(find_pixel_indices(split), split.labels, strict=True):
            classes[index] = data.classes[label] if label >= 0 else None
    return classes


def join_notes(summary):
    """Return the notes in the output of `hpca data --json` as one string."""
    return " ".join(summary["notes"])
