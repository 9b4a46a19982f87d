"""The choice of device and precision on a Mac, which is simulated."""

import pytest
import torch

from hpca_mode import HpcaError
from hpca_mode.support.devices import choose_device, choose_precision
from hpca_mode.support.precision import has_bfloat16

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _pretend_mac(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"bf16": True})
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda check_available: torch.device("mps"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)


def test_a_mac_uses_its_gpu_only_when_asked_to():
    assert choose_device("auto") == CPU
    assert choose_device("mps") == torch.device("mps", 0)


def test_a_mac_has_no_fast_bfloat16():
    assert not has_bfloat16(CPU)


def test_auto_is_float32_even_on_a_cpu_that_has_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    assert has_bfloat16(CPU)
    assert choose_precision("auto", CPU) == "float32"


def test_cuda_on_a_mac_raises_an_error():
    with pytest.raises(HpcaError, match="not available"):
        choose_device("cuda")
