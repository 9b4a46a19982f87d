"""The name and the protocol that a loaded path gets."""

import numpy as np
import pytest

from hpca_mode.config.settings import DataSettings
from hpca_mode.data import sources
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.errors import HpcaError
from tests.helpers.image_files import load
from tests.helpers.samples import save_npz, stripes

IMAGES, LABELS = stripes(60)
SHUFFLE = np.random.RandomState(0).permutation(60)


@pytest.fixture
def stripes_are_mnist(npz, monkeypatch):
    """Make the usual .npz count as a complete copy of MNIST."""
    signature = sources.compute_signature(load(npz))
    monkeypatch.setattr(sources, "_KNOWN_COPIES", {((3, 12, 12), 60, 30): ("mnist", signature)})


def test_other_images_cannot_take_a_reserved_name():
    assert load(save_npz("cifar10.npz")).name == "cifar10-other"


def test_a_name_is_made_safe_for_tables():
    assert load(save_npz("=1+1.npz")).name == "1-1"


def test_unknown_data_takes_the_protocol_of_cifar10(npz):
    assert load(npz).protocol == "cifar10"


@pytest.mark.medium
def test_a_complete_copy_in_any_order_gets_the_public_name_and_protocol(stripes_are_mnist):
    data = load(save_npz("a.npz", x_train=IMAGES[SHUFFLE], y_train=LABELS[SHUFFLE]))
    assert data.name == "mnist"
    assert data.protocol == "mnist"


@pytest.mark.medium
def test_a_sample_of_a_complete_copy_is_called_a_subset(stripes_are_mnist, npz):
    assert load(npz).select(DataSettings(train_images=30)).name == "mnist-subset"


@pytest.mark.medium
@pytest.mark.parametrize("changes", [{"x_train": IMAGES[:, ::-1]}, {"y_train": LABELS[SHUFFLE]}])
def test_a_copy_with_other_pixels_or_labels_keeps_its_own_name(changes, stripes_are_mnist):
    assert load(save_npz("a.npz", **changes)).name == "a"


def test_a_named_data_set_takes_no_load_options():
    with pytest.raises(HpcaError, match="apply only to paths"):
        sources.load_dataset("mnist-5k", options=LoadOptions(channels="first"))
