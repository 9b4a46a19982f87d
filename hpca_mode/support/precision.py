"""Sets the number format of matrix products and convolutions. Weights and their updates always stay float32."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

#: The dtype of operands and of stored features at each precision. A GPU rounds to TF32 inside a product.
DTYPES = {"float32": torch.float32, "tf32": torch.float32, "bfloat16": torch.bfloat16}
_PRODUCTS = {torch.conv2d, torch.matmul, torch.bmm, Tensor.matmul, Tensor.__matmul__}


def has_tf32(device: torch.device) -> bool:
    """Return whether the device supports TF32, as NVIDIA's GPUs do from compute capability 8.0."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def readout_precision(precision: str) -> str:
    """Return the precision of a readout in a run at `precision`. Only a hidden layer rounds to bfloat16, by itself."""
    return "tf32" if precision == "tf32" else "float32"


def has_bfloat16(device: torch.device) -> bool:
    """Return whether the device multiplies bfloat16 in hardware, through a fast library."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not torch.backends.mkldnn.is_available():  # Without oneDNN, torch does not use it.
        return False
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


class _EmulatedBfloat16(TorchFunctionMode):
    """Emulates bfloat16 products on a device that lacks them: bfloat16 operands, float32 sums and a rounded result.

    Torch's own fallback is about a hundred times slower.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _PRODUCTS and args[0].dtype == torch.bfloat16:
            left, right, *rest = args
            return func(left.float(), right.float(), *rest, **kwargs).bfloat16()
        return func(*args, **kwargs)


def _switches(precision: str) -> list[tuple[Any, str, Any]]:
    """Return the owner, name and required value of each of torch's global switches that affects a result.

    At their defaults, products may be rounded further than `precision` says, and cuDNN may sum in a varying order.
    """
    backends: Any = torch.backends
    on_cuda = "tf32" if precision == "tf32" else "ieee"
    return [
        (backends.cuda.matmul, "fp32_precision", on_cuda),
        (backends.cudnn.conv, "fp32_precision", on_cuda),
        (backends.cudnn.rnn, "fp32_precision", on_cuda),
        (backends.mkldnn.matmul, "fp32_precision", "ieee"),
        (backends.mkldnn.conv, "fp32_precision", "ieee"),
        (backends.cuda.matmul, "allow_bf16_reduced_precision_reduction", False),
        (backends.cudnn, "deterministic", True),
        (backends.cudnn, "benchmark", False),
    ]


def _set_older_switches(precision: str, stack: ExitStack) -> None:
    """Set torch's older TF32 switches. Reading one raises an error unless it agrees with the newer ones."""
    cudnn = torch.backends.cudnn
    with suppress(RuntimeError):  # The caller has mixed the two kinds already.
        stack.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
        cudnn.allow_tf32 = precision == "tf32"
    with suppress(RuntimeError):
        stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")


def _set_switches(precision: str, stack: ExitStack) -> None:
    """Set torch's global switches for `precision`, and register on `stack` the callbacks that restore them."""
    switches = _switches(precision)
    cudnn: Any = torch.backends.cudnn
    if all(getattr(owner, name) == value for owner, name, value in switches):
        return
    for owner, name, _ in switches:
        before = getattr(owner, name)
        # A switch that is not set reads as its parent switch, and must keep following that afterwards.
        inherits = name == "fp32_precision" and before == torch.backends.fp32_precision  # type: ignore[attr-defined]
        if owner in (cudnn.conv, cudnn.rnn) and before == "tf32":
            inherits = False  # That is cuDNN's own default, which its older switch must keep agreeing with.
        stack.callback(setattr, owner, name, "none" if inherits else before)
    _set_older_switches(precision, stack)
    for owner, name, value in switches:
        setattr(owner, name, value)


@contextmanager
def use_precision(precision: str, device: torch.device) -> Iterator[None]:
    """Compute at `precision` inside the `with` block, and restore torch's global state afterwards."""
    with ExitStack() as stack:
        _set_switches(precision, stack)
        # Not `torch.autocast(enabled=False)`: inside that, a learner's own autocast would never drop its cast weights.
        stack.callback(torch.set_autocast_enabled, device.type, torch.is_autocast_enabled(device.type))
        torch.set_autocast_enabled(device.type, False)
        if precision == "bfloat16" and device.type != "cuda" and not has_bfloat16(device):
            stack.enter_context(_EmulatedBfloat16())
        yield
