"""SoftHebb's own `MultiLayer`, built from its own presets."""

from copy import deepcopy
from typing import Any, ClassVar

import torch
from torch import Tensor

from hpca_mode.config.base import Shape
from hpca_mode.config.layers import POOLS, BlockSettings
from hpca_mode.upstream.network import UpstreamLearner, WholeModel, building, import_upstream
from hpca_mode.upstream.patching.checkout import upstreams


def _block(template: dict[str, Any], layer: BlockSettings, number: int) -> dict[str, Any]:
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


class SoftHebbUpstream(UpstreamLearner):
    has_only: ClassVar[dict[str, tuple[object, ...]]] = {
        "rule": ("softhebb", "hpca", "none"),
        "network.response": ("dot",),
        "network.start": ("normal",),
        "network.lateral": (False,),
        "hebbian.step": ("adaptive",),
        "hebbian.competition": ("softmax",),
    }

    def build(self, shape: Shape, classes: int) -> None:
        folder = upstreams("softhebb")[0].folder
        utils, train, model = import_upstream(folder, "utils", "train", "model").values()
        preset = f"4HpcaCnnCIFAR{self.ending}" if self.rule == "hpca" else "4SoftHebbCnnCIFAR"
        schedule = "consecutive" if self.settings.hebbian.schedule == "together" else "successive"
        with building(folder, self.setup.seed):
            template = utils.load_presets(preset)["b0"]
            data = utils.load_config_dataset("CIFAR10_1", False) | dict(
                zip(("channels", "height", "width"), shape, strict=True)
            )
            blocks = train.check_dimension(
                {f"b{n}": _block(template, layer, n) for n, layer in enumerate(self.layers)}, data
            )
            train.training_config(blocks, data, data, schedule)
            self.model = model.MultiLayer(blocks).to(self.setup.device)
        self.blocks = list(self.model.blocks)
        self.norms = [block.operations[0] for block in self.model.blocks]
        self.convolutions = [block.layer for block in self.model.blocks]
        self.model.eval()

    def update(self, layer: int) -> None:
        self.model.get_block(layer).update()

    def load_model_state(self, state: dict[str, Tensor]) -> None:
        super().load_model_state(state)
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
