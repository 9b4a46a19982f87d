"""The `population` layer, which is the paper's fully connected (FC) or locally connected (LC) model.

In this file's shapes, H is the number of units, D the number of inputs of a unit, and B the batch size.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, layer_norm, pad

from hpca_mode.config.base import Shape
from hpca_mode.config.layers import PopulationSettings
from hpca_mode.fastpaths import compiled, counting
from hpca_mode.fastpaths.population import FusedPopulation
from hpca_mode.fastpaths.products import matmul
from hpca_mode.layers.interface import Forward, StepInfo
from hpca_mode.layers.patches import PatchMatrix
from hpca_mode.layers.rule_runner import RuleRunner
from hpca_mode.layers.updater import WeightUpdater
from hpca_mode.rules.view import View, WeightShape

#: The number of images to pass through the layer at a time on a CPU, so that the responses stay in the cache.
CPU_CHUNK_SIZE = 256
#: The number of places in one batched matrix product. They are sorted by size, so padding them adds only about 3%.
_PLACES_PER_PRODUCT = 18
#: The initial weights are drawn for this many units at a time, so that an LC layer never holds the dense matrix.
_UNITS_PER_DRAW = 1024


def make_receptive_fields(settings: PopulationSettings, shape: Shape) -> Tensor:
    """Return the indices of each place's pixels in a flattened C×H×W image, with a row per place.

    The places form a square grid, which is spread evenly over the image.
    """
    _, height, width = shape
    grid = settings.grid
    kernel = settings.kernel
    tops = torch.arange(grid) * (height - kernel) // max(grid - 1, 1)
    lefts = torch.arange(grid) * (width - kernel) // max(grid - 1, 1)
    pixels = torch.arange(prod(shape)).view(shape)
    windows = pixels.unfold(1, kernel, 1).unfold(2, kernel, 1)[:, tops][:, :, lefts]
    return windows.permute(1, 2, 0, 3, 4).reshape(grid**2, -1)


def pool_energy(activity: Tensor, pool_size: int, epsilon: float) -> Tensor:
    """Return the root mean square of every `pool_size` consecutive units, after layer normalization.

    The activity is H×B, and the result is ⌊H/pool_size⌋×B.
    """
    pools = len(activity) // pool_size
    if not pools:
        return activity[:0]
    members = activity[: pools * pool_size].unflatten(0, (pools, pool_size)).unbind(1)
    energy = members[0].square()
    for member in members[1:]:  # Adding one member at a time avoids storing all the squares.
        energy.addcmul_(member, member)
    return layer_norm((energy / pool_size + 1e-8).sqrt().T, (pools,), eps=epsilon).T


class _PlaceBatch(NamedTuple):
    """The operands of one batched matrix product: G places, each padded to M units."""

    #: The indices of each place's pixels, G×D, or None for all the pixels.
    pixels: Tensor | None
    #: The kernels, G×M×D. Those of the padding are zero.
    kernels: Tensor

    @property
    def rows(self) -> int:
        """The number of units, including the padding."""
        return self.kernels.shape[0] * self.kernels.shape[1]


class Population(nn.Module):
    """A layer of units at random places on the image, each of which is normalized by the units of its population.

    For a flattened image x, the response of a unit is h = x·w, and its activity is z = |h|/√(β + Σ h²). The sum runs
    over the unit's population: the units at its place, or with `populations: single` all units. In the FC model, a unit
    sees the whole image. In the LC model, it sees only the receptive field of its place, and only those weights are
    stored. The output is z, followed by the pooled energies.

    Args:
        settings: The layer's settings.
        shape: The shape of one input, as (channels, height, width).
        rule_runner: The layer's rule. The caller initializes its state, from `group_shapes`.
        generator: The source of the units' places and initial weights.
        dtype: The dtype of the large matrix products. The weights are always float32.
    """

    #: The weights, H×D.
    weight: Tensor
    #: The index of each unit's place.
    place: Tensor
    #: The indices of each place's pixels, as `make_receptive_fields` returns them.
    receptive_fields: Tensor
    #: The indices of the units at each occupied place. Its rows are sorted by their number of units, and padded with H.
    members: Tensor
    #: The row of each unit in the concatenated results of the batched products.
    _unit_rows: Tensor
    #: The indices of the units, sorted by their places, and the position of each unit in that order.
    _units_by_place: Tensor
    _rank_by_place: Tensor
    #: The number of units at each occupied place, in the order of the places.
    place_sizes: dict[int, int]

    def __init__(
        self,
        settings: PopulationSettings,
        shape: Shape,
        rule_runner: RuleRunner,
        generator: torch.Generator,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.dtype = dtype
        self.is_fully_connected = settings.connectivity == "full"
        self.add_module("state", rule_runner)  # Saved models hold the rule's state under this name.
        self.register_buffer("receptive_fields", make_receptive_fields(settings, shape), persistent=False)
        place_count = len(self.receptive_fields)
        self.register_buffer("place", torch.randint(place_count, (settings.channels,), generator=generator))
        self.register_buffer("weight", self._draw_weight(prod(shape), generator))
        self.updater = WeightUpdater(settings.step, self.weight.shape)
        self._index_places()
        self.register_load_state_dict_post_hook(Population._reindex_after_loading)

    def _draw_weight(self, pixels: int, generator: torch.Generator) -> Tensor:
        """Draw Glorot's uniform weights for the FC model. The LC model keeps those within its receptive fields."""
        bound = (6 / (pixels + len(self.place))) ** 0.5
        parts = []
        for places in self.place.split(_UNITS_PER_DRAW):
            dense = torch.empty(len(places), pixels).uniform_(-bound, bound, generator=generator)
            parts.append(dense if self.is_fully_connected else dense.gather(1, self.receptive_fields[places]))
        return torch.cat(parts)

    def _index_places(self) -> None:
        """Compute the look-up tables that follow from `place`."""
        unit_count = len(self.place)
        sizes = self.place.bincount(minlength=len(self.receptive_fields))
        self.place_sizes = {place: size for place, size in enumerate(sizes.tolist()) if size}

        self.register_buffer("_units_by_place", self.place.argsort(stable=True), persistent=False)
        self.register_buffer("_rank_by_place", self._units_by_place.argsort(), persistent=False)
        units_by_place = list(self._units_by_place.split(sizes.tolist()))
        members = nn.utils.rnn.pad_sequence(units_by_place, batch_first=True, padding_value=unit_count)
        places_by_size = sizes.argsort(stable=True)
        places_by_size = places_by_size[sizes[places_by_size] > 0]
        self.register_buffer("members", members[places_by_size], persistent=False)

        self._padded_sizes = [int(batch.max()) for batch in sizes[places_by_size].split(_PLACES_PER_PRODUCT)]
        unit_of_row = torch.cat([units.flatten() for units in self._split_members()])
        # The padding has the highest index, so it sorts last.
        self.register_buffer("_unit_rows", unit_of_row.argsort()[:unit_count], persistent=False)

    def _reindex_after_loading(self, _incompatible_keys: object) -> None:
        self._index_places()

    def _split_members(self) -> list[Tensor]:
        """Split `members` into the units of each batched product, G×M."""
        batches = self.members.split(_PLACES_PER_PRODUCT)
        return [units[:, :size] for units, size in zip(batches, self._padded_sizes, strict=True)]

    def _list_groups(self) -> list[tuple[int | None, Tensor | slice]]:
        """Return the key and the unit indices of each group of units that have the same inputs, and so learn together.

        In the LC model, each occupied place is a group. The FC model is a single group, whose key is None.
        """
        if self.is_fully_connected:
            return [(None, slice(None))]
        units_by_place = self._units_by_place.split(list(self.place_sizes.values()))
        return list(zip(self.place_sizes, units_by_place, strict=True))

    @property
    def rule_runner(self) -> RuleRunner:
        """The layer's rule, with its state."""
        return cast(RuleRunner, self.state)

    # Weights and kernels

    def learned_tensors(self) -> list[Tensor]:
        """Return the weights. This layer has no bias."""
        return [self.weight]

    def group_shapes(self, classes: int) -> dict[int | None, WeightShape]:
        """Return the shape of the weights of each group of units that has a state of its own. See `RuleRunner`."""
        return {group: WeightShape(self.weight[units].shape, classes) for group, units in self._list_groups()}

    def compute_kernels(self) -> Tensor:
        """Return the kernels that multiply the inputs, H×D. They are meaningful only if the response is linear."""
        if not self.rule_runner.has_own_kernels:
            return self.weight
        kernels = torch.empty_like(self.weight)
        for group, units in self._list_groups():
            kernels[units] = self.rule_runner.compute_kernels(self.weight[units], group)
        return kernels

    def scale_kernels(self, factors: Tensor) -> None:
        """Scale the kernels of a rule that overrides `kernels`, by a factor per unit (H×1)."""
        for group, units in self._list_groups():
            self.rule_runner.set_gain(factors[units], group)

    # The differentiable forward pass and the learning step, which take one group of units at a time

    def forward(self, images: Tensor, training: bool = False) -> Tensor:
        """Return the output, B×features×1×1, without learning. `training` has no effect in this layer."""
        activity = torch.cat([group_pass.compute_activity() for group_pass in self._pass_groups(images)], 1)
        if not self.is_fully_connected:  # The groups come in the order of the places. Restore that of the units.
            activity = activity[:, self._rank_by_place]
        if self.settings.group:
            pooled = pool_energy(activity.T, self.settings.group, self.settings.pool_epsilon)
            activity = torch.cat([activity, pooled.T], 1)
        return activity[:, :, None, None]

    def learn(self, views: Sequence[Tensor], step: StepInfo, return_outputs: bool) -> list[Tensor]:
        """Take one learning step on the views of a batch.

        With `return_outputs`, return the layer's output for each view, as it was before the update. The list is empty
        otherwise.
        """
        outputs = list(map(self.frozen_forward(), views)) if return_outputs else []
        if step.plastic and self.settings.learns:
            self._update_weights(views, step)
        return outputs

    def _update_weights(self, views: Sequence[Tensor], step: StepInfo) -> None:
        update = torch.empty_like(self.weight)
        rate = self.settings.rate_at(step.progress)
        passes_by_view = [self._pass_groups(images) for images in views]
        for (group, units), *passes in zip(self._list_groups(), *passes_by_view, strict=True):
            rule_views = [group_pass.make_view(step, rate, group) for group_pass in passes]
            update[units] = self.rule_runner.compute_update(rule_views, self.weight[units], group)
        self.updater(rate, update, self.weight)

    def _pass_groups(self, images: Tensor) -> Iterator["_GroupPass"]:
        """Yield the forward pass of each group of `_list_groups`. If it can, it computes only one at a time."""
        passes: Iterable[_GroupPass] = self._respond_by_group(self._to_columns(images))
        if self.settings.populations == "single":
            passes = list(passes)
            total_energy = torch.stack([each.response.square().sum(1, keepdim=True) for each in passes]).sum(0)
            for group_pass in passes:
                group_pass.total_energy = total_energy
        yield from passes

    def _respond_by_group(self, columns: Tensor) -> Iterator["_GroupPass"]:
        for group, units in self._list_groups():
            inputs = columns if group is None else embedding(self.receptive_fields[group], columns)
            patches = PatchMatrix(inputs.T)
            yield _GroupPass(self, patches, self.rule_runner.respond(patches, self.weight[units], group))

    def _to_columns(self, images: Tensor) -> Tensor:
        """Return the images as a pixels×B matrix, from which `embedding` can gather whole rows."""
        return images.flatten(1).T.contiguous().to(self.dtype)

    def sum_over_places(self, values: Tensor) -> Tensor:
        """Replace each unit's row of `values` (H×B) by the sum over the units at its place."""
        # Unlike `index_add_`, `embedding_bag` gives exactly the same sums in every run on CUDA.
        sums = embedding_bag(self.members, pad(values, (0, 0, 0, 1)).contiguous(), mode="sum")
        sums_by_place = sums.new_empty(len(self.receptive_fields), values.shape[1])
        sums_by_place.index_copy_(0, self.place[self.members[:, 0]], sums)
        return embedding(self.place, sums_by_place)

    # The faster forward pass for fixed weights. It has a row per unit, so that a population's values are contiguous.

    def frozen_forward(self) -> Forward:
        """Return a faster form of `forward`, which is valid until the weights change."""
        if not self.rule_runner.is_linear:
            return self
        compute_features = self.frozen_features(self.settings.group)

        def forward(images: Tensor) -> Tensor:
            # The faster form writes into a preallocated tensor, which passes no gradient and cannot be exported.
            if images.requires_grad or torch.compiler.is_exporting():
                return self(images)
            return compute_features(images)[:, :, None, None]

        return forward

    def frozen_features(self, pool: int) -> Forward:
        """Return a function from images to B×features, which is valid until the weights change.

        The features are the units' activities, followed by the energy of every `pool` units unless `pool` is 0.
        """
        settings = self.settings
        kernels = self.compute_kernels()
        is_local_by_place = not self.is_fully_connected and settings.populations == "places"
        # The C routine's float32 is faster than torch's bfloat16, so it serves both precisions.
        if is_local_by_place and compiled.try_use("population", kernels):
            fused = FusedPopulation(kernels, self.place, self.receptive_fields, settings.beta)
            return partial(fused.compute_features, pool_size=pool, pool_epsilon=settings.pool_epsilon)
        return partial(self._compute_features, batches=self._make_batches(kernels.to(self.dtype)), pool_size=pool)

    def _make_batches(self, kernels: Tensor) -> list[_PlaceBatch]:
        if self.is_fully_connected:
            return [_PlaceBatch(pixels=None, kernels=kernels[None])]
        kernels = pad(kernels, (0, 0, 0, 1))  # The padding of `members` selects this row of zeros.
        batches = []
        for units in self._split_members():
            places = self.place[units[:, 0]]
            batches.append(_PlaceBatch(self.receptive_fields[places], embedding(units, kernels)))
        return batches

    def _compute_features(self, images: Tensor, batches: list[_PlaceBatch], pool_size: int) -> Tensor:
        units = len(self.weight)
        pools = units // pool_size if pool_size else 0
        batch_rows = [batch.rows for batch in batches]
        features = images.new_empty(units + pools, len(images))
        # The LC model's activities come sorted by place and padded, so they need a tensor of their own.
        activity = features[:units] if self.is_fully_connected else images.new_empty(sum(batch_rows), len(images))

        normalized_responses = self._respond_and_normalize(images, batches)
        for (response, factor), destination in zip(normalized_responses, activity.split(batch_rows), strict=True):
            torch.mul(response.abs_(), factor, out=destination.view(response.shape))
        if not self.is_fully_connected:
            torch.index_select(activity, 0, self._unit_rows, out=features[:units])
        if pools:
            features[units:] = pool_energy(features[:units], pool_size, self.settings.pool_epsilon)
        return features.T

    def _respond_and_normalize(self, images: Tensor, batches: list[_PlaceBatch]) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each batch's responses h (G×M×B), with the factor 1/√(β + Σ h²) that turns |h| into the activity."""
        responses: Iterable[Tensor] = self._respond_by_batch(images, batches)
        total_energy = None
        if self.settings.populations == "single":
            responses = list(responses)
            total_energy = torch.stack([response.square().sum((0, 1)) for response in responses]).sum(0)
        for response in responses:
            if total_energy is not None:
                energy = total_energy
            elif self.is_fully_connected:
                energy = self.sum_over_places(response[0].square())
            else:
                energy = response.square().sum(1, keepdim=True)
            yield response, (energy + self.settings.beta).rsqrt_()

    def _respond_by_batch(self, images: Tensor, batches: list[_PlaceBatch]) -> Iterator[Tensor]:
        columns = self._to_columns(images)
        units, inputs_per_unit = self.weight.shape
        padding_rows = sum(batch.rows for batch in batches) - units
        counting.add_skipped(-padding_rows * inputs_per_unit * len(images))  # The plain equation has no padding.
        for batch in batches:
            if batch.pixels is None:
                response = matmul(batch.kernels[0], columns).unsqueeze(0)
            else:
                response = torch.bmm(batch.kernels, embedding(batch.pixels, columns))
            yield response.float()


