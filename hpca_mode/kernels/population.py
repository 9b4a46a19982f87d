"""The features of a locally connected layer, by c/population.c. Their equations are in layers/population.py."""

from torch import Tensor
from torch.nn.functional import pad

from hpca_mode.kernels import compiled

#: Pooling groups that one task takes.
_GROUPS = 32


class Places:
    """Units that are normalised by the others at their place. Valid until the weights change."""

    def __init__(self, weight: Tensor, place: Tensor, fields: Tensor, beta: float) -> None:
        sizes = place.bincount(minlength=len(fields))
        assert len(sizes) == len(fields) and weight.shape == (len(place), fields.shape[1])
        self.units, self.starts = place.argsort(stable=True), pad(sizes.cumsum(0), (1, 0))
        self.weight, self.fields, self.beta = weight[self.units], fields.contiguous(), float(beta)
        self.most_units, self.pixels = int(sizes.max()), int(fields.max()) + 1

    def features(self, images: Tensor, group: int, epsilon: float) -> Tensor:
        """z, then the pooled energies: a row an image, stored column by column."""
        (units, inputs), count, panel = self.weight.shape, len(images), compiled.panel()
        groups, pixels = units // group if group else 0, images.flatten(1).float().T.contiguous()
        assert len(pixels) >= self.pixels
        table = compiled.buffer(units + groups, count)
        compiled.Job(
            *(pixels, self.weight, self.fields, self.starts, self.units, table, count, inputs, self.beta),
            scratch=(self.most_units + 1) * (count + 2 * panel) + inputs * panel,
        ).run("populations", len(self.fields), products=units * inputs * count)
        if groups:
            pooling = table, table[units:], count, groups, group, _GROUPS, float(epsilon)
            compiled.Job(*pooling, scratch=count + panel).run("energies", -(-groups // _GROUPS))
            compiled.Job(*pooling, scratch=groups * panel).run("layer_norm", -(-count // (panel // 2)))
        return table.T
