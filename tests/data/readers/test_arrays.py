"""Reading .npz files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.errors import HpcaError
from tests.helpers.image_files import PIXELS, load
from tests.helpers.samples import CLASSES, save_npz, stripes


@pytest.mark.medium
@pytest.mark.parametrize(
    "encode",
    [
        pytest.param(lambda labels: labels[:, None], id="column"),
        pytest.param(lambda labels: labels * 1.0, id="floats"),
        pytest.param(lambda labels: np.eye(3)[labels], id="one-hot"),
        pytest.param(lambda labels: labels.astype("u1"), id="bytes"),
        pytest.param(lambda labels: np.array(CLASSES)[labels], id="names"),
    ],
)
def test_labels_in_any_form_give_the_same_data(encode, npz):
    path = save_npz("other.npz", y_train=encode(np.arange(60) % 3), y_test=encode(np.arange(30) % 3))
    assert load(path).digest == load(npz).digest


def test_labels_need_not_start_at_zero_and_may_be_missing(hpca):
    path = save_npz(
        "a.npz", y_train=np.tile([3, 7, -1], 20), y_test=np.tile([7, 3], 15), classes=None, x_unlabeled=PIXELS[:5]
    )
    summary = hpca("data", path, "--json").json()
    assert summary["train"] == {"3": 20, "7": 20}
    assert summary["unlabelled"] == 25


def test_labels_of_plus_and_minus_one_are_explained(hpca):
    signs = np.tile([1, -1], 30)
    path = save_npz("a.npz", y_train=signs, y_test=signs[:30], classes=None)
    assert "−1 marks an unlabelled image" in hpca("data", path).refusal()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": np.array([{}, {}, {}])}, "classes holds pickled objects"),
        ({"x_train": PIXELS * np.nan}, "x_train has NaN"),
        ({"y_train": np.arange(59) % 3}, r"y_train has shape \(59,\), for 60 images"),
        ({"y_test": None}, "has no y_test"),
        ({"x_train": PIXELS - 128.0}, "raw pixels"),
        ({"x_train": PIXELS / 200}, "may mean 0–1 or 0–255"),
        ({"x_train": PIXELS / 255, "x_test": PIXELS[:30] * 1.0}, "one scale"),
        ({"x_train": PIXELS[:, :3]}, "axes 1 and 3"),
        ({"x_train": PIXELS[:0]}, "x_train is empty"),
        ({"x_test": PIXELS[:30, :8]}, "the test images are"),
        ({"y_train": np.arange(60) % 4}, "label 3 is not among"),
        ({"y_train": np.arange(60) % 2}, "'diagonal' has no training images"),
        ({"y_train": np.arange(60) / 7}, "whole numbers"),
    ],
)
def test_the_error_for_a_bad_npz_names_the_file_and_the_cause(changes, message):
    with pytest.raises(HpcaError, match=f"flawed.*{message}"):
        load(save_npz("flawed.npz", **changes))


def test_a_missing_key_is_named_even_if_no_split_is_for_training(hpca):
    assert "has no y_train" in hpca("data", save_npz("a.npz", y_train=None), "--split=train=test").refusal()


@pytest.mark.medium
@given(share=st.floats(0, 0.999))
def test_an_npz_that_is_cut_off_anywhere_is_reported(npz, share):
    path = npz.with_name("cut.npz")
    path.write_bytes(npz.read_bytes()[: int(share * npz.stat().st_size)])
    with pytest.raises(HpcaError, match=r"cut\.npz is cut off.*again"):
        load(path)


@pytest.mark.parametrize(
    ("image_key", "label_key", "validation_name"), [("{}_images", "{}_labels", "val"), ("X_{}", "y_{}", "valid")]
)
def test_medmnist_and_other_key_names(image_key, label_key, validation_name, hpca):
    images, labels = stripes(6)
    arrays = {}
    for split in ("train", "test", validation_name):
        arrays[image_key.format(split)] = images
        arrays[label_key.format(split)] = labels[:, None]
    np.savez("m.npz", **arrays, notes=np.array([{}]))
    summary = hpca("data", "m.npz", "--json").json()
    assert summary["train"] == summary["validation"] == summary["test"] == {"0": 2, "1": 2, "2": 2}
    assert list(summary["left_out"]) == ["notes"]


def test_a_key_that_is_not_read_is_named():
    assert "not used: fold" in load(save_npz("a.npz", fold=np.arange(60) % 3)).notes[0]


@pytest.mark.medium
@pytest.mark.parametrize("channels", [2, 4, 13])
def test_every_channel_is_kept_for_training_and_prediction(channels, tiny_run, hpca):
    train, _ = stripes(60, channels=channels)
    test, _ = stripes(30, channels=channels)
    path = save_npz("bands.npz", x_train=train, x_test=test)
    assert np.array_equal(load(path).train.images, train.transpose(0, 3, 1, 2))
    assert tiny_run("softhebb", "--only=softhebb", "--data", path, "--keep-models").status == 0
    assert len(hpca("predict", "out/models/softhebb.seed0.safetensors", path, "--json").json()) == 30


def test_the_channels_flag_settles_an_ambiguous_shape(hpca):
    path = save_npz("a.npz", x_train=PIXELS[:, :4], x_test=PIXELS[:30, :4])
    assert hpca("data", path, "--channels=last", "--json").json()["shape"] == [3, 4, 12]
