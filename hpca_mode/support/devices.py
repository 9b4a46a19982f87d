"""Chooses the device to compute on, and a precision that it supports."""

import re

import torch

from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.support.precision import DTYPES, has_bfloat16, has_tf32

_ACCELERATOR = re.compile(r"(?P<type>cuda|mps|xpu)(?::(?P<index>\d+))?")


def _count_devices(device_type: str) -> int:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is None or accelerator.type != device_type:
        return 0
    return torch.accelerator.device_count()


def choose_device(requested: str | torch.device, worker: int = 0) -> torch.device:
    """Return the device that a `--device` value names, or raise HpcaError if it is not available.

    `auto` chooses a CUDA GPU if there is one, and otherwise the CPU: other accelerators are untested. Without an
    explicit index, parallel workers are spread over the devices by their number `worker`.
    """
    name = str(requested)
    if name == "auto":
        name = "cuda" if _count_devices("cuda") else "cpu"
    if name == "cpu":
        return torch.device("cpu")

    match = _ACCELERATOR.fullmatch(name)
    if match is None:
        raise HpcaError(describe_unknown_name("device", name, ("auto", "cpu", "cuda", "cuda:0", "mps", "xpu")))
    count = _count_devices(match["type"])
    index = int(match["index"]) if match["index"] else worker % max(count, 1)
    if index >= count:
        raise HpcaError(f"the device {name} is not available: torch sees {count} of that kind; use --device cpu")
    return torch.device(match["type"], index)


def choose_precision(requested: str, device: torch.device) -> str:
    """Return the precision that a `--precision` value means on this device, or raise HpcaError if it lacks it."""
    choices = (*DTYPES, "auto")
    if requested not in choices:
        raise HpcaError(describe_unknown_name("precision", requested, choices))
    if requested == "tf32" and not has_tf32(device):
        raise HpcaError("tf32 needs an NVIDIA GPU of compute capability 8.0 or later; use float32 here")
    if requested == "auto":
        return "bfloat16" if has_bfloat16(device) else "float32"
    return requested
