"""An adversarial attack by projected gradient descent (PGD; Madry et al., 2018)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hpca_mode.evaluation.robustness.gradients import pixel_gradient

NUM_STEPS = 10
#: The size of a step, as a multiple of the radius. All the steps together can cross the allowed range from any start.
_STEP_SIZE = 2.5 / NUM_STEPS


class AttackResult(NamedTuple):
    """The outcome of an attack, as two booleans per image."""

    #: Whether the image was classified correctly at every step.
    withstood: Tensor
    #: Whether any of its pixels had a non-zero gradient at some step.
    had_gradient: Tensor


def _margins(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the best wrong class's score minus the true class's. Unlike a cross-entropy, this never saturates."""
    true_class = labels.unsqueeze(1)
    best_wrong_score = scores.scatter(1, true_class, -torch.inf).amax(1)
    return best_wrong_score - scores.gather(1, true_class).squeeze(1)


@torch.enable_grad()
def pgd_attack(
    model: Callable[[Tensor], Tensor], images: Tensor, labels: Tensor, radius: float, start: Tensor
) -> AttackResult:
    """Try to make the model misclassify each image, by changing no pixel by more than `radius`.

    The attack on an image stops as soon as the image is misclassified.

    Args:
        model: A differentiable function from images to a score for each class.
        images: N×C×H×W pixels in [0, 1].
        labels: The true class of each image.
        radius: The largest change of any pixel.
        start: The first change, as a multiple of the radius. It has the images' shape, and is uniform in [−1, 1].

    Raises:
        UnusableGradient: If the scores have no gradient with respect to the pixels.
    """
    lower_bound = (images - radius).clamp_min(0)
    upper_bound = (images + radius).clamp_max(1)
    adversarial = (images + radius * start).clamp(lower_bound, upper_bound)
    withstood = torch.ones_like(labels, dtype=torch.bool)
    had_gradient = torch.zeros_like(labels, dtype=torch.bool)
    for step in range(NUM_STEPS + 1):
        active = withstood.nonzero().squeeze(1)
        if not len(active):
            break
        takes_step = step < NUM_STEPS  # The last round only classifies the result of the last step.
        pixels = adversarial[active].requires_grad_(takes_step)
        scores = model(pixels)
        withstood[active] = scores.argmax(1) == labels[active]
        if takes_step:
            direction = pixel_gradient(_margins(scores, labels[active]), pixels).sign()
            had_gradient[active] |= direction.flatten(1).any(1)
            moved = pixels.detach() + _STEP_SIZE * radius * direction
            adversarial[active] = moved.clamp(lower_bound[active], upper_bound[active])
    return AttackResult(withstood, had_gradient)
