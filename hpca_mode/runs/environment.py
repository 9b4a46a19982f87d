"""The software versions and the hardware that a result came from."""

import platform
from importlib.metadata import version
from typing import Any

import psutil
import torch

from hpca_mode.support.files import package_version
from hpca_mode.support.memory import GIB
from hpca_mode.support.precision import has_bfloat16
from hpca_mode.upstream.patching.checkout import list_upstreams


def describe_hardware(device: torch.device) -> str:
    """Return the name of the GPU, or that of the processor with its instruction set and number of threads."""
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    if device.type == "cpu":
        count = torch.get_num_threads()
        threads = "1 thread" if count == 1 else f"{count} threads"
        return f"{processor} ({torch.backends.cpu.get_cpu_capability()}), {threads}"
    device_module = torch.get_device_module(device)
    if hasattr(device_module, "get_device_name"):
        return device_module.get_device_name(device)
    return f"{processor} ({device.type})"


def describe_environment(device: torch.device) -> dict[str, Any]:
    """Return the hardware and versions to store with a result. They include no path, user name or host name."""
    return {
        "hardware": describe_hardware(device),
        "device": device.type,
        "native_bfloat16": has_bfloat16(device),
        "memory_gib": round(psutil.virtual_memory().total / GIB, 1),
        "system": platform.system(),
        "python": platform.python_version(),
        "hpca-mode": package_version(),
        "torch": version("torch"),
        "numpy": version("numpy"),
        "pins": {upstream.name: upstream.pin for upstream in list_upstreams()},
    }
