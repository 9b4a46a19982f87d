"""`Checkpoint`: the file from which interrupted training resumes."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor

from hpca_mode.errors import check_format
from hpca_mode.support.tensors import read_tensors, write_tensors

FORMAT = 3
#: The minimum number of seconds between two saves. Less work than this is simply repeated after an interruption.
INTERVAL = 15.0
#: A save that takes more seconds than this lengthens the next interval in proportion.
SLOW_SAVE_SECONDS = 0.5


class Checkpoint:
    """The latest training state of a network or a readout, as named tensors and JSON metadata in a safetensors file.

    Without a path, it saves nothing and loads nothing.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._interval_start = time.monotonic()
        self._last_save_seconds = 0.0

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        """Return the saved tensors and metadata, or None if nothing is saved. It also restarts the interval."""
        self._interval_start = time.monotonic()
        if self.path is None or not self.path.exists():
            return None
        tensors, metadata = read_tensors(self.path)
        check_format(self.path, metadata["format"], FORMAT)
        return tensors, metadata

    def save_if_due(self, get_tensors: Callable[[], dict[str, Tensor]], metadata: dict[str, Any]) -> None:
        """Save the state if the interval has passed. `get_tensors` may be slow, so it is called only then."""
        now = time.monotonic()
        interval = INTERVAL * max(1, self._last_save_seconds / SLOW_SAVE_SECONDS)
        if self.path is None or now - self._interval_start < interval:
            return
        write_tensors(self.path, get_tensors(), {"format": FORMAT, **metadata})
        self._interval_start = time.monotonic()
        self._last_save_seconds = self._interval_start - now
