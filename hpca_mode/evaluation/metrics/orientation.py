"""How selective each unit is for the orientation of a grating, as Ringach, Shapley and Hawken (2002) measured in V1."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hpca_mode.config.base import Shape

ORIENTATIONS, PHASES, FREQUENCIES = 16, 8, 8
#: In cycles a pixel. Nearer to 0.5, the pixel grid itself would favour some orientations.
HIGHEST_FREQUENCY = 0.35
#: A record keeps the distribution as this many evenly spaced quantiles.
_QUANTILES = 100


def _angles() -> Tensor:
    return torch.arange(ORIENTATIONS, dtype=torch.float64) * math.pi / ORIENTATIONS


def gratings(shape: Shape, frequency: float) -> Tensor:
    """Grey and at full contrast, on 0–1: each orientation at each phase, as N×C×H×W."""
    rows, columns = (torch.arange(side) - side // 2 for side in shape[1:])
    angles, phases = _angles().view(-1, 1, 1, 1), torch.arange(PHASES).view(-1, 1, 1) * 2 * math.pi / PHASES
    distance = columns * angles.cos() + rows.unsqueeze(1) * angles.sin()
    waves = 0.5 + 0.5 * (2 * math.pi * frequency * distance + phases).cos()
    return waves.float().flatten(0, 1).unsqueeze(1).repeat(1, shape[0], 1, 1)


def tuning_curves(responses: Callable[[Tensor], Tensor], shape: Shape) -> Tensor:
    """Orientations × the units at the layer's centre: at a unit's best frequency, and an orientation's best phase."""
    curves = []
    for frequency in np.geomspace(1 / max(*shape[1:], 8), HIGHEST_FREQUENCY, FREQUENCIES):
        output = responses(gratings(shape, float(frequency)))
        centre = output[:, :, output.shape[2] // 2, output.shape[3] // 2]
        curves.append(centre.unflatten(0, (ORIENTATIONS, PHASES)).amax(1).clamp_min(0).double())
    every = torch.stack(curves)
    return every.take_along_dim(every.amax(1, keepdim=True).argmax(0, keepdim=True), 0)[0]


def circular_variances(curves: Tensor) -> Tensor:
    """1 − |Σ r e^{2iθ}| / Σ r, of each unit that responds at all. It is 0 for one orientation, and 1 for all alike."""
    curves = curves[:, curves.sum(0) > 0]
    return (1 - (curves * (2j * _angles()).exp().unsqueeze(1)).sum(0).abs() / curves.sum(0)).clamp_min(0)


def measure(responses: Callable[[Tensor], Tensor], shape: Shape) -> dict[str, float | np.ndarray]:
    variances = circular_variances(tuning_curves(responses, shape)).numpy()
    if not len(variances):
        return {"circular_variance": math.nan}
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    return {
        "circular_variance": float(np.median(variances)),
        "quantiles": np.quantile(variances, shares, method="inverted_cdf"),
    }
