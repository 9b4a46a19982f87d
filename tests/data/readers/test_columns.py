"""Choosing a table's column of labels."""

import pytest

from tests.helpers.image_files import ROOT, find_classes_by_index, join_notes, load, save_numbered_images
from tests.helpers.image_tables import SPECIES, SPECIES_BY_INDEX, write_table
from tests.helpers.layouts import PETS, TWO_OF_EACH_PET, save_pets


def save_one_hot_table(last_row):
    """Write the twelve images of SPECIES and one more, whose cells for the three classes are `last_row`."""
    save_numbered_images(13, "train/{}.png")
    one_hot = {"ant": "1, 0, 0", "bee": "0, 1, 0", "cow": "0, 0, 1"}
    rows = [f"{n}.png, {one_hot[species]}" for n, species in enumerate(SPECIES)]
    write_table("filename, ant, bee, cow", [*rows, f"12.png, {last_row}"], "train/_classes.csv")
    return ROOT


@pytest.mark.medium
def test_two_columns_that_could_hold_the_labels_need_the_label_column_flag(hpca):
    save_pets("train", "test")
    rows = [f"{pet}{n}.png,{pet},calm" for pet in PETS for n in range(2)]
    for split in ("train", "test"):
        write_table("file,kind,mood", [*rows, "gone.png,cat,calm"], f"{split}.csv")
    assert "one of kind, mood; name it with --label-column" in hpca("data", ROOT).refusal()
    summary = hpca("data", ROOT, "--label-column=kind", "--json").json()
    assert summary["train"] == TWO_OF_EACH_PET
    assert summary["test"] == TWO_OF_EACH_PET
    assert "gone.png" in summary["left_out"]


@pytest.mark.medium
def test_a_y_beside_an_x_is_not_taken_for_the_labels(hpca):
    save_numbered_images()
    write_table("file,x,y,species", (f"{n}.png,{n},{n % 2},{SPECIES[n]}" for n in range(12)))
    assert "one of x, y, species; name it with --label-column" in hpca("data", ROOT).refusal()
    summary = hpca("data", ROOT, "--label-column=species", "--json").json()
    assert summary["classes"] == ["ant", "bee", "cow"]
    assert "not used: x (such as '9'), y" in join_notes(summary)


@pytest.mark.medium
def test_one_hot_columns_give_the_labels_and_a_row_of_zeros_has_none():
    data = load(save_one_hot_table(last_row="0, 0, 0"))
    assert find_classes_by_index(data) == SPECIES_BY_INDEX | {12: None}


def test_a_row_with_several_classes_is_refused_without_suggesting_a_flag(hpca):
    message = hpca("data", save_one_hot_table(last_row="1, 1, 0")).refusal()
    assert "several of the classes ant, bee, cow" in message
    assert "--label" not in message
