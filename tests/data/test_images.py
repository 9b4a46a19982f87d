"""Decoding image files of any mode, depth and orientation."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, features

from hpca_mode.data.images import EncodedImage, inspect_image, read_images
from hpca_mode.data.pixels import convert_shape, to_unit_range
from hpca_mode.data.scale import PixelScale
from tests.helpers.image_files import PIXELS, ROOT, load, read_image, save_images
from tests.helpers.samples import save_image

#: 39×35×3 values that need 12 bits.
TWELVE_BIT_COLOUR = np.arange(4095).reshape(39, 35, 3)


def make_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def save_16_bit_png(path, values):
    """Write H×W×C values as a PNG, since Pillow cannot write 16-bit colour."""

    def make_chunk(name, content):
        return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))

    height, width, channels = values.shape
    colour_type = {2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, 16, colour_type, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    chunks = make_chunk(b"IHDR", header) + make_chunk(b"IDAT", rows) + make_chunk(b"IEND", b"")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return path


def test_mixed_modes_and_sizes_become_one():
    red = Image.new("RGB", (8, 8), "red")
    images = {
        "1.png": red.convert("P"),
        "2.tif": red.convert("CMYK").resize((5, 9)),
        "3.png": red.convert("RGBA"),
        "4.png": Image.new("LA", (20, 20), (0, 0)),  # Transparent.
        "5.png": Image.new("1", (8, 8), 1),
    }
    for name, image in images.items():
        save_image(ROOT / "train/a" / name, image)
    data = load(save_images(ROOT, "train/b/1.png", "test/a/1.png"))
    assert data.train.shape == (3, 8, 8)
    assert "resized to 8×8" in data.notes[0]
    assert data.train.images[:5, :, 0, 0].tolist() == [[255, 0, 0]] * 3 + [[255, 255, 255]] * 2


def test_the_image_size_overrides_the_most_common_size():
    save_images(ROOT, "train/a/1.png", "train/b/1.png", "test/a/1.png")
    assert load(ROOT, image_size=10).test.shape == (3, 10, 10)


def test_any_format_that_the_installed_pillow_reads():
    suffixes = ["pnm", "tga", "pcx"]
    if "avif" in features.get_supported_modules():
        suffixes.append("avif")
    save_images(ROOT, "test/a/1.png", *(f"train/{name}/1.{suffix}" for name in "ab" for suffix in suffixes))
    assert len(load(ROOT).train) == 2 * len(suffixes)


def test_16_bit_grey_is_read_up_to_65535():
    image = read_image(save_image(Path("a.png"), np.array([[0, 257, 32896, 65535]], np.uint16)))
    assert to_unit_range(image).ravel() == pytest.approx([0, 0.003922, 0.501961, 1], abs=1e-6)


def test_8_bit_and_16_bit_files_can_be_mixed():
    save_image(ROOT / "train/a/1.png", PIXELS[0])
    save_image(ROOT / "train/b/1.png", np.full((12, 12), 100, np.uint16))
    data = load(save_images(ROOT, "test/a/1.png"))
    assert data.train.images[:, 0, 0, 0] == pytest.approx([PIXELS[0, 0, 0, 0] / 255, 100 / 65535])


@pytest.mark.parametrize("has_alpha", [False, True])
def test_16_bit_colour_keeps_every_level(has_alpha):
    values = np.dstack([TWELVE_BIT_COLOUR, np.full((39, 35), 65535)]) if has_alpha else TWELVE_BIT_COLOUR
    image = read_image(save_16_bit_png(Path("a.png"), values))[0].transpose(1, 2, 0)
    assert np.array_equal((image * 65535).round(), TWELVE_BIT_COLOUR)


def test_the_pixel_range_applies_to_16_bit_colour(hpca):
    for folder in ("train/a", "train/b", "test/a"):
        save_16_bit_png(ROOT / folder / "1.png", TWELVE_BIT_COLOUR)
    assert hpca("data", ROOT, "--pixel-range=0:4094", "--json").json()["mean"] == pytest.approx(0.5)


def test_16_bit_grey_with_alpha_raises():
    with pytest.raises(ValueError, match="would lose its low bits"):
        read_image(save_16_bit_png(Path("a.png"), TWELVE_BIT_COLOUR[..., :2]))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_rotated_photo_is_turned_upright(suffix):
    pixels = np.zeros((16, 32, 3), np.uint8)
    pixels[:, :16] = 255
    path = save_image(Path(f"a.{suffix}"), pixels, exif=make_exif(6))
    image = read_image(path)[0]
    assert image.shape == (3, 32, 16)
    assert inspect_image(EncodedImage(path.name, str(path))).shape == (3, 32, 16)
    assert image[0, [4, 28], 8].tolist() == pytest.approx([255, 0], abs=10)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_grey_image_is_upright_however_it_was_stored(orientation, suffix):
    upright = PIXELS[0, :6, :, 0]
    stored = {
        1: upright,
        2: upright[:, ::-1],
        3: upright[::-1, ::-1],
        4: upright[::-1],
        5: upright.T,
        6: np.rot90(upright),
        7: upright[::-1, ::-1].T,
        8: np.rot90(upright, -1),
    }
    path = save_image(Path(f"a.{suffix}"), stored[orientation].copy(), exif=make_exif(orientation))
    assert np.array_equal(read_image(path)[0, 0], upright)


def test_a_rotated_jpeg_with_a_mistyped_tag_is_read():
    orientation_6 = bytes.fromhex("0112 0003 00000001 00060000")
    resolution_unit_as_text = bytes.fromhex("0128 0002 00000002 78000000")
    exif = b"Exif\0\0MM\0*" + bytes.fromhex("00000008 0002") + orientation_6 + resolution_unit_as_text + bytes(4)
    assert read_image(save_image(Path("a.jpg"), PIXELS[0, :6], exif=exif)).shape == (1, 3, 12, 6)


@pytest.mark.medium
def test_a_run_on_large_photos_states_its_cost_and_suggests_the_image_size_flag(tiny_run):
    for index in range(6):
        save_image(ROOT / f"{index % 2}/{index}.jpg", np.full((150, 200, 3), index, np.uint8))
    # There are no unlabelled images, so the run stops just after the estimate.
    arguments = ("softhebb", "--only=softhebb", "--data", ROOT, "--set=hebbian.images=unlabelled")
    messages = tiny_run(*arguments).err
    assert "will take about" in messages
    assert "--image-size 64" in messages
    assert "will take" not in tiny_run(*arguments, "--image-size=16").err


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "CMYK"])
@pytest.mark.parametrize("size", [(5, 7), (50, 9)])
def test_resizing_while_decoding_gives_the_pixels_of_resizing_afterwards(mode, size):
    values = np.random.RandomState(0).randint(256, size=(31, 44, 4), dtype=np.uint8)
    Image.fromarray(values if mode == "RGBA" else values[..., :3]).convert(mode).save("a.tiff")
    decoded = read_images([EncodedImage("a", "a.tiff")], 1, (3, *size), PixelScale())
    assert np.array_equal(decoded.images, convert_shape(read_image(Path("a.tiff")), (3, *size)))
