"""The modular upstream: our adapter for it, and what our patch files do to it."""

from unittest import mock

import pytest
import torch

from hpca_mode.layers.interface import StepInfo, flatten_features
from hpca_mode.upstream import modular
from hpca_mode.upstream.importing import import_upstream, isolated_build
from tests.helpers.samples import CPU, build, condition, features_of

pytestmark = pytest.mark.medium


@torch.no_grad()
def test_our_preset_is_the_network_that_the_upstream_ships(vendor, images):
    stock = modular.build_stock_model(CPU)
    stock.learn(images, range(3))
    stock.start_readout()
    network = build("vendor", condition("modular-bcm"), (3, 32, 32))
    network.train_step([images], StepInfo(layers=range(3)))
    assert torch.equal(features_of(network)(images), flatten_features(stock.model.features_extract(images)))


@torch.no_grad()
def state_after_one_step(folder, configuration, images):
    configs, layers = import_upstream(folder / "Hebbian_Code", "hebbian_config", "hebbian_layers.hebb")
    with mock.patch.multiple(layers, plt=mock.Mock(), device=CPU), isolated_build(folder, seed=0):
        layer = layers.HebbianConv2d(3, 8, 3, **configs.get_hebbian_config(configuration))
    layer(images)
    layer.local_update()
    return layer.state_dict()


def test_the_patch_files_leave_the_upstreams_own_modes_bit_identical(vendor, copy_unpatched, images):
    unpatched_folder = copy_unpatched(vendor["modular"])
    for configuration in ("optimal", "soft", "hard", "bcm", "dale", "temporal", "adaptive", "none"):
        patched = state_after_one_step(vendor["modular"].folder, configuration, images)
        unpatched = state_after_one_step(unpatched_folder, configuration, images)
        torch.testing.assert_close(patched, unpatched, rtol=0, atol=0)


@torch.no_grad()
def test_the_patched_mnist_classifier_fits_its_features(vendor):
    configs, models = modular._import_modules(CPU)
    model = models.Net_Hebbian(configs.get_hebbian_config("hpca"), "mnist").eval()
    assert model(torch.ones(1, 1, 28, 28)).shape == (1, 10)


def test_the_patched_zca_can_be_fitted(vendor, npz, monkeypatch, tmp_path):
    (data,) = import_upstream(vendor["modular"].folder / "Hebbian_Code", "data_processing.data")
    train_loader, _, _ = data.get_data(str(npz), batch_size=7, whiten_lvl="common")
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")  # The upstream writes to ../zca_data.
    zca = data.ZCAWhitening()
    zca.fit(train_loader, transpose=False)
    assert zca.zca_matrix.shape == (432, 432)
