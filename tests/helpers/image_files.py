"""Helpers that write image files and read them back."""

from hpca_mode.data import images as files
from hpca_mode.data import sources
from hpca_mode.data.scale import Scale
from tests.helpers.samples import save_image, stripes

PIXELS = stripes(60)[0]


def load(path, side=None):
    sources.forget()
    return sources.load(str(path), side)


def read_image(path):
    return files.read_image(files.EncodedImage(str(path), str(path)), Scale())


def fill(root, *names):
    for name in names:
        save_image(root / name)
    return root
