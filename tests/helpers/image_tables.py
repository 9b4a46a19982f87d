"""Helpers that write tables of image names and labels."""

from tests.helpers.image_files import ROOT
from tests.helpers.samples import written

#: Labels for the twelve images that `save_numbered_images` writes by default.
SPECIES = ["ant", "bee", "cow"] * 4
#: What `find_classes_by_index` returns if those labels are read correctly.
SPECIES_BY_INDEX = dict(enumerate(SPECIES))


def write_table(header, rows, name="labels.csv"):
    """Write a header, unless it is None, and then the rows to a file below ROOT. Return its path."""
    lines = list(rows) if header is None else [header, *rows]
    return written(ROOT / name, "".join(f"{line}\n" for line in lines))
