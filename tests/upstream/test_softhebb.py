"""The SoftHebb upstream: our adapter for it, and what our patch files do to it."""

import os
import subprocess
import sys

import pytest
import torch

from hpca_mode.layers.interface import StepInfo, flatten_features
from hpca_mode.upstream.importing import import_upstream, isolated_build
from hpca_mode.upstream.softhebb import build_stock_model
from tests.helpers.samples import CPU, build, condition, features_of

pytestmark = pytest.mark.medium


@torch.no_grad()
def test_our_preset_is_the_network_that_the_upstream_ships(vendor, images):
    stock = build_stock_model(CPU)
    stock.learn(images, range(3))
    stock.start_readout()
    network = build("vendor", condition("softhebb"), (3, 32, 32))
    network.train_step([images], StepInfo(layers=range(3)))
    assert torch.equal(features_of(network)(images), flatten_features(stock.model.blocks[:3](images)))


@torch.no_grad()
def state_after_one_step(folder, preset, images):
    utils, train, models = import_upstream(folder, "utils", "train", "model")
    with isolated_build(folder, seed=0):
        data_config = utils.load_config_dataset("CIFAR10_1", False)
        blocks = train.check_dimension(utils.load_presets(preset), data_config)
        train.training_config(blocks, data_config, data_config, "successive")
        model = models.MultiLayer(blocks)
    model.train(blocks=[0, 1])
    model.blocks[:2](images)
    model.update()
    return model.state_dict()


def test_the_patch_files_leave_the_upstreams_own_presets_bit_identical(vendor, copy_unpatched, images):
    unpatched_folder = copy_unpatched(vendor["softhebb"])
    for preset in ("3SoftHebbCnnCIFAR", "3HardCnnCIFAR"):
        patched = state_after_one_step(vendor["softhebb"].folder, preset, images)
        unpatched = state_after_one_step(unpatched_folder, preset, images)
        torch.testing.assert_close(patched, unpatched, rtol=0, atol=0)


@pytest.mark.slow
def test_the_upstreams_own_script_runs_an_hpca_preset_and_resumes(vendor, npz, tmp_path):
    def run_script(*flags):
        command = [sys.executable, "-B", "multi_layer.py", "--preset", "2HpcaCnnCIFAR", "--hpca-data", str(npz)]
        command += ["--hpca-preprocessing", "common", "--dataset-unsup", "CIFAR10_1", "--dataset-sup", "CIFAR10_2"]
        environment = os.environ | {"SOFTHEBB_ROOT": str(tmp_path)}
        folder = vendor["softhebb"].folder
        process = subprocess.run([*command, *flags], cwd=folder, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    assert "HebbHpcaConv2d" in run_script()
    assert "loaded success" in run_script("--resume", "all", "--save", "false")
