import json
import os
import re
import shutil
import subprocess
import sys
from types import ModuleType

import pytest
import torch

from hpca_mode import hooks
from hpca_mode.errors import HpcaError
from hpca_mode.layers.interface import Step, feature_rows
from hpca_mode.runs import backends
from hpca_mode.upstream import modular, softhebb
from hpca_mode.upstream.importing import import_upstream, isolated_build
from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.checkout import upstreams
from tests.helpers.parity import CONDITIONS, RECORDED, digests, few_steps
from tests.helpers.samples import CPU, build, condition, features_of, relative, save_npz, split, stripes, tiny


def assert_same_learning(ours, theirs, name):
    assert all(map(torch.equal, ours[0], theirs[0]))
    for found, wanted in zip(ours[1], theirs[1], strict=True):
        if name.endswith("-none"):
            assert not found.any() and not wanted.any()
        else:
            assert relative(found, wanted) < 1e-4
    assert relative(ours[2], theirs[2]) < 1e-4


@pytest.mark.parametrize("name", CONDITIONS)
def test_builtin_learns_as_vendor_does(vendor, name):
    assert_same_learning(few_steps("builtin", name), few_steps("vendor", name), name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["softhebb", "softhebb-hpca", "modular-bcm", "modular-hpca"])
def test_and_at_full_width(vendor, name):
    assert_same_learning(*(few_steps(backend, name, "[96,384,1536]") for backend in ("builtin", "vendor")), name)


@pytest.mark.parametrize("name", CONDITIONS)
def test_builtin_gives_the_numbers_recorded_from_vendor(name):
    for found, recorded in zip(digests("builtin", name), json.loads(RECORDED.read_text())[name], strict=True):
        assert found == pytest.approx(recorded, abs=1e-4 * recorded[0])


@torch.no_grad()
@pytest.mark.parametrize(("adapter", "name"), [(softhebb, "softhebb"), (modular, "modular-bcm")])
def test_the_protocol_is_the_network_that_upstream_ships(vendor, adapter, name):
    images = torch.from_numpy(split(2, side=32).images) / 255
    model, learn, start_readout = adapter.whole_model(CPU)
    network = build("vendor", condition(name), (3, 32, 32), 0, CPU)
    learn(images, range(3))
    network.take_batch([images], Step(layers=range(3)))
    start_readout()
    shipped = model.blocks[:3](images) if adapter is softhebb else model.features_extract(images)
    assert torch.equal(features_of(network)(images), feature_rows(shipped))


@torch.no_grad()
def test_patches_leave_the_reference_modes_bit_identical(vendor, tmp_path):
    images = torch.from_numpy(split(2, side=32).images) / 255

    def softhebb_state(folder, preset):
        utils, train, models = import_upstream(folder, "utils", "train", "model")
        with isolated_build(folder, 0):
            data = utils.load_config_dataset("CIFAR10_1", False)
            blocks = train.check_dimension(utils.load_presets(preset), data)
            train.training_config(blocks, data, data, "successive")
            model = models.MultiLayer(blocks)
        model.train(blocks=[0, 1])
        model.blocks[:2](images)
        model.update()
        return model.state_dict()

    def modular_state(folder, name):
        config, layers = import_upstream(folder / "Hebbian_Code", "hebbian_config", "hebbian_layers.hebb")
        layers.plt, layers.device = modular._NoPlots(), CPU
        with isolated_build(folder, 0):
            layer = layers.HebbianConv2d(3, 8, 3, **config.get_hebbian_config(name))
        layer(images)
        layer.local_update()
        return layer.state_dict()

    modes = {
        "softhebb": (softhebb_state, ["3SoftHebbCnnCIFAR", "3HardCnnCIFAR"]),
        "modular": (modular_state, ["optimal", "soft", "hard", "bcm", "dale", "temporal", "adaptive", "none"]),
    }
    for name, (state, presets) in modes.items():
        upstream, plain = vendor[name], tmp_path / name
        shutil.copytree(upstream.folder, plain, ignore=shutil.ignore_patterns(".git", "images", "*.ipynb"))
        for path in upstream.patched():
            (plain / path).write_bytes(upstream.read_committed_file(path))
        for preset in presets:
            torch.testing.assert_close(state(upstream.folder, preset), state(plain, preset), rtol=0, atol=0)


