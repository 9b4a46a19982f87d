"""The `patches` schedule: one layer learns from whitened patches, and the whitening is folded into its kernels."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize

from hpca_mode.errors import Diverged
from hpca_mode.networks import whitening
from hpca_mode.networks.block import Block
from hpca_mode.networks.convolutional import ConvolutionalNetwork
from hpca_mode.networks.patches import Patches, PatchRows
from hpca_mode.seeding import stream
from hpca_mode.settings import Settings, at_layer
from hpca_mode.training.inputs import Inputs


def _sample(block: Block, images: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Standardise the channels by these images, and draw distinct patches from them."""
    variance, mean = torch.var_mean(images, (0, 2, 3))
    block.norm.running_mean, block.norm.running_var = mean, variance
    windows = Patches(block.padded(images), block.kernel, shared=False).windows
    chosen = torch.randperm(windows.shape[:3].numel(), generator=generator)[:count].to(images.device)
    return windows[torch.unravel_index(chosen, windows.shape[:3])].flatten(1)


def _whiten(rows: Tensor, settings: Settings, layer: int) -> Tensor | None:
    """Whiten `rows` and bring them to unit length, in place. Returns A."""
    matrix = None
    if settings.patches.whitening != "none":
        method = (
            whitening.by_eigendecomposition if settings.patches.whitening == "eigen" else whitening.by_decorrelation
        )
        matrix = method(rows.T @ rows / len(rows), at_layer(settings.patches.epsilon, layer))
    for part in rows.split(2048):
        part.copy_(normalize(part if matrix is None else part @ matrix))
    return matrix


def learn_dictionary(
    network: ConvolutionalNetwork,
    inputs: Inputs,
    settings: Settings,
    layer: int,
    chunk: int,
    advance: Callable[[int], None],
) -> float:
    """Returns the relative change of the unit-length rows: the rule's doing, without the whitening's."""
    block, frozen, steps = network.blocks[layer], network.prefix(layer), settings.patches.steps
    generator = stream(inputs.seed, "patches", layer)
    drawn = stream(inputs.seed, "augmentation", layer, device=inputs.device)
    items = inputs.epoch("hebbian", layer)[: settings.patches.images]
    images = torch.cat([frozen(inputs.load(part, drawn)) for part in items.split(chunk)])
    rows = _sample(block, images, settings.patches.count, generator)
    matrix = _whiten(rows, settings, layer)
    weight = start = normalize(block.weight.flatten(1))
    for step in range(steps if block.plasticity.learns else 0):
        chosen = torch.randint(len(rows), (settings.hebbian.batch_size,), generator=generator)
        patches = PatchRows(rows[chosen.to(rows.device)].to(block.dtype))
        response = patches.as_rows(patches.respond(weight)).float()
        update = block.plasticity.direction(patches, response, weight, block.threshold)
        weight = normalize(weight.add(normalize(update), alpha=block.plasticity.rate * (1 - step / steps)))
        advance(1)
    if not weight.isfinite().all():
        raise Diverged(
            f"the weights of layer {layer + 1} are not finite after step {steps} at rate {block.plasticity.rate:g}"
        )
    block.weight.copy_((weight if matrix is None else weight @ matrix).view(block.weight.shape))
    return float((weight - start).norm() / start.norm())
