"""A convolution's two products, PWᵀ and ZᵀP, by c/convolution.c. Wide 3×3 layers take Winograd's F(4, 3)."""

import math
from typing import NamedTuple

from torch import Tensor

from hpca_mode import fastpaths as kernels
from hpca_mode.fastpaths import compiled, counting
from hpca_mode.fastpaths.compiled import Argument

#: Narrower layers spend more on Winograd's transforms than they save.
_WINOGRAD_CHANNELS = 16
#: Tiles of 4×4 positions that a task takes: enough to pay for the transform of its kernels.
_TILES = 128


class Finish(NamedTuple):
    """What follows the products, in this order, while they are still in the cache."""

    #: One for each unit.
    bias: Tensor | None = None
    #: One for each position of each image.
    divisors: Tensor | None = None
    #: A square filter for every channel.
    lateral: Tensor | None = None
    absolute: bool = False
    #: q of max(0, x)^q, or 0 for no activation.
    power: float = 0.0
    #: (kind, side, stride, padding). The stride is 2.
    pool: tuple[str, int, int, int] | None = None


def _dense(values: Tensor | None, count: int) -> Tensor | None:
    return None if values is None else values.float().reshape(count).contiguous()


class Convolution:
    """Of padded B×H×W×C images, with square kernels."""

    def __init__(self, images: Tensor, side: int, stride: int) -> None:
        self.batch, height, width, self.channels = images.shape
        self.side, self.rows, self.columns = side, (height - side) // stride + 1, (width - side) // stride + 1
        assert min(self.rows, self.columns) > 0
        self.tiles, self.panel = -(-self.rows // 4) * -(-self.columns // 4), compiled.panel()
        self.panels = -(-self.channels // self.panel)
        wide = (side, stride) == (3, 1) and self.channels >= _WINOGRAD_CHANNELS
        self.winograd = wide and 36 * self.tiles < 9 * self.rows * self.columns and kernels.take("winograd")
        spectrum = (
            compiled.buffer(self.panels, 36 * self.batch * self.tiles * self.panel + 1024) if self.winograd else None
        )
        #: The struct `Patches`.
        self._patches: list[Argument] = [
            images.contiguous(),
            *images.shape,
            side,
            stride,
            self.rows,
            self.columns,
            spectrum,
        ]
        if self.winograd:
            compiled.TaskArguments(*self._patches, scratch=36 * 8 * self.panel).run("spectrum", self.panels)

    def _count_multiplications(self, units: int) -> int:
        """Return those that a product with this many units carries out, and note those that Winograd's form skips."""
        plain = self.side**2 * self.rows * self.columns
        carried_out = 36 * self.tiles if self.winograd else plain
        planes = self.batch * self.channels * units
        counting.add_skipped((plain - carried_out) * planes)
        return carried_out * planes

    def respond(self, weight: Tensor, finish: Finish = Finish()) -> Tensor:  # noqa: B008
        """B×H×W×O, from O×k×k×C weights."""
        units, inputs, panel = len(weight), self.side**2 * self.channels, self.panel
        kind, side, _, padding = finish.pool or ("none", 0, 0, 0)
        border, shrink = 0 if finish.lateral is None else len(finish.lateral), 2 if finish.pool else 1
        out = compiled.buffer(self.batch, self.rows // shrink, self.columns // shrink, units)
        if not out.numel():
            raise RuntimeError(f"a response of {self.rows}×{self.columns} is too small to pool")
        groups = -(-self.batch // max(1, _TILES // self.tiles))
        group = -(-self.batch // groups)
        planes = 3 * (self.rows + border) * (self.columns + border)
        taps = 15 * (self.panels * panel + 5) + 36 * (group * self.tiles + 1) if self.winograd else inputs
        compiled.TaskArguments(
            *self._patches,
            _dense(finish.bias, units),
            _dense(finish.divisors, self.batch * self.rows * self.columns),
            _dense(finish.lateral, border**2),
            *(border, finish.absolute, kind == "max", side, padding, float(finish.power)),
            *(_dense(weight, units * inputs), out, units, group),
            scratch=(planes + taps) * panel,
        ).run(
            "respond",
            math.ceil(self.batch / group) * math.ceil(units / panel),
            products=self._count_multiplications(units),
        )
        counting.add_compiled(self.batch * self.rows * self.columns * units * border**2)  # The lateral filter.
        return out

    def correlate(self, activity: Tensor, decay: Tensor | None = None, weight: Tensor | None = None) -> Tensor:
        """ZᵀP, O×D, less each unit's `decay` times its weights. For Winograd's layers only."""
        assert self.winograd
        units, panel = activity.shape[-1], self.panel
        out = compiled.buffer(units, 9 * self.channels)
        compiled.TaskArguments(
            *self._patches,
            _dense(activity, self.batch * self.rows * self.columns * units),
            *(_dense(decay, units), _dense(weight, out.numel()), out, units),
            scratch=(36 * (self.batch * self.tiles + panel + 2) + 9 * panel * self.panels) * panel,
        ).run("correlate", math.ceil(units / panel), products=self._count_multiplications(units))
        return out
