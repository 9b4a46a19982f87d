"""Which number format the large products use. Weights, updates and the readout stay float32."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_PRODUCTS = {torch.conv2d, torch.matmul, torch.bmm, Tensor.matmul, Tensor.__matmul__}


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


class _EmulatedBfloat16(TorchFunctionMode):
    """What the hardware does (bfloat16 operands, float32 sums, a rounded result), on float32 units.

    Torch's own fallback is about a hundred times slower.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func in _PRODUCTS and args[0].dtype == torch.bfloat16:
            return func(args[0].float(), args[1].float(), *args[2:], **(kwargs or {})).bfloat16()
        return func(*args, **(kwargs or {}))


@contextmanager
def arithmetic(precision: str, device: torch.device) -> Iterator[None]:
    """Make `precision` mean what it says on this device, and leave torch's global state as it was."""
    with ExitStack() as stack:
        if device.type == "cuda":
            # cuDNN otherwise rounds float32 convolutions to TF32, and may sum in a varying order.
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
        elif precision == "bfloat16" and not has_bfloat16(device):
            stack.enter_context(_EmulatedBfloat16())
        yield
