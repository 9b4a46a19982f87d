"""Dropout that draws from a given generator, and is fast on a CPU.

There, drawing a random float for each value would cost more than the linear readout that follows. So these functions
use fewer random bits per value where they can.
"""

import math

import numpy as np
import torch
from torch import Tensor

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.rows import LazyRows

#: The number of values per thread whose random bits and mask stay in the processor's cache.
_CACHED_VALUES = 2**17
#: `dropout_in_place` draws an int16 for each value, which has this many levels. A 64-bit draw holds four of them.
_NUM_LEVELS = 2**16
_VALUES_PER_DRAW = 4


def uses_bit_mask(probability: float, values: Tensor) -> bool:
    """Return whether dropout takes just one random bit per value, which it does for a probability of ½ on a CPU."""
    return probability == 0.5 and values.is_cpu


def dropout(values: Tensor, probability: float, generator: torch.Generator) -> Tensor:
    """Return a copy in which each value is 0 with this probability, and is otherwise divided by 1 − probability."""
    if uses_bit_mask(probability, values):
        return LazyRows(values.flatten(1)).with_half_dropout(generator).materialize().view(values.shape)
    uniform = torch.rand(values.shape, generator=generator, device=values.device)
    mask = uniform.ge_(probability).div_(1 - probability)
    return mask.mul_(values)


def dropout_in_place(values: Tensor, probability: float, generator: torch.Generator) -> Tensor:
    """Apply dropout to a CPU tensor that needs no gradient, and return it. A contiguous tensor is overwritten.

    Each value takes 16 random bits, so the probability is rounded to a multiple of 1/65,536.
    """
    values = values.contiguous()
    dropped_levels = min(round(probability * _NUM_LEVELS), _NUM_LEVELS - 1)
    min_kept_draw = dropped_levels - _NUM_LEVELS // 2  # The draws are signed.
    gain = _NUM_LEVELS / (_NUM_LEVELS - dropped_levels)
    bit_generator = np.random.SFC64(int(torch.randint(2**62, (), generator=generator)))
    if compiled.try_use("dropout", values):
        state = torch.from_numpy(bit_generator.state["state"]["state"].view(np.int64))
        compiled.TaskArguments(values, values.numel(), state, min_kept_draw, gain).run("dropout", 1)
        return values
    for block in values.view(-1).split(_CACHED_VALUES * torch.get_num_threads()):
        raw_draws = bit_generator.random_raw(math.ceil(len(block) / _VALUES_PER_DRAW))
        draws = torch.from_numpy(raw_draws.view(np.int16)[: len(block)])
        block.mul_(draws.float().ge_(min_kept_draw).mul_(gain))
    return values
