"""Reading stimuli and their dissimilarities, as people save them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform

from hpca_mode import HpcaError
from hpca_mode.data.stimuli import load_stimuli
from tests.helpers.samples import save_image

NAMES = ["ant", "bee", "cat", "dog"]
CONDENSED = np.array([0.5, 1.5, 2.5, 3.5, 4.5, 5.5])
MATRIX = squareform(CONDENSED)
FRAME = pd.DataFrame(MATRIX, NAMES, NAMES)


def save_stimuli(names=NAMES):
    """Save a flat image for each name, whose grey level is its place in the list."""
    for level, name in enumerate(names):
        save_image(Path(f"stimuli/{name}.png"), np.full((5, 7), level, np.uint8))


def load(matrix_name):
    return load_stimuli(Path("stimuli"), Path(matrix_name), shape=(3, 4, 4))


def load_array(array):
    np.save("rdm.npy", array)
    return load("rdm.npy")


def grey_levels(stimuli):
    return stimuli.split.images[:, 0, 0, 0].tolist()


@pytest.mark.parametrize(
    "array", [MATRIX, CONDENSED, np.triu(MATRIX), np.tril(MATRIX), np.where(np.tri(4), np.nan, MATRIX), MATRIX[None]]
)
def test_every_form_of_one_matrix_gives_the_same_dissimilarities(array):
    save_stimuli()
    stimuli = load_array(array)
    assert stimuli.rdms.tolist() == [CONDENSED.tolist()]
    assert stimuli.split.shape == (3, 4, 4)
    assert grey_levels(stimuli) == [0, 1, 2, 3]


@pytest.mark.parametrize("subjects", [2, 4])
@pytest.mark.parametrize("axis", [0, 2])
def test_a_stack_has_its_subjects_first_or_last(subjects, axis):
    save_stimuli()
    rdms = np.stack([np.roll(CONDENSED, shift) for shift in range(subjects)])
    assert np.array_equal(load_array(np.stack([squareform(rdm) for rdm in rdms], axis)).rdms, rdms)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"header": False, "index": False},
        {"index": False},
        {"header": False},
        {"index_label": "stimulus", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"sep": ";", "decimal": ","},
        {"sep": ";", "decimal": ",", "header": False, "index": False},
        {"sep": "\t"},
        {"sep": " ", "header": False, "index": False},
    ],
)
@pytest.mark.parametrize("frame", [FRAME, pd.DataFrame(MATRIX)], ids=["named", "numbered"])
def test_a_table_is_read_however_it_was_saved(frame, options):
    save_stimuli()
    frame.to_csv("rdm.csv", **options)
    assert load("rdm.csv").rdms.tolist() == [CONDENSED.tolist()]


def test_a_table_that_names_the_files_gives_their_order():
    save_stimuli()
    order = ["dog", "ant", "cat", "bee"]
    FRAME.loc[order, order].to_csv("rdm.csv")
    assert grey_levels(load("rdm.csv")) == [3, 0, 2, 1]


@pytest.mark.parametrize("names", [["1", "2", "9", "10"], ["a", "B", "c", "D"]])
def test_names_that_can_be_sorted_in_two_ways_are_refused(names):
    save_stimuli(names)
    with pytest.raises(HpcaError, match=r"order of the stimuli .* is ambiguous"):
        load_array(MATRIX)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((5, 5)), "has the shape 5×5, but 4 stimuli need 4×4"),
        (10 - MATRIX, "holds similarities"),
        (MATRIX + np.tri(4, k=-1), "not symmetric"),
        (np.where(MATRIX == 0.5, np.nan, MATRIX), "missing"),
        (1 - np.eye(4), "all equal"),
        (MATRIX.astype(str), "other than an array of numbers"),
    ],
)
def test_a_matrix_that_cannot_be_right_gets_its_cause(array, cause):
    save_stimuli()
    with pytest.raises(HpcaError, match=cause):
        load_array(array)


def test_a_table_that_names_only_some_of_the_files_is_refused():
    save_stimuli()
    FRAME.rename(index={"cat": "cow"}, columns={"cat": "cow"}).to_csv("rdm.csv")
    with pytest.raises(HpcaError, match="no stimulus is called 'cow'"):
        load("rdm.csv")


def test_a_stimulus_that_cannot_be_read_is_an_error_and_never_skipped():
    save_stimuli()
    Path("stimuli/asp.png").write_text("not an image")
    with pytest.raises(HpcaError, match=r"the stimulus .*asp\.png"):
        load_array(MATRIX)
