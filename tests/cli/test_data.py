"""What `hpca data` prints and writes. How it reads each layout is tested in tests/data/."""

import base64
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hpca_mode.runs.folder import RunFolder
from tests.helpers.image_files import ROOT, save_images
from tests.helpers.samples import save_image, written

pytestmark = pytest.mark.medium

COLOURS = {"train/a": (200, 0, 0), "train/b": (0, 200, 0), "test/a": (0, 0, 200), "test/b": (9, 9, 9)}


def test_class_names_are_printed_as_they_are(hpca):
    names = ["=1+1", "[red]x", "no"]
    save_images(ROOT, *(f"{name}/{n}.png" for name in names for n in range(5)))
    output = hpca("data", ROOT).out
    for name in names:
        assert name in output


def test_an_existing_file_is_replaced_only_with_force(hpca, npz):
    written("m.csv", "mine")
    assert "--force" in hpca("data", npz, "--manifest=m.csv").refusal()
    assert Path("m.csv").read_text() == "mine"
    assert hpca("data", npz, "--manifest=m.csv", "--force").status == 0


@pytest.fixture
def contact_sheet(hpca):
    """The contact sheet of a folder with one flat image for each entry of COLOURS."""
    for folder, colour in COLOURS.items():
        save_image(ROOT / folder / "1.png", Image.new("RGB", (20, 20), colour))
    assert hpca("data", ROOT, "--image-size=12", "--contact-sheet=sheet.png").status == 0
    return Path("sheet.png")


def test_the_contact_sheet_has_a_row_per_class_and_a_column_per_split(contact_sheet):
    with Image.open(contact_sheet) as image:
        pixels = np.asarray(image)
    corners = {folder: np.argwhere((pixels == colour).all(2))[0].tolist() for folder, colour in COLOURS.items()}
    top, left = corners["train/a"]
    bottom, right = corners["test/b"]
    assert top < bottom
    assert left < right
    assert corners["train/b"] == [bottom, left]
    assert corners["test/a"] == [top, right]


def test_a_run_puts_the_same_contact_sheet_in_its_report(contact_sheet, tiny_run):
    assert tiny_run("softhebb", "--only=softhebb", "--data", ROOT, "--image-size=12").status == 0
    assert RunFolder(Path("out")).contact_sheet_path.read_bytes() == contact_sheet.read_bytes()
    assert base64.b64encode(contact_sheet.read_bytes()) in Path("out/report/index.html").read_bytes()
