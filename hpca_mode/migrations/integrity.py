"""How damage is detected in the saved models and the checkpoints of formats 1 and 2, which have no checksum."""

from typing import Any


def is_intact_without_checksum(tensors: dict[str, Any], metadata: dict[str, Any]) -> bool:
    """Return whether the file is older than the checksum and its values are finite, the only test that it allows."""
    return metadata["format"] < 3 and all(tensor.isfinite().all() for tensor in tensors.values())
