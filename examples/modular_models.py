"""The modular upstream's depthwise and residual networks, as learners. They take colour images.

make vendor
.venv/bin/hpca run examples/modular_models.yaml
"""

import torch

import hpca_mode
from hpca_mode.upstream.modular import upstream_modules

# As `import hebbian_config, models.model_depthwise, models.model_residual`, without upstream's windows and uploads.
config, _, depthwise, residual = upstream_modules(
    torch.device("cpu"), "models.model_depthwise", "models.model_residual"
)


class Depthwise(hpca_mode.Learner):
    configuration: str = "optimal"

    def network(self, options: dict[str, object]) -> torch.nn.Module:
        return depthwise.Net_Depthwise(options, version="softhebb")

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        self.net = self.network(config.get_hebbian_config(self.configuration))
        del self.net.fc1  # The run trains a readout of its own.

    def features(self, images: torch.Tensor) -> list[torch.Tensor]:
        return [self.net.features_extract(images)]

    @torch.no_grad()
    def learn(self, views: list[torch.Tensor], labels: torch.Tensor | None) -> None:
        self.features(views[0])  # In training mode, each layer gathers its change.
        for layer in self.net.modules():
            if hasattr(layer, "local_update"):
                layer.local_update()


class Residual(Depthwise):
    def network(self, options: dict[str, object]) -> torch.nn.Module:
        return residual.Net_Depthwise_Residual(options)
