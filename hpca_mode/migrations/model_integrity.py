"""How damage is detected in the saved models of formats 1 and 2, which have no checksum."""

from typing import Any


def lacks_checksum(metadata: dict[str, Any]) -> bool:
    """Return whether the model's format is older than the checksum."""
    return metadata["format"] < 3


def is_finite(tensors: dict[str, Any]) -> bool:
    """Return whether all values are finite, which is the only test for damage that such a model allows."""
    return all(tensor.isfinite().all() for tensor in tensors.values())
