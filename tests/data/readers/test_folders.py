"""Folders of images, with the tables and the clutter that come with them."""

import json

import numpy as np
import pytest

from tests.helpers.image_files import PIXELS, ROOT, find_classes_by_index, join_notes, load, read_image, save_images
from tests.helpers.image_tables import SPECIES, SPECIES_BY_INDEX, write_table
from tests.helpers.layouts import PETS, TWO_OF_EACH_PET, save_pets
from tests.helpers.samples import save_image, written


def test_clutter_is_neither_a_class_nor_an_image(hpca):
    training_files = ("a/1.JPG", "a/more/2.jpeg", "b/1.png", "c/1.bmp", "unlabeled/1.png")
    save_images(ROOT / "Train", *training_files)
    save_images(ROOT, "val/b/1.png", "Test/a/1.png", "Test/c/1.png")
    save_images(ROOT, "Train/a/._1.png", "Train/.ipynb_checkpoints/1.png", "__MACOSX/Train/1.png")
    save_images(ROOT, "cover.png", "extras/1.png")
    for name in (".DS_Store", "Train/a/Thumbs.db", "Train/notes.txt", "Train/b/broken.png"):
        written(ROOT / name, "text")
    (ROOT / "Train/c/cut.png").write_bytes((ROOT / "cover.png").read_bytes()[:200])
    (ROOT / "Train/a/loop").symlink_to(ROOT.resolve())

    summary = hpca("data", ROOT, "--json").json()
    assert summary["train"] == {"a": 2, "b": 1, "c": 1}
    assert summary["validation"] == {"b": 1}
    assert summary["test"] == {"a": 1, "c": 1}
    assert summary["unlabelled"] == 1
    assert summary["shape"] == [3, 12, 12]
    assert len(summary["left_out"]) == 11
    assert "not a readable image" in summary["left_out"]["Train/c/cut.png"]
    training_images = [read_image(ROOT / "Train" / name) for name in training_files]
    assert summary["mean"] == pytest.approx(np.mean(training_images) / 255)


def test_a_test_split_that_lacks_a_class_keeps_the_training_numbers():
    save_images(ROOT, "train/a/1.png", "train/b/1.png", "train/c/1.png", "test/a/1.png", "test/c/1.png")
    assert load(ROOT).test.labels.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "holds no image files"),
        (["1.png"], "has no class folders"),
        (["a/1.png", "a/2.png"], "has no class folders"),
        (["a/1.png", "b/1.png"], "too few images to hold any out"),
        (["test/a/1.png", "b/1.png"], "none named 'train'"),
    ],
)
def test_a_folder_that_is_not_a_data_set_is_refused(files, message, hpca):
    ROOT.mkdir()
    assert message in hpca("data", save_images(ROOT, *files)).refusal()


@pytest.mark.parametrize("name", ["mnist_train.csv", "train-images-idx3-ubyte", "cat/1.npy"])
def test_a_folder_of_pixels_in_another_format_gets_advice(name, hpca):
    written(ROOT / name, "label,pixel0\n1,0\n0,255\n")
    message = hpca("data", ROOT).refusal()
    assert name in message
    assert "numpy.savez" in message


@pytest.mark.medium
def test_a_run_shows_the_classes_and_says_what_it_leaves_out(tiny_run):
    save_pets("train/{}/images", "train/{}/masks", "val")
    messages = tiny_run("softhebb", "--only=softhebb", "--data", ROOT).err
    assert "2 classes: cat, dog" in messages
    assert "masks" in messages
    assert "4 images of val have no classes" in messages


def test_files_that_may_hold_labels_and_are_not_used_are_named(hpca):
    save_pets("train/{}", "test/{}")
    written(ROOT / "boxes.mat", "1 0\n2 1\n")
    written(ROOT / "patients.xlsx", "")
    written(ROOT / "README.txt", "Hello")
    assert "not used: boxes.mat, patients.xlsx." in join_notes(hpca("data", ROOT, "--json").json())


