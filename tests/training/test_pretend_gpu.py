"""Device placement on a pretend GPU, which raises an error whenever tensors of two devices meet."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from torch.utils._python_dispatch import TorchDispatchMode

from hpca_mode import HebbianConv2d, HebbianFeatures, load_model
from hpca_mode.config import builtin_names
from hpca_mode.runs.folder import RunFolder
from hpca_mode.training import checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer, learn_encoder
from tests.helpers.placement import CPU, CUDA, WrongDevice, is_on_gpu, pretend_gpu
from tests.helpers.samples import layered, split, stripes, tiny, written

EVERY_LAYER_TYPE = [
    {"channels": 4, "stride": 2},
    {"kind": "local", "channels": 4, "stride": 3},
    {"kind": "dense", "channels": 6},
    {"kind": "population", "channels": 32, "kernel": 1, "grid": 1},
]
SMALL_SOFTHEBB = ["softhebb", "--only=softhebb", "--set=network.channels=[4]"]


def write_study(condition, **sections):
    """Write a study with the one condition `a`, and return its path."""
    return written("study.yaml", yaml.safe_dump({"conditions": {"a": condition}, **sections}, sort_keys=False))


@pytest.fixture
def run_on_gpu(hpca, npz, monkeypatch):
    """A function that runs `hpca run` on the pretend GPU, and asserts that every trial succeeded there."""
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    budget = ["--seeds=1", "--set=data.train_images=12", "--set=readout.epochs=1"]

    def run(study, *flags, free_bytes=2**34):
        with pretend_gpu(free_bytes):
            outcome = hpca("run", study, "--data", npz, "--out=out", "--backend=builtin", *budget, *flags)
        logs = [path.read_text() for path in Path("out").glob("work/*.log")]
        assert outcome.status == 0, [outcome.err, *logs]
        hardware = {record.environment["hardware"] for record in RunFolder(Path("out")).read_records()}
        assert hardware == {"a pretend GPU"}

    return run


def test_the_pretend_gpu_tracks_the_device_of_results():
    with pretend_gpu():
        tensor = torch.ones(3, device=CUDA)
        assert is_on_gpu(tensor[1:] * torch.tensor(2.0))
        assert not is_on_gpu(tensor.cpu())
        assert tensor[torch.arange(2)].is_cuda


@pytest.mark.parametrize(
    "mistake",
    [
        lambda tensor: tensor + torch.ones(3),
        lambda tensor: torch.ones(3)[tensor.long()],
        lambda tensor: torch.rand(3, generator=torch.Generator(), device=CUDA),
        lambda tensor: tensor.numpy(),
    ],
    ids=["sum", "index", "generator", "numpy"],
)
def test_the_pretend_gpu_catches_mixed_devices(mistake):
    with pretend_gpu(), pytest.raises(WrongDevice):
        mistake(torch.ones(3, device=CUDA))


@pytest.mark.medium
@pytest.mark.parametrize("rule", builtin_names.RULES)
def test_every_rule_in_every_type_of_layer(rule, run_on_gpu):
    run_on_gpu(write_study({"rule": rule, "layers": EVERY_LAYER_TYPE}), "--only=a")


@pytest.mark.medium
@pytest.mark.parametrize(
    "condition",
    [
        {"benchmark": "modular", "network.channels": [4, 4], "augmentation": "crop-flip", "network.mirror": True},
        {
            "benchmark": "local",
            "local.units": 64,
            "local.grid": 3,
            "local.connectivity": "full",
            "readout.input_dropout": 0.1,
        },
        {
            "rule": "hpca-sparse",
            "network.channels": [4, 4],
            "patches.steps": 2,
            "hebbian.batch_size": 8,
            "augmentation": "flip",
        },
        {
            "rule": "trace",
            "layers": [{"kind": "local", "channels": 2, "stride": 6}],
            "hebbian.schedule": "patches",
            "patches.steps": 2,
            "patches.whitening": "learned",
            "augmentation": "noise",
        },
    ],
)
def test_every_preset_augmentation_and_control(condition, run_on_gpu, monkeypatch):
    # The test images then exceed the limit, and are copied to the GPU batch by batch.
    monkeypatch.setattr("hpca_mode.data.loader.MAX_RESIDENT_BYTES", 10_000)
    run_on_gpu(write_study(condition), "--only=a", "--only=a-matched", "--only=a-blind", "--keep-models")
    images, _ = stripes(2)
    with pretend_gpu():
        assert len(load_model("out/models/a.seed0.safetensors", "cuda").predict(images)) == 2


@pytest.mark.medium
@pytest.mark.parametrize("flag", ["--feature-memory=0", "--precision=bfloat16"])
def test_every_evaluation(flag, run_on_gpu):
    evaluations = {
        "ridge": {"readout": "ridge", "layer": [1, 2], "labels_per_class": 2},
        "knn": {"readout": "knn", "layer": [1, 2], "labels_per_class": 2},
        "perturbation": {"readout": "perturbation", "layer": [1, 2], "labels_per_class": 2},
        "first-layer": {"layer": 1},
        "halfway": {"readout": "ridge", "at": 0.5},
        "transfer": {"readout": "ridge", "data": "stripes.npz", "layer": 1, "grid": 1},
    }
    study = write_study({"network.channels": [4, 4], "network.standardise": True}, evaluate=evaluations)
    run_on_gpu(study, "--only=a", flag)


@pytest.mark.medium
@pytest.mark.parametrize(
    "condition",
    [
        {"layers": EVERY_LAYER_TYPE},
        {"learner": "pixels"},
        {"learner": {"name": "pretrained", "model": "test_resnet", "weights": False}},
    ],
    ids=["layers", "pixels", "pretrained"],
)
def test_fine_tuning_and_brain_similarity(condition, run_on_gpu):
    np.save("stimuli.npy", stripes(4)[0])
    np.save("rdm.npy", np.arange(6))
    evaluations = {
        "tuned": {"readout": "finetune", "labels_per_class": 2, "epochs": 1},
        "brain": {"measure": "rsa", "data": "stimuli.npy", "rdm": "rdm.npy"},
    }
    run_on_gpu(write_study(condition, evaluate=evaluations), "--only=a")
    tuned, brain = RunFolder(Path("out")).read_record("a", 0).measurements
    assert tuned.accuracy is not None
    assert "rsa" in brain.values


def test_a_transformer_gives_the_same_features_on_both_devices():
    images, _ = stripes(12)
    settings = {"network.channels": [4], "preprocessing": "common"}
    on_cpu = HebbianFeatures(device=CPU, settings=settings).fit(images)
    with pretend_gpu():
        on_gpu = HebbianFeatures(device=CUDA, settings=settings).fit(images)
        assert on_gpu.transform(images) == pytest.approx(on_cpu.transform(images), abs=1e-3)


def test_a_hebbian_convolution_moves_with_the_state_of_its_rule():
    with pretend_gpu():
        layer = HebbianConv2d(3, 4, 3, rule="foldiak").to(CUDA)
        assert layer(torch.ones(1, 3, 5, 5, device=CUDA)).is_cuda


@pytest.mark.medium
def test_the_feature_memory_flag_applies_to_a_gpu(run_on_gpu, monkeypatch):
    monkeypatch.setattr("hpca_mode.evaluation.feature_stores.MemoryStore", pytest.fail)
    run_on_gpu(*SMALL_SOFTHEBB, "--feature-memory=0")


@pytest.mark.medium
def test_the_memory_budget_changes_nothing_that_is_learned():
    def train(memory_budget):
        settings = tiny("softhebb", augmentation="crop-flip", network__whiten=True)
        with pretend_gpu():
            encoder, _ = learn_encoder(settings, split(60), 0, Runtime(device="cuda", memory_budget=memory_budget))
            return encoder.chunk_size, encoder.learner.weight_matrices()[-1].cpu()

    small_chunk, weights_with_little_memory = train(memory_budget=1)
    large_chunk, weights_with_much_memory = train(memory_budget=2**33)
    assert small_chunk == 1
    assert large_chunk > 1
    assert torch.equal(weights_with_little_memory, weights_with_much_memory)


@pytest.mark.medium
def test_a_resumed_job_keeps_its_memory_budget_when_more_memory_is_free(run_on_gpu, monkeypatch):
    budgets = []
    real_run = Trainer.run

    def fail_the_first_time(trainer, *args, **kwargs):
        budgets.append(trainer.encoder.memory_budget)
        if len(budgets) == 1:
            raise OSError("preempted")
        return real_run(trainer, *args, **kwargs)

    monkeypatch.setattr(Trainer, "run", fail_the_first_time)
    with pytest.raises(AssertionError, match="preempted"):
        run_on_gpu(*SMALL_SOFTHEBB, free_bytes=2**32)
    run_on_gpu(*SMALL_SOFTHEBB, free_bytes=2**34)
    assert budgets == [2**29, 2**29]


@pytest.mark.parametrize("rule", builtin_names.RULES)
def test_no_rule_uses_an_operator_that_is_nondeterministic_on_cuda(rule):
    # These add into shared memory from many threads, as `torch.use_deterministic_algorithms` documents.
    nondeterministic = {"index_add", "scatter_add", "scatter_reduce", "index_reduce", "put"}
    operators = set()

    class OperatorLog(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            operators.add(func.overloadpacket.__name__.strip("_"))
            return func(*args, **(kwargs or {}))

    settings = layered(*EVERY_LAYER_TYPE, rule=rule, hebbian__epochs=1, hebbian__batch_size=6)
    with OperatorLog():
        learn_encoder(settings, split(6), 0, Runtime())
    assert operators.isdisjoint(nondeterministic)
