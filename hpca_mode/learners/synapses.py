"""Finding and rescaling a learner's synapses, the tensors that learning changes and that the controls overwrite."""

from collections.abc import Collection, Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.linalg import vector_norm
from torch.nn.parameter import is_lazy

from hpca_mode.errors import HpcaError


def state_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return the module's parameters and persistent buffers, except those of lazy modules that have not yet run."""
    state = module.state_dict(keep_vars=True)
    return {name: value for name, value in state.items() if isinstance(value, Tensor) and not is_lazy(value)}


def default_synapse_names(module: nn.Module, batch_dependent: Collection[str]) -> tuple[str, ...]:
    """Return the names of the synapses of a module that has no `synapses` method.

    They are its floating-point parameters, and its persistent floating-point buffers that are matrices. The tensors
    named in `batch_dependent` are left out.
    """
    state = state_tensors(module)

    def can_learn(name: str, tensor: Tensor) -> bool:
        return name in state and name not in batch_dependent and tensor.is_floating_point() and tensor.numel() > 0

    parameters = {name: tensor for name, tensor in module.named_parameters() if can_learn(name, tensor)}
    buffers = {name: tensor for name, tensor in module.named_buffers() if can_learn(name, tensor) and tensor.ndim > 1}
    buffer_names = [name for name, tensor in buffers.items() if _is_matrix(tensor)]
    if not buffer_names and not any(tensor.ndim > 1 for tensor in parameters.values()):
        # There is no other weight, so a buffer of 1×D must be one, as in a model of a single unit.
        buffer_names = list(buffers)
    return (*parameters, *buffer_names)


def _is_matrix(tensor: Tensor) -> bool:
    """Return whether two or more of its sizes exceed 1. A statistic of the shape 1×C×1×1 is only a vector."""
    return sum(size > 1 for size in tensor.shape) > 1


def validate_synapses(synapses: object, learner_name: str) -> dict[str, Tensor]:
    """Return the result of a learner's `synapses`, or raise HpcaError if it is no dictionary of suitable tensors."""
    if not isinstance(synapses, Mapping) or not synapses:
        raise HpcaError(f"the learner {learner_name} must return from `synapses` a dictionary of tensors, by name")
    for name, tensor in synapses.items():
        is_dense = isinstance(tensor, Tensor) and not is_lazy(tensor) and tensor.layout == torch.strided
        if not (is_dense and tensor.is_floating_point() and tensor.numel() > 0):
            raise HpcaError(f"the synapse {name} of the learner {learner_name} must be a dense floating-point tensor")
    return {str(name): tensor for name, tensor in synapses.items()}


def as_rows(synapse: Tensor) -> Tensor:
    """Return the tensor as a matrix with a row for each unit. In a vector, such as a bias, each unit has one entry."""
    units = len(synapse) if synapse.ndim else 1
    return synapse.reshape(units, -1)


def row_lengths(synapse: Tensor) -> Tensor:
    """Return the length of each unit's row, units×1, in at least single precision."""
    rows = as_rows(synapse).to(torch.promote_types(synapse.dtype, torch.float32))
    return vector_norm(rows.contiguous(), dim=1, keepdim=True)


def rescale_rows(synapse: Tensor, lengths: Tensor) -> Tensor:
    """Return a copy whose rows have these lengths (units×1). A row of zeros has no direction, and stays as it is."""
    current = row_lengths(synapse)
    factors = (lengths.to(current.device) / current).where(current > 0, 1)
    return (as_rows(synapse) * factors).reshape(synapse.shape).to(synapse.dtype)


def find_tensors(module: nn.Module, names: Iterable[str]) -> dict[str, Tensor]:
    """Return those of the named parameters and buffers that the module has. It is faster than listing them all."""
    tensors = {}
    for name in names:
        found: object = module
        for attribute in name.split("."):
            found = getattr(found, attribute, None)
        if isinstance(found, Tensor):
            tensors[name] = found
    return tensors
