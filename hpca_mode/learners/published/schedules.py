"""Learning rate schedules for the published learners.

Each returns the factor of the learning rate after `step` steps. The factor is always 1 if `total_steps` is None.
"""

from math import cos, pi


def constant_then_linear(step: int, total_steps: int | None) -> float:
    """Return 1 for the first half of the steps, and then a factor that falls linearly to 0."""
    if total_steps is None:
        return 1.0
    return min(1.0, max(0.0, 2 * (1 - step / total_steps)))


def warmup_then_cosine(
    step: int, total_steps: int | None, *, warmup_share: float, initial: float, peak: float, final: float
) -> float:
    """Return a factor that rises linearly from `initial` to `peak`, and then falls to `final` along half a cosine."""
    if total_steps is None:
        return 1.0
    progress = min(1.0, step / total_steps)
    if progress < warmup_share:
        return initial + (peak - initial) * progress / warmup_share
    return final + (peak - final) * (1 + cos(pi * (progress - warmup_share) / (1 - warmup_share))) / 2
