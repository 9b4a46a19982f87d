"""The `orientation` measure: how selective each unit is for the orientation of a sinusoidal grating.

It follows what Ringach, Shapley and Hawken (2002) measured in the macaque's visual area V1.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hpca_mode.config.base import Shape

NUM_ORIENTATIONS = 16
NUM_PHASES = 8
NUM_FREQUENCIES = 8
#: In cycles per pixel. Nearer to 0.5, the pixel grid itself would favour some orientations.
MAX_FREQUENCY = 0.35
#: The lowest frequency is one cycle per image, or per this many pixels if the image is smaller.
_MIN_LONGEST_PERIOD = 8
#: The trial's record keeps the distribution over the units as this many evenly spaced quantiles.
_NUM_QUANTILES = 100


def measure(responses: Callable[[Tensor], Tensor], shape: Shape) -> dict[str, float | np.ndarray]:
    """Return the median and the quantiles of the units' circular variances. The median is NaN if no unit responds."""
    variances = circular_variances(tuning_curves(responses, shape)).numpy()
    if not len(variances):
        return {"circular_variance": math.nan}
    levels = (np.arange(_NUM_QUANTILES) + 0.5) / _NUM_QUANTILES
    return {
        "circular_variance": float(np.median(variances)),
        "quantiles": np.quantile(variances, levels, method="inverted_cdf"),
    }


def _orientations() -> Tensor:
    """Return the gratings' angles in radians, evenly spaced from 0 up to π."""
    return torch.arange(NUM_ORIENTATIONS, dtype=torch.float64) * math.pi / NUM_ORIENTATIONS


def make_gratings(shape: Shape, frequency: float) -> Tensor:
    """Return a grey grating at full contrast for each orientation and, within that, each phase.

    The result is N×C×H×W in [0, 1]. The frequency is in cycles per pixel.
    """
    channels, height, width = shape
    y = (torch.arange(height) - height // 2).unsqueeze(1)
    x = torch.arange(width) - width // 2
    angles = _orientations().view(-1, 1, 1, 1)
    phases = torch.arange(NUM_PHASES).view(-1, 1, 1) * 2 * math.pi / NUM_PHASES
    distance = x * angles.cos() + y * angles.sin()
    gratings = 0.5 + 0.5 * (2 * math.pi * frequency * distance + phases).cos()  # orientations × phases × H × W
    return gratings.float().flatten(0, 1).unsqueeze(1).repeat(1, channels, 1, 1)


def tuning_curves(responses: Callable[[Tensor], Tensor], shape: Shape) -> Tensor:
    """Return each unit's response to each orientation, as orientations × units.

    A unit is a channel at the centre of the layer's output. Its responses are taken at its best frequency, and at each
    orientation's best phase. Negative responses count as 0.

    Args:
        responses: A function from images to the layer's output, both as N×C×H×W.
        shape: An image's (C, H, W).
    """
    _, height, width = shape
    min_frequency = 1 / max(height, width, _MIN_LONGEST_PERIOD)
    curves_by_frequency = []
    for frequency in np.geomspace(min_frequency, MAX_FREQUENCY, NUM_FREQUENCIES):
        output = responses(make_gratings(shape, float(frequency)))
        centre = output[:, :, output.shape[2] // 2, output.shape[3] // 2]
        at_best_phase = centre.unflatten(0, (NUM_ORIENTATIONS, NUM_PHASES)).amax(1)
        curves_by_frequency.append(at_best_phase.clamp_min(0).double())
    curves = torch.stack(curves_by_frequency)  # frequencies × orientations × units
    best_frequency = curves.amax(1, keepdim=True).argmax(0, keepdim=True)
    return curves.take_along_dim(best_frequency, 0).squeeze(0)


def circular_variances(curves: Tensor) -> Tensor:
    """Return 1 − |Σ r e^{2iθ}| / Σ r for each unit that responds at all, where r is its response at the angle θ.

    It is 0 for a unit that responds to one orientation only, and 1 for a unit that responds equally to all.
    """
    curves = curves[:, curves.sum(0) > 0]
    unit_vectors = (2j * _orientations()).exp().unsqueeze(1)
    resultant_length = (curves * unit_vectors).sum(0).abs()
    return (1 - resultant_length / curves.sum(0)).clamp_min(0)
