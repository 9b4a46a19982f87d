"""Encodes nested Python and NumPy values so that `torch.load` reads them with `weights_only`, which runs no code.

Plain data is made of tensors, NumPy arrays, scalars, strings and Python's own containers. Its encoding is a pair of a
tag and a payload. Checkpoints store the tags, so they must not change.
"""

import io
from collections import Counter, OrderedDict, deque
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.parameter import is_lazy

Encoded = tuple[str, Any]

_SCALAR_TYPES = (int, float, bool, str, type(None))
_SEQUENCE_TYPES = {"list": list, "tuple": tuple, "set": set, "deque": deque}
_MAPPING_TYPES = {"dict": dict, "OrderedDict": OrderedDict, "Counter": Counter}
_UNCHANGED_TAG = "as it is"


def is_plain_data(value: Any) -> bool:
    """Return whether the value is plain data at every depth."""
    if type(value) in _SEQUENCE_TYPES.values():
        return all(map(is_plain_data, value))
    if isinstance(value, dict):
        return is_plain_data([*value.keys(), *value.values()])
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    if isinstance(value, Tensor):
        return not is_lazy(value)
    return type(value) in _SCALAR_TYPES


def encode(value: Any) -> Encoded:
    """Return the value's tag and payload. Anything that is not a container or a NumPy value is its own payload."""
    if isinstance(value, np.ndarray | np.generic):
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        tag = "array" if isinstance(value, np.ndarray) else "number"
        return tag, buffer.getvalue()
    if isinstance(value, dict):
        tag = type(value).__name__ if type(value) in _MAPPING_TYPES.values() else "dict"
        return tag, [(encode(key), encode(item)) for key, item in value.items()]
    if type(value) in _SEQUENCE_TYPES.values():
        items = [encode(item) for item in value]
        return type(value).__name__, (items, getattr(value, "maxlen", None))
    if isinstance(value, Tensor):
        return _UNCHANGED_TAG, value.detach()
    return _UNCHANGED_TAG, value


def decode(encoded: Encoded) -> Any:
    """Return the value that `encode` was given."""
    tag, payload = encoded
    if tag == _UNCHANGED_TAG:
        return payload
    if tag in ("array", "number"):
        array = np.load(io.BytesIO(payload), allow_pickle=False)
        return array if tag == "array" else array[()]
    if tag in _SEQUENCE_TYPES:
        encoded_items, maxlen = payload
        items = map(decode, encoded_items)
        return deque(items, maxlen) if tag == "deque" else _SEQUENCE_TYPES[tag](items)
    return _MAPPING_TYPES[tag]({decode(key): decode(item) for key, item in payload})
