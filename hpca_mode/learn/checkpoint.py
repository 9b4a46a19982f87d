"""What a broken trial resumes from."""

import json
import time
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from hpca_mode.errors import check_format
from hpca_mode.support.files import write_atomically

FORMAT = 2
#: Seconds of work that are worth a write. Less than this is simply done again.
INTERVAL = 15.0


def write_tensors(path: Path, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    plain = {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }
    write_atomically(path, save(plain, metadata={"hpca": json.dumps(facts)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    with safe_open(path, framework="pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, json.loads((file.metadata() or {})["hpca"])


class Checkpoint:
    """One stage's latest state. Without a path, nothing is kept."""

    def __init__(self, path: Path | None = None) -> None:
        self.path, self.written = path, time.monotonic()

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        self.written = time.monotonic()
        if not (self.path and self.path.exists()):
            return None
        tensors, facts = read_tensors(self.path)
        check_format(self.path, facts["format"], FORMAT)
        return tensors, facts

    def offer(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        if self.path and time.monotonic() - self.written >= INTERVAL:
            write_tensors(self.path, tensors, {"format": FORMAT, **facts})
            self.written = time.monotonic()


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def moments_of(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    moments = optimizer.state_dict()["state"]
    return {f"{n}/{name}": value for n in moments for name, value in moments[n].items()}


def restore_moments(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    moments: dict[int, dict[str, Tensor]] = {}
    for key, value in tensors.items():
        if "/" in key:
            number, name = key.split("/")
            moments.setdefault(int(number), {})[name] = value
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
