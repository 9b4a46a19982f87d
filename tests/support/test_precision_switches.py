"""Torch's global precision switches: set inside `use_precision`, and restored after it."""

from contextlib import contextmanager

import pytest
import torch

from hpca_mode import HebbianFeatures
from hpca_mode.support.precision import use_precision
from tests.helpers.samples import CPU, stripes

#: Torch has a newer and an older interface for allowing TF32.
both_interfaces = pytest.mark.parametrize("interface", ["newer", "older"])


def read_switches():
    backends = torch.backends
    return [switch.fp32_precision for switch in (backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul)]


@contextmanager
def allowing_tf32(interface):
    try:
        if interface == "newer":
            torch.backends.fp32_precision = "tf32"
        else:
            torch.set_float32_matmul_precision("high")
        yield
    finally:
        torch.backends.fp32_precision = "none"
        if interface == "older":
            torch.set_float32_matmul_precision("highest")


def test_bfloat16_is_summed_in_float32_on_cuda_as_it_is_in_the_emulation():
    with use_precision("bfloat16", CPU):
        assert not torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction
    assert torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction


@both_interfaces
def test_float32_is_exact_even_if_the_caller_allows_tf32(interface):
    with allowing_tf32(interface), use_precision("float32", CPU):
        assert set(read_switches()) == {"ieee"}


@both_interfaces
def test_the_callers_switches_survive_training(interface):
    images, _ = stripes(4)
    with allowing_tf32(interface):
        before = read_switches()
        assert "tf32" in before
        HebbianFeatures(settings={"network.channels": [4]}).fit(images)
        assert read_switches() == before
        if interface == "older":
            assert torch.get_float32_matmul_precision() == "high"
    assert torch.backends.cudnn.allow_tf32  # Reading it raises an error if the newer switches disagree with it.
