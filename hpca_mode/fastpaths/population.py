"""The features of a locally connected layer, by c/population.c. Their equations are in layers/population.py."""

from torch import Tensor
from torch.nn.functional import pad

from hpca_mode.fastpaths import compiled


class Places:
    """Units that are normalised by the others at their place. Valid until the weights change."""

    def __init__(self, weight: Tensor, place: Tensor, fields: Tensor, beta: float) -> None:
        sizes = place.bincount(minlength=len(fields))
        assert len(sizes) == len(fields) and weight.shape == (len(place), fields.shape[1])
        self.order, self.starts = place.argsort(stable=True), pad(sizes.cumsum(0), (1, 0))
        self.weight, self.fields, self.beta = weight[self.order], fields.contiguous(), float(beta)
        self.most_units, self.pixels = int(sizes.max()), int(fields.max()) + 1

    def features(self, images: Tensor, group: int, epsilon: float) -> Tensor:
        """z, then the pooled energies."""
        (units, inputs), panel, rows = self.weight.shape, compiled.panel(), images.flatten(1).float().contiguous()
        (count, pixels), groups = rows.shape, units // group if group else 0
        assert pixels >= self.pixels and rows.is_cpu
        out = compiled.buffer(count, units + groups)
        compiled.TaskArguments(
            *(rows, self.weight, self.fields, self.starts, self.order, out),
            *(count, pixels, len(self.fields), inputs, units, group, groups, self.beta, float(epsilon)),
            scratch=(units + groups + pixels + inputs + self.most_units) * panel,
        ).run("populations", -(-count // panel), products=units * inputs * count)
        return out
