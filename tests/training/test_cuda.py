"""Training on a real CUDA GPU. These tests are skipped without one."""

import pytest
import torch

from hpca_mode import load_model
from hpca_mode.config import builtin_names
from hpca_mode.support.precision import use_precision
from tests.helpers.parity import CONDITIONS, few_steps
from tests.helpers.samples import layered, randn, relative, stripes, tiny, written
from tests.helpers.trials import SAMPLE_CONDITIONS, collect_numbers, run_trial

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
CUDA = torch.device("cuda")


@pytest.mark.parametrize("name", [name for name in CONDITIONS if not name.endswith("-none")])
def test_float32_on_cuda_learns_as_on_the_cpu(name, backend):
    _, cpu_changes, _ = few_steps("builtin", name)
    with use_precision("float32", CUDA):
        _, cuda_changes, _ = few_steps(backend, name, device=CUDA)
    for on_cuda, on_cpu in zip(cuda_changes, cpu_changes, strict=True):
        assert relative(on_cuda.cpu(), on_cpu) < 1e-3


@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16"])
@pytest.mark.parametrize("name", SAMPLE_CONDITIONS)
def test_a_trial_repeats_on_cuda_with_features_on_the_device_or_on_disk(name, precision):
    on_device = run_trial(tiny(name), device="cuda:0", precision=precision, feature_bytes=2**30)
    on_disk = run_trial(tiny(name), device="cuda:0", precision=precision, feature_bytes=0)
    assert on_device.encoder.learner.weight_matrices()[0].is_cuda
    assert collect_numbers(on_disk) == collect_numbers(on_device)


@pytest.mark.parametrize("rule", builtin_names.RULES)
@pytest.mark.parametrize("connectivity", ["local", "full"])
def test_every_rule_repeats_exactly_in_every_type_of_layer(rule, connectivity):
    layers = [
        {"channels": 8, "pool": "max4", "tap": 4},
        {"channels": 8, "kernel": 5},
        {"kind": "local", "channels": 6, "stride": 2},
        {"kind": "population", "channels": 256, "kernel": 2, "grid": 2, "connectivity": connectivity},
    ]
    settings = layered(*layers, rule=rule, hebbian__epochs=1, hebbian__batch_size=30, readout__epochs=1)
    first = run_trial(settings, device="cuda")
    second = run_trial(settings, device="cuda")
    assert collect_numbers(first) == collect_numbers(second)


@pytest.mark.parametrize(("precision", "min_error", "max_error"), [("float32", 0, 1e-5), ("tf32", 1e-5, 2e-3)])
def test_a_precision_rounds_as_much_as_its_name_says(precision, min_error, max_error):
    left = randn(512, 512)
    right = randn(512, 512, seed=1)
    with use_precision(precision, CUDA):
        product = left.float().cuda() @ right.float().cuda()
    assert min_error < relative(product.cpu(), left @ right) < max_error


STUDY = """\
conditions: {a: {}}
evaluate:
  ridge: {readout: ridge, layer: [1, 2]}
  knn: {readout: knn, layer: [1, 2]}
  perturbation: {readout: perturbation, layer: [1, 2]}
"""


def test_a_run_on_cuda_takes_every_evaluation_and_its_model_agrees_on_the_cpu(tiny_run):
    conditions = ["--only=a", "--only=a-matched", "--only=a-blind"]
    outcome = tiny_run(written("study.yaml", STUDY), "--device=cuda", "--keep-models", *conditions)
    assert outcome.status == 0, outcome.err

    images, _ = stripes(9)
    on_cpu = load_model("out/models/a.seed0.safetensors", "cpu").embed(images)
    on_cuda = load_model("out/models/a.seed0.safetensors", "cuda").embed(images)
    assert relative(torch.from_numpy(on_cuda), torch.from_numpy(on_cpu)) < 1e-4
