"""What a broken trial resumes from."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from hpca_mode.errors import check_format
from hpca_mode.support.tensors import read_tensors, write_tensors

FORMAT = 3
#: Seconds of work that are worth a write. Less than this is simply done again.
INTERVAL = 15.0
#: A write that takes longer than this stretches the next interval in proportion.
QUICK_WRITE = 0.5


class Checkpoint:
    """One stage's latest state. Without a path, nothing is kept."""

    def __init__(self, path: Path | None = None) -> None:
        self.path, self.written, self.write_seconds = path, time.monotonic(), 0.0

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        self.written = time.monotonic()
        if not (self.path and self.path.exists()):
            return None
        tensors, facts = read_tensors(self.path)
        check_format(self.path, facts["format"], FORMAT)
        return tensors, facts

    def offer(self, tensors: Callable[[], dict[str, Tensor]], facts: dict[str, Any]) -> None:
        """The tensors are asked for only if it is time to write."""
        began = time.monotonic()
        if self.path and began - self.written >= INTERVAL * max(1, self.write_seconds / QUICK_WRITE):
            write_tensors(self.path, tensors(), {"format": FORMAT, **facts})
            self.written = time.monotonic()
            self.write_seconds = self.written - began
