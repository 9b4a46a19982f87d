"""The exchanges through which the copies of a layer in several processes take one step on their joint batch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch import distributed as dist

from hpca_mode.errors import HpcaError


@dataclass(frozen=True)
class Processes:
    """The processes that hold a copy of one layer. All of them must call the same methods in the same order."""

    #: None stands for the default process group.
    group: "dist.ProcessGroup | None"

    @classmethod
    def find(cls, group: "dist.ProcessGroup | None") -> Self | None:
        """Return the processes of the group, or None if this process is alone."""
        if dist.is_available() and dist.is_initialized() and dist.get_world_size(group) > 1:
            return cls(group)
        return None

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        """Overwrite each tensor with its value in the first process."""
        source = 0 if self.group is None else dist.get_global_rank(self.group, 0)
        for tensor in tensors:
            received = tensor.detach().contiguous()
            dist.broadcast(received, source, self.group)
            tensor.detach().copy_(received)

    def sum(self, tensor: Tensor) -> Tensor:
        """Return the sum of the tensor over the processes."""
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=self.group)
        return total

    def concatenate(self, batch: Tensor) -> Tensor:
        """Return the batches of all the processes as one, in the order of their ranks. Their lengths may differ."""
        shapes = self._gather(torch.tensor(batch.shape, device=batch.device))
        if any(not torch.equal(shape[1:], shapes[0][1:]) for shape in shapes):
            sizes = " and ".join(str(tuple(shape.tolist())) for shape in shapes)
            raise HpcaError(f"this rule needs inputs of the same size in every process, but their shapes are {sizes}")
        lengths = [int(shape[0]) for shape in shapes]
        padded = batch.new_zeros(max(lengths), *batch.shape[1:])
        padded[: len(batch)] = batch
        return torch.cat([part[:length] for part, length in zip(self._gather(padded), lengths, strict=True)])

    def _gather(self, tensor: Tensor) -> list[Tensor]:
        parts = [torch.empty_like(tensor) for _ in range(dist.get_world_size(self.group))]
        dist.all_gather(parts, tensor, self.group)
        return parts
