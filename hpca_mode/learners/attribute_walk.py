"""Walks over everything that a user's module holds, to find the values that a checkpoint must save.

Each value has a path of attribute names, keys and indices. For example, `module.optimizers[0]` has the path
`("optimizers", 0)`.
"""

import random
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from hpca_mode.errors import is_users_file
from hpca_mode.learners.plain_data import is_plain_data

AttributePath = tuple[str | int, ...]

#: The attributes that torch gives every module, such as its hooks.
_TORCH_ATTRIBUTES = frozenset(vars(nn.Module()))
_GENERATOR_TYPES = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


class Slot(NamedTuple):
    """The location of a value: the dictionary, list or tuple that holds it, and its key or index there."""

    container: Any
    key: str | int

    @property
    def value(self) -> Any:
        """What the slot holds now."""
        return self.container[self.key]


def walk_attributes(module: nn.Module) -> Iterator[tuple[AttributePath, Slot]]:
    """Yield the path and the slot of every value in the module, at any depth.

    The walk enters submodules, containers and objects of the user's own classes. It yields plain data and stateful
    objects whole, without entering them.
    """
    return _walk(module, path=(), visited=set())


def is_stateful(value: object) -> bool:
    """Return whether the value is a random generator, or has a `state_dict` and is no module, as an optimizer does."""
    if isinstance(value, _GENERATOR_TYPES):
        return True
    has_state_dict = hasattr(type(value), "state_dict") and hasattr(type(value), "load_state_dict")
    return has_state_dict and not isinstance(value, nn.Module)


def named_values(owner: object) -> dict[Any, Any] | None:
    """Return the dictionary in which a dict, a module or a user's object keeps its values, and otherwise None."""
    if isinstance(owner, dict):
        return owner
    if isinstance(owner, nn.Module) or _is_users_object(owner):
        return vars(owner)
    return None


def _walk(owner: object, path: AttributePath, visited: set[int]) -> Iterator[tuple[AttributePath, Slot]]:
    if id(owner) in visited:
        return
    visited.add(id(owner))
    for slot in _direct_slots(owner):
        slot_path = (*path, slot.key)
        yield slot_path, slot
        if not (is_plain_data(slot.value) or is_stateful(slot.value)):
            yield from _walk(slot.value, slot_path, visited)


def _direct_slots(owner: object) -> list[Slot]:
    if isinstance(owner, nn.Module):
        slots_by_name = {}
        for container in (vars(owner), owner._buffers, owner._modules):
            # In a scripted module, these containers are not dictionaries, and cannot be iterated directly.
            for name, _ in container.items():
                if name not in _TORCH_ATTRIBUTES:
                    slots_by_name[name] = Slot(container, name)
        return list(slots_by_name.values())
    if isinstance(owner, list | tuple):
        return [Slot(owner, index) for index in range(len(owner))]
    values = named_values(owner) or {}
    return [Slot(values, key) for key in values if isinstance(key, str | int)]


def _is_users_object(value: object) -> bool:
    """Return whether the user wrote its class. A library's objects may hold files or connections, so they stay out."""
    if isinstance(value, type) or callable(value) or not hasattr(value, "__dict__"):
        return False
    if isinstance(value, SimpleNamespace):
        return True
    defining_module = sys.modules.get(type(value).__module__)
    # A file that a study names is loaded without an entry in `sys.modules`.
    if defining_module is None or defining_module.__name__ == "__main__":
        return True
    return is_users_file(getattr(defining_module, "__file__", None) or "<builtin>")
