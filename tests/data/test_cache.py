"""The disk cache of decoded data sets."""

import os

import pytest

from hpca_mode.data import cache, decoding
from hpca_mode.support.files import cache_folder
from tests.helpers.image_files import PIXELS, ROOT, load, save_images
from tests.helpers.samples import dataset, save_image


@pytest.fixture
def first_digest():
    """The digest of a folder that has been loaded once. A .bmp keeps its size when its pixels change."""
    return load(save_images(ROOT, "train/a/1.bmp", "train/b/1.bmp", "test/a/1.bmp")).digest


def test_a_second_load_decodes_nothing(first_digest, monkeypatch):
    monkeypatch.setattr(decoding, "decode_dataset_images", pytest.fail)
    assert load(ROOT).digest == first_digest


@pytest.mark.medium
def test_an_edit_is_noticed_even_if_the_size_and_the_modification_time_stay(first_digest):
    path = ROOT / "train/a/1.bmp"
    before = path.stat()
    save_image(path, PIXELS[5])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load(ROOT).digest != first_digest


@pytest.mark.medium
def test_a_damaged_cache_file_is_replaced(first_digest):
    (cache_file,) = (cache_folder() / "decoded").iterdir()
    cache_file.write_bytes(b"damaged")
    assert load(ROOT).digest == first_digest


def test_a_cache_file_of_an_earlier_format_is_replaced(monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(cache, "_FORMAT", 2)
        cache.load_or_decode("source", "stamp", lambda: dataset(train=30))
    assert len(cache.load_or_decode("source", "stamp", lambda: dataset(train=60)).train) == 60
