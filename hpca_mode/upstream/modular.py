"""The modular benchmark's own `Net_Hebbian`, filled with its own layers at the sizes that the settings give."""

from typing import Any

import torch
from torch import nn

from hpca_mode.errors import HpcaError
from hpca_mode.patching.upstream import upstreams
from hpca_mode.spec.base import Shape
from hpca_mode.spec.layers import POOLS
from hpca_mode.spec.settings import Settings
from hpca_mode.upstream.vendor import VendorNetwork, WholeModel, building, import_upstream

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
        name = "hpca" + "_competitive" * self.competitive if self.rule == "hpca" else "optimal"
        options = config.get_hebbian_config(name) | {"use_lateral_inhibition": self.layers[0].lateral}
        if options["mode"] != name.replace("optimal", "bcm"):  # An unknown name silently means hard WTA.
            raise HpcaError(f"vendor/modular has no {name!r} configuration; run `hpca patches apply`")

        def build(model: nn.Module) -> None:
            for number, (layer, (inputs, *_)) in enumerate(zip(self.layers, settings.shapes(shape), strict=False), 1):
                kind, *window = POOLS[layer.pool]
                convolution = models.HebbianConv2d(
                    inputs,
                    layer.channels,
                    layer.kernel,
                    padding=layer.kernel // 2,
                    bcm_theta=layer.rule.options.get("threshold_rate", 0.5),
                    sigma_e=layer.excitation,
                    sigma_i=layer.inhibition,
                    lateral_kernel=layer.lateral_size,
                    lr=layer.rate,
                    **options,
                )
                pool: Any = nn.MaxPool2d if kind == "max" else nn.AvgPool2d
                triangle = models.Triangle(layer.power)
                parts = nn.BatchNorm2d(inputs, affine=False), convolution, triangle, pool(*window)
                for part, module in zip(_PARTS, parts, strict=True):
                    model.add_module(f"{part}{number}", module)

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
