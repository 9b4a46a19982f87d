"""The modular benchmark's own `Net_Hebbian`, filled with its own layers at the sizes that the settings give."""

from typing import Any

import torch
from torch import nn

from hpca_mode.backends.vendor import POOLS, VendorNetwork, WholeModel, building, import_upstream
from hpca_mode.errors import HpcaError
from hpca_mode.networks.geometry import Shape, layer_shapes
from hpca_mode.patching.upstream import upstreams
from hpca_mode.settings import Settings, at_layer

_PARTS = "bn", "conv", "activ", "pool"


class _NoPlots:
    """Upstream opens a plot window for every layer that it builds."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: None


def upstream_modules(device: torch.device) -> tuple[Any, Any]:
    """Its configuration and model modules."""
    folder = upstreams("modular")[0].folder / "Hebbian_Code"
    config, layers, models = import_upstream(
        folder, "hebbian_config", "hebbian_layers.hebb", "models.model_hebb"
    ).values()
    layers.plt, layers.device = (
        _NoPlots(),
        device,
    )  # It would put its lateral kernel on CUDA wherever CUDA exists.
    return config, models


class VendorModular(VendorNetwork):
    def __init__(self, settings: Settings, shape: Shape, seed: int, device: torch.device) -> None:
        super().__init__(settings)
        config, models = upstream_modules(device)
        network, hebbian = settings.network, settings.hebbian
        name = "hpca" + "_competitive" * (settings.activity == "competitive") if settings.rule == "hpca" else "optimal"
        options = config.get_hebbian_config(name) | {"use_lateral_inhibition": network.lateral}
        if options["mode"] != name.replace("optimal", "bcm"):  # An unknown name silently means hard WTA.
            raise HpcaError(f"vendor/modular has no {name!r} configuration; run `hpca patches apply`")

        def build(model: nn.Module) -> None:
            for layer, (inputs, *_) in enumerate(layer_shapes(settings, shape)[:-1]):
                kind, *window = POOLS[at_layer(network.pool, layer)]
                convolution = models.HebbianConv2d(
                    inputs,
                    network.channels[layer],
                    at_layer(network.kernel, layer),
                    padding=at_layer(network.kernel, layer) // 2,
                    bcm_theta=at_layer(hebbian.threshold_rate, layer),
                    sigma_e=at_layer(network.excitation, layer),
                    sigma_i=at_layer(network.inhibition, layer),
                    lateral_kernel=at_layer(network.lateral_size, layer),
                    lr=at_layer(hebbian.rate, layer),
                    **options,
                )
                pool: Any = nn.MaxPool2d if kind == "max" else nn.AvgPool2d
                triangle = models.Triangle(at_layer(network.power, layer))
                parts = nn.BatchNorm2d(inputs, affine=False), convolution, triangle, pool(*window)
                for part, module in zip(_PARTS, parts, strict=True):
                    model.add_module(f"{part}{layer + 1}", module)

        # Upstream fixes every size in `_build_network`, so that one method is ours.
        sized = type("SizedNet", (models.Net_Hebbian,), {"_build_network": build})
        with building(upstreams("modular")[0].folder, seed):
            self.model = sized(options, "softhebb").to(device).eval()
        layers = [[getattr(self.model, f"{part}{n + 1}") for part in _PARTS] for n in range(settings.depth)]
        self.blocks = [nn.Sequential(*parts) for parts in layers]
        self.norms, self.convolutions = [parts[0] for parts in layers], [parts[1] for parts in layers]

    def update(self, layer: int) -> None:
        self.convolutions[layer].local_update()


def whole_model(device: torch.device) -> WholeModel:
    """The `optimal` CIFAR-10 network as shipped, classifier and all, for the benchmark."""
    config, models = upstream_modules(device)
    with building(upstreams("modular")[0].folder, 0):
        model = models.Net_Hebbian(config.get_hebbian_config("optimal"), "softhebb").to(device)

    def learn(images: torch.Tensor, layers: range) -> None:
        model.train()(images)
        for layer in layers:
            getattr(model, f"conv{layer + 1}").local_update()

    def start_readout() -> Any:
        model.eval().requires_grad_(False).dropout.train()
        return model.fc1.requires_grad_()

    return WholeModel(model, learn, start_readout)
