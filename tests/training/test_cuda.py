"""These run wherever a GPU is present."""

import pytest
import torch

from hpca_mode import load_model
from hpca_mode.rules import BUILTIN
from hpca_mode.support.precision import arithmetic
from tests.helpers.parity import CONDITIONS, few_steps
from tests.helpers.samples import layered, randn, relative, stripes, tiny, written
from tests.helpers.trials import EVERY_KIND, numbers, trial

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.parametrize("name", [name for name in CONDITIONS if not name.endswith("-none")])
def test_float32_on_cuda_learns_as_on_the_cpu(name, backend):
    with arithmetic("float32", torch.device("cuda")):
        _, changes, _ = few_steps(backend, name, device=torch.device("cuda"))
    assert (
        max(relative(found.cpu(), wanted) for found, wanted in zip(changes, few_steps("builtin", name)[1], strict=True))
        < 1e-3
    )


@pytest.mark.parametrize("precision", ["float32", "tf32", "bfloat16"])
@pytest.mark.parametrize("name", EVERY_KIND)
def test_a_trial_repeats_on_cuda_with_features_on_the_device_or_on_disk(name, precision):
    first, second = (trial(tiny(name), device="cuda:0", precision=precision, feature_bytes=n) for n in (2**30, 0))
    assert numbers(first) == numbers(second)
    assert first[0].learner.weight_matrices()[0].is_cuda


@pytest.mark.parametrize("rule", BUILTIN)
@pytest.mark.parametrize("connectivity", ["local", "full"])
def test_every_rule_repeats_exactly_in_every_kind_of_layer(rule, connectivity):
    layers = [
        {"channels": 8, "pool": "max4", "tap": 4},
        {"channels": 8, "kernel": 5},
        {"kind": "local", "channels": 6, "stride": 2},
        {"kind": "population", "channels": 256, "kernel": 2, "grid": 2, "connectivity": connectivity},
    ]
    settings = layered(*layers, rule=rule, hebbian__epochs=1, hebbian__batch_size=30, readout__epochs=1)
    assert numbers(trial(settings, device="cuda")) == numbers(trial(settings, device="cuda"))


@pytest.mark.parametrize(("precision", "least", "most"), [("float32", 0, 1e-5), ("tf32", 1e-5, 2e-3)])
def test_a_precision_rounds_as_much_as_its_name_says(precision, least, most):
    left, right = randn(512, 512), randn(512, 512, seed=1)
    with arithmetic(precision, torch.device("cuda")):
        found = left.float().cuda() @ right.float().cuda()
    assert least < relative(found.cpu(), left @ right) < most


def test_a_run_on_cuda_takes_every_evaluation_and_its_model_agrees_on_the_cpu(tiny_run):
    kinds = ", ".join(f"{kind}: {{readout: {kind}, layer: [1, 2]}}" for kind in ("ridge", "knn", "perturbation"))
    study = written("s.yaml", f"conditions: {{a: {{}}}}\nevaluate: {{{kinds}}}")
    outcome = tiny_run(study, "--device=cuda", "--keep-models", "--only=a", "--only=a-matched", "--only=a-blind")
    assert outcome.status == 0, outcome.err
    here, there = (load_model("out/models/a.seed0.safetensors", on).embed(stripes(9)[0]) for on in ("cpu", "cuda"))
    assert relative(torch.from_numpy(there), torch.from_numpy(here)) < 1e-4
