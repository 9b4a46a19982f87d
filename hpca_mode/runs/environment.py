"""The device to compute on, and the versions and hardware that a figure came from. No path, user or host name."""

import platform
import re
from importlib.metadata import version
from typing import Any

import psutil
import torch

from hpca_mode.errors import HpcaError, unknown
from hpca_mode.networks.precision import has_bfloat16
from hpca_mode.patching.upstream import upstreams


def choose_device(wanted: str, worker: int = 0) -> torch.device:
    """Parallel workers take the GPUs in turn."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", wanted):
        raise HpcaError(unknown("device", wanted, ("auto", "cpu", "cuda", "cuda:0")))
    count = torch.cuda.device_count() if wanted != "cpu" and torch.cuda.is_available() else 0
    if wanted == "cpu" or (wanted == "auto" and not count):
        return torch.device("cpu")
    index = int(wanted.partition(":")[2] or worker % max(count, 1))
    if index >= count:
        raise HpcaError(f"the device {wanted} is not available: torch sees {count} GPUs; use --device cpu")
    return torch.device("cuda", index)


def choose_precision(wanted: str, device: torch.device) -> str:
    if wanted not in ("float32", "bfloat16", "auto"):
        raise HpcaError(unknown("precision", wanted, ("float32", "bfloat16", "auto")))
    if wanted == "auto":
        return "bfloat16" if has_bfloat16(device) else "float32"
    return wanted


def describe_environment(device: torch.device) -> dict[str, Any]:
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return {
        "hardware": torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{processor} ({torch.backends.cpu.get_cpu_capability()}), {torch.get_num_threads()} threads",
        "device": device.type,
        "native_bfloat16": has_bfloat16(device),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
        "system": platform.system(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("hpca-mode", "torch", "numpy")},
        "pins": {upstream.name: upstream.pin for upstream in upstreams()},
    }
