"""Independent random streams, so that no stage's numbers depend on what ran before it."""

import torch

from hpca_mode.settings import fingerprint


def stream(seed: int, *purpose: str | int, device: torch.device | str = "cpu") -> torch.Generator:
    return torch.Generator(device).manual_seed(int(fingerprint(seed, *purpose), 16) >> 1)
