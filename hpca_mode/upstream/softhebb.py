"""The adapter for the SoftHebb upstream, which builds that project's `MultiLayer` from its own presets."""

from copy import deepcopy
from typing import Any, ClassVar

import torch
from torch import Tensor

from hpca_mode.config.layers import POOLS, BlockSettings
from hpca_mode.upstream.importing import import_upstream, isolated_build
from hpca_mode.upstream.network import StockModel, UpstreamNetwork
from hpca_mode.upstream.patching.checkout import get_upstream

#: The names of the upstream's presets for its CIFAR-10 network and data.
_MODEL_PRESET = "4SoftHebbCnnCIFAR"
_DATA_PRESET = "CIFAR10_1"
#: The index of the classifier among the blocks of `_MODEL_PRESET`.
_CLASSIFIER_BLOCK = 3


class SoftHebbUpstream(UpstreamNetwork):
    """The `layers` of the settings, run by SoftHebb's own code."""

    supported_values: ClassVar[dict[str, tuple[object, ...]]] = {
        "rule": ("softhebb", "hpca", "none"),
        "network.response": ("dot",),
        "network.start": ("normal",),
        "network.lateral": (False,),
        "hebbian.step": ("adaptive",),
        "hebbian.competition": ("softmax",),
    }

    def build_layers(self) -> None:
        folder = get_upstream("softhebb").folder
        utils, train, models = import_upstream(folder, "utils", "train", "model")
        preset = f"4HpcaCnnCIFAR{self.hpca_preset_suffix}" if self.rule_name == "hpca" else _MODEL_PRESET
        schedule = "consecutive" if self.settings.hebbian.schedule == "together" else "successive"
        channels, height, width = self.context.shape
        with isolated_build(folder, self.context.seed):
            template = utils.load_presets(preset)["b0"]
            data_config = utils.load_config_dataset(_DATA_PRESET, False)
            data_config = data_config | {"channels": channels, "height": height, "width": width}
            block_configs = {}
            for index, layer in enumerate(self.layer_settings):
                block_configs[f"b{index}"] = _block_config(template, layer, index)
            block_configs = train.check_dimension(block_configs, data_config)
            train.training_config(block_configs, data_config, data_config, schedule)
            self.model = models.MultiLayer(block_configs).to(self.context.device)
        self.blocks = list(self.model.blocks)
        self.norms = [block.operations[0] for block in self.model.blocks]
        self.convolutions = [block.layer for block in self.model.blocks]
        self.model.eval()

    def apply_update(self, layer: int) -> None:
        self.model.get_block(layer).update()

    def load_model_state(self, state: dict[str, Tensor]) -> None:
        super().load_model_state(state)
        for convolution in self.convolutions:  # Its learning rates follow from the norms of the weights.
            convolution.was_update = True
            convolution.update_lr()


def _block_config(template: dict[str, Any], layer: BlockSettings, index: int) -> dict[str, Any]:
    """Return a copy of one block of an upstream preset, with the sizes and rates of our layer."""
    config = deepcopy(template)
    config["num"] = index
    config["activation"]["param"] = layer.power
    pool = POOLS[layer.pool]
    config["pool"] = {"type": pool.kind, "kernel_size": pool.size, "stride": pool.stride, "padding": pool.padding}
    config["layer"].update(
        out_channels=layer.channels,
        kernel_size=layer.kernel,
        padding=layer.kernel // 2,
        t_invert=layer.rule.options.get("temperature", 1.0),
        lr=layer.rate,
    )
    return config


def build_stock_model(device: torch.device) -> StockModel:
    """Build the upstream's CIFAR-10 network as it ships, classifier included, for the speed benchmark."""
    folder = get_upstream("softhebb").folder
    utils, train, models = import_upstream(folder, "utils", "train", "model")
    with isolated_build(folder, seed=0):
        data_config = utils.load_config_dataset(_DATA_PRESET, False)
        block_configs = train.check_dimension(utils.load_presets(_MODEL_PRESET), data_config)
        train.training_config(block_configs, data_config, data_config, "successive")
        model = models.MultiLayer(block_configs).to(device)

    def learn(images: Tensor, layers: range) -> None:
        model.train(blocks=list(layers))
        model(images)
        model.update()

    def start_readout() -> Any:
        model.train(blocks=[_CLASSIFIER_BLOCK])
        return model.get_block(_CLASSIFIER_BLOCK)

    return StockModel(model, learn, start_readout)
