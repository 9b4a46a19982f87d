"""These run wherever a GPU is present."""

import pytest
import torch

from hpca_mode.support.precision import arithmetic
from tests.parity import CONDITIONS, few_steps
from tests.samples import relative, tiny
from tests.test_training import EVERY_KIND, numbers, trial

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.parametrize("name", [name for name in CONDITIONS if not name.endswith("-none")])
def test_float32_on_cuda_learns_as_on_the_cpu(name, backend):
    with arithmetic("float32", torch.device("cuda")):
        _, changes, _ = few_steps(backend, name, device=torch.device("cuda"))
    assert (
        max(relative(found.cpu(), wanted) for found, wanted in zip(changes, few_steps("builtin", name)[1], strict=True))
        < 1e-3
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", EVERY_KIND)
def test_a_trial_repeats_on_cuda_with_features_on_the_device_or_on_disk(name, precision):
    first, second = (trial(tiny(name), device="cuda:0", precision=precision, feature_bytes=n) for n in (2**30, 0))
    assert numbers(first) == numbers(second)
    assert first[0].network.weights()[0].is_cuda
