"""Measures the time and the memory of functions and commands."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import psutil
import torch

from hpca_mode.errors import HpcaError
from hpca_mode.support.memory import GIB, MIB


def time_call(function: Callable[[], object], device: torch.device) -> float:
    """Return the seconds that one call takes, including the work that it queues on the device."""
    synchronize = torch.cpu.synchronize if device.type == "cpu" else torch.accelerator.synchronize
    synchronize(device)
    start = time.perf_counter()
    function()
    synchronize(device)
    return time.perf_counter() - start


def time_in_turns(functions: dict[str, Callable[[], object]], rounds: int, device: torch.device) -> dict[str, float]:
    """Return each function's median seconds over `rounds` rounds, after one round to warm up.

    The functions take turns, so that a change in the machine's speed affects them all alike.
    """
    seconds: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds + 1):
        for name, function in functions.items():
            seconds[name].append(time_call(function, device))
    return {name: median(timings[1:]) for name, timings in seconds.items()}


def watch_command(command: list[str], env: dict[str, str], cwd: Path | None = None) -> tuple[float, int]:
    """Run a command, and return its seconds and the peak of its anonymous (not file-backed) memory in bytes."""
    peak_bytes = 0
    start = time.perf_counter()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, env=env, cwd=cwd)
    while process.poll() is None:
        usage = process.memory_info()
        peak_bytes = max(peak_bytes, usage.rss - getattr(usage, "shared", 0))
        time.sleep(0.01)
    if process.returncode:
        raise HpcaError(f"the measured command ended with status {process.returncode}")
    return time.perf_counter() - start, peak_bytes


def max_rss_to_gib(max_rss: int) -> float:
    """Convert the `ru_maxrss` of `getrusage`, which is in bytes on macOS and in KiB on Linux."""
    return max_rss / (GIB if sys.platform == "darwin" else MIB)


def measure_peak_gib(device: torch.device) -> float:
    """Return the most memory that this process has used so far, on the GPU if the device is one."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / GIB
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / GIB
    import resource  # Windows lacks this module.

    return max_rss_to_gib(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
