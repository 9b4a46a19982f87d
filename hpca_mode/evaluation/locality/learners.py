"""A learner takes a few steps, and then the same again with one thing changed."""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.evaluation.locality import Reads
from hpca_mode.layers.interface import Step
from hpca_mode.learners.base import CPU, Network
from hpca_mode.support.seeding import global_streams, stream
from hpca_mode.training.runtime import Runtime

CLASSES = 10
#: The first steps take heads away from 0 and losses out of saturation. They also let Adam's step depend on more than
#: a gradient's sign.
_IMAGES, _STEPS = 10, 8


class _Calls(TorchFunctionMode):
    def __init__(self) -> None:
        self.names: set[str] = set()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(func.__name__)
        return func(*args, **kwargs or {})


def _shake(matrix: Tensor) -> None:
    matrix += (matrix.std().nan_to_num() + 0.1) * torch.randn(matrix.shape, generator=stream(0, "shake"))


class LearnerBench:
    """Its steps repeat exactly, so any difference between two of them counts."""

    def __init__(self, settings: Settings, shape: Shape, machine: Runtime) -> None:
        self.settings, self.shape, self.machine = settings, shape, machine
        self.images = torch.rand(_STEPS, settings.views, _IMAGES, *shape, generator=stream(0, "locality"))
        self.labels = torch.arange(_IMAGES) % CLASSES

    def _build(self) -> Network:
        return self.machine.build(self.settings, self.shape, 0, CLASSES)

    def _learned(self, labels: Tensor, shaken: Collection[int] = ()) -> list[Tensor]:
        """The weights after all the steps. These matrices are shaken before the first."""
        learner = self._build()
        for matrix in shaken:
            _shake(learner.live_weights()[matrix])
        for number, views in enumerate(self.images.clone()):
            given = labels if self.settings.supervised else None
            with global_streams(number, device=CPU):
                learner.take_batch(list(views), Step(number, labels=given, layers=range(len(self.settings.layers))))
        return learner.weight_matrices()

    def _layers(self) -> dict[int, int]:
        """Matrix → the lowest layer whose features it moves. Heads and feedback weights move none."""
        learner, layers = self._build(), {}
        for number, matrix in enumerate(learner.live_weights()):
            before = list(learner.frozen_features()(self.images[0, 0]))
            _shake(matrix)
            after = learner.frozen_features()(self.images[0, 0])
            if moved := [layer for layer, pair in enumerate(zip(before, after, strict=True)) if not torch.equal(*pair)]:
                layers[number] = moved[0]
        return layers

    def _reads_above(self, matrices: int) -> bool | None:
        """Heads are shaken throughout, since one that is still near 0 would pass nothing down."""
        layers = self._layers()
        boundaries = sorted(set(layers.values()))[:-1]
        if not boundaries and len(layers) > 1:  # Its features give several matrices as one layer.
            return None
        heads = [matrix for matrix in range(matrices) if matrix not in layers]
        usual = self._learned(self.labels, heads)
        for boundary in boundaries:
            above = [matrix for matrix, layer in layers.items() if layer > boundary]
            found = self._learned(self.labels, [*heads, *above])
            if not all(torch.equal(usual[matrix], found[matrix]) for matrix in layers if matrix not in above):
                return True
        return False

    @torch.no_grad()
    def reads(self) -> Reads:
        usual, relabelled = self._learned(self.labels), self._learned(self.labels.roll(1))
        return Reads(labels=not all(map(torch.equal, usual, relabelled)), layers_above=self._reads_above(len(usual)))

    @torch.no_grad()
    def convolves(self) -> bool:
        """Whether its features come through a convolution, which shares weights between positions."""
        features = self._build().frozen_features()
        with _Calls() as calls:
            list(features(self.images[0, 0]))
        return any(name.startswith("conv") for name in calls.names)