@pytest.mark.medium
def test_tiny_imagenet_is_read_as_it_ships(hpca):
    save_images(ROOT, *(f"train/{name}/images/{name}_{n}.JPEG" for name in ("n01", "n02") for n in range(2)))
    save_images(ROOT, "test/images/test_0.JPEG", *(f"val/images/val_{n}.JPEG" for n in range(3)))
    write_table(None, (f"val_{n}.JPEG\tn0{1 + n % 2}\t0\t0\t9\t9" for n in range(3)), "val/val_annotations.txt")
    summary = hpca("data", ROOT, "--json").json()
    assert summary["train"] == {"n01": 2, "n02": 2}
    assert summary["test"] == {"n01": 2, "n02": 1}


@pytest.mark.medium
def test_a_table_labels_a_flat_test_folder_beside_class_folders(hpca):
    """This is the layout of the German traffic signs on Kaggle."""
    files_by_table = {
        "Train.csv": [f"Train/{n % 2}/{n}.png" for n in range(4)],
        "Test.csv": [f"Test/0000{n}.png" for n in range(3)],
        "Meta.csv": ["Meta/0.png", "Meta/1.png"],
    }
    for name, files in files_by_table.items():
        save_images(ROOT, *files)
        write_table("Width,ClassId,Path", (f"12,{n % 2},{file}" for n, file in enumerate(files)), name)
    summary = hpca("data", ROOT, "--json").json()
    assert summary["train"] == {"0": 2, "1": 2}
    assert summary["test"] == {"0": 2, "1": 1}
    assert "Meta/0.png" in summary["left_out"]
    assert "Meta.csv, Test.csv" in join_notes(hpca("data", ROOT / "Train.csv", "--json").json())


@pytest.mark.medium
@pytest.mark.parametrize(
    ("folder", "table"), [("part{}", "metadata.jsonl"), ("site{}", "metadata.jsonl"), ("images_00{}", "labels.jsonl")]
)
def test_a_table_overrides_shard_folders_and_a_metadata_file_overrides_any(folder, table):
    rows = []
    for n, species in enumerate(SPECIES):
        file = f"{folder.format(n % 2)}/{n}.png"
        save_image(ROOT / file, PIXELS[n])
        rows.append(json.dumps({"file_name": file, "label": species}))
    write_table(None, rows, table)
    assert find_classes_by_index(load(ROOT)) == SPECIES_BY_INDEX


@pytest.mark.medium
def test_folders_and_a_table_that_disagree_need_the_label_column_flag(hpca):
    save_pets("{}")
    write_table("file,label", ["cat0.png,day", "cat1.png,night", "dog0.png,day", "dog1.png,night"])
    message = hpca("data", ROOT).refusal()
    assert "cat, dog (--label-column folder1)" in message
    assert "day, night of labels.csv" in message
    assert hpca("data", ROOT, "--label-column=folder1", "--json").json()["classes"] == ["cat", "dog"]
    assert hpca("data", ROOT, "--label-column=label", "--json").json()["classes"] == ["day", "night"]


@pytest.mark.medium
@pytest.mark.parametrize(
    "line", ["{pet}/{pet}{n}", "images/{pet}/{pet}{n}.png", "./{pet}/{pet}{n}.png {label}", "{pet}{n}.png\t{label}"]
)
def test_lists_of_files_give_the_splits(line, hpca):
    save_images(ROOT, *(f"images/{pet}/{pet}{n}.png" for pet in PETS for n in range(5)))
    written(ROOT / "meta/classes.txt", "cat\ndog\n")
    for split, numbers in (("train", range(2)), ("test", range(2, 5))):
        rows = (line.format(pet=pet, n=n, label=int(pet == "cat")) for pet in PETS for n in numbers)
        write_table(None, rows, f"meta/{split}.txt")
    summary = hpca("data", ROOT, "--json").json()
    assert summary["train"] == TWO_OF_EACH_PET
    assert summary["test"] == {"cat": 3, "dog": 3}


@pytest.mark.medium
@pytest.mark.parametrize(
    ("name", "header", "line"), [("testing_list.txt", None, "{}"), ("a.csv", "path,is_valid", "{},True")]
)
def test_a_table_of_only_the_scored_images_leaves_the_rest_for_training(name, header, line, hpca):
    save_images(ROOT, *(f"{pet}/{n}.png" for pet in PETS for n in range(5)))
    write_table(header, (line.format(f"{pet}/{n}.png") for pet in PETS for n in range(3)), name)
    assert hpca("data", ROOT, "--json").json()["train"] == TWO_OF_EACH_PET
