"""The largest value of each row and its index, with a faster form for CPUs."""

import torch
from torch import Tensor

from hpca_mode import fastpaths
from hpca_mode.fastpaths import compiled

#: With fewer values, the conversions to NumPy and back cost more than they save.
_MIN_VALUES = 2**12


def find_winners(values: Tensor) -> tuple[Tensor, Tensor]:
    """Return `values.max(-1, keepdim=True)`. A tie goes to the lowest index."""
    is_large = values.numel() >= _MIN_VALUES
    if not (is_large and compiled.can_bypass_torch(values) and fastpaths.try_use("winners")):
        return values.max(-1, keepdim=True)
    # NumPy's `argmax` uses vector instructions, and torch's does not.
    winners = torch.from_numpy(values.detach().numpy().argmax(-1, keepdims=True))
    return values.gather(-1, winners), winners
