"""Where and how a trial computes, and the learner that it gets there."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from hpca_mode import learners
from hpca_mode.config.base import Shape
from hpca_mode.config.library import Library, builtin
from hpca_mode.config.settings import Settings
from hpca_mode.learners.base import Learner, Setup
from hpca_mode.learners.outline import Effort, Outline
from hpca_mode.support.precision import DTYPES

#: Bytes that a frozen pass may take on an accelerator, where nobody has asked how much is free.
ROOM = 2**30


@dataclass(frozen=True)
class Machine:
    backend: str = "builtin"
    device: str = "cpu"
    precision: str = "float32"
    feature_bytes: float = 6 * 2**30
    scratch: Path | None = None
    library: Library = field(default_factory=Library)
    room: int = ROOM

    def _learner_class(self, settings: Settings) -> type[Learner]:
        if self.backend == "vendor":
            return builtin("learners", learners.UPSTREAMS[settings.benchmark])
        return self.library.learner_class(settings.learner_name)

    def _setup(self, settings: Settings, shape: Shape, classes: int, seed: int = 0) -> Setup:
        return Setup(settings, shape, classes, seed, torch.device(self.device), DTYPES[self.precision], self.library)

    def build(self, settings: Settings, shape: Shape, seed: int, classes: int = 0) -> Learner:
        return self._learner_class(settings).for_trial(self._setup(settings, shape, classes, seed))

    def outline(self, settings: Settings, shape: Shape, classes: int = 0) -> Outline:
        """Raises if the learner cannot take such images."""
        return self._learner_class(settings).outline_of(self._setup(settings, shape, classes))

    def effort(self, settings: Settings, shape: Shape, outline: Outline, images: int) -> Effort:
        return self._learner_class(settings).effort_of(self._setup(settings, shape, 0), outline, images)
