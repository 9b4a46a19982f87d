"""The learning step of a `Block`: it builds the views that the rule receives, and applies the rule's update.

A rule may read the response, the output, both or neither. So each is computed only when it is first needed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional as F

from hpca_mode.layers.activation import activate
from hpca_mode.layers.interface import StepInfo
from hpca_mode.layers.patches import PatchMatrix
from hpca_mode.layers.wiring import couple_neighbours
from hpca_mode.rules.view import LayerEquations, State, View

if TYPE_CHECKING:
    from hpca_mode.layers.block import Block


def learn_from_images(block: Block, views: Sequence[Tensor], step: StepInfo, return_outputs: bool) -> list[Tensor]:
    """Take one step on views of B×C×H×W images. With `return_outputs`, return their outputs from before the update."""
    passes = []
    for index, images in enumerate(views):
        padded = block.normalize_and_pad(images, training=True, update_statistics=index == 0)
        passes.append(_ImagePass(block, padded))
    outputs = [image_pass.compute_block_output() for image_pass in passes] if return_outputs else []
    if step.plastic and block.settings.learns:
        _update_weights(block, passes, step, images=len(views[0]))
    return outputs


def learn_from_sampled_patches(block: Block, views: Sequence[Tensor], step: StepInfo) -> None:
    """Take one step on views of patches (N×D, or positions×N×D), each of which counts as an image of its own."""
    if step.plastic and block.settings.learns:
        passes = [_PatchPass(block, PatchMatrix(patches.to(block.dtype))) for patches in views]
        _update_weights(block, passes, step, images=views[0].shape[-2])


class _PatchPass:
    """The lazy forward pass of one view, from the patches that the rule sees to the response.

    Products and responses are N×O, or positions×N×O. This base class serves sampled patches. They have no place in an
    image, and so no neighbours, and their products are their response.
    """

    def __init__(self, block: Block, patches: PatchMatrix) -> None:
        self.block = block
        self.patches = patches

    @cached_property
    def response(self) -> Tensor:
        """The response at the current weights."""
        return self.block.compute_products(self.patches)

    def products_to_response(self, products: Tensor) -> Tensor:
        return products

    def respond_with(self, position: int | None, weight: Tensor, state: State) -> Tensor:
        """Return the response as a differentiable function of `weight` and `state`.

        With a `position`, they are that position's, and so is the response. The other positions' weights stay fixed.
        """
        settings = self.block.settings
        runner = self.block.rule_runner
        is_cosine = settings.response == "cosine"
        if is_cosine:
            weight = _normalize_kernel_pixels(weight, kernel_shape=self.block.weight.shape[-3:])
        if position is None:
            return self.products_to_response(runner.respond(self.patches, weight, state=state))

        products = runner.respond(self.patches.at_position(position), weight, position, state)
        if not (is_cosine or settings.lateral or settings.coupling):
            return products
        # Those three steps work on whole maps, so put this position's products among the others'.
        return self.products_to_response(self._fixed_products.select_scatter(products, 0, position))[position]

    @cached_property
    def _fixed_products(self) -> Tensor:
        return self.block.compute_products(self.patches)


class _ImagePass(_PatchPass):
    """The lazy forward pass of padded B×H×W×C images."""

    def __init__(self, block: Block, padded: Tensor) -> None:
        self._padded = padded
        self._raw_patches = block.extract_patches(padded.to(block.dtype))
        super().__init__(block, block.prepare_patches(self._raw_patches))

    @cached_property
    def response(self) -> Tensor:
        return self._raw_patches.as_rows(self._response_maps)

    def products_to_response(self, products: Tensor) -> Tensor:
        maps = self._raw_patches.as_maps(products)
        return self._raw_patches.as_rows(self.block.products_to_response(maps, self._padded))

    def compute_block_output(self) -> Tensor:
        """Return the activated and pooled output, B×O×H×W."""
        return self.block.response_to_output(self._response_maps)

    @cached_property
    def _response_maps(self) -> Tensor:
        return self.block.compute_response_maps(self._raw_patches, self.patches, self._padded)


class _CoupledPass(_PatchPass):
    """Another pass, with each response mixed with those of the neighbouring positions. Only the rule sees the mix."""

    def __init__(self, source: _PatchPass) -> None:
        super().__init__(source.block, source.patches)
        self._source = source

    @cached_property
    def response(self) -> Tensor:
        return self._couple(self._source.response)

    def products_to_response(self, products: Tensor) -> Tensor:
        return self._couple(self._source.products_to_response(products))

    def _couple(self, response: Tensor) -> Tensor:
        return couple_neighbours(response, self.block.response_size, self.block.settings.coupling)


def _normalize_kernel_pixels(weight: Tensor, kernel_shape: Sequence[int]) -> Tensor:
    """Scale each pixel of each kernel (a row of `weight`) to unit length over the channels, for a cosine response."""
    pixels = weight.unflatten(-1, kernel_shape)
    # A pruned pixel has no direction, and normalizing it would give it a gradient of 10¹².
    return torch.where(pixels.any(-1, keepdim=True), F.normalize(pixels, dim=-1), pixels).flatten(-3)


def _make_view(forward_pass: _PatchPass, step: StepInfo, rate: float, images: int, position: int | None) -> View:
    """Build the rule's view of one position, or of the whole block if `position` is None."""
    block = forward_pass.block
    activate_response = partial(activate, settings=block.settings)

    def get_response() -> Tensor:
        return forward_pass.response if position is None else forward_pass.response[position]

    view = block.rule_runner.make_view(
        forward_pass.patches if position is None else forward_pass.patches.at_position(position),
        response=get_response,
        output=lambda: activate_response(get_response()),
        equations=LayerEquations(partial(forward_pass.respond_with, position), activate_response),
        step=step,
        rate=rate,
        images=images,
        device=block.weight.device,
        group=position,
    )
    if block.shares_weights and not step.sampled:
        view.height, view.width = block.response_size
    return view


def _update_weights(block: Block, passes: Sequence[_PatchPass], step: StepInfo, images: int) -> None:
    weight = block.get_weight_matrix()
    rate = block.settings.rate_at(step.progress)
    if block.settings.coupling:
        passes = [_CoupledPass(forward_pass) for forward_pass in passes]

    def compute_update(position: int | None) -> Tensor:
        views = [_make_view(forward_pass, step, rate, images, position) for forward_pass in passes]
        return block.rule_runner.compute_update(views, weight if position is None else weight[position], position)

    if block.separate_positions:
        update = torch.stack([compute_update(position) for position in block.separate_positions])
    else:
        update = compute_update(position=None)
    block.updater(rate, update, weight)
    block.store_weight_matrix(weight)
