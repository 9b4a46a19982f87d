"""Missing labels, and different spellings of one class."""

import numpy as np
import pandas as pd
import pytest

from hpca_mode.data.readers.python_objects import save_as_npz
from hpca_mode.data.split import UNLABELLED
from tests.helpers.image_files import PIXELS, ROOT, join_notes, load, save_images, save_numbered_images
from tests.helpers.image_tables import SPECIES, write_table


def save_labelled_images(labels):
    """Write twelve images and a table that gives them these labels in turn."""
    save_numbered_images()
    write_table("file,label", (f"{n}.png,{labels[n % len(labels)]}" for n in range(12)))
    return ROOT


@pytest.mark.medium
@pytest.mark.parametrize("marker", ["NA", "nan", "#N/A", "-1", "-1.0", "null", "None", ""])
def test_a_missing_label_is_not_a_class(marker, hpca):
    save_numbered_images(14)
    labels = [*SPECIES, marker, marker]
    write_table("file,label,split", (f"{n}.png,{label},{['test', 'train'][n % 2]}" for n, label in enumerate(labels)))
    summary = hpca("data", ROOT, "--json").json()
    assert summary["classes"] == ["ant", "bee", "cow"]
    assert summary["unlabelled"] == 1
    assert list(summary["left_out"]) == ["12.png"]
    assert "1 training images have no label" in join_notes(summary)

    classes_as_written = hpca("data", ROOT, "--labels=as-written", "--json").json()["classes"]
    assert len(classes_as_written) == (4 if marker else 3)


@pytest.mark.parametrize("labels", [["a", "b", np.nan], ["a", "b", None], [0, 1, np.nan]])
@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_a_missing_value_in_a_pandas_series_is_not_a_class(labels, dtype):
    data = load(save_as_npz((PIXELS, pd.Series(labels * 20, dtype=dtype))))
    assert len(data.classes) == 2
    assert (data.train.labels == UNLABELLED).sum() == 20
    assert "20 training images" in data.notes[0]


@pytest.mark.medium
@pytest.mark.parametrize("labels", [("-1", "1"), ("-1", "-2", "0"), ("A", "a"), ("A+", "A-"), ("1_2", "2_1")])
def test_labels_that_only_look_missing_or_similar_are_classes(labels):
    assert load(save_labelled_images(labels)).classes == tuple(sorted(labels))


def test_a_folder_called_na_is_a_class():
    save_images(ROOT, *(f"{name}/{n}.png" for name in ("EU", "NA", "-1") for n in range(2)))
    assert load(ROOT).classes == ("-1", "EU", "NA")


@pytest.mark.medium
@pytest.mark.parametrize("spelling", ["scab\xa0rust", "scab  rust", "scab\u200b rust"])
def test_labels_that_differ_only_in_spaces_are_one_class(spelling):
    assert load(save_labelled_images(["healthy", "scab rust", spelling])).classes == ("healthy", "scab rust")


@pytest.mark.medium
@pytest.mark.parametrize(("first", "second"), [("Cat", "cat"), ("rust scab", "scab rust"), ("sea lion", "sea_lion")])
def test_similar_labels_need_the_labels_flag(first, second, hpca):
    save_labelled_images([first, second, "dog"])
    assert f"{first!r} and {second!r} may be one class or two" in hpca("data", ROOT).refusal()
    assert len(hpca("data", ROOT, "--labels=merged", "--json").json()["classes"]) == 2
    assert len(hpca("data", ROOT, "--labels=as-written", "--json").json()["classes"]) == 3
