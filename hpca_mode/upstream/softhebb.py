"""SoftHebb's own `MultiLayer`, built from its own presets."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from hpca_mode.patching.upstream import upstreams
from hpca_mode.spec.base import Shape
from hpca_mode.spec.layers import POOLS, Block
from hpca_mode.spec.settings import Settings
from hpca_mode.upstream.vendor import VendorNetwork, WholeModel, building, import_upstream


def _block(template: dict[str, Any], layer: Block, number: int) -> dict[str, Any]:
    block = deepcopy(template)
    block["num"], block["activation"]["param"] = number, layer.power
    block["pool"] = dict(zip(("type", "kernel_size", "stride", "padding"), POOLS[layer.pool], strict=True))
    block["layer"].update(
        out_channels=layer.channels,
        kernel_size=layer.kernel,
        padding=layer.kernel // 2,
        t_invert=layer.rule.options.get("temperature", 1.0),
        lr=layer.rate,
    )
    return block


class VendorSoftHebb(VendorNetwork):
    def __init__(self, settings: Settings, shape: Shape, seed: int, device: torch.device) -> None:
        super().__init__(settings)
        folder = upstreams("softhebb")[0].folder
        utils, train, model = import_upstream(folder, "utils", "train", "model").values()
        preset = "4SoftHebbCnnCIFAR"
        if self.rule == "hpca":
            preset = "4HpcaCnnCIFAR" + "_competitive" * self.competitive
        with building(folder, seed):
            template = utils.load_presets(preset)["b0"]
            data = utils.load_config_dataset("CIFAR10_1", False) | dict(
                zip(("channels", "height", "width"), shape, strict=True)
            )
            blocks = train.check_dimension(
                {f"b{n}": _block(template, layer, n) for n, layer in enumerate(self.layers)}, data
            )
            train.training_config(blocks, data, data, settings.hebbian.schedule)
            self.model = model.MultiLayer(blocks).to(device)
        self.blocks = list(self.model.blocks)
        self.norms = [block.operations[0] for block in self.model.blocks]
        self.convolutions = [block.layer for block in self.model.blocks]
        self.model.eval()

    def update(self, layer: int) -> None:
        self.model.get_block(layer).update()

    def restore(self, state: dict[str, Tensor]) -> None:
        super().restore(state)
        for convolution in self.convolutions:  # Its rates follow from the weights' norms.
            convolution.was_update = True
            convolution.update_lr()


def whole_model(device: torch.device) -> WholeModel:
    """The CIFAR-10 preset as shipped, classifier and all, for the benchmark."""
    folder = upstreams("softhebb")[0].folder
    utils, train, models = import_upstream(folder, "utils", "train", "model").values()
    with building(folder, 0):
        data = utils.load_config_dataset("CIFAR10_1", False)
        blocks = train.check_dimension(utils.load_presets("4SoftHebbCnnCIFAR"), data)
        train.training_config(blocks, data, data, "successive")
        model = models.MultiLayer(blocks).to(device)

    def learn(images: Tensor, layers: range) -> None:
        model.train(blocks=list(layers))
        model(images)
        model.update()

    def start_readout() -> Any:
        model.train(blocks=[3])
        return model.get_block(3)

    return WholeModel(model, learn, start_readout)
