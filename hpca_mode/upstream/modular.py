"""The modular benchmark's own `Net_Hebbian`, filled with its own layers at the sizes that the settings give."""

from typing import Any, ClassVar

import torch
from torch import nn

from hpca_mode.config.base import Shape
from hpca_mode.config.layers import POOLS
from hpca_mode.errors import HpcaError
from hpca_mode.upstream.network import UpstreamLearner, WholeModel, building, import_upstream
from hpca_mode.upstream.patching.checkout import upstreams

_PARTS = "bn", "conv", "activ", "pool"


class _NoPlots:
    """Upstream opens a plot window for every layer that it builds."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: None


def upstream_modules(device: torch.device, *more: str) -> list[Any]:
    """Its configuration, its usual model, and any further modules by name."""
    folder = upstreams("modular")[0].folder / "Hebbian_Code"
    names = "hebbian_layers.hebb", "hebbian_layers.hebb_depthwise", "hebbian_config", "models.model_hebb", *more
    modules = list(import_upstream(folder, *names).values())
    for layers in modules[:2]:
        layers.plt = _NoPlots()
        layers.device = device  # It would put its lateral kernel on CUDA wherever CUDA exists.
    return modules[2:]


class ModularUpstream(UpstreamLearner):
    has_only: ClassVar[dict[str, tuple[object, ...]]] = {
        "rule": ("bcm", "hpca", "none"),
        "network.response": ("cosine",),
        "network.start": ("uniform",),
        "network.lateral": (True, False),
        "hebbian.step": ("scaled",),
        "hebbian.competition": ("winner",),
    }

    def build(self, shape: Shape, classes: int) -> None:
        settings, device = self.settings, self.setup.device
        config, models = upstream_modules(device)
        name = f"hpca{self.ending}" if self.rule == "hpca" else "optimal"
        options = config.get_hebbian_config(name) | {"use_lateral_inhibition": self.layers[0].lateral}
        if options["mode"] != name.replace("optimal", "bcm"):  # An unknown name silently means hard WTA.
            raise HpcaError(f"vendor/modular has no {name!r} configuration; run `hpca patches apply`")

        def fill(model: nn.Module) -> None:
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
        sized = type("SizedNet", (models.Net_Hebbian,), {"_build_network": fill})
        with building(upstreams("modular")[0].folder, self.setup.seed):
            self.model = sized(options, "softhebb").to(device).eval()
        layers = [[getattr(self.model, f"{part}{n + 1}") for part in _PARTS] for n in range(len(self.layers))]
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
