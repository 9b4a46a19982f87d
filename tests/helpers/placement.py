"""A GPU that is only a label: CPU tensors whose storage is tagged "cuda", and that must never meet untagged ones."""

from contextlib import contextmanager
from unittest.mock import Mock, patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
_QUESTIONS = {
    Tensor.device.__get__: lambda there: CUDA if there else CPU,
    Tensor.is_cuda.__get__: lambda there: there,
    Tensor.is_cpu.__get__: lambda there: not there,
}
#: These take tensors from both sides, as they do on a real GPU.
_CROSSING = {Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type}
_INDEXING = {Tensor.__getitem__, Tensor.__setitem__}


class Misplaced(BaseException):
    """Not an `Exception`, so that no handler of a failed trial can hide it."""


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.there = torch.device(device).type == "cuda"
        return generator

    def __init__(self, device="cpu"):
        pass

    def manual_seed(self, seed):
        super().manual_seed(seed)
        return self


def is_there(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "there", False)


def _tagged(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().there = True
    return result


class _Placement(TorchFunctionMode):
    def _moved(self, tensor, there, dtype=None, copy=False, **more):
        moved = tensor.to(dtype=dtype or tensor.dtype, copy=copy or there != is_there(tensor), **more)
        return _tagged(moved) if there else moved

    def _to(self, tensor, *args, device=None, dtype=None, **more):
        for value in args:
            if isinstance(value, Tensor):
                device, dtype = CUDA if is_there(value) else CPU, value.dtype
            elif isinstance(value, torch.dtype):
                dtype = value
            elif isinstance(value, str | torch.device):
                device = value
        return self._moved(
            tensor, is_there(tensor) if device is None else torch.device(device).type == "cuda", dtype, **more
        )

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func in _QUESTIONS:
            return _QUESTIONS[func](is_there(args[0]))
        if func is Tensor.to:
            return self._to(*args, **kwargs)
        if func is Tensor.cpu:
            return self._moved(args[0], False)
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        there = any(map(is_there, tensors))
        if func in _CROSSING or func is torch._C._nn._parse_to or func is torch.device:
            return func(*args, **kwargs)
        if func in (Tensor.numpy, Tensor.__array__) and there:
            raise Misplaced("numpy() of a tensor on the GPU")
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            there, kwargs["device"], tensors = torch.device(kwargs["device"]).type == "cuda", "cpu", []
        if func in _INDEXING and is_there(args[0]):  # The indices may come from the CPU.
            tensors = [leaf for leaf in args[2:] if isinstance(leaf, Tensor)]
        if there and any(tensor.ndim and not is_there(tensor) for tensor in tensors):
            raise Misplaced(f"{func} was given tensors on the GPU and on the CPU")
        if any(isinstance(leaf, torch.Generator) and getattr(leaf, "there", False) != there for leaf in leaves):
            raise Misplaced(f"{func} was given a generator of the other device")
        result = func(*args, **kwargs)
        if func is Tensor.grad.__get__ and result is None:
            return None
        return _tagged(result) if there else result


@contextmanager
def pretend_gpu(free=2**34):
    with (
        patch.object(torch, "Generator", _Generator),
        patch.object(torch.accelerator, "current_accelerator", lambda check_available=False: torch.device("cuda")),
        patch.object(torch.accelerator, "device_count", lambda: 1),
        patch.object(torch.accelerator, "current_stream", lambda: Mock(is_capturing=lambda: False)),
        patch.multiple(
            torch.cuda,
            get_rng_state=lambda device: torch.get_rng_state(),
            set_rng_state=lambda state, device: None,
            mem_get_info=lambda device: (free, 2**34),
            get_device_name=lambda device: "a pretend GPU",
            is_bf16_supported=lambda including_emulation: True,
        ),
        _Placement(),
    ):
        yield
