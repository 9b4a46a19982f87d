"""The adapter for the modular upstream, which fills that project's `Net_Hebbian` with its own layers at our sizes."""

from typing import Any, ClassVar

import torch
from torch import nn

from hpca_mode.config.layers import POOLS, BlockSettings
from hpca_mode.errors import HpcaError
from hpca_mode.upstream.importing import import_upstream, isolated_build
from hpca_mode.upstream.network import StockModel, UpstreamNetwork
from hpca_mode.upstream.patching.checkout import get_upstream


class ModularUpstream(UpstreamNetwork):
    """The `layers` of the settings, run by the modular upstream's own code."""

    supported_values: ClassVar[dict[str, tuple[object, ...]]] = {
        "rule": ("bcm", "hpca", "none"),
        "network.response": ("cosine",),
        "network.start": ("uniform",),
        "network.lateral": (True, False),
        "hebbian.step": ("scaled",),
        "hebbian.competition": ("winner",),
    }

    def build_layers(self) -> None:
        configs, models = _import_modules(self.context.device)
        options = self._hebbian_options(configs)
        input_shapes = self.settings.shapes(self.context.shape)
        self.blocks = []
        self.norms = []
        self.convolutions = []

        def add_layers(model: nn.Module) -> None:
            for index, layer in enumerate(self.layer_settings):
                modules = _build_block(models, layer, in_channels=input_shapes[index][0], options=options)
                for name, module in modules.items():
                    model.add_module(f"{name}{index + 1}", module)
                self.blocks.append(nn.Sequential(*modules.values()))
                self.norms.append(modules["bn"])
                self.convolutions.append(modules["conv"])

        # The upstream hard-codes every size in `_build_network`, so a subclass replaces that one method.
        model_class = type("SizedNet", (models.Net_Hebbian,), {"_build_network": add_layers})
        with isolated_build(get_upstream("modular").folder, self.context.seed):
            self.model = model_class(options, "softhebb").to(self.context.device).eval()

    def _hebbian_options(self, configs: Any) -> dict[str, Any]:
        """Return the upstream's configuration for our rule, as keyword arguments of its `HebbianConv2d`."""
        if self.rule_name == "hpca":
            name = f"hpca{self.hpca_preset_suffix}"
            expected_mode = name
        else:
            name = "optimal"
            expected_mode = "bcm"
        options = configs.get_hebbian_config(name) | {"use_lateral_inhibition": self.layer_settings[0].lateral}
        if options["mode"] != expected_mode:  # For an unknown name, the upstream silently gives hard winner-take-all.
            raise HpcaError(f"vendor/modular has no {name!r} configuration; run `hpca patches apply`")
        return options

    def apply_update(self, layer: int) -> None:
        self.convolutions[layer].local_update()


def _build_block(models: Any, layer: BlockSettings, in_channels: int, options: dict[str, Any]) -> dict[str, nn.Module]:
    """Return the modules of one layer, in the order in which they run, under the upstream's names."""
    convolution = models.HebbianConv2d(
        in_channels,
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
    pool = POOLS[layer.pool]
    pool_class = nn.MaxPool2d if pool.kind == "max" else nn.AvgPool2d
    return {
        "bn": nn.BatchNorm2d(in_channels, affine=False),
        "conv": convolution,
        "activ": models.Triangle(layer.power),
        "pool": pool_class(pool.size, pool.stride, pool.padding),
    }


class _NoPlots:
    """A stand-in for pyplot that ignores every call. The upstream opens a plot window for each layer that it builds."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: None


def _import_modules(device: torch.device) -> tuple[Any, Any]:
    """Return the upstream's modules `hebbian_config` and `models.model_hebb`, set up to build on this device."""
    folder = get_upstream("modular").folder / "Hebbian_Code"
    *layer_modules, configs, models = import_upstream(
        folder, "hebbian_layers.hebb", "hebbian_layers.hebb_depthwise", "hebbian_config", "models.model_hebb"
    )
    for module in layer_modules:
        module.plt = _NoPlots()
        module.device = device  # Otherwise it puts its lateral filter on CUDA whenever CUDA is available.
    return configs, models


def build_stock_model(device: torch.device) -> StockModel:
    """Build the upstream's `optimal` CIFAR-10 network as it ships, classifier included, for the speed benchmark."""
    configs, models = _import_modules(device)
    with isolated_build(get_upstream("modular").folder, seed=0):
        model = models.Net_Hebbian(configs.get_hebbian_config("optimal"), "softhebb").to(device)

    def learn(images: torch.Tensor, layers: range) -> None:
        model.train()
        model(images)
        for layer in layers:
            getattr(model, f"conv{layer + 1}").local_update()

    def start_readout() -> Any:
        model.eval().requires_grad_(False)
        model.dropout.train()
        return model.fc1.requires_grad_()

    return StockModel(model, learn, start_readout)
