"""A pretend GPU, to test device placement without a real one.

Its tensors are CPU tensors whose storage is tagged. As on a real GPU, it is an error to mix them with untagged ones.
"""

from contextlib import contextmanager
from unittest.mock import Mock, patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
CPU = torch.device("cpu")

#: The properties that reveal a tensor's device, each with its answer for a tensor that is or is not on the GPU.
_DEVICE_PROPERTIES = {
    Tensor.device.__get__: lambda on_gpu: CUDA if on_gpu else CPU,
    Tensor.is_cuda.__get__: lambda on_gpu: on_gpu,
    Tensor.is_cpu.__get__: lambda on_gpu: not on_gpu,
}
#: These take tensors of both devices on a real GPU too, or merely parse a device.
_UNCHECKED = {
    Tensor.copy_,
    Tensor.data.__set__,
    torch._has_compatible_shallow_copy_type,
    torch._C._nn._parse_to,
    torch.device,
}
_INDEXING = {Tensor.__getitem__, Tensor.__setitem__}


class WrongDevice(BaseException):
    """An operation mixed devices. It is not an `Exception`, so that the handler of a failed trial cannot hide it."""


def is_on_gpu(tensor):
    """Return whether the tensor is on the pretend GPU."""
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def _is_cuda(device):
    return torch.device(device).type == "cuda"


def _tag(result):
    for tensor in _find_tensors(result):
        tensor.untyped_storage().on_gpu = True
    return result


def _find_tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


class _Generator(torch.Generator):
    """A CPU generator that remembers the device that it was asked for."""

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_gpu = _is_cuda(device)
        return generator

    def __init__(self, device="cpu"):
        pass

    @property
    def device(self):
        return CUDA if self.on_gpu else CPU

    def manual_seed(self, seed):
        super().manual_seed(seed)
        return self


def _move(tensor, to_gpu, dtype=None, copy=False, **options):
    changes_device = to_gpu != is_on_gpu(tensor)
    moved = tensor.to(dtype=dtype or tensor.dtype, copy=copy or changes_device, **options)
    return _tag(moved) if to_gpu else moved


def _to(tensor, *args, device=None, dtype=None, **options):
    """Stand in for every form of `Tensor.to`."""
    for value in args:
        if isinstance(value, Tensor):
            device = CUDA if is_on_gpu(value) else CPU
            dtype = value.dtype
        elif isinstance(value, torch.dtype):
            dtype = value
        elif isinstance(value, str | torch.device):
            device = value
    to_gpu = is_on_gpu(tensor) if device is None else _is_cuda(device)
    return _move(tensor, to_gpu, dtype, **options)


def _call_checked(func, args, kwargs):
    """Call a torch function on the CPU, and tag its result. Raise WrongDevice where a real GPU would raise an error."""
    tensors = _find_tensors((args, kwargs))
    on_gpu = any(is_on_gpu(tensor) for tensor in tensors)
    if on_gpu and func in (Tensor.numpy, Tensor.__array__):
        raise WrongDevice("numpy() of a tensor on the GPU")

    device = kwargs.get("device")
    if device is not None and torch.device(device).type != "meta":
        on_gpu = _is_cuda(device)
        kwargs["device"] = "cpu"
        tensors = []  # A function that is given a device takes tensors from anywhere.
    if func in _INDEXING and is_on_gpu(args[0]):
        tensors = [value for value in args[2:] if isinstance(value, Tensor)]  # The indices may come from the CPU.

    if on_gpu and any(tensor.ndim > 0 and not is_on_gpu(tensor) for tensor in tensors):
        raise WrongDevice(f"{func} was given tensors on the GPU and on the CPU")
    for leaf in tree_leaves((args, kwargs)):
        if isinstance(leaf, torch.Generator) and getattr(leaf, "on_gpu", False) != on_gpu:
            raise WrongDevice(f"{func} was given a generator of the other device")

    result = func(*args, **kwargs)
    return _tag(result) if on_gpu else result


class _PlacementMode(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func in _DEVICE_PROPERTIES:
            return _DEVICE_PROPERTIES[func](is_on_gpu(args[0]))
        if func is Tensor.to:
            return _to(*args, **kwargs)
        if func is Tensor.cpu:
            return _move(args[0], to_gpu=False)
        if func in _UNCHECKED:
            return func(*args, **kwargs)
        return _call_checked(func, args, kwargs)


@contextmanager
def pretend_gpu(free_bytes=2**34):
    """Make torch behave as if the machine had one CUDA GPU, with this much free memory."""
    with (
        patch.object(torch, "Generator", _Generator),
        patch.object(torch.accelerator, "current_accelerator", lambda check_available=False: torch.device("cuda")),
        patch.object(torch.accelerator, "device_count", lambda: 1),
        patch.object(torch.accelerator, "current_stream", lambda: Mock(is_capturing=lambda: False)),
        patch.multiple(
            torch.cuda,
            get_rng_state=lambda device: torch.get_rng_state(),
            set_rng_state=lambda state, device: None,
            mem_get_info=lambda device: (free_bytes, 2**34),
            get_device_name=lambda device: "a pretend GPU",
            is_bf16_supported=lambda including_emulation: True,
        ),
        _PlacementMode(),
    ):
        yield
