"""Finding the image that a cell of a table names."""

import pytest

from tests.helpers.image_files import ROOT, find_classes_by_index, load, save_images, save_numbered_images
from tests.helpers.image_tables import SPECIES, SPECIES_BY_INDEX, write_table
from tests.helpers.samples import written

pytestmark = pytest.mark.medium


@pytest.mark.parametrize(("file", "cell"), [("{:03}.png", "{}"), ("{}.png", "{}.0")])
def test_a_number_is_found_as_a_spreadsheet_rewrites_it(file, cell):
    save_numbered_images(pattern=file)
    table = write_table("id,label", (f"{cell.format(n)},{SPECIES[n]}" for n in range(12)))
    assert find_classes_by_index(load(table)) == SPECIES_BY_INDEX


def test_a_folder_is_found_however_its_accent_is_encoded():
    save_numbered_images(pattern="cafe\u0301/{}.png")
    save_images(ROOT, "other/0.png")  # Only its folder tells it from the first image.
    table = write_table("id,label", (f"caf\xe9/{n}.png,{SPECIES[n]}" for n in range(12)))
    assert find_classes_by_index(load(table)) == SPECIES_BY_INDEX


@pytest.mark.parametrize("cell", ["{split}/{n}.png", "{n}.png", "{n}"])
def test_a_missing_file_is_not_confused_with_its_namesake_in_another_split(cell, hpca):
    rows = []
    for split in ("train", "test"):
        for n in range(5):
            save_images(ROOT, f"{split}/{n}.png")
            rows.append(f"{cell.format(split=split, n=n)},{n % 2},{split}")
    write_table("file,label,split", rows)
    (ROOT / "test/4.png").unlink()
    summary = hpca("data", ROOT, "--json").json()
    assert summary["left_out"] == {cell.format(split="test", n=4): "listed in labels.csv, and not found"}
    assert summary["train"] == {"0": 3, "1": 2}
    assert summary["test"] == {"0": 2, "1": 2}


def test_paths_may_lead_out_of_the_tables_folder():
    save_numbered_images()
    written("tables/a.csv", "path,kind\n" + "".join(f"../{ROOT}/{n}.png,{SPECIES[n]}\n" for n in range(12)))
    assert find_classes_by_index(load("tables/a.csv")) == SPECIES_BY_INDEX
