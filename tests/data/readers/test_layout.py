"""Reading splits and classes from the names of folders."""

import pytest

from tests.helpers.image_files import ROOT, join_notes, load, save_images
from tests.helpers.layouts import TWO_OF_EACH_PET, save_pets


@pytest.mark.parametrize(
    "folders",
    [
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}", "seg_pred/seg_pred"),
        ("training_set/{}", "test_set/{}"),
        ("train/train/{}", "test/test/{}"),
        ("archive/data/TrainSet/{}", "archive/data/TestSet/{}"),
        ("train2017/{}", "val2017/{}"),
        ("train/{}", "eval/{}"),
        ("train/{}/images", "train/{}/masks", "test/{}/images", "test/{}/masks"),
        ("train/images/{}", "test/images/{}"),
        ("train/{}", "train_extra/{}", "test/{}"),
    ],
)
def test_the_splits_and_classes_of_a_published_layout_are_found(folders, hpca):
    summary = hpca("data", save_pets(*folders), "--json").json()
    assert summary["train"] == TWO_OF_EACH_PET
    assert summary["test"] == TWO_OF_EACH_PET


def test_splits_may_be_below_the_classes(hpca):
    summary = hpca("data", save_pets("{}/train", "{}/Test"), "--json").json()
    assert summary["train"] == TWO_OF_EACH_PET
    assert summary["test"] == TWO_OF_EACH_PET
    assert summary["notes"] == []


def test_without_split_folders_a_test_split_is_held_out(hpca):
    save_images(ROOT, *(f"unpacked/{name}/{n}.png" for name in "abc" for n in range(5)))
    summary = hpca("data", ROOT, "--json").json()
    assert summary["test"] == {"a": 1, "b": 1, "c": 1}
    assert "stratified" in join_notes(summary)


@pytest.mark.parametrize(
    ("classes", "subfolder"),
    [
        (("bus", "car", "train"), ""),
        (("bus", "car", "train"), "/images"),
        (("mask", "no_mask"), ""),
        (("mask", "no_mask"), "/images"),
        (("cup", "test_tube", "toy_train"), ""),
        (("cup", "toy_train"), "/images"),
    ],
)
def test_a_class_may_be_named_like_a_split_or_a_mask(classes, subfolder):
    save_images(ROOT, *(f"{name}{subfolder}/{n}.png" for name in classes for n in range(3)))
    assert load(ROOT).classes == classes


@pytest.mark.medium
def test_a_class_called_train_with_folders_of_its_own_needs_the_split_flag(hpca):
    save_pets("bus", "train/{}")
    assert "--split train=class" in hpca("data", ROOT).refusal()
    assert hpca("data", ROOT, "--split=train=class", "--json").json()["classes"] == ["bus", "train"]


@pytest.mark.medium
def test_two_possible_test_folders_need_the_split_flag(hpca):
    save_pets("train/{}", "test_a/{}", "test_b/{}", "more")
    assert "--split test_a=test" in hpca("data", ROOT).refusal()
    flags = ("--split=test_a=test", "--split=test_b=validation", "--split=more=unlabelled")
    summary = hpca("data", ROOT, *flags, "--json").json()
    assert summary["test"] == TWO_OF_EACH_PET
    assert summary["validation"] == TWO_OF_EACH_PET
    assert summary["unlabelled"] == 4


def test_a_misspelled_folder_in_the_split_flag_gets_a_suggestion(hpca):
    save_pets("train/{}", "test_a/{}", "test_b/{}")
    assert "did you mean 'test_a'" in hpca("data", ROOT, "--split=tset_a=test").refusal()


def test_a_deeper_level_that_matches_the_classes_is_named_as_not_used(hpca):
    save_images(ROOT, *(f"{folder}/{n}.png" for folder in ("a/airfield", "b/barn") for n in range(3)))
    assert "folder2 (such as 'barn')" in join_notes(hpca("data", ROOT, "--json").json())


@pytest.mark.medium
def test_a_deeper_level_that_could_be_the_classes_needs_the_label_column_flag(hpca):
    save_images(ROOT, *(f"{folder}/{n}.png" for folder in ("a/abbey", "a/airfield", "b/barn") for n in range(3)))
    message = hpca("data", ROOT).refusal()
    assert "a, b (--label-column folder1)" in message
    assert "abbey, airfield, barn below them" in message
    assert hpca("data", ROOT, "--label-column=folder2", "--json").json()["classes"] == ["abbey", "airfield", "barn"]
