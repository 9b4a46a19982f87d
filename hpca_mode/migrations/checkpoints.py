"""The upgrade of checkpoints of the Hebbian stage. The checkpoints of a readout have never changed."""

import io
from collections.abc import Iterator
from typing import Any

from hpca_mode.migrations.format_2 import tensors_to_format_3


def upgrade_checkpoint(
    tensors: dict[str, Any], metadata: dict[str, Any], rule_names: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a checkpoint's tensors and metadata in the current form. `rule_names` holds the rule of each layer.

    Format 1 names its tensors as the models of its time did, and records each layer's weight change but no angle.
    """
    if metadata["format"] >= 2:
        return tensors, metadata
    moved = [[change] for change in metadata["changes"]]
    return tensors_to_format_3(tensors, rule_names), metadata | {"moved": moved}


def restore_learner_of_format_2(module: Any, tensors: dict[str, Any]) -> None:
    """Load a learner's attributes, optimisers, schedulers and torch generators from a checkpoint of format 2.

    That format stores the states of the last three without names, in the order in which they are found here.
    """
    import torch  # Run folders are upgraded without torch, and only this function needs it.

    def find_stateful(value: object) -> Iterator[Any]:
        if isinstance(value, torch.optim.Optimizer | torch.optim.lr_scheduler.LRScheduler | torch.Generator):
            yield value
        elif isinstance(value, dict):
            yield from find_stateful(list(value.values()))
        elif isinstance(value, list | tuple):
            for item in value:
                yield from find_stateful(item)

    serialized = io.BytesIO(tensors["(trappings)"].numpy().tobytes())
    attributes, states = torch.load(serialized, weights_only=True)
    for submodule_name, name, value in attributes:
        setattr(module.get_submodule(submodule_name), name, value)

    torch_attributes = vars(torch.nn.Module())
    user_values = []
    for submodule in module.modules():
        user_values += [value for name, value in vars(submodule).items() if name not in torch_attributes]
    for stateful, state in zip(find_stateful(user_values), states, strict=True):
        if isinstance(stateful, torch.Generator):
            stateful.set_state(state)
        else:
            stateful.load_state_dict(state)
