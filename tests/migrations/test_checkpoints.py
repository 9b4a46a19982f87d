"""A trial that an earlier release left unfinished resumes from its checkpoint."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.helpers import golden
from tests.helpers.golden import GOLDEN, STORED

pytestmark = pytest.mark.medium


@pytest.mark.parametrize(
    ("name", "stages_left"), [("softhebb", 1), ("modular-bcm-common", 0), ("hpca-sparse", 1), ("lc-linear-readout", 1)]
)
def test_a_checkpoint_of_01eb75d_resumes_to_the_golden_outputs(name, stages_left, hpca, npz, trained_stages):
    study = golden.find_study(name)
    shutil.copytree(STORED / "half-finished" / name, study)
    outputs = golden.compute_outputs(hpca, study, [name], npz)
    golden.assert_same_outputs(outputs[name], GOLDEN[study][name])
    assert len(trained_stages) == stages_left


# Each was stopped after its first stage. `own-blind` imports a helper. `bound` was tuned, and trains two more epochs
# to choose its ridge penalty.
@pytest.mark.parametrize(("name", "stages_left"), [("bound", 3), ("own-blind", 1), ("sampled", 1)])
def test_a_checkpoint_of_63c5125_resumes_to_that_releases_weights(name, stages_left, hpca, npz, trained_stages):
    folder = shutil.copytree(STORED / "stopped-63c5125", Path("stopped"))
    flags = ["--only", name, "--data", npz, "--out", folder / name, "--seeds=1", "--device=cpu", "--backend=builtin"]
    outcome = hpca("run", folder / "study.yaml", "--keep-models", *flags)
    assert outcome.status == 0, outcome.err
    assert "saved settings" not in outcome.err
    assert len(trained_stages) == stages_left

    weights = load_file(folder / name / f"models/{name}.seed0.safetensors")
    expected = load_file(folder / f"{name}.safetensors")
    torch.testing.assert_close(weights, expected, rtol=1e-3, atol=1e-3)
