"""Helpers that write data sets that are easily misread."""

from pathlib import Path

from tests.helpers.image_files import PIXELS
from tests.helpers.samples import save_image, written

ROOT = Path("x")


def numbered(count=12, pattern="{}.png"):
    """Image n is PIXELS[n]."""
    for number in range(count):
        save_image(ROOT / pattern.format(number), PIXELS[number])


def table(header, rows, name="labels.csv"):
    return written(ROOT / name, "".join(f"{line}\n" for line in (header, *rows) if line is not None))


def notes(facts):
    return " ".join(facts["notes"])