@pytest.mark.slow
def test_softhebbs_own_script_runs_an_hpca_preset_and_resumes(vendor, npz, tmp_path):
    command = [sys.executable, "-B", "multi_layer.py", "--preset", "2HpcaCnnCIFAR", "--hpca-data", str(npz)]
    command += ["--hpca-preprocessing", "common", "--dataset-unsup", "CIFAR10_1", "--dataset-sup", "CIFAR10_2"]
    for more, expected in (([], "HebbHpcaConv2d"), (["--resume", "all", "--save", "false"], "loaded success")):
        environment = os.environ | {"SOFTHEBB_ROOT": str(tmp_path)}
        done = subprocess.run(
            command + more, cwd=vendor["softhebb"].folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert expected in done.stdout


@pytest.mark.parametrize(("preset", "count", "classes"), [("1", 600, 3), ("1p100e", 500, 3), ("1c0", 200, 1)])
def test_our_data_keeps_the_subset_of_softhebbs_preset(preset, count, classes, vendor):
    (utils,) = import_upstream(vendor["softhebb"].folder, "utils")
    with isolated_build(vendor["softhebb"].folder, 0):
        config = utils.load_config_dataset(f"CIFAR10_{preset}", False)
    images, labels = stripes(600)
    hooks.describe_data(config, save_npz("many.npz", x_train=images, y_train=labels), None)
    labels = torch.cat([labels for _, labels in hooks.loaders(batch_size=64, **config["hpca"])[0]])
    assert (config["training_sample"], len(labels), len(labels.unique())) == (count, count, classes)


def test_modulars_own_data_path_offers_the_shared_preprocessing(vendor, npz, monkeypatch, tmp_path):
    (data,) = import_upstream(vendor["modular"].folder / "Hebbian_Code", "data_processing.data")
    train, test, _ = data.get_data(str(npz), batch_size=7, whiten_lvl="common")
    images, labels = next(iter(train))
    assert images.flatten(1).norm(dim=1).tolist() == pytest.approx([1] * len(labels))
    assert sum(len(labels) for _, labels in test) == 30
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")  # Upstream writes to ../zca_data.
    zca = data.ZCAWhitening()
    zca.fit(train, transpose=False)
    assert zca.zca_matrix.shape == (432, 432)


@torch.no_grad()
def test_modulars_mnist_classifier_fits_its_features(vendor):
    config, models = modular._import_modules(CPU)
    assert models.Net_Hebbian(config.get_hebbian_config("hpca"), "mnist").eval()(torch.ones(1, 1, 28, 28)).shape == (
        1,
        10,
    )


def test_upstream_leaves_no_trace(vendor, monkeypatch):
    own = ModuleType("utils")
    monkeypatch.setitem(sys.modules, "utils", own)
    import_upstream.cache_clear()
    state, path = torch.get_rng_state(), list(sys.path)
    for name in ("softhebb", "modular-bcm"):
        build("vendor", tiny(name), (3, 12, 12), 0, CPU)
    assert sys.modules["utils"] is own and not {"model", "models", "wandb"} & sys.modules.keys()
    assert torch.equal(state, torch.get_rng_state()) and sys.path == path


def test_the_real_series_checks(vendor):
    assert all(commands.check(upstream).endswith("are applied") for upstream in vendor.values())
    assert (
        backends.choose_backend("auto", [condition("softhebb-none"), condition("modular-bcm-none")], "float32")
        == "vendor"
    )


@pytest.mark.parametrize(
    ("name", "precision", "why"),
    [
        ("lc", "float32", "neither upstream"),
        ("hpca-sparse", "float32", "activity=sparse"),
        ("softhebb", "bfloat16", "float32 only"),
    ],
)
def test_auto_says_in_one_line_why_it_takes_builtin(name, precision, why, capsys):
    assert backends.choose_backend("auto", [condition(name)], precision) == "builtin"
    (line,) = capsys.readouterr().err.splitlines()
    assert why in line
    with pytest.raises(HpcaError, match=why):
        backends.choose_backend("vendor", [condition(name)], precision)


def test_an_absent_upstream_is_named_with_its_remedy(monkeypatch, tmp_path, capsys):
    (absent,) = upstreams("softhebb")
    absent.folder = tmp_path / "nowhere"
    monkeypatch.setattr(backends, "upstreams", lambda: [absent])
    assert backends.choose_backend("auto", [condition("softhebb")], "float32") == "builtin"
    assert "hpca patches checkout" in capsys.readouterr().err


@pytest.mark.slow
def test_the_modular_example_trains_upstreams_model_in_hpca_mode(vendor, tmp_path):
    (train, labels), (test, test_labels) = stripes(24, side=32), stripes(12, seed=1, side=32)
    data = save_npz(tmp_path / "large.npz", x_train=train, y_train=labels, x_test=test, y_test=test_labels)
    script = vendor["modular"].folder.parent.parent / "examples/modular_hpca.py"
    done = subprocess.run([sys.executable, script, data, "--epochs=2"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "mode hpca" in done.stdout and float(re.search(r"moved by (\S+)", done.stdout)[1]) > 0.01
    assert re.search(r"test accuracy \d+\.\d+%", done.stdout)
