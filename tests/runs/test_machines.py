"""Runs on simulated machines: without Optuna, with a GPU that torch cannot use, or with files that are locked."""

import errno
import math
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from hpca_mode import HpcaError
from hpca_mode.support import devices
from hpca_mode.support.files import ROOT
from hpca_mode.training.resources import choose_feature_limit
from tests.helpers.samples import TINY, written


@pytest.fixture
def unseen_gpu(monkeypatch):
    run = subprocess.run

    def fake_run(command, **options):
        if command[0] == "nvidia-smi":
            return subprocess.CompletedProcess(command, 0, "Tesla V100-SXM2, 470.82\n")
        return run(command, **options)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(subprocess, "run", fake_run)
    monkeypatch.setattr(devices, "_count_devices", lambda device_type: 0)


@pytest.mark.medium
@pytest.mark.parametrize(("cuda", "cause"), [(None, "built without CUDA"), ("13.0", "its driver 470.82")])
def test_a_gpu_that_torch_does_not_see_is_named(cuda, cause, unseen_gpu, tiny_run, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    messages = tiny_run("softhebb", "--only=softhebb", "--device=auto").err
    assert "Tesla V100-SXM2" in messages
    assert cause in messages
    assert "builtin backend, CPU, float32" in messages
    assert cause in tiny_run("softhebb", "--device=cuda").refusal()


def test_a_gpu_that_was_hidden_on_purpose_is_not_named(unseen_gpu, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.explain_unseen_gpu() is None


def test_a_gpu_that_cannot_compute_is_named(monkeypatch):
    def fail(*sizes, device):
        raise RuntimeError("CUDA error: no kernel image is available\nA long explanation.")

    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla V100")
    with pytest.raises(HpcaError, match=r"Tesla V100 \(CUDA error: no kernel image is available\).*--device cpu"):
        devices.check_gpu_computes(torch.device("cuda"))


def test_the_default_limit_on_features_follows_the_device():
    assert choose_feature_limit(None, torch.device("cpu")) == 6 * 2**30
    assert choose_feature_limit(None, torch.device("cuda")) == math.inf
    assert choose_feature_limit(2, torch.device("cuda")) == 2 * 2**30


@pytest.mark.slow
def test_only_tuning_needs_optuna(npz):
    def run(study):
        program = "import sys; sys.modules['optuna'] = None; from hpca_mode.__main__ import main; main()"
        flags = [f"--data={npz}", "--seeds=1", "--backend=builtin", "--only=a"]
        return subprocess.run([sys.executable, "-c", program, "run", study, *flags], capture_output=True, text=True)

    study = f"conditions:\n  a: {{network.channels: {TINY['conv']['network.channels']}, readout.epochs: 1}}\n"
    assert run(written("plain.yaml", study)).returncode == 0
    tuned = run(written("tuned.yaml", study + "tune:\n  conditions: {a: {hebbian.rate: [0.01, 0.1]}}\n"))
    assert "pip install optuna" in tuned.stderr


@pytest.mark.medium
def test_a_table_that_a_spreadsheet_has_locked_does_not_stop_the_report(tiny_run, monkeypatch):
    tiny_run("softhebb", "--only=softhebb")
    Path("out/report/index.html").unlink()
    replace = Path.replace

    def replace_unless_locked(source, target):
        if target.name in ("runs.csv", "summary.csv"):
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    outcome = tiny_run("softhebb", "--only=softhebb", "--seeds=2")
    assert outcome.status == 0
    assert "runs.csv is not updated" in outcome.err
    assert Path("out/report/index.html").exists()


@pytest.mark.medium
def test_a_read_only_folder_has_a_status_and_its_report_goes_elsewhere(tiny_run, hpca, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    tiny_run("softhebb", "--only=softhebb")
    monkeypatch.setattr("filelock.FileLock.acquire", refuse)
    monkeypatch.setattr(Path, "replace", refuse)
    monkeypatch.setattr(Path, "exists", lambda path, exists=Path.exists: path.suffix == ".lock" or exists(path))
    assert hpca("status", "out", "--json").json()["done"] == 1
    assert "give --out another folder" in hpca("report", "out").refusal()


@pytest.mark.parametrize(
    ("python_platform", "machine", "tag"),
    [
        ("macosx-14.5-arm64", "arm64", "macosx_14_0_arm64"),
        ("macosx-10.9-universal2", "arm64", "macosx_11_0_arm64"),
        ("macosx-10.13-universal2", "x86_64", "macosx_10_13_x86_64"),
        ("win-amd64", "AMD64", "win_amd64"),
        ("linux-x86_64", "x86_64", "linux_x86_64"),
    ],
)
def test_the_wheel_has_a_tag_that_installers_accept(python_platform, machine, tag, monkeypatch):
    interface = SimpleNamespace(BuildHookInterface=object)  # Hatchling is installed only while the wheel is built.
    monkeypatch.setitem(sys.modules, "hatchling.builders.hooks.plugin.interface", interface)
    assert runpy.run_path(str(ROOT / "hatch_build.py"))["make_platform_tag"](python_platform, machine) == tag
