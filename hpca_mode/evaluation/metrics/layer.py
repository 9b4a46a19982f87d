"""What a measure is shown of one layer, and the numbers that it may give back."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpca_mode.config.base import Shape
from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.data.dataset import Split
from hpca_mode.errors import Diverged, HpcaError, own_code
from hpca_mode.evaluation.scored import ScoredImages
from hpca_mode.learners.summary import Tap
from hpca_mode.plugins.measures import find_measure
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.seeding import global_streams
from hpca_mode.training.encoder import Encoder

#: A row's name goes into tables and file names as it is.
_NAME = r"[A-Za-z][A-Za-z0-9_.-]{0,59}"
#: Of the lists that a record keeps for a plot.
_LONGEST_LIST = 10_000


class MeasuredLayers:
    """One encoder's layers on the scored images. One pass serves all the `points` that read the same images."""

    def __init__(self, encoder: Encoder, scored: Split, points: Sequence[EvalSpec]) -> None:
        self.encoder, self.scored, self.points = encoder, scored, points
        self._kept: dict[tuple[int | None, Tap | None], Tensor] = {}

    def number(self, point: EvalSpec) -> int:
        return point.layer or self.encoder.outline.depth

    def _tap(self, point: EvalSpec) -> Tap | None:
        return self.encoder.outline.tap(self.number(point), point.grid)

    def features(self, point: EvalSpec) -> Tensor:
        if (point.images, self._tap(point)) not in self._kept:
            self._kept.clear()
            taps = list(dict.fromkeys(self._tap(one) for one in (point, *self.points) if one.images == point.images))
            images, read = ScoredImages(self.scored, point.images), self.encoder.layer_reader(taps)
            tables = [torch.empty(len(images.labels), self.encoder.outline.width(tap)) for tap in taps]
            for places, pixels in images.blocks():
                for table, rows in zip(tables, read(pixels), strict=True):
                    if not rows.isfinite().all():
                        raise Diverged("a layer's features are not finite; lower hebbian.rate or network.power")
                    table[places] = rows
            self._kept = {(point.images, tap): table for tap, table in zip(taps, tables, strict=True)}
        return self._kept[point.images, self._tap(point)]


class MeasuredLayer:
    """A measure's function names some of these attributes as its arguments. All tensors are on the CPU."""

    def __init__(
        self, layers: MeasuredLayers, point: EvalSpec, seed: int, others: MeasuredLayers | None = None
    ) -> None:
        self._layers, self._point, self._others, self._encoder = layers, point, others, layers.encoder
        self.seed = seed
        self.shape: Shape = layers.encoder.shape

    @cached_property
    def _scored(self) -> ScoredImages:
        return ScoredImages(self._layers.scored, self._point.images)

    @property
    def features(self) -> Tensor:
        return self._layers.features(self._point)

    @property
    def other(self) -> Tensor:
        assert self._others is not None
        if (depth := self._others.encoder.outline.depth) < (self._point.layer or 0):
            raise HpcaError(f"layer {self._point.layer} is to be compared with {self._point.to}, which has {depth}")
        return self._others.features(self._point)

    @property
    def labels(self) -> Tensor:
        return self._scored.labels

    @property
    def images(self) -> Tensor:
        return torch.cat([pixels for _, pixels in self._scored.blocks()])

    @property
    def kernels(self) -> list[Tensor]:
        found = self._encoder.learner.layer_kernels(self._layers.number(self._point) - 1, self.shape)
        return [matrix.to("cpu", torch.float32, copy=True) for matrix in found]

    @property
    def responses(self) -> Callable[[Tensor], Tensor]:
        return self._encoder.layer_output(self._layers.number(self._point))


def _named_numbers(found: Any, name: str) -> dict[str, Any]:
    """As the `values` and the `lists` of a measurement. What is not finite is undefined."""
    values, lists = dict[str, float | None](), dict[str, list[float | None]]()
    if not isinstance(found, Mapping):
        found = {re.sub(r"^[^A-Za-z]+|\W", "", name.rpartition(":")[2], flags=re.ASCII)[:60] or "value": found}
    for key, value in found.items():
        if not isinstance(key, str) or not re.fullmatch(_NAME, key) or key == ACCURACY:
            raise HpcaError(
                f"the measure {name} gave the name {key!r}; a name is a letter and up to 59 more letters, digits, "
                f"'.', '_' and '-', and is not {ACCURACY!r}"
            )
        numbers = np.asarray(value.detach().cpu().double() if isinstance(value, Tensor) else value)
        if numbers.dtype.kind not in "biuf" or numbers.ndim > 1 or numbers.size > _LONGEST_LIST:
            raise HpcaError(f"the measure {name} must give for {key} a number, or a list of up to {_LONGEST_LIST:,}")
        if numbers.ndim == 0:
            values[key] = float(numbers) if math.isfinite(numbers) else None
        else:
            lists[key] = [float(f"{one:.4g}") if math.isfinite(one) else None for one in numbers.tolist()]
    return {"values": values, "lists": lists}


def measure_layer(layer: MeasuredLayer, name: str, library: Registry) -> dict[str, Any]:
    """A function of the user's gets copies, so that working in place cannot change another measure."""
    (function, given), own = find_measure(name, library), ":" in name
    arguments = inspect.signature(function).bind_partial()
    for parameter, attribute in given.items():
        value = getattr(layer, attribute)
        arguments.arguments[parameter] = value.clone() if own and isinstance(value, Tensor) else value
    blame = own_code(f"the measure {name}") if own else nullcontext()
    with blame, global_streams(layer.seed, "measure", device=torch.device("cpu")), torch.enable_grad():
        return _named_numbers(function(*arguments.args, **arguments.kwargs), name)
