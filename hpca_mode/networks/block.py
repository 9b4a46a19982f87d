"""The one convolutional block of both benchmarks: BatchNorm → pad → response → triangle → pool (→ contrast).

Blocks take and give B×C×H×W tensors in channels-last memory, and work on their B×H×W×C view.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hpca_mode.networks.patches import Patches, suits_winograd
from hpca_mode.networks.plasticity import Plasticity
from hpca_mode.networks.winograd import FrozenKernels
from hpca_mode.settings import Network, at_layer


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


def rectified_power(values: Tensor, power: float) -> Tensor:
    values = values.relu()
    if power == 1:
        return values
    # On a CPU, 2^(q log₂ x) takes a third of pow's time. It gives 0 at 0, but no gradient there.
    return values.log2_().mul_(power).exp2_() if values.is_cpu and not values.requires_grad else values.pow(power)


def _channels_first(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2)


def _channels_last(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1)


class Block(nn.Module):
    weight: Tensor
    threshold: Tensor
    lateral: Tensor | None

    def __init__(
        self,
        network: Network,
        layer: int,
        shape: tuple[int, int, int],
        plasticity: Plasticity,
        generator: torch.Generator,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        super().__init__()
        inputs, height, width = shape
        self.outputs, self.kernel = network.channels[layer], at_layer(network.kernel, layer)
        self.power, self.pool = at_layer(network.power, layer), at_layer(network.pool, layer)
        self.contrast = at_layer(network.contrast, layer)
        self.cosine, self.shared = network.response == "cosine", network.shared
        self.plasticity, self.dtype = plasticity, dtype
        self.norm = nn.BatchNorm2d(inputs, affine=False)
        weight = initial_weight((self.outputs, inputs, self.kernel, self.kernel), network.start, generator)
        if not self.shared:
            others = initial_weight((height * width - 1, *weight.shape), network.start, generator)
            weight = torch.cat([weight.unsqueeze(0), others])
        self.register_buffer("weight", weight.movedim(-3, -1).contiguous())  # (positions ×) O×k×k×C
        self.register_buffer("threshold", torch.ones(self.outputs))
        form = (at_layer(values, layer) for values in (network.excitation, network.inhibition))
        lateral = lateral_kernel(at_layer(network.lateral_size, layer), *form) if network.lateral else None
        self.register_buffer("lateral", lateral, persistent=False)

    def kernels(self) -> Tensor:
        """W, or for the cosine V: W at unit length over the input channels, tap by tap."""
        return F.normalize(self.weight, dim=-1) if self.cosine else self.weight

    def padded(self, images: Tensor) -> Tensor:
        images = self.norm(images.contiguous(memory_format=torch.channels_last))
        return _channels_last(F.pad(images, (self.kernel // 2,) * 4, mode="reflect")).contiguous()

    def _response(self, products: Tensor, padded: Tensor) -> Tensor:
        products = products.float()
        if self.cosine:
            energy = padded.square().sum(3).unsqueeze(1)
            energy = F.avg_pool2d(energy, self.kernel, stride=1, divisor_override=1)
            products = products / (_channels_last(energy) + 1e-8).sqrt()
        if self.lateral is not None:
            kernel = self.lateral.expand(products.shape[3], 1, -1, -1)
            filtered = F.conv2d(_channels_first(products), kernel, padding=kernel.shape[2] // 2, groups=len(kernel))
            products = _channels_last(filtered)
        return products

    def _pooled_triangle(self, centred: Tensor) -> Tensor:
        if self.pool == "max4":  # The maximum commutes with the triangle, which then has a quarter of the work.
            return rectified_power(F.max_pool2d(centred, 4, 2, 1), self.power)
        active = rectified_power(centred, self.power)
        return F.avg_pool2d(active, 4, 2, 1) if self.pool == "avg4" else F.avg_pool2d(active, 2)

    def _activate(self, centred: Tensor) -> Tensor:
        pooled = self._pooled_triangle(_channels_first(centred))
        if not self.contrast:
            return pooled
        return pooled * (torch.linalg.vector_norm(pooled, dim=1, keepdim=True) + 1e-6) ** -self.contrast

    def _output(self, response: Tensor) -> Tensor:
        return self._activate(response - response.mean(3, keepdim=True))

    def respond(self, images: Tensor, channels: slice = slice(None)) -> Tensor:
        """The response of some channels, B×H×W×O, in plain differentiable float32."""
        padded, kernels = self.padded(images), self.kernels()[..., channels, :, :, :]
        if not self.shared:
            return self._response(Patches(padded, self.kernel, shared=False).respond(kernels.flatten(-3)), padded)
        return self._response(_channels_last(F.conv2d(_channels_first(padded), _channels_first(kernels))), padded)

    def forward(self, images: Tensor) -> Tensor:
        return self._output(self.respond(images))

    def frozen(self) -> Callable[[Tensor], Tensor]:
        """`forward`, faster, for as long as the weights stay as they are."""
        # The response is linear in the kernels, so the triangle's mean over channels can come off them.
        kernels = self.kernels()
        kernels = (kernels - kernels.mean(-4, keepdim=True)).to(self.dtype)
        winograd = FrozenKernels(kernels) if self.shared and suits_winograd(kernels, self.kernel) else None

        def forward(images: Tensor) -> Tensor:
            padded = self.padded(images)
            inputs = padded.to(self.dtype)
            if winograd:
                products = winograd(inputs)
            elif self.shared:
                products = _channels_last(F.conv2d(_channels_first(inputs), _channels_first(kernels)))
            else:
                products = Patches(inputs, self.kernel, shared=False).respond(kernels.flatten(-3))
            return self._activate(self._response(products, padded))

        return forward

    def learn(self, images: Tensor, pass_on: bool) -> Tensor | None:
        """One update. With `pass_on`, gives the output from before it."""
        padded = self.padded(images)
        if not (self.plasticity.learns or pass_on):
            return None
        patches = Patches(padded.to(self.dtype), self.kernel, self.shared)
        response = self._response(patches.respond(self.kernels().flatten(-3)), padded)
        if self.plasticity.learns:
            self.plasticity.apply(patches, patches.as_rows(response), self.weight.flatten(-3), self.threshold)
        return self._output(response) if pass_on else None
