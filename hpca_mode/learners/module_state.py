"""Saves and restores what a user's module keeps beside its `state_dict`, and needs in order to resume learning.

The training state is a dictionary with four entries:

- `data`: every attribute that is made of numbers, arrays and tensors, by its path (see `attribute_walk.py`);
- `states`: the state of every optimizer, scheduler, random generator or other stateful object, by its path;
- `gradients`: each parameter's shape, `requires_grad` and gradient, by its name;
- `modes`: whether each submodule is in training mode, by its name.
"""

import io
import pickle
import random
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from hpca_mode.learners.attribute_walk import AttributePath, is_stateful, named_values, walk_attributes
from hpca_mode.learners.base import NotResumable
from hpca_mode.learners.plain_data import decode, encode, is_plain_data


def get_modes(module: nn.Module) -> dict[str, bool]:
    """Return whether each submodule is in training mode, by its name."""
    return {name: submodule.training for name, submodule in module.named_modules()}


def set_modes(module: nn.Module, modes: Mapping[str, bool]) -> None:
    """Put the named submodules in these modes. Only those that are in the wrong mode have their `train` called."""
    for name, submodule in module.named_modules():
        if name in modes and modes[name] != submodule.training:
            submodule.train(modes[name])


def load_tensors(module: nn.Module, state: dict[str, Tensor], device: torch.device) -> None:
    """Load the parameters and buffers that the module has, and ignore other keys. A buffer takes its saved shape."""
    for prefix, submodule in module.named_modules():
        for name, buffer in list(submodule._buffers.items()):
            saved = state.get(f"{prefix}.{name}" if prefix else name)
            if saved is None:
                continue
            if buffer is None or (not is_lazy(buffer) and buffer.shape != saved.shape):
                submodule._buffers[name] = saved.to(device, copy=True)
    module.load_state_dict(state, strict=False)


def serialize_training_state(module: nn.Module, exclude: Collection[str]) -> Tensor:
    """Return the module's training state as a tensor of bytes. `exclude` names the tensors that are saved elsewhere.

    If the state cannot be pickled, the result is a placeholder, for which `restore_training_state` raises NotResumable.
    """
    data = {}
    object_states = {}
    for path, slot in walk_attributes(module):
        if is_stateful(slot.value):
            object_states[path] = encode(_get_object_state(slot.value))
        elif is_plain_data(slot.value) and ".".join(map(str, path)) not in exclude:
            data[path] = encode(slot.value)
    gradients = {}
    for name, parameter in module.named_parameters():
        if not is_lazy(parameter):
            gradients[name] = (tuple(parameter.shape), parameter.requires_grad, parameter.grad)
    state = {"data": data, "states": object_states, "gradients": gradients, "modes": get_modes(module)}

    buffer = io.BytesIO()
    try:
        torch.save(state, buffer)
    except (pickle.PicklingError, AttributeError, TypeError):  # A user's `state_dict` can hold any object.
        return torch.zeros(1, dtype=torch.uint8)
    return torch.frombuffer(bytearray(buffer.getbuffer()), dtype=torch.uint8)


def restore_training_state(module: nn.Module, serialized: Tensor, device: torch.device) -> None:
    """Load the result of `serialize_training_state` into a module that has just been built.

    Raises:
        NotResumable: If the state cannot be read safely, or if the module has nowhere to put some of it, because it
            made an optimizer or a parameter only while it learned. The module is then unchanged.
    """
    try:
        state = torch.load(io.BytesIO(serialized.numpy().tobytes()), weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise NotResumable from error
    slots = dict(walk_attributes(module))
    values: dict[AttributePath, Any] = {(): module} | {path: slot.value for path, slot in slots.items()}
    # An attribute that was first set during learning has no slot yet, and goes into its owner's dictionary.
    containers = {}
    for path in state["data"]:
        containers[path] = slots[path].container if path in slots else named_values(values.get(path[:-1]))

    has_containers = all(container is not None for container in containers.values())
    has_stateful_objects = all(is_stateful(values.get(path)) for path in state["states"])
    has_parameters = state["gradients"].keys() <= dict(module.named_parameters()).keys()
    if not (has_containers and has_stateful_objects and has_parameters):
        raise NotResumable

    set_modes(module, state["modes"])
    _restore_gradients(module, state["gradients"], device)
    loaded_from: dict[int, int] = {}
    for path, encoded in state["data"].items():
        value = _load_in_place(values.get(path), decode(encoded), loaded_from)
        container: Any = containers[path]
        if not isinstance(container, tuple):  # Nothing can have replaced a member of a tuple.
            container[path[-1]] = value
    for path, encoded in state["states"].items():
        _set_object_state(values[path], decode(encoded))


def _restore_gradients(module: nn.Module, gradients: dict[str, Any], device: torch.device) -> None:
    parameters: dict[str, Any] = dict(module.named_parameters())
    for name, (shape, requires_grad, gradient) in gradients.items():
        parameter = parameters[name]
        if is_lazy(parameter):
            parameter.materialize(shape)
        parameter.requires_grad_(requires_grad)
        parameter.grad = None if gradient is None else gradient.to(device)


def _load_in_place(current: Any, saved: Any, loaded_from: dict[int, int]) -> Any:
    """Return the saved value. Where possible it is written into `current`, since other objects may refer to that.

    `loaded_from` maps the id of each tensor that has been overwritten to the address of the saved tensor that it got.
    Two attributes that are one tensor after `build` stay one only if they were still one when they were saved.
    """
    if isinstance(current, Tensor) and isinstance(saved, Tensor):
        if not _can_overwrite(current, saved):
            return saved
        first_source = loaded_from.setdefault(id(current), saved.data_ptr())
        if first_source != saved.data_ptr():
            return saved
        current.detach().copy_(saved)
        return current
    if isinstance(current, dict) and isinstance(saved, dict):
        items = {key: _load_in_place(current.get(key), item, loaded_from) for key, item in saved.items()}
        current.clear()
        for key, item in items.items():  # `update` would not do, since a Counter's adds.
            current[key] = item
        return current
    if type(current) in (list, tuple) and type(current) is type(saved) and len(current) == len(saved):
        pairs = zip(current, saved, strict=True)
        return type(saved)(_load_in_place(old, new, loaded_from) for old, new in pairs)
    return saved


def _can_overwrite(current: Tensor, saved: Tensor) -> bool:
    if current.shape != saved.shape or current.dtype != saved.dtype:
        return False
    # A stride of 0 marks an expanded tensor, whose entries share their memory.
    return current.is_leaf and current.layout == torch.strided and 0 not in current.stride()


def _get_object_state(stateful: Any) -> Any:
    if isinstance(stateful, np.random.Generator):
        return stateful.bit_generator.state
    if isinstance(stateful, random.Random):
        return stateful.getstate()
    if isinstance(stateful, torch.Generator | np.random.RandomState):
        return stateful.get_state()
    return stateful.state_dict()


def _set_object_state(stateful: Any, state: Any) -> None:
    if isinstance(stateful, np.random.Generator):
        stateful.bit_generator.state = state
    elif isinstance(stateful, random.Random):
        stateful.setstate(state)
    elif isinstance(stateful, torch.Generator | np.random.RandomState):
        stateful.set_state(state)
    else:
        stateful.load_state_dict(state)
