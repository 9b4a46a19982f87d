"""What a user's module keeps beside its `state_dict`, and needs in order to resume learning.

That is its optimisers and anything else with a `state_dict`, its random generators, its gradients and modes, and every
attribute that is made of numbers, arrays and tensors. Each is found under a path, such as `("opts", 0)`.
"""

import io
import pickle
import random
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Collection, Iterator, Mapping
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from hpca_mode.errors import is_users_file
from hpca_mode.learners.base import NotResumable

Path = tuple[str | int, ...]
_OF_EVERY_MODULE = frozenset(vars(nn.Module()))
_SCALARS = int, float, bool, str, type(None)
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "deque": deque}
_MAPPINGS = {"dict": dict, "OrderedDict": OrderedDict, "Counter": Counter}
_GENERATORS = torch.Generator, np.random.Generator, np.random.RandomState, random.Random


def set_modes(module: nn.Module, modes: Mapping[str, bool]) -> None:
    """Put each named part in training or eval mode, through its own `train`, and leave alone those that are."""
    for name, part in module.named_modules():
        if modes.get(name, part.training) != part.training:
            part.train(modes[name])


def load_tensors(module: nn.Module, state: dict[str, Tensor], device: torch.device) -> None:
    """Load the parameters and buffers that the module has. A buffer takes the shape in which it was saved."""
    for owner, part in module.named_modules():
        for name, buffer in list(part._buffers.items()):
            saved = state.get(f"{owner}.{name}" if owner else name)
            if saved is not None and (buffer is None or (not is_lazy(buffer) and buffer.shape != saved.shape)):
                part._buffers[name] = saved.to(device, copy=True)
    module.load_state_dict(state, strict=False)


def _is_data(value: object) -> bool:
    """Return whether it is made of tensors, arrays and Python's own values."""
    if type(value) in _SEQUENCES.values():
        return all(map(_is_data, value))  # type: ignore[call-overload]
    if isinstance(value, dict):
        return _is_data([*value, *value.values()])
    if isinstance(value, np.ndarray | np.generic):
        return not value.dtype.hasobject
    return type(value) in _SCALARS or (isinstance(value, Tensor) and not is_lazy(value))


def _is_stateful(value: object) -> bool:
    """Return whether it has a state that must be loaded into the very same object."""
    has_state_dict = all(hasattr(type(value), method) for method in ("state_dict", "load_state_dict"))
    return isinstance(value, _GENERATORS) or (has_state_dict and not isinstance(value, nn.Module))


def _is_users_object(value: object) -> bool:
    """Return whether its class is the user's. A library's objects may hold files or connections, and are left alone."""
    if isinstance(value, type) or callable(value) or not hasattr(value, "__dict__"):
        return False
    home = sys.modules.get(type(value).__module__)  # A file that a study names is not listed there.
    if home is None or home.__name__ == "__main__":
        return True
    return isinstance(value, SimpleNamespace) or is_users_file(getattr(home, "__file__", None) or "<builtin>")


class _Slot(NamedTuple):
    """The place of a value in a dictionary or a list."""

    container: Any
    key: str | int

    @property
    def value(self) -> Any:
        return self.container[self.key]


def _members(value: object) -> dict[Path, _Slot]:
    """Return the places directly within a module, a container or an object of the user's."""
    if isinstance(value, nn.Module):
        members: dict[Path, _Slot] = {}
        for container in (vars(value), value._buffers, value._modules):
            names = [name for name, _ in container.items() if name not in _OF_EVERY_MODULE]
            members |= {(name,): _Slot(container, name) for name in names}
        return members
    if isinstance(value, list | tuple):
        return {(index,): _Slot(value, index) for index in range(len(value))}
    by_name = _attributes(value) or {}
    return {(key,): _Slot(by_name, key) for key in by_name if isinstance(key, str | int)}


def _walk(value: object, path: Path, seen: set[int]) -> Iterator[tuple[Path, _Slot]]:
    """Yield every place at any depth, without going into data or into an object that has a state of its own."""
    if id(value) in seen:
        return
    seen.add(id(value))
    for step, slot in _members(value).items():
        yield path + step, slot
        if not (_is_data(slot.value) or _is_stateful(slot.value)):
            yield from _walk(slot.value, path + step, seen)


def _encoded(value: Any) -> tuple[str, Any]:
    """Return the value in a form that `torch.load` reads with `weights_only`, which runs no code."""
    if isinstance(value, np.ndarray | np.generic):
        content = io.BytesIO()
        np.save(content, value, allow_pickle=False)
        return "array" if isinstance(value, np.ndarray) else "number", content.getvalue()
    if isinstance(value, dict):
        kind = type(value).__name__ if type(value) in _MAPPINGS.values() else "dict"
        return kind, [(_encoded(key), _encoded(item)) for key, item in value.items()]
    if type(value) in _SEQUENCES.values():
        return type(value).__name__, ([_encoded(item) for item in value], getattr(value, "maxlen", None))
    return "as it is", value.detach() if isinstance(value, Tensor) else value


