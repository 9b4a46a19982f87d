"""What the units respond to, drawn while the weights are at hand, so that a report needs the run folder alone."""

import io

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize, pad

from hpca_mode.networks.convolutional import ConvolutionalNetwork
from hpca_mode.networks.interface import chain
from hpca_mode.networks.local import PopulationLayer
from hpca_mode.seeding import stream
from hpca_mode.training.encoder import Encoder

UNITS = 25
_ASCENT_STEPS = 24


def _mosaic(tiles: Tensor) -> bytes:
    """A PNG of up to 25 tiles, five to a row, each at its own contrast about mid-grey."""
    tiles = tiles.detach().cpu()
    tiles = 0.5 + 0.5 * tiles / tiles.abs().amax((1, 2, 3), keepdim=True).clamp_min(1e-30)
    tiles = pad(tiles, (0, 1, 0, 1, 0, 0, 0, -len(tiles) % 5), value=1)
    image = tiles.unflatten(0, (-1, 5)).permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)[:-1, :-1]
    content = io.BytesIO()
    Image.fromarray((image * 255).round().byte().squeeze(2).numpy()).save(content, "PNG")
    return content.getvalue()


def receptive_fields(layer: PopulationLayer, shape: tuple[int, int, int]) -> Tensor:
    """The weights of one unit from each of 25 places, spread evenly over the grid."""
    order = layer.place[layer.members[:, 0]].argsort()
    units = layer.members[order[torch.linspace(0, len(order) - 1, min(UNITS, len(order))).long()], 0]
    return layer.weight[units].view(len(units), *(shape if layer.full else (shape[0], layer.local.field, -1)))


@torch.enable_grad()
def maximise(network: ConvolutionalNetwork, layer: int, shape: tuple[int, int, int]) -> Tensor:
    """For each of the first channels, the input of unit SD that most excites it at the centre, cut to its field."""
    blocks, first = network.blocks, network.blocks[0].norm
    assert first.running_mean is not None and first.running_var is not None
    mean, deviation = first.running_mean.view(-1, 1, 1), (first.running_var + first.eps).sqrt().view(-1, 1, 1)
    count, reach = min(UNITS, blocks[layer].outputs), blocks[layer].kernel
    for block in reversed(blocks[:layer]):
        reach = 2 * reach + (0 if block.pool == "avg2" else 2) + block.kernel - 1
    # Shared kernels respond alike everywhere, so a canvas that holds one field will do.
    sides = [min(side, max(reach + 4, 4 << layer)) if blocks[0].shared else side for side in shape[1:]]
    inputs = 0.01 * torch.randn(count, shape[0], *sides, generator=stream(0, "pictures")).to(mean.device)
    below, seen = chain(list(blocks[:layer])), torch.zeros(sides, dtype=torch.bool, device=mean.device)
    for _ in range(_ASCENT_STEPS):
        inputs.requires_grad_()
        response = blocks[layer].respond(below(mean + deviation * inputs), slice(count))
        centre = response[:, response.shape[1] // 2, response.shape[2] // 2]
        gradient = torch.autograd.grad(centre.diagonal().sum(), inputs)[0].nan_to_num(0, 0, 0)
        seen |= gradient.flatten(0, 1).ne(0).any(0)
        radius = (shape[0] * seen.sum()) ** 0.5
        moved = inputs.detach().flatten(1) + 0.2 * radius * normalize(gradient.flatten(1), eps=1e-30)
        inputs = (moved * (radius / moved.norm(dim=1, keepdim=True)).clamp_max(1)).view(inputs.shape)
    return inputs[:, :, seen.any(1)][:, :, :, seen.any(0)] if seen.any() else inputs


def layer_pictures(encoder: Encoder) -> list[bytes]:
    if isinstance(encoder.network, PopulationLayer):
        return [_mosaic(receptive_fields(encoder.network, encoder.shape))]
    network = ConvolutionalNetwork(encoder.settings.control(), encoder.shape, 0).to(encoder.device)
    network.restore(encoder.network.state())
    return [_mosaic(maximise(network, layer, encoder.shape)) for layer in range(encoder.settings.depth)]
