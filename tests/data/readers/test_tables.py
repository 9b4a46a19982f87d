"""Finding a table's delimiter, its header and its column of images."""

import numpy as np
import pytest

from tests.helpers.image_files import ROOT, find_classes_by_index, load, save_numbered_images
from tests.helpers.image_tables import SPECIES, SPECIES_BY_INDEX, write_table
from tests.helpers.layouts import PETS, save_pets
from tests.helpers.samples import written

pytestmark = pytest.mark.medium


@pytest.mark.parametrize("source", [ROOT, ROOT / "labels.csv"], ids=["folder", "table"])
@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("filename,label,split\n", "{stem}.png,{pet},{split}\n"),
        ("\ufeffid;breed;set\r\n", "{stem};{pet};{split}\r\n"),
        ("age,path,Class,Usage\n", "3,images\\{stem}.png, {pet} ,{split}ing\n"),
    ],
)
def test_a_table_of_names_labels_and_splits(header, line, source, hpca):
    save_pets("images")
    text = header
    for pet in PETS:
        text += line.format(stem=f"{pet}0", pet=pet, split="test")
        text += line.format(stem=f"{pet}1", pet=pet, split="train")
    written(ROOT / "labels.csv", text)
    summary = hpca("data", source, "--json").json()
    assert summary["train"] == {"cat": 1, "dog": 1}
    assert summary["test"] == {"cat": 1, "dog": 1}


@pytest.mark.parametrize("row_number_column", ["", "Unnamed: 0", "index", "row"])
@pytest.mark.parametrize("image_column", ["id", "image_id"])
def test_row_numbers_are_not_taken_for_file_names(row_number_column, image_column):
    save_numbered_images()
    order = np.random.RandomState(0).permutation(12)
    rows = (f"{row},{n},{SPECIES[n]}" for row, n in enumerate(order))
    write_table(f"{row_number_column},{image_column},label", rows)
    assert find_classes_by_index(load(ROOT)) == SPECIES_BY_INDEX


def test_two_columns_that_could_name_the_files_need_the_image_column_flag(hpca):
    save_numbered_images()
    write_table("shot,frame,label", (f"{11 - n},{n},{SPECIES[n]}" for n in range(12)))
    message = hpca("data", ROOT).refusal()
    assert "shot (11" in message
    assert "frame (0" in message
    assert "--image-column" in message
    assert hpca("data", ROOT, "--image-column=frame", "--manifest=m.csv").status == 0
    assert find_classes_by_index(load("m.csv")) == SPECIES_BY_INDEX


@pytest.mark.parametrize("title", ["sep=;", "Survey of 2021", "Survey, all sites;", "Survey;2021\n;"])
def test_a_title_above_the_header_is_ignored_with_a_note(title):
    save_numbered_images()
    data = load(write_table(f"{title}\nfile;label", (f"{n}.png;{SPECIES[n]}" for n in range(12))))
    assert find_classes_by_index(data) == SPECIES_BY_INDEX
    assert "above its header" in data.notes[0]