def _decoded(encoded: tuple[str, Any]) -> Any:
    kind, content = encoded
    if kind == "as it is":
        return content
    if kind in ("array", "number"):
        array = np.load(io.BytesIO(content), allow_pickle=False)
        return array if kind == "array" else array[()]
    if kind in _SEQUENCES:
        items = map(_decoded, content[0])
        return deque(items, content[1]) if kind == "deque" else _SEQUENCES[kind](items)
    return _MAPPINGS[kind]({_decoded(key): _decoded(item) for key, item in content})


def _get_state(holder: Any) -> Any:
    if isinstance(holder, np.random.Generator):
        return holder.bit_generator.state
    if isinstance(holder, random.Random):
        return holder.getstate()
    return holder.get_state() if isinstance(holder, _GENERATORS) else holder.state_dict()  # type: ignore[union-attr]


def _set_state(holder: Any, state: Any) -> None:
    if isinstance(holder, np.random.Generator):
        holder.bit_generator.state = state
    elif isinstance(holder, random.Random):
        holder.setstate(state)
    elif isinstance(holder, torch.Generator | np.random.RandomState):
        holder.set_state(state)
    else:
        holder.load_state_dict(state)


def serialize(module: nn.Module, saved_apart: Collection[str]) -> Tensor:
    """Return the module's training state as bytes, without the tensors of its `state_dict` that are named."""
    data = {}
    states = {}
    for path, slot in _walk(module, (), set()):
        if _is_stateful(slot.value):
            states[path] = _encoded(_get_state(slot.value))
        elif _is_data(slot.value) and ".".join(map(str, path)) not in saved_apart:
            data[path] = _encoded(slot.value)
    parameters = {name: one for name, one in module.named_parameters() if not is_lazy(one)}
    state = {
        "data": data,
        "states": states,
        "gradients": {name: (tuple(one.shape), one.requires_grad, one.grad) for name, one in parameters.items()},
        "modes": {name: part.training for name, part in module.named_modules()},
    }
    content = io.BytesIO()
    try:
        torch.save(state, content)
    except (pickle.PicklingError, AttributeError, TypeError):  # A `state_dict` of the user's holds other objects.
        return torch.zeros(1, dtype=torch.uint8)
    return torch.frombuffer(bytearray(content.getbuffer()), dtype=torch.uint8)


def _merged(present: Any, saved: Any, written: dict[int, int]) -> Any:
    """Return the saved value, in the present object where that is possible, since other objects may refer to it.

    `written` holds, for each tensor that has been loaded, the address of what it was loaded from. Two attributes that
    are one tensor after `build` stay one only if they were still one when they were saved.
    """
    if isinstance(present, Tensor) and isinstance(saved, Tensor):
        is_alike = (present.shape, present.dtype) == (saved.shape, saved.dtype)
        is_writable = present.is_leaf and present.layout == torch.strided and 0 not in present.stride()
        if is_alike and is_writable and written.setdefault(id(present), saved.data_ptr()) == saved.data_ptr():
            present.detach().copy_(saved)
            return present
    elif isinstance(present, dict) and isinstance(saved, dict):
        merged = {key: _merged(present.get(key), item, written) for key, item in saved.items()}
        present.clear()
        for key, item in merged.items():
            present[key] = item
        return present
    elif type(present) in (list, tuple) and type(present) is type(saved) and len(present) == len(saved):
        return type(saved)(_merged(*pair, written) for pair in zip(present, saved, strict=True))
    return saved


def restore(module: nn.Module, content: Tensor, device: torch.device) -> None:
    """Load what `serialize` gave into a module that has just been built.

    Raises:
        NotResumable: If the module made optimisers or parameters only while it learned, and so has no place for them.
    """
    try:
        state = torch.load(io.BytesIO(content.numpy().tobytes()), weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise NotResumable from error
    slots = dict(_walk(module, (), set()))
    owners = {(): module} | {path: slot.value for path, slot in slots.items()}
    parameters = dict(module.named_parameters())
    has_holders = all(_is_stateful(owners.get(path)) for path in state["states"])
    has_places = all(path in slots or _attributes(owners.get(path[:-1])) is not None for path in state["data"])
    has_parameters = state["gradients"].keys() <= parameters.keys()
    if not (has_holders and has_places and has_parameters):
        raise NotResumable
    set_modes(module, state["modes"])
    for name, (shape, requires_grad, gradient) in state["gradients"].items():
        parameter: Any = parameters[name]
        if is_lazy(parameter):
            parameter.materialize(shape)
        parameter.requires_grad_(requires_grad)
        parameter.grad = None if gradient is None else gradient.to(device)
    written: dict[int, int] = {}
    for path, encoded in state["data"].items():
        present = owners.get(path)
        value = _merged(present, _decoded(encoded), written)
        container = slots[path].container if path in slots else _attributes(owners[path[:-1]])
        if not isinstance(container, tuple):  # Nothing can have replaced a member of a tuple.
            container[path[-1]] = value
    for path, encoded in state["states"].items():
        _set_state(owners[path], _decoded(encoded))


def _attributes(owner: object) -> Any:
    """Return the dictionary in which the owner keeps values by name, or None if it has none."""
    if isinstance(owner, dict):
        return owner
    return vars(owner) if isinstance(owner, nn.Module) or _is_users_object(owner) else None
