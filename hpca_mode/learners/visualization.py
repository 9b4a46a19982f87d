"""Images of what a layer's units respond to.

A trial draws them while it has the weights, so that the report needs nothing but the run folder.
"""

import io
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize, pad

from hpca_mode.config.base import Shape
from hpca_mode.config.layers import POOLS
from hpca_mode.errors import UserCodeError
from hpca_mode.layers.block import Block
from hpca_mode.layers.interface import chain
from hpca_mode.layers.population import Population
from hpca_mode.support.seeding import make_generator

_MAX_UNITS = 25
_TILES_PER_ROW = 5
_ASCENT_STEPS = 24


def render_layers(layers: list[Block | Population], shape: Shape) -> list[bytes]:
    """Return a PNG for each layer, lowest first, up to the first layer that cannot be drawn."""
    pngs = []
    for index, layer in enumerate(layers):
        if index == 0 and isinstance(layer, Population):
            pngs.append(_render_mosaic(population_kernel_images(layer, shape)))
            continue
        try:
            pngs.append(_render_mosaic(maximize_activations(layers[: index + 1], shape)))
        except (RuntimeError, UserCodeError):
            # A user's `respond` may work in place or outside torch. That should cost the image, and not the trial.
            if all(each.rule_runner.is_linear for each in layers):
                raise
            break
    return pngs


def population_kernel_images(layer: Population, shape: Shape) -> Tensor:
    """Return the kernels of up to 25 units as images, units×C×H×W. The units are spread evenly over the grid."""
    groups_by_position = layer.place[layer.members[:, 0]].argsort()
    count = min(_MAX_UNITS, len(groups_by_position))
    groups = groups_by_position[torch.linspace(0, len(groups_by_position) - 1, count).long()]
    units = layer.members[groups, 0]
    kernel_shape = shape if layer.is_fully_connected else (shape[0], layer.settings.kernel, -1)
    return layer.weight[units].view(count, *kernel_shape)


@torch.enable_grad()
def maximize_activations(layers: list[Block | Population], shape: Shape) -> Tensor:
    """Find by gradient ascent the input that most excites each of the last layer's first 25 channels.

    Returns:
        A tensor of units×C×H×W. Each input has a standard deviation of at most 1, on the scale of the first layer's
        normalisation, and is cropped to the pixels that affect the unit at the centre of the map.
    """
    device = layers[0].weight.device
    mean, deviation = _input_statistics(layers[0])
    count = min(_MAX_UNITS, layers[-1].settings.channels)
    canvas = _canvas_size(layers, shape)
    inputs = 0.01 * torch.randn(count, shape[0], *canvas, generator=make_generator(0, "pictures")).to(device)
    in_field = torch.zeros(canvas, dtype=torch.bool, device=device)
    for _ in range(_ASCENT_STEPS):
        inputs.requires_grad_()
        responses = _central_responses(layers, mean + deviation * inputs)
        if not responses.requires_grad:  # A rule's own response need not be differentiable.
            break
        gradient = torch.autograd.grad(responses.sum(), inputs)[0].nan_to_num(0, 0, 0)
        in_field |= gradient.flatten(0, 1).ne(0).any(0)
        if not in_field.any():  # The response is flat here, as a saturated one is.
            break
        inputs = _ascend(inputs.detach(), gradient, radius=(shape[0] * in_field.sum()) ** 0.5)
    if not in_field.any():
        return inputs
    return inputs[:, :, in_field.any(1)][:, :, :, in_field.any(0)]


def _input_statistics(layer: Block | Population) -> tuple[Tensor, Tensor]:
    """Return the mean and the standard deviation that the layer's BatchNorm expects, or 0 and 1 if it has none."""
    norm = getattr(layer, "norm", None)
    if norm is None:
        return torch.zeros((), device=layer.weight.device), torch.ones((), device=layer.weight.device)
    return norm.running_mean.view(-1, 1, 1), (norm.running_var + norm.eps).sqrt().view(-1, 1, 1)


def _central_responses(layers: list[Block | Population], images: Tensor) -> Tensor:
    """Return, for each i, the response of the last layer's channel i to image i, at the centre of the map."""
    *lower_layers, last_layer = layers
    inputs = chain(lower_layers)(images)
    if isinstance(last_layer, Block):
        responses = last_layer.respond(inputs, slice(len(images)))
    else:
        responses = last_layer(inputs).movedim(1, 3)
    _, height, width, _ = responses.shape
    return responses[:, height // 2, width // 2].diagonal()


def _ascend(inputs: Tensor, gradient: Tensor, radius: Tensor) -> Tensor:
    """Move each input along its gradient by a fifth of the radius, and keep its length within the radius."""
    # The gradient is scaled by its peak first, because its square may underflow.
    gradient = gradient / gradient.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-37)
    moved = inputs.flatten(1) + 0.2 * radius * normalize(gradient.flatten(1))
    shrinkage = (radius / moved.norm(dim=1, keepdim=True)).clamp_max(1)
    return (moved * shrinkage).view(inputs.shape)


class _ReceptiveField(NamedTuple):
    #: The side of the square of pixels that a unit sees.
    side: int
    #: The distance, in pixels, between the fields of two neighbouring positions.
    stride: int


def _receptive_field(layers: list[Block | Population]) -> _ReceptiveField | None:
    """Return the field of the last layer's units before pooling, or None unless all layers are padded convolutions."""
    side = 1
    stride = 1
    for layer in layers:
        if not isinstance(layer, Block) or layer.settings.kind != "conv" or layer.settings.padding == "none":
            return None
        side += (layer.settings.kernel - 1) * stride
        stride *= layer.settings.stride
        if layer is not layers[-1] and layer.settings.pool in POOLS:
            pool = POOLS[layer.settings.pool]
            side += (pool.size - 1) * stride
            stride *= pool.stride
    return _ReceptiveField(side, stride)


def _canvas_size(layers: list[Block | Population], shape: Shape) -> tuple[int, int]:
    """Return the height and width to optimise. Convolutions respond alike everywhere, so one field is enough."""
    _, height, width = shape
    field = _receptive_field(layers)
    if field is None:
        return height, width
    side = max(field.side + 4, 4 * field.stride)
    return min(height, side), min(width, side)


def _render_mosaic(tiles: Tensor) -> bytes:
    """Return a PNG of N×C×H×W tiles on a white grid. Each tile is scaled to full contrast around mid-grey."""
    tiles = tiles.detach().cpu()
    shown_channels = 3 if tiles.shape[1] >= 3 else 1
    tiles = tiles[:, :shown_channels]
    tiles = 0.5 + 0.5 * tiles / tiles.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-30)
    # Add a line to the right of and below each tile, and blank tiles to fill the last row.
    blank_tiles = -len(tiles) % _TILES_PER_ROW
    tiles = pad(tiles, (0, 1, 0, 1, 0, 0, 0, blank_tiles), value=1)
    grid = tiles.unflatten(0, (-1, _TILES_PER_ROW)).permute(0, 3, 1, 4, 2)  # rows×H×columns×W×C
    image = grid.flatten(2, 3).flatten(0, 1)[:-1, :-1]
    pixels = (image * 255).round().byte().squeeze(2).numpy()
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()
