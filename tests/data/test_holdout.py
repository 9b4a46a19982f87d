"""Test and validation splits that are held out, and that share no copy of an image with training."""

import numpy as np
import pytest

from hpca_mode.config.settings import DataSettings
from hpca_mode.data.dataset import Dataset, assemble_dataset
from hpca_mode.data.split import UNLABELLED
from hpca_mode.errors import HpcaError
from hpca_mode.runs import tuning
from hpca_mode.runs.folder import RunFolder
from tests.helpers.noisy_copies import ORIGINALS, find_originals, make_noisy_split
from tests.helpers.runs import OUT
from tests.helpers.samples import CLASSES, dataset, save_npz, stripes, written

VALIDATION = DataSettings(split="validation")
TUNED_STUDY = "conditions: {a: {rule: oja}}\ntune: {trials: 2, conditions: {a: {hebbian.rate: [0.01, 0.02]}}}"


def test_validation_images_come_out_of_the_training_split():
    data = dataset()
    selected = data.select(VALIDATION)
    selected_images = {image.tobytes() for image in (*selected.train.images, *selected.test.images)}
    assert selected_images == {image.tobytes() for image in data.train.images}
    assert len(selected.train) == 54
    assert len(selected.test) == 6


@pytest.fixture
def four_copies_of_each():
    """A data set without a test split, of 150 images with four copies each. The last copy is unlabelled."""
    images = make_noisy_split(*[range(150)] * 4)
    images.labels[450:] = UNLABELLED
    return assemble_dataset("photos", CLASSES, {"train": images})


def test_a_fifth_of_the_distinct_images_is_held_out(four_copies_of_each):
    assert len(four_copies_of_each.train) == 480
    assert np.bincount(four_copies_of_each.test.labels).tolist() == [30, 30, 30]


def test_notes_count_the_copies(four_copies_of_each):
    assert four_copies_of_each.notes[1].startswith("450 of 600 images are copies")
    assert four_copies_of_each.notes[2].startswith("30 unlabelled images are copies of held-out test images")


def test_training_validation_and_test_share_no_copy(four_copies_of_each):
    selected = four_copies_of_each.select(VALIDATION)
    originals = [set(find_originals(split)) for split in (selected.train, selected.test, four_copies_of_each.test)]
    assert list(map(len, originals)) == [108, 12, 30]
    assert len(set.union(*originals)) == 150


def test_a_class_of_one_distinct_image_stays_in_training():
    data = assemble_dataset("photos", CLASSES, {"train": make_noisy_split([0] * 5, [1] * 5, [2, 5])})
    assert data.test.labels.tolist() == [2]
    assert "2 of the classes had too few distinct images" in data.notes[-1]


def test_data_with_one_distinct_image_per_class_raises():
    with pytest.raises(HpcaError, match="no class has two that are not copies"):
        assemble_dataset("photos", CLASSES, {"train": make_noisy_split([0] * 5, [1] * 5)})


def select_validation(validation_rows, order):
    """Select the validation data of a data set that trains on originals 0–89, and tests on 90–119."""
    train = make_noisy_split(range(90))
    test = make_noisy_split(range(90, 120), seed=1)
    validation = make_noisy_split(validation_rows, seed=2)
    return Dataset("photos", CLASSES, train, test, validation).select(DataSettings(split="validation", order=order))


@pytest.mark.parametrize("order", ["given", "content"])
def test_a_validation_split_without_copies_is_scored_as_it_is(order):
    selected = select_validation(range(120, 150), order)
    assert sorted(find_originals(selected.test)) == list(range(120, 150))
    assert len(selected.train) == 90
    assert selected.notes == ()


@pytest.mark.parametrize("order", ["given", "content"])
def test_the_copies_in_a_validation_split_are_not_scored(order):
    selected = select_validation([*range(84, 96), *range(120, 150)], order)
    assert sorted(find_originals(selected.test)) == list(range(120, 150))
    assert len(selected.train) == 90
    assert "12 of the 42 validation images are copies" in selected.notes[0]


@pytest.mark.parametrize("order", ["given", "content"])
@pytest.mark.parametrize(
    ("validation_rows", "num_copies"),
    [
        pytest.param(range(90, 120), 30, id="the test images"),
        pytest.param(range(30), 30, id="training images"),
        pytest.param([*range(30), 120, 121, 122], 30, id="too few are left"),
        pytest.param([0, *range(121, 180, 3)], 1, id="a class is lost"),
    ],
)
def test_a_validation_split_that_copies_spoil_is_replaced(validation_rows, num_copies, order):
    selected = select_validation(validation_rows, order)
    assert len(selected.test) == 9
    assert sorted(find_originals(selected.train) + find_originals(selected.test)) == list(range(90))
    assert f"{num_copies} of the {len(validation_rows)} validation images are copies" in selected.notes[0]
    assert "10% of the training images are held out for validation instead" in selected.notes[0]


def test_training_copies_of_test_images_are_left_out_of_validation_only():
    data = Dataset("photos", CLASSES, make_noisy_split(range(120)), make_noisy_split(range(60, 120), seed=1))
    selected = data.select(VALIDATION)
    assert len(selected.test) == 6
    assert sorted(find_originals(selected.train) + find_originals(selected.test)) == list(range(60))
    assert "60 of the 120 training images are copies of test images" in selected.notes[0]
    assert data.select(DataSettings()).digest == data.digest


def test_validation_raises_if_every_training_image_is_a_test_image():
    with pytest.raises(HpcaError, match="leaves too few to tune"):
        Dataset("photos", CLASSES, ORIGINALS, ORIGINALS).select(VALIDATION)


def save_leaky_npz():
    """Write the usual .npz, with its test images as its validation split too."""
    images, labels = stripes(30, seed=1)
    return save_npz("leaky.npz", x_val=images, y_val=labels)


def read_tuning_digests(folder):
    return {condition.images for condition in RunFolder(folder / "tuning").read_spec().conditions.values()}


@pytest.mark.medium
def test_tuning_says_that_it_ignores_a_validation_split_of_test_images(tiny_run):
    leaky = tiny_run(written("s.yaml", TUNED_STUDY), "--data", save_leaky_npz())
    assert leaky.status == 0
    assert leaky.err.index("30 of the 30 validation images") < leaky.err.index("Tuning on")

    clean = tiny_run("s.yaml", "--out=clean")
    assert clean.status == 0
    assert "copies" not in clean.err
    assert read_tuning_digests(OUT) == read_tuning_digests(OUT.with_name("clean"))
    assert tiny_run("s.yaml", "--data=leaky.npz", "--seeds=2").status == 0


@pytest.mark.medium
def test_a_run_that_was_tuned_on_test_images_takes_no_more_seeds(tiny_run, monkeypatch):
    arguments = (written("s.yaml", TUNED_STUDY), "--data", save_leaky_npz())
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(tuning, "_notes_on_copies", lambda data, settings: [])
        assert tiny_run(*arguments).status == 0
    assert "before copies were" in tiny_run(*arguments, "--seeds=2").refusal()
