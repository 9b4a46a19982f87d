"""The versions and the hardware that a figure came from. No path, user or host name."""

import platform
from importlib.metadata import version
from typing import Any

import psutil
import torch

from hpca_mode.support.precision import has_bfloat16
from hpca_mode.upstream.patching.checkout import upstreams


def describe_environment(device: torch.device) -> dict[str, Any]:
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    threads = torch.get_num_threads()
    on_threads = "1 thread" if threads == 1 else f"{threads} threads"
    hardware = f"{processor} ({torch.backends.cpu.get_cpu_capability()}), {on_threads}"
    if device.type != "cpu":
        name = getattr(torch.get_device_module(device), "get_device_name", None)
        hardware = name(device) if name else f"{processor} ({device.type})"
    return {
        "hardware": hardware,
        "device": device.type,
        "native_bfloat16": has_bfloat16(device),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
        "system": platform.system(),
        "python": platform.python_version(),
        **{name: version(name) for name in ("hpca-mode", "torch", "numpy")},
        "pins": {upstream.name: upstream.pin for upstream in upstreams()},
    }
