"""The fully and locally connected layers of the paper's equation 1.

Both compute with units along the rows (H×B), where a population's responses are whole, contiguous rows.
"""

from collections.abc import Iterator
from functools import partial
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, layer_norm, pad

from hpca_mode.networks.geometry import Shape
from hpca_mode.networks.interface import Forward, chain
from hpca_mode.rules.population import mean_update, per_sample_update
from hpca_mode.settings import Local, Settings

#: Populations multiplied together. Sorted by size, their padding to a common size is about 3%.
_GROUP = 18
#: Images handled together, so that a group's responses stay in the processor's cache.
CPU_IMAGES = 256


def receptive_fields(local: Local, shape: Shape) -> Tensor:
    """For each place, the indices of its pixels in a flattened C×H×W image."""
    rows, columns = (torch.arange(local.grid) * (side - local.field) // max(local.grid - 1, 1) for side in shape[1:])
    pixels = torch.arange(prod(shape)).view(shape)
    windows = pixels.unfold(1, local.field, 1).unfold(2, local.field, 1)[:, rows][:, :, columns]
    return windows.permute(1, 2, 0, 3, 4).reshape(local.grid**2, -1)


def energy_pool(activity: Tensor, group: int) -> Tensor:
    """The layer-normalised root mean square of each `group` consecutive units: ⌊H/g⌋×B from H×B."""
    members = activity[: len(activity) // group * group].unflatten(0, (-1, group)).unbind(1)
    energy = members[0].square()
    for member in members[1:]:  # One at a time, so that the squares are never written out.
        energy.addcmul_(member, member)
    return layer_norm((energy / group + 1e-8).sqrt_().T, energy.shape[:1]).T


class _Group(NamedTuple):
    """G sets of M units, each set with the same inputs."""

    units: Tensor  # G×M, with H where a set is padded
    pixels: Tensor | None  # G×D; None is all of them
    weight: Tensor  # G×M×D


class PopulationLayer(nn.Module):
    """h = x (s ⊙ W), z = |h|/√(β + Σ h² over the unit's population). Only the live weights exist."""

    weight: Tensor
    place: Tensor
    fields: Tensor
    members: Tensor
    rows: Tensor

    def __init__(self, settings: Settings, shape: Shape, seed: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.local, self.rule, self.rate = settings.local, settings.rule, settings.hebbian.rate[0]
        self.dtype, self.full = dtype, settings.local.connectivity == "full"
        generator, units, pixels = torch.Generator().manual_seed(seed), self.local.units, prod(shape)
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
        # Where each unit is among the groups' rows. Padding has the highest number, and sorts last.
        rows = torch.cat([units.flatten() for units in self._sets()]).argsort()[: len(self.place)]
        self.register_buffer("rows", rows, persistent=False)

    def _sets(self) -> list[Tensor]:
        return [units[:, :size] for units, size in zip(self.members.split(_GROUP), self.group_sizes, strict=True)]

    def groups(self) -> list[_Group]:
        """The weights, arranged for batched products. Valid until the layer learns."""
        weight = self.weight.to(self.dtype)
        if self.full:
            return [_Group(torch.arange(len(weight), device=weight.device)[None], None, weight[None])]
        weight = pad(weight, (0, 0, 0, 1))
        return [_Group(units, self.fields[self.place[units[:, 0]]], embedding(units, weight)) for units in self._sets()]

    def _responses(self, images: Tensor, groups: list[_Group]) -> Iterator[tuple[_Group, Tensor, Tensor]]:
        columns = images.flatten(1).T.contiguous().to(self.dtype)
        for group in groups:
            inputs = columns[None] if group.pixels is None else embedding(group.pixels, columns)
            yield group, inputs, torch.bmm(group.weight, inputs).float()

    def _parts(self, images: Tensor, groups: list[_Group]) -> Iterator[tuple[_Group, Tensor, Tensor, Tensor]]:
        """Each group with its inputs (G×D×B), responses h (G×M×B), and the factor that makes |h| into z."""
        responses, total = self._responses(images, groups), None
        if self.local.populations == "single":
            kept = list(responses)
            responses, total = iter(kept), torch.stack([h.square().sum((0, 1)) for *_, h in kept]).sum(0)
        for group, inputs, response in responses:
            if total is not None:
                energy = total
            elif self.full:
                by_place = embedding_bag(self.members, pad(response[0].square(), (0, 0, 0, 1)), mode="sum")
                energy = by_place.new_empty(len(self.fields), len(images))
                energy = energy.index_copy_(0, self.place[self.members[:, 0]], by_place)[self.place]
            else:
                energy = response.square().sum(1, keepdim=True)
            yield group, inputs, response, (energy + self.local.beta).rsqrt_()

    def features(self, images: Tensor, groups: list[_Group], pool: int) -> Tensor:
        """z in the units' own order, then the pooled energies: a row an image, stored column by column."""
        units = len(self.weight)
        width = units + (units // pool if pool else 0)
        sizes = [group.units.numel() for group in groups]
        table = images.new_empty(width, len(images))
        grouped = table[:units] if self.full else images.new_empty(sum(sizes), len(images))
        for (*_, response, factor), rows in zip(self._parts(images, groups), grouped.split(sizes), strict=True):
            torch.mul(response.abs_(), factor, out=rows.view(response.shape))
        if not self.full:
            torch.index_select(grouped, 0, self.rows, out=table[:units])
        if width > units:
            table[units:] = energy_pool(table[:units], pool)
        return table.T

    def forward(self, images: Tensor) -> Tensor:
        return self.extractor()(images)

    def prefix(self, layers: int) -> Forward:
        return chain([])

    def learn(self, inputs: Tensor, layers: range) -> None:
        units, groups, per_sample = len(self.weight), self.groups(), self.rule == "hpca-per-sample"
        means = self.weight.new_zeros(units + 1, self.weight.shape[1] if per_sample else 1)
        for chunk in inputs.split(CPU_IMAGES) if inputs.is_cpu else [inputs]:
            for group, seen, response, factor in self._parts(chunk, groups):
                activity = response.abs().mul_(factor)
                if per_sample:
                    mean = per_sample_update(seen.mT.float(), activity.mT, response.mT)
                else:
                    mean = activity.mean(2, keepdim=True)
                means.index_add_(0, group.units.flatten(), mean.flatten(0, 1), alpha=len(chunk) / len(inputs))
        update = means[:units]
        if not per_sample:
            image = inputs.flatten(1).mean(0)
            update = mean_update(image if self.full else image[self.fields[self.place]], update[:, 0], self.weight)
        self.weight.add_(update, alpha=self.rate)

    def extractor(self) -> Forward:
        return partial(self.features, groups=self.groups(), pool=self.local.pool)

    def weights(self) -> list[Tensor]:
        return [self.weight]

    def state(self) -> dict[str, Tensor]:
        return self.state_dict()

    def restore(self, state: dict[str, Tensor]) -> None:
        self.load_state_dict(state)
        self._group_places()
