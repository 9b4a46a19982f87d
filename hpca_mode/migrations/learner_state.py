"""The tensors that earlier releases saved for a user's `Learner`, in its models and its checkpoints."""

from collections.abc import Callable, Collection
from typing import Any

from hpca_mode.migrations.checkpoints import restore_learner_of_format_2


def upgrade_model_state(tensors: dict[str, Any], batch_dependent: Collection[str]) -> dict[str, Any]:
    """Return the tensors without the buffers whose shape follows the batch. Only earlier releases saved those."""
    return {name: tensor for name, tensor in tensors.items() if name not in batch_dependent}


def restore_from_any_format(module: Any, tensors: dict[str, Any], restore_current: Callable[[], None]) -> None:
    """Load a learner's optimizers and attributes from a checkpoint. `restore_current` does so for today's format."""
    if "(training state)" in tensors:
        restore_current()
    else:
        restore_learner_of_format_2(module, tensors)
