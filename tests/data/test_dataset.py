"""Assembling a data set from the user's splits, and its digest."""

import pytest

from hpca_mode.config.settings import DataSettings
from hpca_mode.errors import HpcaError
from hpca_mode.runs.folder import RunFolder
from tests.helpers.image_files import ROOT, load, save_images
from tests.helpers.paths import PROJECT


def test_a_test_class_without_training_images_is_named():
    with pytest.raises(HpcaError, match="test class 'd'"):
        load(save_images(ROOT, "train/a/1.png", "train/b/1.png", "test/d/1.png"))


def test_a_digest_matches_the_one_in_a_stored_run(npz):
    stored_spec = RunFolder(PROJECT / "tests/stored/own-rule/run").read_spec()
    assert load(npz).digest == stored_spec.data.digest


@pytest.mark.medium
def test_the_embedded_digits_keep_the_splits_that_the_records_name():
    data = load("mnist-5k")
    validation_data = data.select(DataSettings(split="validation"))
    assert data.digest == "d7d42739b07e6f6d"
    assert validation_data.digest == "faecfd77bc806f7d"
    assert validation_data.notes == ()
