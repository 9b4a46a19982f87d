"""From the layers' outputs to rows of features."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from hpca_mode.layers.interface import Forward, feature_rows
from hpca_mode.spec.settings import Settings, Tap


def read_out(steps: Sequence[Forward], settings: Settings, taps: Sequence[Tap | None], images: Tensor) -> list[Tensor]:
    """The features at each tap, from one pass. None stands for those that the condition's own readout takes."""
    own: list[Tensor] = []
    found: dict[Tap | None, Tensor] = {}
    depth = max(settings.depth if tap is None else tap.layer for tap in taps)
    for number, (step, layer) in enumerate(zip(steps[:depth], settings.layers, strict=False), 1):
        images = step(images)
        if None in taps and (layer.tap or number == settings.depth):
            own.append(feature_rows(adaptive_avg_pool2d(images, layer.tap) if layer.tap else images))
        for tap in taps:
            if tap is not None and tap.layer == number:
                rows, columns = (min(side, tap.grid) for side in images.shape[2:])
                found[tap] = feature_rows(adaptive_avg_pool2d(images, (rows, columns)))
    if own:
        found[None] = own[0] if len(own) == 1 else torch.cat(own, 1)
    return [found[tap] for tap in taps]
