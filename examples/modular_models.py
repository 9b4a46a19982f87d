"""Wrap two models from someone else's repository as learners, without changing that repository.

They are the depthwise and the residual network of the modular upstream, and take colour images. Run them with:

    make vendor
    .venv/bin/hpca run examples/modular_models.yaml
"""

import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

import torch

import hpca_mode

# The repository is not a package, so its folder goes on the import path.
REPOSITORY = Path(__file__).resolve().parents[1] / "vendor/modular/Hebbian_Code"
sys.path.insert(0, str(REPOSITORY))
sys.dont_write_bytecode = True  # This keeps its checkout clean.
sys.modules["wandb"] = ModuleType("wandb")  # It imports wandb. With an empty module, nothing can log in or upload.

from hebbian_config import get_hebbian_config  # noqa: E402
from hebbian_layers import hebb, hebb_depthwise  # noqa: E402
from models.model_depthwise import Net_Depthwise  # noqa: E402
from models.model_residual import Net_Depthwise_Residual  # noqa: E402


class Depthwise(hpca_mode.Learner):
    """The upstream's network of depthwise and pointwise Hebbian convolutions."""

    #: An option that a study can set: the name of one of the upstream's configurations.
    configuration: str = "optimal"

    def make_network(self, options: dict[str, object]) -> torch.nn.Module:
        return Net_Depthwise(options, version="softhebb")

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        # The upstream's layers open a plot window as they are built, and choose their own device. These two mocks
        # replace pyplot and keep the layers on the CPU. The run then moves the whole learner to its device.
        with (
            mock.patch.multiple(hebb, plt=mock.Mock(), device="cpu"),
            mock.patch.multiple(hebb_depthwise, plt=mock.Mock(), device="cpu"),
        ):
            self.net = self.make_network(get_hebbian_config(self.configuration))
        del self.net.fc1  # This is the classifier. The run trains a readout of its own.

    def features(self, images: torch.Tensor) -> list[torch.Tensor]:
        return [self.net.features_extract(images)]

    @torch.no_grad()
    def learn(self, views: list[torch.Tensor], labels: torch.Tensor | None) -> None:
        self.features(views[0])  # In training mode, a forward pass makes each layer gather its weight change.
        for layer in self.net.modules():
            if hasattr(layer, "local_update"):
                layer.local_update()


class Residual(Depthwise):
    """The upstream's network with residual connections. Only the model differs."""

    def make_network(self, options: dict[str, object]) -> torch.nn.Module:
        return Net_Depthwise_Residual(options)
