"""Where and how a trial computes, and the learner that it gets there."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from hpca_mode import learners
from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.learners.base import Network, Setup
from hpca_mode.learners.learner import Trial
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.plugins.registry import Registry, builtin
from hpca_mode.support.precision import DTYPES

#: Bytes that a frozen pass may take on an accelerator, where nobody has asked how much is free.
ROOM = 2**30


@dataclass(frozen=True)
class Runtime:
    backend: str = "builtin"
    device: str = "cpu"
    precision: str = "float32"
    feature_bytes: float = 6 * 2**30
    scratch: Path | None = None
    library: Registry = field(default_factory=Registry)
    room: int = ROOM

    def _network_class(self, settings: Settings) -> type[Network]:
        if self.backend == "vendor":
            return builtin("upstream", learners.UPSTREAMS[settings.benchmark])
        return self.library.network_class(settings)

    def _setup(self, settings: Settings, shape: Shape, classes: int, trial: Trial | None = None) -> Setup:
        trial = trial or Trial(control=settings.control_kind)
        return Setup(settings, shape, classes, trial, torch.device(self.device), DTYPES[self.precision], self.library)

    def build(self, settings: Settings, shape: Shape, trial: Trial | int, classes: int = 0) -> Network:
        """Build the network as it starts, for a trial or for a bare seed."""
        if not isinstance(trial, Trial):
            trial = Trial(seed=trial, control=settings.control_kind)
        return self._network_class(settings).for_trial(self._setup(settings, shape, classes, trial))

    def outline(self, settings: Settings, shape: Shape, classes: int = 0) -> ModelSummary:
        """Return the network's sizes, or raise HpcaError if it cannot take such images."""
        return self._network_class(settings).outline_of(self._setup(settings, shape, classes))

    def check(self, settings: Settings, shape: Shape, classes: int) -> None:
        """Raise HpcaError if a run would misread the network's features."""
        self._network_class(settings).check(self._setup(settings, shape, classes))

    def effort(self, settings: Settings, shape: Shape, outline: ModelSummary, images: int) -> CostEstimate:
        return self._network_class(settings).effort_of(self._setup(settings, shape, 0), outline, images)
