"""The `conv`, `local` and `dense` layers: their weights and their forward pass.

Their learning step is in block_learning.py.
"""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hpca_mode.config.base import Shape
from hpca_mode.config.layers import POOLS, BlockSettings
from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.convolution import Epilogue, FusedConvolution
from hpca_mode.layers import block_learning
from hpca_mode.layers.activation import normalize_contrast, preactivate, rectify_and_pool
from hpca_mode.layers.initialization import draw_initial_weight
from hpca_mode.layers.interface import Forward, StepInfo, chain, to_channels_first, to_channels_last
from hpca_mode.layers.padding import pad
from hpca_mode.layers.pair_pooling import PairPooling
from hpca_mode.layers.patches import ImagePatches, PatchesWithBiasInput, PatchMatrix, WhitenedPatches
from hpca_mode.layers.rule_runner import RuleRunner
from hpca_mode.layers.updater import WeightUpdater
from hpca_mode.layers.wiring import make_lateral_filter, prune
from hpca_mode.rules.view import WeightShape


class Block(nn.Module):
    """A layer that normalizes and pads its input, computes a response, and then activates and pools it.

    A `conv` block shares its kernels between all positions, a `local` block has separate kernels at each position, and
    a `dense` block has a single position that sees the whole input. Inputs and outputs are B×C×H×W tensors in the
    channels-last memory format. Internally, the block works on their B×H×W×C views.

    The response is computed in two steps. The *products* are what the rule makes of the patches, usually PWᵀ. The block
    may then divide them by the patches' lengths (for a cosine response) and apply a lateral filter.

    Args:
        settings: The layer's settings.
        shape: The shape (C, H, W) of one input.
        rule_runner: The layer's rule. The caller initializes its state, from `group_shapes`.
        generator: The source of the initial weights.
        dtype: The dtype of the large matrix products. The weights are always float32.
    """

    #: The weights, O×k×k×C. In a `local` block, they have a leading dimension of positions.
    weight: Tensor
    #: The bias, O×1, with the same leading dimension.
    bias: Tensor | None
    #: The square filter that is applied to each channel of the response.
    lateral: Tensor | None
    #: The whitening matrix A (D×D), if the block keeps it separate from its weights. The rule then sees PA, and not P.
    whitening: Tensor | None

    def __init__(
        self,
        settings: BlockSettings,
        shape: Shape,
        rule_runner: RuleRunner,
        generator: torch.Generator,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.dtype = dtype
        self.shares_weights = settings.kind != "local"
        #: The height and width of a patch.
        self.window_size = settings.window_size(shape)
        #: The numbers of rows and columns of positions.
        self.response_size = settings.response_size(shape)
        self._normalizes_patches = False

        in_channels = shape[0]
        self.norm = nn.BatchNorm2d(in_channels, affine=False) if settings.norm == "batch" else None
        self.register_buffer("weight", self._draw_weight(in_channels, generator))
        prune(self.weight, settings.keep)
        self.register_buffer("bias", torch.zeros(*self.weight.shape[:-3], 1) if settings.bias else None)
        self.register_buffer("whitening", None)
        lateral = None
        if settings.lateral:
            lateral = make_lateral_filter(settings.lateral_size, settings.excitation, settings.inhibition)
        self.register_buffer("lateral", lateral, persistent=False)
        pair_windows = settings.place_pair_windows(shape)
        self.pairs = None if pair_windows is None else PairPooling(settings.channels, pair_windows)

        self.updater = WeightUpdater(settings.step, self.get_weight_matrix().shape)
        self.add_module("state", rule_runner)  # Saved models hold the rule's state under this name.
        calls_rule_once = self.shares_weights or rule_runner.rule.batched
        #: The positions for which the rule is called one at a time. It is empty if one call serves the whole layer.
        self.separate_positions = range(0 if calls_rule_once else len(self.weight))

    def _draw_weight(self, in_channels: int, generator: torch.Generator) -> Tensor:
        shape = (self.settings.channels, in_channels, *self.window_size)
        weight = draw_initial_weight(shape, self.settings.start, generator)
        if not self.shares_weights:  # The first position starts with the kernels that a `conv` block would have.
            other_positions = prod(self.response_size) - 1
            others = draw_initial_weight((other_positions, *shape), self.settings.start, generator)
            weight = torch.cat([weight.unsqueeze(0), others])
        return weight.movedim(-3, -1).contiguous()

    @property
    def rule_runner(self) -> RuleRunner:
        """The layer's rule, with its state."""
        return cast(RuleRunner, self.state)

    def add_whitening(self, unit_patches: bool = False) -> None:
        """Create the buffer `whitening` as an identity matrix, for the learner to fill in later.

        With `unit_patches`, a rule whose response is not linear also gets each whitened patch at a length of 1.
        """
        inputs = prod(self.weight.shape[-3:])
        self.whitening = torch.eye(inputs).repeat(*self.weight.shape[:-4], 1, 1)
        self._normalizes_patches = unit_patches and not self.rule_runner.is_linear

    # Weights and kernels

    def learned_tensors(self) -> list[Tensor]:
        """Return the weights, and the bias if there is one."""
        return [self.weight] if self.bias is None else [self.weight, self.bias]

    def group_shapes(self, classes: int) -> dict[int | None, WeightShape]:
        """Return the shape of the weights of each group of units that has a state of its own. See `RuleRunner`."""
        sizes = self.get_weight_matrix().shape
        if self.separate_positions:
            return dict.fromkeys(self.separate_positions, WeightShape(sizes[1:], classes))
        return {None: WeightShape(sizes, classes, places=None if self.shares_weights else self.response_size)}

    def get_weight_matrix(self) -> Tensor:
        """Return the weights as the rule sees them, O×D.

        Without a bias, this is a view of `weight`. With one, it is a copy whose last column is the bias.
        """
        if self.bias is None:
            return self.weight.flatten(-3)
        return torch.cat([self.weight.flatten(-3), self.bias], -1)

    def store_weight_matrix(self, matrix: Tensor) -> None:
        """Write back the result of `get_weight_matrix` after it was changed in place, and prune the weights."""
        if self.bias is not None:
            self.weight.copy_(matrix[..., :-1].reshape(self.weight.shape))
            self.bias.copy_(matrix[..., -1:])
        prune(self.weight, self.settings.keep)

    def compute_kernels(self) -> Tensor:
        """Return the kernels that multiply the patches which the rule sees, in the shape of `weight`.

        They are meaningful only if the response is linear.
        """
        kernels, _ = self._compute_kernels_and_bias()
        return kernels

    def scale_kernels(self, factors: Tensor) -> None:
        """Scale the kernels of a rule that overrides `kernels`, by a factor per unit (O×1×1×1, or a stack of those)."""
        gain = factors.flatten(-3)
        if not self.separate_positions:
            self.rule_runner.set_gain(gain)
        for position in self.separate_positions:
            self.rule_runner.set_gain(gain[position], position)

    def _compute_response_matrix(self) -> Tensor:
        """Return the O×D weights that enter the response. For a cosine, each pixel of a kernel has unit length."""
        if self.settings.response == "cosine":
            return F.normalize(self.weight, dim=-1).flatten(-3)
        return self.get_weight_matrix()

    def _compute_kernels_and_bias(self) -> tuple[Tensor, Tensor | None]:
        runner = self.rule_runner
        matrix = self._compute_response_matrix()
        if self.separate_positions and runner.has_own_kernels:
            matrix = torch.stack([runner.compute_kernels(matrix[group], group) for group in self.separate_positions])
        else:
            matrix = runner.compute_kernels(matrix)
        if self.bias is None:
            return matrix.reshape(self.weight.shape), None
        return matrix[..., :-1].reshape(self.weight.shape), matrix[..., -1:]

    def _compute_folded_kernels(self) -> tuple[Tensor, Tensor | None]:
        """Return kernels for raw patches, with the whitening folded in, and a bias that broadcasts over B×H×W×O."""
        kernels, bias = self._compute_kernels_and_bias()
        if self.whitening is not None:
            kernels = (kernels.flatten(-3) @ self.whitening.mT).view(kernels.shape)
        if bias is not None:
            bias = bias.reshape(-1) if self.shares_weights else bias.reshape(*self.response_size, -1)
        return kernels, bias

    # The steps from the input to the response

    def normalize_and_pad(self, images: Tensor, training: bool = False, update_statistics: bool = True) -> Tensor:
        """Normalize and pad B×C×H×W images, and return them as a contiguous B×H×W×C tensor.

        Args:
            images: The block's input.
            training: Whether batch normalization uses the batch's own statistics, instead of the running ones.
            update_statistics: Whether the batch then also updates the running statistics.
        """
        images = images.contiguous(memory_format=torch.channels_last)
        if self.norm is not None:
            training = training and images[:, 0].numel() > 1  # A single value per channel has no variance.
            if training and not update_statistics:
                images = F.batch_norm(images, running_mean=None, running_var=None, training=True)
            else:
                images = self.norm.train(training)(images)
        elif self.settings.norm == "sample":
            images = to_channels_last(images)
            images = to_channels_first(F.layer_norm(images, images.shape[1:]))
        padding = self.settings.padding_size
        if padding:
            mode = "reflect" if self.settings.padding == "reflect" else "constant"
            images = pad(images, padding, mode)
        return to_channels_last(images).contiguous()

    def extract_patches(self, padded: Tensor) -> ImagePatches:
        """Return the raw patches of the result of `normalize_and_pad`."""
        return ImagePatches(padded, self.window_size, self.settings.stride, self.shares_weights)

    def prepare_patches(self, patches: PatchMatrix) -> PatchMatrix:
        """Return raw patches as the rule sees them, with the block's whitening and bias input if it has them."""
        if self.whitening is not None:
            patches = WhitenedPatches(patches, self.whitening)
        if self._normalizes_patches:
            patches = patches.to_unit_length()
        if self.bias is not None:
            patches = PatchesWithBiasInput(patches)
        return patches

    def compute_products(self, patches: PatchMatrix) -> Tensor:
        """Return the products (N×O, or positions×N×O) for the result of `prepare_patches`."""
        runner = self.rule_runner
        matrix = self._compute_response_matrix()
        depends_on_state = runner.has_own_kernels or not runner.is_linear
        if not (self.separate_positions and depends_on_state):
            return runner.respond(patches, matrix)
        products = []
        for position in self.separate_positions:
            products.append(runner.respond(patches.at_position(position), matrix[position], group=position))
        return torch.stack(products)

    def compute_response_maps(self, raw_patches: ImagePatches, patches: PatchMatrix, padded: Tensor) -> Tensor:
        """Return the B×H×W×O response to padded images, given their patches before and after `prepare_patches`."""
        is_cosine = self.settings.response == "cosine"
        is_plain_convolution = patches is raw_patches and self.shares_weights and self.rule_runner.is_linear
        if is_plain_convolution and (is_cosine or self.lateral is not None) and compiled.try_use("convolution", padded):
            response = raw_patches.try_fused_response(self.compute_kernels(), self._make_response_epilogue(padded))
            if response is not None:
                return response
        return self.products_to_response(raw_patches.as_maps(self.compute_products(patches)), padded)

    def products_to_response(self, products: Tensor, padded: Tensor) -> Tensor:
        """Apply the cosine's divisor and the lateral filter to B×H×W×O products, and return the float32 response."""
        response = products.float()
        if self.settings.response == "cosine":
            response = response / self._compute_patch_lengths(padded)
        if self.lateral is not None:
            channels = response.shape[3]
            filters = self.lateral.expand(channels, 1, -1, -1)
            filtered = F.conv2d(to_channels_first(response), filters, padding=len(self.lateral) // 2, groups=channels)
            response = to_channels_last(filtered)
        return response

    def _make_response_epilogue(self, padded: Tensor) -> Epilogue:
        """Return what `products_to_response` does, in the form that the C routine takes."""
        divisors = self._compute_patch_lengths(padded) if self.settings.response == "cosine" else None
        return Epilogue(divisors=divisors, lateral=self.lateral)

    def _compute_patch_lengths(self, padded: Tensor) -> Tensor:
        """Return the Euclidean length of each patch, B×H×W×1."""
        energy = padded.square().sum(3).unsqueeze(1)
        if torch.compiler.is_exporting():  # The conversion to ONNX drops `divisor_override`.
            energy = prod(self.window_size) * F.avg_pool2d(energy, self.window_size, stride=self.settings.stride)
        else:
            energy = F.avg_pool2d(energy, self.window_size, stride=self.settings.stride, divisor_override=1)
        return (to_channels_last(energy) + 1e-8).sqrt()

    # The differentiable forward pass

    def respond(self, images: Tensor, channels: slice = slice(None), training: bool = False) -> Tensor:
        """Return the response of the chosen output channels, B×H×W×O, in differentiable float32."""
        padded = self.normalize_and_pad(images, training)
        if self.shares_weights and self.rule_runner.is_linear:
            kernels, bias = self._compute_folded_kernels()
            products = self._convolve(padded, kernels[channels], None if bias is None else bias[channels])
        else:
            patches = self.extract_patches(padded)
            products = patches.as_maps(self.compute_products(self.prepare_patches(patches)))[..., channels]
        return self.products_to_response(products, padded)

    def forward(self, images: Tensor, training: bool = False) -> Tensor:
        """Return the block's output, without learning. `training` applies to the batch normalization."""
        return self.response_to_output(self.respond(images, training=training))

    def forward_before_pairs(self, images: Tensor, training: bool = False) -> Tensor:
        """Return `forward` without the block's pair pooling, if it has one."""
        return self._response_to_maps(self.respond(images, training=training))

    def response_to_output(self, response: Tensor) -> Tensor:
        """Activate and pool a B×H×W×O response, and return the block's output."""
        maps = self._response_to_maps(response)
        return maps if self.pairs is None else self.pairs(maps)

    def _response_to_maps(self, response: Tensor) -> Tensor:
        """Do everything that follows the response, except pair pooling."""
        return rectify_and_pool(preactivate(response, self.settings), self.settings)

    def _convolve(self, padded: Tensor, kernels: Tensor, bias: Tensor | None = None) -> Tensor:
        """Apply `conv2d` to B×H×W×C images and O×k×k×C kernels, and return B×H×W×O products."""
        products = F.conv2d(to_channels_first(padded), to_channels_first(kernels), bias, self.settings.stride)
        return to_channels_last(products)

    # The faster forward pass for fixed weights

    def frozen_forward(self) -> Forward:
        """Return a faster form of `forward`, which is valid until the weights change."""
        forward = self.frozen_forward_before_pairs()
        return forward if self.pairs is None else chain([forward, self.pairs])

    def frozen_forward_before_pairs(self) -> Forward:
        """Return `frozen_forward` without the block's pair pooling, if it has one."""
        if not self.rule_runner.is_linear:
            return self.forward_before_pairs
        kernels, bias = self._compute_folded_kernels()
        if self.settings.activation == "triangle":
            # The response is linear in the kernels, so the triangle's mean over channels can be subtracted from them.
            kernels = kernels - kernels.mean(-4, keepdim=True)
            if bias is not None:
                bias = bias - bias.mean(-1, keepdim=True)
        return partial(self._forward_with_kernels, kernels.to(self.dtype), bias)

    def _forward_with_kernels(self, kernels: Tensor, bias: Tensor | None, images: Tensor) -> Tensor:
        settings = self.settings
        padded = self.normalize_and_pad(images)
        inputs = padded.to(self.dtype)
        if settings.kind == "conv" and compiled.try_use("convolution", inputs, kernels):
            return self._forward_fused(padded, kernels, bias)
        if settings.kind == "conv":
            products = self._convolve(inputs, kernels)
        else:
            patches = self.extract_patches(inputs)
            products = patches.as_maps(patches.project(kernels.flatten(-3)))
        response = self.products_to_response(products if bias is None else products + bias, padded)
        if settings.activation == "triangle":  # The mean has been subtracted from the kernels already.
            return rectify_and_pool(response, settings)
        return self._response_to_maps(response)

    def _forward_fused(self, padded: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
        """Compute everything from the convolution to the pooling in one call of a C routine."""
        settings = self.settings
        epilogue = self._make_response_epilogue(padded)._replace(
            bias=bias,
            absolute=settings.activation == "abs",
            power=0 if settings.activation == "none" else settings.power,
            pool=POOLS.get(settings.pool),
        )
        pooled = FusedConvolution(padded, settings.kernel, settings.stride).respond(kernels, epilogue)
        return normalize_contrast(to_channels_first(pooled), settings.contrast)

    # Learning

    def learn(self, views: Sequence[Tensor], step: StepInfo, return_outputs: bool) -> list[Tensor]:
        """Take one learning step on the views of a batch.

        With `return_outputs`, return the block's output for each view, as it was before the update. The list is empty
        otherwise, and also if the views are sampled patches.
        """
        if step.sampled:
            block_learning.learn_from_sampled_patches(self, views, step)
            return []
        return block_learning.learn_from_images(self, views, step, return_outputs)
