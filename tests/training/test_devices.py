"""Device placement, without a GPU; and torch's global state."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import adaptive_avg_pool2d
from torch.utils._python_dispatch import TorchDispatchMode

from hpca_mode import HebbianConv2d, HebbianFeatures, HpcaError, load_model
from hpca_mode.data import inputs
from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.learners import summary as outline
from hpca_mode.rules import BUILTIN
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support import devices
from hpca_mode.support.precision import arithmetic
from hpca_mode.training import capacity, checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer, learn_encoder
from tests.helpers.placement import CUDA, Misplaced, is_there, pretend_gpu
from tests.helpers.samples import CPU, condition, layered, randn, split, stripes, tiny, written

LAYERS = """[{channels: 4, stride: 2}, {kind: local, channels: 4, stride: 3}, {kind: dense, channels: 6},
  {kind: population, channels: 32, kernel: 1, grid: 1}]"""
FEW = "--set=data.train_images=12", "--set=readout.epochs=1"


@pytest.fixture
def on_gpu(hpca, npz, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)

    def run(study, *flags, free=2**34):
        with pretend_gpu(free):
            outcome = hpca("run", study, "--data", npz, "--out=out", "--seeds=1", "--backend=builtin", *FEW, *flags)
        assert outcome.status == 0, [outcome.err, *map(Path.read_text, Path("out").glob("work/*.log"))]
        assert {record.environment["hardware"] for record in RunFolder(Path("out")).records()} == {"a pretend GPU"}

    return run


def test_the_pretence_catches_mistakes():
    with pretend_gpu():
        there = torch.ones(3, device=CUDA)
        assert is_there(there[1:] * torch.tensor(2.0)) and not is_there(there.cpu()) and there[torch.arange(2)].is_cuda
        for mistake in (
            lambda: there + torch.ones(3),
            lambda: torch.ones(3)[there.long()],
            lambda: torch.rand(3, generator=torch.Generator(), device=CUDA),
            there.numpy,
        ):
            with pytest.raises(Misplaced):
                mistake()


@pytest.mark.parametrize("rule", BUILTIN)
def test_every_rule_in_every_kind_of_layer(rule, on_gpu):
    on_gpu(written("s.yaml", f"conditions: {{a: {{rule: {rule}, layers: {LAYERS}}}}}"), "--only=a")


@pytest.mark.parametrize(
    "condition",
    [
        "{benchmark: modular, network.channels: [4, 4], augmentation: crop-flip, network.mirror: true}",
        "{benchmark: local, local.units: 64, local.grid: 3, local.connectivity: full, readout.input_dropout: 0.1}",
        "{rule: hpca-sparse, network.channels: [4, 4], patches.steps: 2, hebbian.batch_size: 8, augmentation: flip}",
        "{rule: trace, layers: [{kind: local, channels: 2, stride: 6}], hebbian.schedule: patches, patches.steps: 2,"
        " patches.whitening: learned, augmentation: noise}",
    ],
)
def test_every_preset_augmentation_and_control(condition, on_gpu, npz, monkeypatch):
    monkeypatch.setattr(inputs, "RESIDENT", 10_000)  # The scored images are then read batch by batch.
    on_gpu(
        written("s.yaml", f"conditions: {{a: {condition}}}"),
        "--only=a",
        "--only=a-matched",
        "--only=a-blind",
        "--keep-models",
    )
    with pretend_gpu():
        assert len(load_model("out/models/a.seed0.safetensors", "cuda").predict(stripes(2)[0])) == 2


@pytest.mark.parametrize("flag", ["--feature-memory=0", "--precision=bfloat16"])
def test_every_evaluation(flag, on_gpu):
    kinds = (
        f"{kind}: {{readout: {kind}, layer: [1, 2], labels_per_class: 2}}" for kind in ("ridge", "knn", "perturbation")
    )
    more = (
        "own: {layer: 1}, way: {readout: ridge, at: 0.5}, away: {readout: ridge, data: stripes.npz, layer: 1, grid: 1}"
    )
    text = "conditions: {a: {network.channels: [4, 4], network.standardise: true}}\n"
    text += f"evaluate: {{{', '.join(kinds)}, {more}}}"
    on_gpu(written("s.yaml", text), "--only=a", flag)


def test_two_transformers_on_two_devices_are_independent():
    images, options = stripes(12)[0], {"settings": {"network.channels": [4], "preprocessing": "common"}}
    here = HebbianFeatures(device=CPU, **options).fit(images)
    with pretend_gpu():
        there = HebbianFeatures(device=CUDA, **options).fit(images)
        assert there.transform(images) == pytest.approx(here.transform(images), abs=1e-3)
        assert HebbianConv2d(3, 4, 3, rule="foldiak").to(CUDA)(torch.ones(1, 3, 5, 5, device=CUDA)).is_cuda


def test_the_feature_memory_flag_holds_on_a_gpu(on_gpu, monkeypatch):
    monkeypatch.setattr("hpca_mode.evaluation.features.InMemory", pytest.fail)
    on_gpu("softhebb", "--only=softhebb", "--set=network.channels=[4]", "--feature-memory=0")


@pytest.mark.parametrize("gib", [3, 7.5, 24, 80])
@pytest.mark.parametrize("name", ["softhebb", "modular-bcm", "hpca-fast"])
def test_a_pass_follows_the_free_memory_of_a_gpu(name, gib):
    images = Split(np.broadcast_to(np.uint8(0), (50_000, 3, 32, 32)), np.arange(50_000) % 10)
    data, settings = Dataset("large", tuple("0123456789"), images, images), condition(name)
    machine = Runtime(device="cuda", memory_budget=capacity.room_in(gib * 2**30))
    capacity.check_memory(name, capacity.estimate(settings, data, machine), gib * 2**30)
    outline = machine.outline(settings, images.shape)
    assert gib / 13 < outline.chunk(CUDA, machine.memory_budget) * outline.bytes_an_image / 2**30 < gib / 6


def test_a_very_large_network_takes_more_images_to_a_frozen_pass_and_learns_from_the_same_draws():
    def chunks(protocol, side):
        outline = Runtime().outline(condition("modular-bcm", protocol), (3, side, side))
        return outline.cpu_chunk, outline.chunk(CPU, 0)

    assert chunks("cifar10", 32) == (32, 32) and chunks("stl10", 96) == (3, 34)


def test_the_free_memory_changes_nothing_that_is_learned():
    def learned(room):
        settings = tiny("softhebb", augmentation="crop-flip", network__whiten=True)
        with pretend_gpu():
            encoder, _ = learn_encoder(settings, split(60), 0, Runtime(device="cuda", memory_budget=room))
            return encoder.chunk, encoder.learner.weight_matrices()[-1].cpu()

    (few, tight), (many, ample) = learned(1), learned(2**33)
    assert few == 1 < many and torch.equal(tight, ample)


def test_a_resumed_job_keeps_its_passes_when_more_memory_is_free(on_gpu, monkeypatch):
    rooms, train = [], Trainer.run

    def stopped_once(trainer, *arguments):
        rooms.append(trainer.encoder.memory_budget)
        if len(rooms) == 1:
            raise OSError("preempted")
        return train(trainer, *arguments)

    monkeypatch.setattr(Trainer, "run", stopped_once)
    flags = "softhebb", "--only=softhebb", "--set=network.channels=[4]"
    with pytest.raises(AssertionError):
        on_gpu(*flags, free=2**32)
    on_gpu(*flags)
    assert rooms == [2**29, 2**29]


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 5), st.integers(1, 5))
def test_a_tap_needs_no_adaptive_pooling_on_an_accelerator_where_its_grid_does_not_divide(height, width, rows, columns):
    def as_on_mps(images, size):
        assert height % size[0] == width % size[1] == 0
        return adaptive_avg_pool2d(images, size)

    images = randn(2, 3, height, width, dtype=torch.float32)
    with pretend_gpu(), patch.object(outline, "adaptive_avg_pool2d", as_on_mps):
        found = outline.averaged(images.to(CUDA), rows, columns).cpu()
    torch.testing.assert_close(found, adaptive_avg_pool2d(images, (rows, columns)))


def test_bfloat16_is_summed_in_float32_on_cuda_as_it_is_in_the_emulation():
    with arithmetic("bfloat16", CPU):
        assert not torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction
    assert torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction


@pytest.mark.parametrize("rule", BUILTIN)
def test_no_rule_sums_in_an_order_that_varies_on_cuda(rule):
    """These operators add into shared places from many threads, as `torch.use_deterministic_algorithms` lists."""
    varying = {"index_add", "scatter_add", "scatter_reduce", "index_reduce", "put"}

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            assert func.overloadpacket.__name__.strip("_") not in varying
            return func(*args, **(kwargs or {}))

    settings = layered(*yaml.safe_load(LAYERS), rule=rule, hebbian__epochs=1, hebbian__batch_size=6)
    with Watch():
        learn_encoder(settings, split(6), 0, Runtime())


def test_a_mac(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"bf16": True})
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: torch.device("mps"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    assert (devices.choose_device("auto"), devices.choose_device("mps")) == (CPU, torch.device("mps", 0))
    assert devices.choose_precision("auto", CPU) == "float32"
    with pytest.raises(HpcaError, match="not available"):
        devices.choose_device("cuda")


@pytest.mark.parametrize("way", ["new", "old"])
def test_float32_is_float32_whatever_the_caller_set_and_the_setting_survives(way):
    switches = torch.backends.cuda.matmul, torch.backends.cudnn.conv, torch.backends.mkldnn.matmul
    try:
        if way == "new":
            torch.backends.fp32_precision = "tf32"
        else:
            torch.set_float32_matmul_precision("high")
        before = [switch.fp32_precision for switch in switches]
        with arithmetic("float32", CPU):
            assert {switch.fp32_precision for switch in switches} == {"ieee"}
        HebbianFeatures(settings={"network.channels": [4]}).fit(stripes(4)[0])
        assert [switch.fp32_precision for switch in switches] == before and "tf32" in before
        assert way == "new" or torch.get_float32_matmul_precision() == "high"
    finally:
        torch.backends.fp32_precision = "none"
        if way == "old":
            torch.set_float32_matmul_precision("highest")
    assert torch.backends.cudnn.allow_tf32  # Reading it raises an error if its newer switches were left at odds.
