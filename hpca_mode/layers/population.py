"""The fully and locally connected layers of the paper's equation 1.

The plain frozen pass computes with units along the rows (H×B), where a population's responses are contiguous.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, layer_norm, pad

from hpca_mode.config import layers as config
from hpca_mode.config.base import Shape
from hpca_mode.fastpaths import compiled, counting
from hpca_mode.fastpaths.population import Places
from hpca_mode.layers.interface import Forward, Step
from hpca_mode.layers.patches import PatchRows
from hpca_mode.layers.plasticity import Plasticity
from hpca_mode.layers.stepping import Stepper
from hpca_mode.rules.base import Shape as WeightShape

#: Populations multiplied together. Sorted by size, their padding to a common size is about 3%.
_GROUP = 18
#: Images handled together, so that a group's responses stay in the processor's cache.
CPU_IMAGES = 256


def receptive_fields(local: config.PopulationSettings, shape: Shape) -> Tensor:
    """For each place, the indices of its pixels in a flattened C×H×W image."""
    rows, columns = (torch.arange(local.grid) * (side - local.kernel) // max(local.grid - 1, 1) for side in shape[1:])
    pixels = torch.arange(prod(shape)).view(shape)
    windows = pixels.unfold(1, local.kernel, 1).unfold(2, local.kernel, 1)[:, rows][:, :, columns]
    return windows.permute(1, 2, 0, 3, 4).reshape(local.grid**2, -1)


def energy_pool(activity: Tensor, group: int, epsilon: float) -> Tensor:
    """The layer-normalised root mean square of each `group` consecutive units: ⌊H/g⌋×B from H×B."""
    if len(activity) < group:
        return activity[:0]
    members = activity[: len(activity) // group * group].unflatten(0, (-1, group)).unbind(1)
    energy = members[0].square()
    for member in members[1:]:  # One at a time, so that the squares are never written out.
        energy.addcmul_(member, member)
    return layer_norm((energy / group + 1e-8).sqrt().T, energy.shape[:1], eps=epsilon).T


class _Group(NamedTuple):
    """G sets of M units, each set with the same inputs."""

    units: Tensor  # G×M, with H where a set is padded
    pixels: Tensor | None  # G×D; None is all of them
    weight: Tensor  # G×M×D


class Population(nn.Module):
    """h = x (s ⊙ W), z = |h|/√(β + Σ h² over the unit's population). Only the live weights exist."""

    weight: Tensor
    place: Tensor
    fields: Tensor
    members: Tensor
    rows: Tensor

    def __init__(
        self,
        settings: config.PopulationSettings,
        shape: Shape,
        plasticity: Plasticity,
        generator: torch.Generator,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.settings, self.dtype, self.full = settings, dtype, settings.connectivity == "full"
        self.add_module("state", plasticity)
        units, pixels = settings.channels, prod(shape)
        self.register_buffer("fields", receptive_fields(settings, shape), persistent=False)
        self.register_buffer("place", torch.randint(len(self.fields), (units,), generator=generator))
        # Glorot's start for the dense matrix, drawn in slices: LC keeps, of FC's weights, those in its fields.
        bound, slices = (6 / (pixels + units)) ** 0.5, []
        for places in self.place.split(1024):
            dense = torch.empty(len(places), pixels).uniform_(-bound, bound, generator=generator)
            slices.append(dense if self.full else dense.gather(1, self.fields[places]))
        self.register_buffer("weight", torch.cat(slices))
        self.stepper = Stepper(settings.step, self.weight.shape)
        self._group_places()
        self.register_load_state_dict_post_hook(Population._after_loading)

    @property
    def plasticity(self) -> Plasticity:
        """The rule at work. As a module it is called `state`, which is what model files hold of it."""
        return cast(Plasticity, self.state)

    def learned_tensors(self) -> list[Tensor]:
        return [self.weight]

    def _after_loading(self, _: object) -> None:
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
        #: The units that have the same inputs, and so learn together: those of a place, or in FC all of them.
        self.sizes = {place: size for place, size in enumerate(sizes.tolist()) if size}

    def _sets(self) -> list[Tensor]:
        return [units[:, :size] for units, size in zip(self.members.split(_GROUP), self.group_sizes, strict=True)]

    def kernels(self) -> Tensor:
        """What multiplies each unit's inputs, where the response is linear in them."""
        if not self.plasticity.own_kernels:
            return self.weight
        kernels = torch.empty_like(self.weight)
        for place, units in self._learning_sets():
            kernels[units] = self.plasticity.kernels(self.weight[units], place)
        return kernels

    def scale_kernels(self, factors: Tensor) -> None:
        """Of a rule with kernels of its own. `factors` is a column, with one for each unit."""
        for place, units in self._learning_sets():
            self.plasticity.set_gain(factors[units], place)

    def _batches(self, weight: Tensor) -> list[_Group]:
        """The weights, arranged for batched products."""
        if self.full:
            return [_Group(torch.arange(len(weight), device=weight.device)[None], None, weight[None])]
        weight = pad(weight, (0, 0, 0, 1))
        return [_Group(units, self.fields[self.place[units[:, 0]]], embedding(units, weight)) for units in self._sets()]

    def _responses(self, images: Tensor, groups: list[_Group]) -> Iterator[tuple[_Group, Tensor, Tensor]]:
        columns = images.flatten(1).T.contiguous().to(self.dtype)
        padding = sum(group.units.numel() for group in groups) - len(self.weight)
        counting.add_skipped(-padding * self.weight.shape[1] * len(images))
        for group in groups:
            inputs = columns[None] if group.pixels is None else embedding(group.pixels, columns)
            yield group, inputs, torch.bmm(group.weight, inputs).float()

    def _population_sums(self, values: Tensor) -> Tensor:
        """For each row of H×B, the sum over its unit's population. Unlike `index_add_`, it repeats exactly on CUDA."""
        sums = embedding_bag(self.members, pad(values, (0, 0, 0, 1)).contiguous(), mode="sum")
        by_place = sums.new_empty(len(self.fields), values.shape[1]).index_copy_(
            0, self.place[self.members[:, 0]], sums
        )
        return embedding(self.place, by_place)

    def _parts(self, images: Tensor, groups: list[_Group]) -> Iterator[tuple[_Group, Tensor, Tensor, Tensor]]:
        """Each group with its inputs (G×D×B), responses h (G×M×B), and the factor that makes |h| into z."""
        responses, total = self._responses(images, groups), None
        if self.settings.populations == "single":
            kept = list(responses)
            responses, total = iter(kept), torch.stack([h.square().sum((0, 1)) for *_, h in kept]).sum(0)
        for group, inputs, response in responses:
            if total is not None:
                energy = total
            elif self.full:
                energy = self._population_sums(response[0].square())
            else:
                energy = response.square().sum(1, keepdim=True)
            yield group, inputs, response, (energy + self.settings.beta).rsqrt_()

    def _features(self, images: Tensor, groups: list[_Group], pool: int) -> Tensor:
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
            table[units:] = energy_pool(table[:units], pool, self.settings.pool_epsilon)
        return table.T

    def frozen_features(self, pool: int) -> Forward:
        """z in the units' own order, then the pooled energies: a row an image."""
        settings, kernels = self.settings, self.kernels().to(self.dtype)
        if not self.full and settings.populations == "places" and compiled.take("population", kernels):
            places = Places(kernels, self.place, self.fields, settings.beta)
            return partial(places.features, group=pool, epsilon=settings.pool_epsilon)
        return partial(self._features, groups=self._batches(kernels), pool=pool)

    def _learning_sets(self) -> list[tuple[int | None, Tensor | slice]]:
        if self.full:
            return [(None, slice(None))]
        return list(zip(self.sizes, self.place.argsort(stable=True).split(list(self.sizes.values())), strict=True))

    def groups(self, classes: int) -> dict[int | None, WeightShape]:
        return {place: WeightShape.of(self.weight[units].shape, classes) for place, units in self._learning_sets()}

    def _seen(
        self, images: Tensor
    ) -> Iterator[tuple[PatchRows, Tensor, Callable[[Tensor], Tensor], Callable[[], Tensor]]]:
        """For each learning set: its inputs x (B×D), its responses h (B×M), z as a function of h, and z itself."""
        columns = images.flatten(1).T.contiguous().to(self.dtype)

        def respond(place: int | None, units: Tensor | slice) -> tuple[PatchRows, Tensor]:
            patches = PatchRows((columns if place is None else embedding(self.fields[place], columns)).T)
            return patches, self.plasticity.respond(patches, self.weight[units], place)

        def output(response: Tensor, total: Tensor | None) -> Tensor:
            energy = response.square() if total is None else total
            if total is None and self.full:
                energy = self._population_sums(energy.T).T
            elif total is None:
                energy = energy.sum(1, keepdim=True)
            return response.abs() * (energy + self.settings.beta).rsqrt()

        def activate(seen: Tensor, response: Tensor) -> Tensor:
            """z if one set gave `response` in place of `seen`, and the other sets' responses stayed the same."""
            if total is None:
                return output(response, None)
            return output(response, total + (response.square() - seen.square()).sum(1, keepdim=True))

        responses, total = (respond(*one) for one in self._learning_sets()), None
        if self.settings.populations == "single":
            kept = list(responses)
            responses = (one for one in kept)
            total = torch.stack([h.square().sum(1, keepdim=True) for _, h in kept]).sum(0)
        for patches, response in responses:
            yield patches, response, partial(activate, response), partial(output, response, total)

    def forward(self, images: Tensor, training: bool = False) -> Tensor:
        """B×features×1×1, plainly and differentiably."""
        activity = torch.cat([output() for *_, output in self._seen(images)], 1)
        if not self.full:
            activity = activity[:, self.place.argsort(stable=True).argsort()]
        if self.settings.group:
            pooled = energy_pool(activity.T, self.settings.group, self.settings.pool_epsilon)
            activity = torch.cat([activity, pooled.T], 1)
        return activity[:, :, None, None]

    def frozen(self) -> Forward:
        if not self.plasticity.linear:
            return self
        features = self.frozen_features(self.settings.group)

        def forward(images: Tensor) -> Tensor:
            if images.requires_grad:  # The features are written into a table, which passes no gradient.
                return self(images)
            return features(images)[:, :, None, None]

        return forward

    def learn(self, views: Sequence[Tensor], step: Step, pass_on: bool) -> list[Tensor]:
        outputs = list(map(self.frozen(), views)) if pass_on else []
        if step.plastic and self.settings.learns:
            update, rate = torch.empty_like(self.weight), self.settings.rate_at(step.share)
            for (place, units), *seen in zip(self._learning_sets(), *map(self._seen, views), strict=True):
                shown = []
                for x, h, activate, z in seen:
                    equations = self.plasticity.equations(x, activate, place)
                    shown.append(self.plasticity.view(x, h.detach, z, equations, step, rate, len(h), h.device, place))
                update[units] = self.plasticity.direction(shown, self.weight[units], place)
            self.stepper(rate, update, self.weight)
        return outputs
