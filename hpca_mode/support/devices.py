"""Chooses the device to compute on, and a precision that it supports."""

import os
import re
import subprocess

import torch

from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.support.precision import DTYPES, has_bfloat16, has_tf32

_ACCELERATOR = re.compile(r"(?P<type>cuda|mps|xpu)(?::(?P<index>\d+))?")
_INSTALL_TORCH = "install a build of torch that suits it, from https://pytorch.org/get-started"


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
        problem = explain_unseen_gpu() if match["type"] == "cuda" and not count else None
        problem = problem or f"torch sees {count} of that kind; use --device cpu"
        raise HpcaError(f"the device {name} is not available: {problem}")
    return torch.device(match["type"], index)


def explain_unseen_gpu() -> str | None:
    """Say why torch sees no NVIDIA GPU although the driver has one, and what to do. Without one, return None."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None  # The user or the scheduler has hidden it.
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    name, _, driver = output.partition("\n")[0].rpartition(", ")
    if not name:
        return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA, and so cannot use the {name}; {_INSTALL_TORCH}"
    return (
        f"torch {torch.__version__}, for CUDA {torch.version.cuda}, cannot use the {name} with its driver {driver}; "
        f"update the driver, or {_INSTALL_TORCH}"
    )


def check_gpu_computes(device: torch.device) -> None:
    """Raise HpcaError if torch sees this GPU but cannot run on it, as when it has no code for so old a model."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise HpcaError(
            f"torch {torch.__version__} cannot compute on the {torch.cuda.get_device_name(device)} ({reason}); "
            f"{_INSTALL_TORCH}, or use --device cpu"
        ) from error


def choose_precision(requested: str, device: torch.device) -> str:
    """Return the precision that a `--precision` value means on this device, or raise HpcaError if it lacks it."""
    choices = (*DTYPES, "auto")
    if requested not in choices:
        raise HpcaError(describe_unknown_name("precision", requested, choices))
    if requested == "tf32" and not has_tf32(device):
        raise HpcaError("tf32 needs an NVIDIA GPU of compute capability 8.0 or later; use float32 here")
    if requested == "auto":
        # A CPU's fast paths are float32 only, and they gain more than its bfloat16 products do.
        return "bfloat16" if device.type == "cuda" and has_bfloat16(device) else "float32"
    return requested
