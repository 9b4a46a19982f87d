"""`Checkpoint`, the file from which interrupted training resumes, and the reading of all such working files."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch import Tensor

from hpca_mode.errors import check_format
from hpca_mode.migrations import integrity
from hpca_mode.support import console
from hpca_mode.support.tensors import compute_checksum, read_tensors, write_tensors

FORMAT = 3
#: The minimum number of seconds between two saves. Less work than this is simply repeated after an interruption.
INTERVAL = 15.0
#: A save that takes more seconds than this lengthens the next interval in proportion, up to `MAX_INTERVAL`.
SLOW_SAVE_SECONDS = 0.5
MAX_INTERVAL = 45.0

TensorsAndMetadata = tuple[dict[str, Tensor], dict[str, Any]]


def read_work_file(path: Path) -> TensorsAndMetadata | None:
    """Return the content of a file whose work can be done again, or None if it is missing or damaged.

    A damaged file is deleted.

    Raises:
        HpcaError: If a later release wrote the file.
    """
    try:
        tensors, metadata = read_tensors(path)
        stored_format = int(metadata["format"])
    except FileNotFoundError:
        return None
    except (SafetensorError, ValueError, KeyError, TypeError):
        pass
    else:
        check_format(path, stored_format, FORMAT)
        if is_intact(tensors, metadata):
            return tensors, metadata
    console.note(f"warning: {path} is damaged, so it is discarded, and its work is done again")
    path.unlink(missing_ok=True)
    return None


def is_intact(tensors: dict[str, Tensor], metadata: dict[str, Any]) -> bool:
    """Return whether the content of a checkpoint or a saved model is what was written."""
    if "checksum" in metadata:
        return bool(metadata["checksum"] == compute_checksum(tensors, metadata))
    return integrity.is_intact_without_checksum(tensors, metadata)


class Checkpoint:
    """The latest training state of a network or a readout, as named tensors and JSON metadata in a safetensors file.

    Without a path, it saves nothing and loads nothing.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._interval_start = time.monotonic()
        self._last_save_seconds = 0.0

    def load(self) -> TensorsAndMetadata | None:
        """Return the saved tensors and metadata, or None if nothing is saved. It also restarts the interval."""
        self._interval_start = time.monotonic()
        return None if self.path is None else read_work_file(self.path)

    def is_due(self) -> bool:
        """Return whether the interval since the last save has passed."""
        interval = min(MAX_INTERVAL, INTERVAL * max(1, self._last_save_seconds / SLOW_SAVE_SECONDS))
        return self.path is not None and time.monotonic() - self._interval_start >= interval

    def save_if_due(self, get_tensors: Callable[[], dict[str, Tensor]], metadata: dict[str, Any]) -> None:
        """Save the state if the interval has passed. `get_tensors` may be slow, so it is called only then."""
        if self.path is None or not self.is_due():
            return
        start = time.monotonic()
        write_tensors(self.path, get_tensors(), {"format": FORMAT, **metadata})
        self._interval_start = time.monotonic()
        self._last_save_seconds = self._interval_start - start
