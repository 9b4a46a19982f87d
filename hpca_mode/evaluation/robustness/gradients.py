"""Gradients with respect to the pixels, and a test of whether an attack can rely on them.

An attack that follows a missing or wrong gradient fails, which makes the model look more robust than it is.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from hpca_mode.errors import HpcaError

#: `check_gradient` moves each pixel at least this far each way, to cross thresholds and to outweigh rounding errors.
_MIN_CHECKED_RADIUS = 0.03
#: The numbers of points at which it integrates the gradient, in turn. More points resolve more kinks, such as ReLU's.
_INTEGRATION_POINTS = (4, 16, 64, 256)
#: A gradient is wrong if it misses more than this share of the change in the scores, as a root mean square.
_TOLERANCE = 0.1
#: While the integral has not settled, it may miss by this multiple of its own last change.
_UNSETTLED_TOLERANCE = 1.5


class UnusableGradient(HpcaError):
    """The model's gradient is missing or wrong, so an attack or fine-tuning would give a misleading result."""


def pixel_gradient(values: Tensor, pixels: Tensor) -> Tensor:
    """Return the gradient of the values' sum with respect to the pixels, with 0 in place of NaN.

    Raises:
        UnusableGradient: If no gradient flows from the values to the pixels.
    """
    gradient = None
    if values.requires_grad:
        (gradient,) = torch.autograd.grad(values.sum(), pixels, allow_unused=True)
    if gradient is None:
        raise UnusableGradient("it passes no gradient to the pixels")
    return gradient.nan_to_num(0)


def _score_difference(scores: Tensor, class_pairs: Tensor) -> Tensor:
    """Return each image's score for the first of its two classes, minus that for the second."""
    first, second = scores.gather(1, class_pairs).unbind(1)
    return first - second


@torch.enable_grad()
def check_gradient(
    model: Callable[[Tensor], Tensor], images: Tensor, signs: Tensor, radius: float, batch_size: int
) -> None:
    """Raise UnusableGradient unless the model's gradient accounts for how its scores change.

    Each image moves along a line through the range that the attack allows, and the difference between the scores of
    its two best classes is followed. The integral of a true gradient along the line equals the change in that
    difference. Whatever passes through `detach()`, `no_grad()` or a hard threshold adds to the change but not to the
    integral.

    Args:
        model: A function from images to a score for each class.
        images: N×C×H×W pixels in [0, 1].
        signs: The direction of each pixel, as ±1. They should be random, because the attack's own direction can be
            orthogonal to the missing part of the gradient.
        radius: The attack's radius.
        batch_size: The number of images that `model` takes at once.
    """
    offsets = max(radius, _MIN_CHECKED_RADIUS) * signs
    starts = (images - offsets).clamp(0, 1)
    moves = (images + offsets).clamp(0, 1) - starts
    with torch.no_grad():
        start_scores = torch.cat([model(batch) for batch in starts.split(batch_size)])
        end_scores = torch.cat([model(batch) for batch in (starts + moves).split(batch_size)])
    num_possible_classes = (~start_scores.isneginf()).sum(1)
    if num_possible_classes.min() < 2:
        return  # With one class there is nothing to attack.
    class_pairs = start_scores.topk(2).indices
    change = _score_difference(end_scores, class_pairs) - _score_difference(start_scores, class_pairs)

    def derivatives_at(fraction: float) -> Tensor:
        """Return the derivative of each image's score difference along its line, at this fraction of the way."""
        derivatives = []
        for first in range(0, len(images), batch_size):
            batch = slice(first, first + batch_size)
            pixels = (starts[batch] + fraction * moves[batch]).requires_grad_()
            gradient = pixel_gradient(_score_difference(model(pixels), class_pairs[batch]), pixels)
            derivatives.append((gradient * moves[batch]).flatten(1).sum(1))
        return torch.cat(derivatives)

    integrals = []
    for num_points in _INTEGRATION_POINTS:
        midpoints = [(index + 0.5) / num_points for index in range(num_points)]
        integrals.append(torch.stack([derivatives_at(midpoint) for midpoint in midpoints]).mean(0))
        mismatch = (change - integrals[-1]).norm()
        if mismatch <= _TOLERANCE * change.norm():
            return
    # A true gradient with poles, such as that of x^0.3, is slow to integrate. Its integral is then still changing.
    if mismatch <= _UNSETTLED_TOLERANCE * (integrals[-1] - integrals[-2]).norm():
        return
    raise UnusableGradient(
        f"its gradient misses {float(mismatch / change.norm()):.0%} of the change in its scores, as when some features "
        "pass through detach(), no_grad(), a hard threshold or random noise"
    )
