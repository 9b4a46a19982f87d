"""Padding whose gradient is the same in every run."""

import torch
from torch import Tensor
from torch.nn import functional as F


def pad(images: Tensor, margin: int, mode: str) -> Tensor:
    """Pad each side of N×C×H×W images as `F.pad` does, in the mode `constant`, `reflect` or `replicate`.

    On CUDA, torch adds up the gradient of the last two in an order that changes from run to run. So there the margins
    are made of slices, whose gradients autograd adds in a fixed order.
    """
    if mode != "constant" and images.is_cuda and images.requires_grad:
        return pad_with_slices(images, margin, mode)
    return F.pad(images, (margin,) * 4, mode=mode)


def pad_with_slices(images: Tensor, margin: int, mode: str) -> Tensor:
    """Return what `F.pad` does in the mode `reflect` or `replicate`."""
    for dim in (2, 3):
        last = images.shape[dim] - 1
        if mode == "reflect":
            before = [images.narrow(dim, 1, margin).flip(dim)]
            after = [images.narrow(dim, last - margin, margin).flip(dim)]
        else:
            before = [images.narrow(dim, 0, 1)] * margin
            after = [images.narrow(dim, last, 1)] * margin
        images = torch.cat([*before, images, *after], dim)
    return images
