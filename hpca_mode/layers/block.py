"""The `conv`, `local` and `dense` layers: normalise → pad → response → activation → pool (→ contrast).

Blocks take and give B×C×H×W tensors in channels-last memory, and work on their B×H×W×C view.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from math import prod
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hpca_mode.config import layers as config
from hpca_mode.config.base import Shape
from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.convolution import Convolution, Finish
from hpca_mode.fastpaths.power import rectified_power
from hpca_mode.layers.interface import Forward, Step
from hpca_mode.layers.patches import Patches, PatchRows, Whitened, WithOne, at_unit_length
from hpca_mode.layers.plasticity import Plasticity
from hpca_mode.layers.stepping import Stepper
from hpca_mode.layers.wiring import coupled, prune
from hpca_mode.rules.base import Equations, State, View
from hpca_mode.rules.base import Shape as WeightShape


def initial_weight(shape: tuple[int, ...], start: str, generator: torch.Generator | None) -> Tensor:
    """…×O×C×k×k, drawn as the upstreams draw it, so that one seed gives every backend the same start."""
    size = shape[-3] * shape[-2] * shape[-1]
    if start == "normal":
        return torch.randn(shape, generator=generator) * (25 / size**0.5)
    return torch.empty(shape).uniform_(-(size**-0.5), size**-0.5, generator=generator)


def lateral_kernel(size: int, excitation: float, inhibition: float) -> Tensor:
    """A difference of Gaussians with 1 at its centre."""
    offsets = torch.arange(size, dtype=torch.float64) - size // 2
    squared = offsets.square().unsqueeze(1) + offsets.square()
    centre, surround = ((-squared / (2 * sigma**2)).exp() / sigma**2 for sigma in (excitation, inhibition))
    return ((centre - surround) / (excitation**-2 - inhibition**-2)).float()


def _channels_first(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2)


def _channels_last(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1)


class _Seen(NamedTuple):
    """One view of a batch. The functions take and give rows."""

    patches: PatchRows
    #: The response at the present weights.
    response: Callable[[], Tensor]
    #: From the products of patches and kernels to the response: the cosine's divisor, and the lateral weights.
    finish: Callable[[Tensor], Tensor]


class Block(nn.Module):
    weight: Tensor
    bias: Tensor | None
    lateral: Tensor | None
    #: A, where the layer keeps it apart from its weights. The rule then sees PA in place of P.
    whitening: Tensor | None

    def __init__(
        self,
        settings: config.BlockSettings,
        shape: Shape,
        plasticity: Plasticity,
        generator: torch.Generator,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.settings, self.dtype, self.shared = settings, dtype, settings.kind != "local"
        self.window, self.places = settings.window(shape), settings.places(shape)
        self.norm = nn.BatchNorm2d(shape[0], affine=False) if settings.norm == "batch" else None
        weight = initial_weight((settings.channels, shape[0], *self.window), settings.start, generator)
        if not self.shared:
            others = initial_weight((prod(self.places) - 1, *weight.shape), settings.start, generator)
            weight = torch.cat([weight.unsqueeze(0), others])
        self.register_buffer("weight", weight.movedim(-3, -1).contiguous())  # (positions ×) O×k×k×C
        prune(self.weight, settings.keep)
        self.register_buffer("bias", torch.zeros(*weight.shape[:-3], 1) if settings.bias else None)
        self.register_buffer("whitening", None)
        #: Whether a response that is not linear gets patches of unit length.
        self.unit_patches = False
        self.stepper = Stepper(settings.step, self._weight_rows().shape)
        form = settings.lateral_size, settings.excitation, settings.inhibition
        self.register_buffer("lateral", lateral_kernel(*form) if settings.lateral else None, persistent=False)
        self.add_module("state", plasticity)
        #: The positions that the rule takes one at a time; none if it takes the whole layer at once.
        self.apart = range(0 if self.shared or plasticity.rule.batched else len(weight))

    @property
    def plasticity(self) -> Plasticity:
        """The rule at work. As a module it is called `state`, which is what model files hold of it."""
        return cast(Plasticity, self.state)

    def keep_whitening(self, unit_patches: bool = False) -> None:
        """It is the identity until the learner has taken it."""
        self.whitening = torch.eye(prod(self.weight.shape[-3:])).repeat(*self.weight.shape[:-4], 1, 1)
        self.unit_patches = unit_patches and not self.plasticity.linear

    def learned_tensors(self) -> list[Tensor]:
        return [self.weight] if self.bias is None else [self.weight, self.bias]

    def groups(self, classes: int) -> dict[int | None, WeightShape]:
        sizes = self._weight_rows().shape
        if self.apart:
            return dict.fromkeys(self.apart, WeightShape.of(sizes[1:], classes))
        return {None: WeightShape.of(sizes, classes, None if self.shared else self.places)}

    def _weight_rows(self) -> Tensor:
        """W as the rule sees it. With a bias, which is its last column, this is a copy."""
        return self.weight.flatten(-3) if self.bias is None else torch.cat([self.weight.flatten(-3), self.bias], -1)

    def _rows(self) -> Tensor:
        """W, or for the cosine V: W at unit length over the input channels, tap by tap."""
        if self.settings.response == "cosine":
            return F.normalize(self.weight, dim=-1).flatten(-3)
        return self._weight_rows()

    def _split(self, rows: Tensor) -> tuple[Tensor, Tensor | None]:
        """Into kernels of the weights' shape, and the bias."""
        if self.bias is None:
            return rows.reshape(self.weight.shape), None
        return rows[..., :-1].reshape(self.weight.shape), rows[..., -1:]

    def _kernel_rows(self) -> Tensor:
        rows = self._rows()
        if self.apart and self.plasticity.own_kernels:
            return torch.stack([self.plasticity.kernels(rows[n], n) for n in self.apart])
        return self.plasticity.kernels(rows)

    def kernels(self) -> Tensor:
        """What multiplies the patches that the rule sees, where the response is linear in them."""
        return self._split(self._kernel_rows())[0]

    def _folded(self) -> tuple[Tensor, Tensor | None]:
        """What multiplies the raw patches, and the bias as it adds to B×H×W×O."""
        kernels, bias = self._split(self._kernel_rows())
        if self.whitening is not None:
            kernels = (kernels.flatten(-3) @ self.whitening.mT).view(kernels.shape)
        if bias is not None:
            bias = bias.reshape(-1) if self.shared else bias.reshape(*self.places, -1)
        return kernels, bias

    def scale_kernels(self, factors: Tensor) -> None:
        """Of a rule with kernels of its own. `factors` has one for each unit, in a shape that divides the weights."""
        rows = factors.flatten(-3)
        for position in self.apart or [None]:
            self.plasticity.set_gain(rows if position is None else rows[position], position)

    def padded(self, images: Tensor, training: bool = False, remember: bool = True) -> Tensor:
        """In `training`, the batch's own statistics normalise it; with `remember`, they move the averages."""
        images = images.contiguous(memory_format=torch.channels_last)
        if self.norm is not None:
            training = training and images[:, 0].numel() > 1  # One value has no variance.
            if training and not remember:
                images = F.batch_norm(images, None, None, training=True)
            else:
                images = self.norm.train(training)(images)
        elif self.settings.norm == "sample":
            images = _channels_first(F.layer_norm(_channels_last(images), _channels_last(images).shape[1:]))
        if pad := self.settings.pad:
            images = F.pad(images, (pad,) * 4, mode="reflect" if self.settings.padding == "reflect" else "constant")
        return _channels_last(images).contiguous()

    def patches(self, padded: Tensor) -> Patches:
        return Patches(padded, self.window, self.settings.stride, self.shared)

    def _shown(self, patches: PatchRows) -> PatchRows:
        """As the rule sees them."""
        if self.whitening is not None:
            patches = Whitened(patches, self.whitening)
        if self.unit_patches:
            patches = at_unit_length(patches)
        return patches if self.bias is None else WithOne(patches)

    def _products(self, patches: PatchRows) -> Tensor:
        rows = self._rows()
        if self.apart and (self.plasticity.own_kernels or not self.plasticity.linear):
            return torch.stack([self.plasticity.respond(PatchRows(patches.matrix[n]), rows[n], n) for n in self.apart])
        return self.plasticity.respond(patches, rows)

    def _lengths(self, padded: Tensor) -> Tensor:
        """Of the patches, B×H×W×1."""
        energy = padded.square().sum(3).unsqueeze(1)
        energy = F.avg_pool2d(energy, self.window, stride=self.settings.stride, divisor_override=1)
        return (_channels_last(energy) + 1e-8).sqrt()

    def _response(self, products: Tensor, padded: Tensor) -> Tensor:
        products = products.float()
        if self.settings.response == "cosine":
            products = products / self._lengths(padded)
        if self.lateral is not None:
            kernel = self.lateral.expand(products.shape[3], 1, -1, -1)
            filtered = F.conv2d(_channels_first(products), kernel, padding=kernel.shape[2] // 2, groups=len(kernel))
            products = _channels_last(filtered)
        return products

    def _signed(self, response: Tensor) -> Tensor:
        """The part of the activation that a maximum does not commute with."""
        if self.settings.activation == "triangle":
            return response - response.mean(-1, keepdim=True)
        return response.abs() if self.settings.activation == "abs" else response

    def _rectified(self, signed: Tensor) -> Tensor:
        return signed if self.settings.activation == "none" else rectified_power(signed, self.settings.power)

    def _pooled(self, signed: Tensor) -> Tensor:
        images = _channels_first(signed)
        kind, side, stride, padding = config.POOLS.get(self.settings.pool, ("none", 1, 1, 0))
        if kind == "max":  # Taken first, so that the activation has a quarter of the work.
            images = F.max_pool2d(images, side, stride, padding)
        images = self._rectified(images)
        if kind == "avg":
            images = F.avg_pool2d(images, side, stride, padding)
        return self._contrasted(images)

    def _contrasted(self, images: Tensor) -> Tensor:
        if contrast := self.settings.contrast:
            images = images * (torch.linalg.vector_norm(images, dim=1, keepdim=True) + 1e-6) ** -contrast
        return images

    def respond(self, images: Tensor, channels: slice = slice(None), training: bool = False) -> Tensor:
        """The response of some channels, B×H×W×O, in plain differentiable float32."""
        padded = self.padded(images, training)
        if self.shared and self.plasticity.linear:
            kernels, bias = self._folded()
            kernels, bias = _channels_first(kernels[channels]), None if bias is None else bias[channels]
            products = _channels_last(F.conv2d(_channels_first(padded), kernels, bias, self.settings.stride))
        else:
            patches = self.patches(padded)
            products = patches.as_images(self._products(self._shown(patches)))[..., channels]
        return self._response(products, padded)

    def forward(self, images: Tensor, training: bool = False) -> Tensor:
        return self._pooled(self._signed(self.respond(images, training=training)))

    def _fused(self, padded: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
        """A `conv` layer in one pass. The triangle's mean is already off the kernels and the bias."""
        settings = self.settings
        finish = Finish(
            bias=bias,
            divisors=self._lengths(padded) if settings.response == "cosine" else None,
            lateral=self.lateral,
            absolute=settings.activation == "abs",
            power=0 if settings.activation == "none" else settings.power,
            pool=config.POOLS.get(settings.pool),
        )
        pooled = Convolution(padded, settings.kernel, settings.stride).respond(kernels, finish)
        return self._contrasted(_channels_first(pooled))

    def frozen(self) -> Forward:
        """`forward`, faster, for as long as the weights stay as they are."""
        if not self.plasticity.linear:
            return self
        (kernels, bias), triangle, stride = self._folded(), self.settings.activation == "triangle", self.settings.stride
        # The response is linear in the kernels, so the triangle's mean over channels can come off them.
        kernels = (kernels - kernels.mean(-4, keepdim=True) if triangle else kernels).to(self.dtype)
        if triangle and bias is not None:
            bias = bias - bias.mean(-1, keepdim=True)
        convolves = self.settings.kind == "conv"

        def forward(images: Tensor) -> Tensor:
            padded = self.padded(images)
            inputs = padded.to(self.dtype)
            if convolves and compiled.take("convolution", inputs, kernels):
                return self._fused(padded, kernels, bias)
            if convolves:
                products = _channels_last(F.conv2d(_channels_first(inputs), _channels_first(kernels), stride=stride))
            else:
                patches = self.patches(inputs)
                products = patches.as_images(patches.products(kernels.flatten(-3)))
            response = self._response(products if bias is None else products + bias, padded)
            return self._pooled(response if triangle else self._signed(response))

        return forward

    def _activated(self, response: Tensor) -> Tensor:
        return self._rectified(self._signed(response))

    def _respond_with(
        self, seen: _Seen, products: Callable[[], Tensor], position: int | None, weight: Tensor, state: State
    ) -> Tensor:
        """The response as a function of the layer's weights, or of one position's while the others' stay fixed."""
        cosine = self.settings.response == "cosine"
        if cosine:
            taps = weight.unflatten(-1, self.weight.shape[-3:])
            # A pruned tap has no direction, and normalising it would give it a gradient of 10¹².
            weight = torch.where(taps.any(-1, keepdim=True), F.normalize(taps, dim=-1), taps).flatten(-3)
        if position is None:
            return seen.finish(self.plasticity.respond(seen.patches, weight, state=state))
        own = self.plasticity.respond(PatchRows(seen.patches.matrix[position]), weight, position, state)
        if cosine or self.lateral is not None or self.settings.coupling:
            return seen.finish(products().select_scatter(own, 0, position))[position]
        return own

    def _view(self, seen: _Seen, products: Callable[[], Tensor], step: Step, images: int, n: int | None) -> View:
        """What the rule is shown of position `n`, or of the whole layer."""
        patches = seen.patches if n is None else PatchRows(seen.patches.matrix[n])

        def response() -> Tensor:
            return seen.response() if n is None else seen.response()[n]

        def output() -> Tensor:
            return self._activated(response())

        equations = Equations(partial(self._respond_with, seen, products, n), self._activated)
        rate = self.settings.rate_at(step.share)
        view = self.plasticity.view(patches, response, output, equations, step, rate, images, self.weight.device, n)
        if self.shared and not step.sampled:
            view.height, view.width = self.places
        return view

    def _coupled(self, seen: _Seen) -> _Seen:
        couple = partial(coupled, places=self.places, share=self.settings.coupling)
        response = cache(partial(couple, seen.response))
        return _Seen(seen.patches, response, lambda products: couple(partial(seen.finish, products)))

    def _update(self, seen: list[_Seen], step: Step, images: int) -> None:
        weight = self._weight_rows()
        if self.settings.coupling:
            seen = [self._coupled(one) for one in seen]
        products = [cache(partial(self._products, one.patches)) for one in seen]

        def direction(n: int | None) -> Tensor:
            views = [self._view(*pair, step, images, n) for pair in zip(seen, products, strict=True)]
            return self.plasticity.direction(views, weight if n is None else weight[n], n)

        update = torch.stack([direction(n) for n in self.apart]) if self.apart else direction(None)
        self.stepper(self.settings.rate_at(step.share), update, weight)
        if self.bias is not None:
            self.weight.copy_(weight[..., :-1].reshape(self.weight.shape))
            self.bias.copy_(weight[..., -1:])
        prune(self.weight, self.settings.keep)

    def _see_samples(self, rows: Tensor) -> _Seen:
        """Sampled patches lie in no image, so their products are the response."""
        patches = PatchRows(rows.to(self.dtype))
        return _Seen(patches, cache(partial(self._products, patches)), lambda products: products)

    def _see(self, padded: Tensor) -> tuple[_Seen, Callable[[], Tensor]]:
        """With a function that gives the response as images."""
        patches = self.patches(padded.to(self.dtype))

        def as_response(products: Tensor) -> Tensor:
            return self._response(patches.as_images(products), padded)

        shown = self._shown(patches)
        response = cache(lambda: as_response(self._products(shown)))
        seen = _Seen(shown, lambda: patches.as_rows(response()), lambda rows: patches.as_rows(as_response(rows)))
        return seen, response

    def learn(self, views: Sequence[Tensor], step: Step, pass_on: bool) -> list[Tensor]:
        """One update. With `pass_on`, gives each view's output from before it."""
        learns = step.plastic and self.settings.learns
        if step.sampled:
            if learns:
                self._update([self._see_samples(view) for view in views], step, views[0].shape[-2])
            return []
        seen = [self._see(self.padded(view, training=True, remember=not n)) for n, view in enumerate(views)]
        outputs = [self._pooled(self._signed(response())) for _, response in seen] if pass_on else []
        if learns:
            self._update([one for one, _ in seen], step, len(views[0]))
        return outputs
