"""How damage is detected in the saved models and the checkpoints of formats 1 and 2, which have no checksum."""

from typing import Any


def lacks_checksum(metadata: dict[str, Any]) -> bool:
    """Return whether the file's format is older than the checksum."""
    return metadata["format"] < 3


def is_finite(tensors: dict[str, Any]) -> bool:
    """Return whether all values are finite, which is the only test for damage that such a file allows."""
    return all(tensor.isfinite().all() for tensor in tensors.values())
