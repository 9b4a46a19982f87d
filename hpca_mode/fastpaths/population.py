"""The features of a frozen, locally connected population layer, computed by c/population.c.

The plain equations are in layers/population.py.
"""

from torch import Tensor
from torch.nn.functional import pad

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.compiled import TaskArguments, ceil_div


class FusedPopulation:
    """A layer whose units are each normalized by the other units at their place.

    It holds a copy of the weights, so it is valid only until they change.

    Args:
        weight: The kernels, units×inputs.
        place: The index of each unit's place.
        receptive_fields: The indices of each place's pixels in a flattened image, places×inputs.
        beta: The constant β of the divisive normalization.
    """

    def __init__(self, weight: Tensor, place: Tensor, receptive_fields: Tensor, beta: float) -> None:
        units_per_place = place.bincount(minlength=len(receptive_fields))
        assert len(units_per_place) == len(receptive_fields)
        assert weight.shape == (len(place), receptive_fields.shape[1])
        # The C routine takes the units sorted by place, and the position at which each place's units start.
        self._order = place.argsort(stable=True)
        self._starts = pad(units_per_place.cumsum(0), (1, 0))
        self._weight = weight[self._order]
        self._receptive_fields = receptive_fields.contiguous()
        self._beta = float(beta)
        self._max_units_per_place = int(units_per_place.max())
        self._min_pixels = int(receptive_fields.max()) + 1

    def compute_features(self, images: Tensor, pool_size: int, pool_epsilon: float) -> Tensor:
        """Return a row per image: the units' activities, then the energy of every `pool_size` units, if it is not 0."""
        units, inputs = self._weight.shape
        flat_images = images.flatten(1).float().contiguous()
        batch_size, pixels = flat_images.shape
        assert pixels >= self._min_pixels
        assert flat_images.is_cpu
        pools = units // pool_size if pool_size else 0
        panel = compiled.panel_width()
        features = compiled.allocate(batch_size, units + pools)

        tensors = (flat_images, self._weight, self._receptive_fields, self._starts, self._order, features)
        sizes = (batch_size, pixels, len(self._receptive_fields), inputs, units, pool_size, pools)
        scratch = (units + pools + pixels + inputs + self._max_units_per_place) * panel
        arguments = TaskArguments(*tensors, *sizes, self._beta, float(pool_epsilon), scratch=scratch)
        arguments.run("populations", ceil_div(batch_size, panel), multiplications=units * inputs * batch_size)
        return features
