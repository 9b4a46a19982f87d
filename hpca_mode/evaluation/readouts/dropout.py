"""Dropout from a given generator. On a CPU, drawing a random number for each value costs more than a linear readout."""

import numpy as np
import torch
from torch import Tensor

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.rows import Rows

#: Values whose random bits and mask stay in the processor's cache.
_BLOCK = 2**17


def is_one_bit(share: float, values: Tensor) -> bool:
    """Whether each value takes one random bit, as `Rows.halved` draws them."""
    return share == 0.5 and values.is_cpu


def dropped(values: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """Each value is 0 with probability `share`, and else divided by 1 − share."""
    if is_one_bit(share, values):
        return Rows(values.flatten(1)).halved(generator).written().view(values.shape)
    return torch.rand(values.shape, generator=generator, device=values.device).ge_(share).div_(1 - share).mul_(values)


def dropped_in_place(values: Tensor, share: float, generator: torch.Generator) -> Tensor:
    """For a CPU's tensors that need no gradient: 16 random bits a value, so `share` is rounded to 1/65,536."""
    values, zeroed = values.contiguous(), min(round(share * 2**16), 2**16 - 1)
    bits = np.random.SFC64(int(torch.randint(2**62, (), generator=generator)))
    least_kept, gain = zeroed - 2**15, 2**16 / (2**16 - zeroed)
    if compiled.take("dropout", values):
        state = torch.from_numpy(bits.state["state"]["state"].view(np.int64))
        compiled.TaskArguments(values, values.numel(), state, least_kept, gain).run("dropout", 1)
        return values
    for block in values.view(-1).split(_BLOCK * torch.get_num_threads()):
        drawn = torch.from_numpy(bits.random_raw(-(-len(block) // 4)).view(np.int16)[: len(block)])
        block.mul_(drawn.float().ge_(least_kept).mul_(gain))
    return values
