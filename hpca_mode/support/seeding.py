"""Independent random generators, so that the numbers of one stage never depend on what ran before it.

Each generator is seeded from the trial's seed and a purpose, such as `("shuffle", epoch)`.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from hpca_mode.support.files import fingerprint


def _derive_seed(seed: int, *purpose: str | int) -> int:
    return int(fingerprint(seed, *purpose), 16) >> 1


def make_generator(seed: int, *purpose: str | int, device: torch.device | str = "cpu") -> torch.Generator:
    """Return a new generator whose draws depend only on `seed` and `purpose`."""
    return torch.Generator(device).manual_seed(_derive_seed(seed, *purpose))


@contextmanager
def fork_global_generators(device: torch.device) -> Iterator[None]:
    """Restore the global generators of torch, NumPy and Python when the `with` block ends."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type if accelerators else "cuda"):
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)


@contextmanager
def seed_global_generators(seed: int, *purpose: str | int, device: torch.device) -> Iterator[None]:
    """Seed the global generators, which a user's rule may draw from, and restore them afterwards."""
    derived_seed = _derive_seed(seed, *purpose)
    with fork_global_generators(device):
        torch.default_generator.manual_seed(derived_seed)
        if device.type != "cpu":
            state = make_generator(seed, *purpose, device=device).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        random.seed(derived_seed)
        np.random.seed(derived_seed % 2**32)
        yield


def get_generator_states(device: torch.device) -> dict[str, Any]:
    """Return the states of the global generators of Python, NumPy and torch, in a form that JSON can hold."""
    _, keys, *numpy_rest = np.random.get_state()
    states: dict[str, Any] = {
        "python": random.getstate(),
        "numpy": [np.asarray(keys).tolist(), *numpy_rest],
        "cpu": torch.get_rng_state().tolist(),
    }
    if device.type != "cpu":
        states[device.type] = torch.get_device_module(device).get_rng_state(device).tolist()
    return states


def set_generator_states(states: dict[str, Any], device: torch.device) -> None:
    """Restore the global generators from the result of `get_generator_states`."""
    version, python_keys, next_gaussian = states["python"]
    random.setstate((version, tuple(python_keys), next_gaussian))
    keys, position, has_gaussian, gaussian = states["numpy"]
    np.random.set_state(("MT19937", np.array(keys, np.uint32), position, has_gaussian, gaussian))
    torch.set_rng_state(torch.tensor(states["cpu"], dtype=torch.uint8))
    if device.type != "cpu" and device.type in states:
        torch.get_device_module(device).set_rng_state(torch.tensor(states[device.type], dtype=torch.uint8), device)
