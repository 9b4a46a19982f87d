"""The fully and locally connected layers of the paper's equation 1.

Both compute with units along the rows (H×B), where a population's responses are whole, contiguous rows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from hpca_mode.networks.geometry import Shape
from hpca_mode.networks.interface import Forward, chain
from hpca_mode.rules.population import mean_update, per_sample_update
from hpca_mode.settings import Local, Settings

#: Populations multiplied together. Sorted by size, their padding to a common size is about 3%.
_GROUP = 18
#: Images handled together, so that a group's responses stay in the processor's cache.
_CPU_IMAGES = 256


def receptive_fields(local: Local, shape: Shape) -> Tensor:
    """For each place, the indices of its pixels in a flattened C×H×W image."""
    rows, columns = (torch.arange(local.grid) * (side - local.field) // max(local.grid - 1, 1) for side in shape[1:])
    pixels = torch.arange(shape[0] * shape[1] * shape[2]).view(shape)
    windows = pixels.unfold(1, local.field, 1).unfold(2, local.field, 1)[:, rows][:, :, columns]
    return windows.permute(1, 2, 0, 3, 4).reshape(local.grid**2, -1)


def energy_pool(activity: Tensor, group: int) -> Tensor:
    """The layer-normalised root mean square of each `group` consecutive units: B×⌊H/g⌋ from H×B."""
    groups = activity[: len(activity) // group * group].view(-1, group, activity.shape[1])
    energy = (groups.square().mean(1) + 1e-8).sqrt().T
    return layer_norm(energy, energy.shape[1:])


class _Part(NamedTuple):
    """Units that share their inputs, in G sets of M."""

    units: Tensor  # G×M, with H where a set is padded
    inputs: Tensor  # G×D×B
    weight: Tensor  # G×M×D
    response: Tensor  # G×M×B


class PopulationLayer(nn.Module):
    """h = x (s ⊙ W), z = |h|/√(β + Σ h² over the unit's population). Only the live weights exist."""

    weight: Tensor
    place: Tensor
    fields: Tensor
    members: Tensor

    def __init__(self, settings: Settings, shape: Shape, seed: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.local, self.rule, self.rate = settings.local, settings.rule, settings.hebbian.rate[0]
        self.dtype, self.full = dtype, settings.local.connectivity == "full"
        generator, units, pixels = (
            torch.Generator().manual_seed(seed),
            self.local.units,
            shape[0] * shape[1] * shape[2],
        )
        self.register_buffer("fields", receptive_fields(self.local, shape), persistent=False)
        self.register_buffer("place", torch.randint(len(self.fields), (units,), generator=generator))
        # Glorot's start for the dense matrix, drawn in slices: LC keeps, of FC's weights, those in its fields.
        bound, slices = (6 / (pixels + units)) ** 0.5, []
        for places in self.place.split(1024):
            dense = torch.empty(len(places), pixels).uniform_(-bound, bound, generator=generator)
            slices.append(dense if self.full else dense.gather(1, self.fields[places]))
        self.register_buffer("weight", torch.cat(slices))
        self._group_places()

    def _group_places(self) -> None:
        sizes = self.place.bincount(minlength=len(self.fields))
        members = self.place.argsort(stable=True).split(sizes.tolist())
        table = nn.utils.rnn.pad_sequence(list(members), batch_first=True, padding_value=len(self.place))
        order = sizes.argsort(stable=True)
        order = order[sizes[order] > 0]
        self.register_buffer("members", table[order], persistent=False)
        self.group_sizes = [int(group.max()) for group in sizes[order].split(_GROUP)]

    def _parts(self, columns: Tensor) -> Iterator[_Part]:
        weight, columns = self.weight.to(self.dtype), columns.to(self.dtype)
        if self.full:
            units = torch.arange(len(weight), device=weight.device)
            yield _Part(units[None], columns[None], weight[None], (weight @ columns)[None].float())
            return
        weight = torch.cat([weight, weight.new_zeros(1, weight.shape[1])])
        for members, size in zip(self.members.split(_GROUP), self.group_sizes, strict=True):
            units = members[:, :size]
            inputs = nn.functional.embedding(self.fields[self.place[units[:, 0]]], columns)
            kernels = nn.functional.embedding(units, weight)
            yield _Part(units, inputs, kernels, torch.bmm(kernels, inputs).float())

    def _activities(self, images: Tensor) -> Iterator[tuple[_Part, Tensor]]:
        columns = images.flatten(1).T.contiguous()
        parts, total = self._parts(columns), None
        if self.local.populations == "single":
            kept = list(parts)
            parts, total = (
                iter(kept),
                torch.stack([part.response.square().sum((0, 1)) for part in kept]).sum(0),
            )
        for part in parts:
            if total is not None:
                energy = total
            elif self.full:
                squares = nn.functional.pad(part.response[0].square(), (0, 0, 0, 1))
                by_place = nn.functional.embedding_bag(self.members, squares, mode="sum")
                energy = by_place.new_empty(len(self.fields), len(images))
                energy = energy.index_copy_(0, self.place[self.members[:, 0]], by_place)[self.place]
            else:
                energy = part.response.square().sum(1, keepdim=True)
            yield part, part.response.abs().mul_((energy + self.local.beta).rsqrt_())

    def activity(self, images: Tensor) -> Tensor:
        """z, H×B, in the units' own order."""
        result = images.new_empty(len(self.weight) + 1, len(images))
        for part, activity in self._activities(images):
            result.index_copy_(0, part.units.flatten(), activity.flatten(0, 1))
        return result[:-1]

    @staticmethod
    def chunks(images: Tensor) -> tuple[Tensor, ...]:
        return images.split(_CPU_IMAGES) if images.is_cpu else (images,)

    def forward(self, images: Tensor) -> Tensor:
        units, group = len(self.weight), self.local.pool
        pooled = units // group if group else 0
        features = images.new_empty(len(images), units + pooled)
        for chunk, rows in zip(self.chunks(images), self.chunks(features), strict=True):
            activity = self.activity(chunk)
            rows[:, :units] = activity.T
            if pooled:
                rows[:, units:] = energy_pool(activity, group)
        return features

    def prefix(self, layers: int) -> Forward:
        return chain([])

    def learn(self, inputs: Tensor, layers: range) -> None:
        units, size = self.weight.shape
        if self.rule == "hpca":
            mean_activity = torch.stack([self.activity(chunk).sum(1) for chunk in self.chunks(inputs)]).sum(0)
            mean = inputs.flatten(1).mean(0)
            seen = mean.expand(units, -1) if self.full else mean[self.fields[self.place]]
            update = mean_update(seen, mean_activity / len(inputs), self.weight)
        else:
            update = self.weight.new_zeros(units + 1, size)
            for chunk in self.chunks(inputs):
                for part, activity in self._activities(chunk):
                    change = per_sample_update(part.inputs.mT.float(), activity.mT, part.response.mT)
                    update.index_add_(0, part.units.flatten(), change.flatten(0, 1), alpha=len(chunk) / len(inputs))
        self.weight.add_(update[:units], alpha=self.rate)

    def extractor(self) -> Forward:
        return self

    def weights(self) -> list[Tensor]:
        return [self.weight]

    def state(self) -> dict[str, Tensor]:
        return self.state_dict()

    def restore(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict(state)
        self._group_places()
