"""What a broken trial resumes from."""

import json
import time
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from hpca_mode.files import write_atomically

FORMAT = 1
#: Seconds of work that are worth a write. Less than this is simply done again.
INTERVAL = 15.0


def write_tensors(path: Path, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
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
        return read_tensors(self.path) if self.path and self.path.exists() else None

    def offer(self, tensors: dict[str, Tensor], facts: dict[str, Any]) -> None:
        if self.path and time.monotonic() - self.written >= INTERVAL:
            write_tensors(self.path, tensors, {"format": FORMAT, **facts})
            self.written = time.monotonic()
