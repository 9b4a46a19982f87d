"""The data that the patched upstreams get from us."""

import pytest
import torch

from hpca_mode import hooks
from hpca_mode.upstream.importing import import_upstream, isolated_build
from tests.helpers.samples import save_npz, stripes


@pytest.mark.medium
@pytest.mark.parametrize(("preset", "count", "classes"), [("1", 600, 3), ("1p100e", 500, 3), ("1c0", 200, 1)])
def test_our_data_keeps_the_subset_of_softhebbs_preset(preset, count, classes, vendor):
    folder = vendor["softhebb"].folder
    (utils,) = import_upstream(folder, "utils")
    with isolated_build(folder, seed=0):
        config = utils.load_config_dataset(f"CIFAR10_{preset}", False)
    x_train, y_train = stripes(600)

    hooks.describe_data(config, save_npz("many.npz", x_train=x_train, y_train=y_train), preprocessing=None)
    train_loader, _ = hooks.loaders(batch_size=64, **config["hpca"])

    labels = torch.cat([batch_labels for _, batch_labels in train_loader])
    assert config["training_sample"] == count
    assert len(labels) == count
    assert len(labels.unique()) == classes


def test_the_modular_upstream_gets_our_data_and_preprocessing(vendor, npz):
    (data,) = import_upstream(vendor["modular"].folder / "Hebbian_Code", "data_processing.data")
    train_loader, test_loader, _ = data.get_data(str(npz), batch_size=7, whiten_lvl="common")
    images, _ = next(iter(train_loader))
    assert images.flatten(1).norm(dim=1).tolist() == pytest.approx([1] * 7)
    assert sum(len(labels) for _, labels in test_loader) == 30
