"""Independent random streams, so that no stage's numbers depend on what ran before it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from hpca_mode.support.files import fingerprint


def _number(seed: int, *purpose: str | int) -> int:
    return int(fingerprint(seed, *purpose), 16) >> 1


def stream(seed: int, *purpose: str | int, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(_number(seed, *purpose))


@contextmanager
def forked_streams(device: torch.device) -> Iterator[None]:
    """Put the global generators of torch, NumPy and Python back afterwards, so that the same draws come again."""
    of_python = random.getstate()
    of_numpy = np.random.get_state()
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cuda"):
        try:
            yield
        finally:
            random.setstate(of_python)
            np.random.set_state(of_numpy)


@contextmanager
def global_streams(seed: int, *purpose: str | int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, which a user's rule may draw from, and put them back afterwards."""
    number = _number(seed, *purpose)
    with forked_streams(device):
        torch.default_generator.manual_seed(number)
        if device.type != "cpu":
            torch.get_device_module(device).set_rng_state(stream(seed, *purpose, device=device).get_state(), device)
        random.seed(number)
        np.random.seed(number % 2**32)
        yield
