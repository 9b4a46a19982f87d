"""The activation max(0, x)^q, with a faster form for CPUs."""

from torch import Tensor
from torch.nn.functional import threshold

from hpca_mode import fastpaths


def rectified_power(values: Tensor, power: float) -> Tensor:
    """Return `values.relu() ** power`."""
    if power == 1:
        return values.relu()
    if not values.is_cpu or values.requires_grad or not fastpaths.try_use("power"):
        return values.relu().pow(power)
    # On a CPU, 2^(q log₂ x) is faster than `pow`, but the logarithm takes five times as long on zeros. So the values
    # are raised to a tiny floor first, and the results that come from the floor are then set to 0.
    floor = 2.0 ** (-100 / max(power, 1))
    powers = values.clamp_min(floor).log2_().mul_(power).exp2_()
    return threshold(powers, 1.001 * floor**power, 0, inplace=True)
