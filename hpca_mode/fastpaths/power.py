"""max(0, x)^q."""

from torch import Tensor
from torch.nn.functional import threshold

from hpca_mode import fastpaths as kernels


def rectified_power(values: Tensor, power: float) -> Tensor:
    if power == 1:
        return values.relu()
    if not values.is_cpu or values.requires_grad or not kernels.take("power"):
        return values.relu().pow(power)
    # On a CPU, 2^(q log₂ x) is faster than pow, if the logarithm never meets a 0: that takes five times as long.
    least = 2.0 ** (-100 / max(power, 1))
    return threshold(values.clamp_min(least).log2_().mul_(power).exp2_(), 1.001 * least**power, 0, inplace=True)
