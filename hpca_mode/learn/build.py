"""A network from either backend."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from hpca_mode.layers.interface import Learner
from hpca_mode.layers.network import Network
from hpca_mode.spec.base import Shape
from hpca_mode.spec.rulebook import Rulebook
from hpca_mode.spec.settings import Settings
from hpca_mode.support.precision import DTYPES
from hpca_mode.support.seeding import global_streams


@dataclass(frozen=True)
class Machine:
    """Where and how a trial computes."""

    #: Makes a network that is not the builtin one, such as a patched upstream's.
    maker: type | None = None
    device: str = "cpu"
    precision: str = "float32"
    feature_bytes: float = 6 * 2**30
    scratch: Path | None = None
    rules: Rulebook = field(default_factory=Rulebook)

    def build(self, settings: Settings, shape: Shape, seed: int, classes: int = 0) -> Learner:
        device = torch.device(self.device)
        if self.maker:
            return self.maker(settings, shape, seed, device)
        with global_streams(seed, "start", device=torch.device("cpu")):
            return Network(settings, shape, seed, DTYPES[self.precision], self.rules, classes).to(device)
