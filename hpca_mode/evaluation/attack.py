"""Projected gradient descent (Madry et al., 2018): each pixel may move by `radius`, to make the classifier err."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hpca_mode.errors import HpcaError

STEPS = 10
#: In radii. All the steps together can cross the allowed range, from any start.
_STRIDE = 2.5 / STEPS
#: `check_gradient` moves each pixel at least this far each way, to cross thresholds and to outweigh rounding.
_LEAST_CHECKED_RADIUS = 0.03
#: The numbers of points at which it takes the gradient, in turn. More points resolve more kinks, such as ReLU's.
_CHECKED_POINTS = 4, 16, 64, 256
#: A gradient is wrong if it misses more than this share of the change in the scores, as a root mean square.
_TOLERANCE = 0.1


class NoGradient(HpcaError):
    """An attack that has no gradient to follow fails, and that says nothing about the model."""


class Attacked(NamedTuple):
    #: For each image: whether the classifier was right at every step, and whether a gradient ever reached it.
    withstood: Tensor
    reached: Tensor


def _margins(scores: Tensor, labels: Tensor) -> Tensor:
    """The best wrong class's score less the right one's. Unlike a cross-entropy, it never saturates."""
    right = labels.unsqueeze(1)
    return scores.scatter(1, right, -torch.inf).amax(1) - scores.gather(1, right).squeeze(1)


def _lead(scores: Tensor, rivals: Tensor) -> Tensor:
    """Return each image's score for the first of its two classes, less that for the second."""
    first, second = scores.gather(1, rivals).unbind(1)
    return first - second


def _gradient(values: Tensor, pixels: Tensor) -> Tensor:
    """Return the gradient of the values' sum, with 0 where it is NaN."""
    gradient = torch.autograd.grad(values.sum(), pixels, allow_unused=True)[0] if values.requires_grad else None
    if gradient is None:
        raise NoGradient("it passes no gradient to the pixels")
    return gradient.nan_to_num(0)


@torch.enable_grad()
def check_gradient(
    scores: Callable[[Tensor], Tensor], images: Tensor, signs: Tensor, radius: float, chunk: int
) -> None:
    """Raise NoGradient unless the gradient accounts for how the scores change.

    Each image moves along a line through its allowed range, and the lead of one class over another is followed. The
    integral of a true gradient along the line equals the change in that lead. What passes through `detach()`,
    `no_grad()` or a hard threshold changes the lead but not the integral.

    Args:
        scores: A function from images to a score for each class.
        images: N×C×H×W, on 0–1.
        signs: The direction of each pixel, as ±1. They should be random: the attack's own direction can be
            orthogonal to the missing part of the gradient.
        radius: The attack's radius.
        chunk: The number of images that `scores` takes at once.
    """
    reach = max(radius, _LEAST_CHECKED_RADIUS) * signs
    starts = (images - reach).clamp(0, 1)
    moves = (images + reach).clamp(0, 1) - starts
    with torch.no_grad():
        before = torch.cat([scores(part) for part in starts.split(chunk)])
        after = torch.cat([scores(part) for part in (starts + moves).split(chunk)])
    if (~before.isneginf()).sum(1).min() < 2:
        return  # With one class there is no lead to attack.
    rivals = before.topk(2).indices
    change = _lead(after, rivals) - _lead(before, rivals)

    def slopes(share: float) -> Tensor:
        """Return the derivative of each image's lead along its line, at this share of the way."""
        found = []
        for start, move, pair in zip(starts.split(chunk), moves.split(chunk), rivals.split(chunk), strict=True):
            pixels = (start + share * move).requires_grad_()
            found.append((_gradient(_lead(scores(pixels), pair), pixels) * move).flatten(1).sum(1))
        return torch.cat(found)

    integrals = []
    for points in _CHECKED_POINTS:
        integrals.append(torch.stack([slopes((point + 0.5) / points) for point in range(points)]).mean(0))
        missed = (change - integrals[-1]).norm()
        if missed <= _TOLERANCE * change.norm():
            return
    # A true gradient with poles, as that of x^0.3, is slow to integrate. It shows as an integral that is still moving.
    if missed <= 1.5 * (integrals[-1] - integrals[-2]).norm():
        return
    raise NoGradient(
        f"its gradient misses {float(missed / change.norm()):.0%} of the change in its scores, as when some features "
        "pass through detach(), no_grad(), a hard threshold or random noise"
    )


@torch.enable_grad()
def pgd(scores: Callable[[Tensor], Tensor], images: Tensor, labels: Tensor, radius: float, start: Tensor) -> Attacked:
    """`start` is uniform on ±1, in the images' shape. An image is left alone from its first wrong answer on."""
    low, high = (images - radius).clamp_min(0), (images + radius).clamp_max(1)
    moved = (images + radius * start).clamp(low, high)
    withstood, reached = torch.ones_like(labels, dtype=torch.bool), torch.zeros_like(labels, dtype=torch.bool)
    for step in range(STEPS + 1):
        if not len(left := withstood.nonzero().squeeze(1)):
            break
        tried = moved[left].requires_grad_(step < STEPS)
        found = scores(tried)
        withstood[left] = found.argmax(1) == labels[left]
        if step < STEPS:
            direction = _gradient(_margins(found, labels[left]), tried).sign()
            reached[left] |= direction.flatten(1).any(1)
            moved[left] = (tried.detach() + _STRIDE * radius * direction).clamp(low[left], high[left])
    return Attacked(withstood, reached)
