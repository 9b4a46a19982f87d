"""A learner's synapses: the tensors that learning changes, and that its controls overwrite."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.nn.parameter import is_lazy

from hpca_mode.errors import HpcaError


def saved_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return the module's parameters and persistent buffers, without those of lazy modules that have not yet run."""
    state = module.state_dict(keep_vars=True)
    return {name: value for name, value in state.items() if isinstance(value, Tensor) and not is_lazy(value)}


def _is_matrix(tensor: Tensor) -> bool:
    """A statistic of the shape 1×C×1×1 is a vector that is ready to be broadcast, and no matrix."""
    return sum(size > 1 for size in tensor.shape) > 1


def default_names(module: nn.Module, batch_dependent: Collection[str]) -> tuple[str, ...]:
    """Return the names of the synapses of a module that does not list them."""
    saved = saved_tensors(module)

    def can_learn(name: str, tensor: Tensor) -> bool:
        return name in saved and name not in batch_dependent and tensor.is_floating_point() and tensor.numel() > 0

    parameters = {name: tensor for name, tensor in module.named_parameters() if can_learn(name, tensor)}
    buffers = {name: tensor for name, tensor in module.named_buffers() if can_learn(name, tensor) and tensor.ndim > 1}
    matrices = [name for name, tensor in buffers.items() if _is_matrix(tensor)]
    if not matrices and not any(tensor.ndim > 1 for tensor in parameters.values()):
        matrices = list(buffers)  # They are all that it has, as in a model of a single unit.
    return *parameters, *matrices


def checked(listed: object, learner: str) -> dict[str, Tensor]:
    """Return what a learner's `synapses` gave, or raise HpcaError if that is no dictionary of floating tensors."""
    if not isinstance(listed, Mapping) or not listed:
        raise HpcaError(f"the learner {learner} must return from `synapses` a dictionary of tensors, by name")
    for name, tensor in listed.items():
        is_dense = isinstance(tensor, Tensor) and not is_lazy(tensor) and tensor.layout == torch.strided
        if not (is_dense and tensor.is_floating_point() and tensor.numel()):
            raise HpcaError(f"the synapse {name} of the learner {learner} must be a dense tensor of floating numbers")
    return {str(name): tensor for name, tensor in listed.items()}


def as_rows(synapse: Tensor) -> Tensor:
    """Return a matrix with a row for each unit. In a vector, such as a bias, each unit has one entry."""
    return synapse.reshape(len(synapse) if synapse.ndim else 1, -1)


def row_lengths(synapse: Tensor) -> Tensor:
    """Return the length of each unit's row, as a column of at least single precision."""
    rows = as_rows(synapse).to(torch.promote_types(synapse.dtype, torch.float32))
    return vector_norm(rows.contiguous(), dim=1, keepdim=True)


def with_lengths(synapse: Tensor, wanted: Tensor) -> Tensor:
    """Return a copy whose rows have the wanted lengths. A row of zeros has no direction, and stays as it is."""
    present = row_lengths(synapse)
    factors = (wanted.to(present.device) / present).where(present > 0, 1)
    return (as_rows(synapse) * factors).reshape(synapse.shape).to(synapse.dtype)
