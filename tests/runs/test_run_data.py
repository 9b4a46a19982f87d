"""A run loads its data once in each process."""

import pickle
from pathlib import Path

import pytest

from hpca_mode.config.settings import DataSettings
from hpca_mode.data import sources
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.runs.run_data import RunData
from tests.helpers.samples import save_image, written


@pytest.fixture
def loaded_sizes(monkeypatch):
    """The image size of each call that loads a data set."""
    sizes = []
    load_dataset = sources.load_dataset

    def record_size(source, image_size, options):
        sizes.append(image_size)
        return load_dataset(source, image_size, options)

    monkeypatch.setattr(sources, "load_dataset", record_size)
    return sizes


@pytest.mark.medium
def test_a_run_with_tuning_loads_its_data_once(tiny_run, loaded_sizes):
    study = "conditions: {a: {}}\ntune: {trials: 2, conditions: {a: {hebbian.rate: [0.01, 0.1]}}}"
    assert tiny_run(written("s.yaml", study)).status == 0
    assert len(loaded_sizes) == 1


def test_arrays_are_loaded_once_for_all_sizes(npz, loaded_sizes):
    data = RunData(str(npz), LoadOptions(), other_sources={})
    assert data.select(DataSettings(image_size=8)).train.shape == (3, 8, 8)
    assert data.select(DataSettings()).train.shape == (3, 12, 12)
    assert len(loaded_sizes) == 1


@pytest.mark.medium
def test_image_files_are_loaded_once_for_each_size(loaded_sizes):
    for label in ("cat", "dog"):
        for number in range(5):
            save_image(Path("photos", label, f"{number}.png"))
    data = RunData(str(Path("photos").resolve()), LoadOptions(), other_sources={})
    for image_size in (8, 10, 8):
        assert data.select(DataSettings(image_size=image_size)).train.shape == (3, image_size, image_size)
    assert loaded_sizes == [8, 10]


@pytest.mark.medium
def test_a_worker_is_sent_no_images_and_loads_the_same_ones(npz):
    data = RunData(str(npz), LoadOptions(), other_sources={})
    selection = data.select(DataSettings())
    pickled = pickle.dumps(data)
    assert len(pickled) < selection.train.nbytes / 10
    assert pickle.loads(pickled).select(DataSettings()).digest == selection.digest