@dataclass
class _GroupPass:
    """The forward pass of one group of M units that have the same inputs."""

    layer: Population
    #: The inputs x, B×D.
    patches: PatchMatrix
    #: The responses h, B×M.
    response: Tensor
    #: With `populations: single`, the sum of h² over all the layer's units, B×1.
    total_energy: Tensor | None = None

    def compute_activity(self) -> Tensor:
        """Return the activities z, B×M."""
        return self._normalize(self.response, self.total_energy)

    def activate(self, response: Tensor) -> Tensor:
        """Return the activities that would follow if this group gave `response`, and all others stayed the same."""
        if self.total_energy is None:
            return self._normalize(response, total_energy=None)
        total_energy = self.total_energy + (response.square() - self.response.square()).sum(1, keepdim=True)
        return self._normalize(response, total_energy)

    def make_view(self, step: StepInfo, rate: float, group: int | None) -> View:
        """Build the view that the rule receives."""
        runner = self.layer.rule_runner
        return runner.make_view(
            self.patches,
            response=self.response.detach,
            output=self.compute_activity,
            equations=runner.make_equations(self.patches, self.activate, group),
            step=step,
            rate=rate,
            images=len(self.response),
            device=self.response.device,
            group=group,
        )

    def _normalize(self, response: Tensor, total_energy: Tensor | None) -> Tensor:
        if total_energy is not None:
            energy = total_energy
        elif self.layer.is_fully_connected:
            energy = self.layer.sum_over_places(response.square().T).T
        else:
            energy = response.square().sum(1, keepdim=True)
        return response.abs() * (energy + self.layer.settings.beta).rsqrt()
