"""A picture of a few images of each class and split, which shows at a glance whether the data was misread."""

import io
from pathlib import Path
from textwrap import wrap

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from hpca_mode.data.dataset import Dataset
from hpca_mode.data.pixels import to_unit_range
from hpca_mode.data.split import UNLABELLED, Split

_IMAGES_PER_CELL = 6
_MAX_CLASSES = 50

# The layout, in pixels.
_TILE_SIZE = 64
_GAP = 4
_TILE_STEP = _TILE_SIZE + _GAP
_COUNT_WIDTH = 80
_COLUMN_WIDTH = _IMAGES_PER_CELL * _TILE_STEP + _COUNT_WIDTH
_NAMES_WIDTH = 200
_HEADER_HEIGHT = 28
_HEADER_TEXT_TOP = 6
_ROW_TEXT_TOP = 8


def _make_tile(image: np.ndarray) -> Image.Image:
    """Convert a C×H×W image to an RGB thumbnail of its first three channels, or of its first if it has fewer."""
    channels = image[:3] if len(image) >= 3 else image[:1].repeat(3, axis=0)
    pixels = (to_unit_range(channels) * 255).round().astype(np.uint8)
    tile = Image.fromarray(pixels.transpose(1, 2, 0))
    zoom = _TILE_SIZE / max(tile.size)
    size = (max(1, round(tile.width * zoom)), max(1, round(tile.height * zoom)))
    return tile.resize(size, Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX)


def _pick_evenly(items: np.ndarray, count: int) -> np.ndarray:
    """Pick up to `count` items from the first to the last, so that a problem in any part of the source can show."""
    positions = np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)
    return items[positions]


def _load_font() -> ImageFont.FreeTypeFont:
    from matplotlib import get_data_path  # It is slow to import, and is needed only for the font that it ships.

    return ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size=13)


def draw_contact_sheet(data: Dataset, image_size: int | None = None) -> bytes:
    """Return a PNG file with a row for each class and a column for each split.

    The images are shown as preprocessing will get them, after resizing to `image_size` if that is given.
    """
    all_splits: dict[str, Split | None] = {"train": data.train, "validation": data.validation, "test": data.test}
    splits = {role: split for role, split in all_splits.items() if split}
    shown_labels = _pick_evenly(np.arange(len(data.classes)), _MAX_CLASSES).tolist()
    row_names = {label: data.classes[label] for label in shown_labels}
    if (data.train.labels == UNLABELLED).any():
        row_names[UNLABELLED] = "(unlabelled)"

    sheet_size = (_NAMES_WIDTH + len(splits) * _COLUMN_WIDTH, _HEADER_HEIGHT + len(row_names) * _TILE_STEP)
    sheet = Image.new("RGB", sheet_size, color="#eef1f4")
    draw = ImageDraw.Draw(sheet)
    draw.font = _load_font()
    draw.text((_GAP, _HEADER_TEXT_TOP), f"{len(shown_labels)} of {len(data.classes):,} classes", fill="black")
    for row, name in enumerate(row_names.values()):
        lines = wrap(name, width=22, max_lines=3, placeholder="…")
        draw.text((_GAP, _HEADER_HEIGHT + row * _TILE_STEP + _ROW_TEXT_TOP), "\n".join(lines), fill="black")

    for column, (role, split) in enumerate(splits.items()):
        left = _NAMES_WIDTH + column * _COLUMN_WIDTH
        shape = (split.shape[0], image_size, image_size) if image_size else split.shape
        title = f"{role}: {len(split):,} images of {'×'.join(map(str, shape))}"
        draw.text((left, _HEADER_TEXT_TOP), title, fill="black")
        for row, label in enumerate(row_names):
            top = _HEADER_HEIGHT + row * _TILE_STEP
            indices = np.flatnonzero(split.labels == label)
            images = split[_pick_evenly(indices, _IMAGES_PER_CELL)].with_shape(shape).images
            for position, image in enumerate(images):
                sheet.paste(_make_tile(image), (left + position * _TILE_STEP, top))
            draw.text((left + _IMAGES_PER_CELL * _TILE_STEP, top + _ROW_TEXT_TOP), f"{len(indices):,}", fill="#5b6675")

    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()
