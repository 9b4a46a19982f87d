"""Checkpoints of the Hebbian stage. Those of a readout have not changed."""

import io
from collections.abc import Iterator
from typing import Any

from hpca_mode.migrations.format_2 import tensors_to_format_3


def upgraded(tensors: dict[str, Any], facts: dict[str, Any], rules: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """`rules` names each layer's. Format 1 has the tensor names of the models of its time, and no angles."""
    if facts["format"] < 2:
        return tensors_to_format_3(tensors, rules), facts | {"moved": [[change] for change in facts["changes"]]}
    return tensors, facts


def restore_learner_of_format_2(module: Any, tensors: dict[str, Any]) -> None:
    """Load a learner's attributes, optimisers, schedulers and torch generators, which format 2 lists in order."""
    import torch

    def holders(value: object) -> Iterator[Any]:
        if isinstance(value, torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler | torch.Generator):
            yield value
        elif isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from holders(item)

    attributes, states = torch.load(io.BytesIO(tensors["(trappings)"].numpy().tobytes()), weights_only=True)
    for owner, name, value in attributes:
        setattr(module.get_submodule(owner), name, value)
    of_every_module = vars(torch.nn.Module())
    values = [value for part in module.modules() for name, value in vars(part).items() if name not in of_every_module]
    for holder, state in zip(holders(values), states, strict=True):
        if isinstance(holder, torch.Generator):
            holder.set_state(state)
        else:
            holder.load_state_dict(state)
