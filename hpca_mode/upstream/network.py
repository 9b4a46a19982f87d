"""`UpstreamNetwork`, which puts our `Network` interface over the layers of either upstream."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self, cast

import torch
from torch import Tensor, nn

from hpca_mode.config.flat_settings import flatten_settings, format_value
from hpca_mode.config.layers import BlockSettings
from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.layers.interface import Forward, StepInfo, chain
from hpca_mode.learners.base import BuildContext, Network
from hpca_mode.learners.layer_list import LayerList
from hpca_mode.learners.layerwise import Layerwise

#: The settings that both upstreams restrict, each with the values that they support.
_SUPPORTED_BY_BOTH: dict[str, tuple[object, ...]] = {
    "activity": ("linear", "competitive"),
    "ordered": (False,),
    "network.stride": (1,),
    "network.padding": ("reflect",),
    "network.norm": ("batch",),
    "network.activation": ("triangle",),
    "network.taps": (0,),
    "network.contrast": (0,),
    "network.keep": (1,),
    "network.bias": (False,),
    "network.whiten": (False,),
    "hebbian.decay": ("none",),
    "network.mirror": (False,),
    "hebbian.schedule": ("successive", "together"),
}
_SUPPORTED_POOLS = ("max4", "avg4", "avg2")


class StockModel(NamedTuple):
    """An upstream's model as it ships, with its classifier, and the calls that its own training loop makes."""

    model: Any
    #: Takes one Hebbian step on a batch of images, in the given layers.
    learn: Callable[[Tensor, range], None]
    #: Freezes the features, and returns the classifier.
    start_readout: Callable[[], Any]


class UpstreamNetwork(LayerList):
    """The `layers` of the settings, computed and trained by an upstream's own modules.

    A subclass sets `supported_values`, and implements `apply_update` and `build_layers`. The latter must set `model`,
    `norms`, `convolutions` and `blocks`.
    """

    #: The further settings that this upstream restricts, each with the values that it supports.
    supported_values: ClassVar[dict[str, tuple[object, ...]]]
    is_linear = True

    #: The upstream's whole network.
    model: Any
    #: For each layer, the upstream's BatchNorm, its Hebbian convolution, and its whole block up to the pooling.
    norms: list[nn.Module]
    convolutions: list[Any]
    blocks: list[Forward]

    def __init__(self, context: BuildContext) -> None:
        super().__init__(context)
        # `validate` allows only convolutions, all with one rule and one activity.
        self.layer_settings = cast(tuple[BlockSettings, ...], self.settings.layers)
        rule = self.layer_settings[0].rule
        self.rule_name = rule.name
        #: The ending of the name of the HPCA preset to use. Our patch files add two presets to each upstream.
        self.hpca_preset_suffix = "_competitive" if rule.options.get("activity") == "competitive" else ""

    def apply_update(self, layer: int) -> None:
        """Apply the weight change that the layer's convolution gathered in its last forward pass."""
        raise NotImplementedError

    @classmethod
    def validate(cls, settings: Settings) -> None:
        values = flatten_settings(settings)
        other_layer_kinds = set(values["layers"]) - {"conv"}
        if other_layer_kinds:
            raise HpcaError(f"upstream has no {min(other_layer_kinds)} layers")
        for key, supported in (_SUPPORTED_BY_BOTH | cls.supported_values).items():
            has_no_effect = key not in values or (key == "hebbian.step" and values["rule"] == "none")
            # Where the layers differ, the value is a list, which is never supported.
            if not has_no_effect and values[key] not in supported:
                raise HpcaError(f"upstream has no {key}={format_value(values[key])}")
        for layer in cast(tuple[BlockSettings, ...], settings.layers):
            if layer.pool not in _SUPPORTED_POOLS:
                raise HpcaError(f"upstream has no network.pool={layer.pool}")
            if layer.lateral and layer.kernel == 1:
                raise HpcaError("upstream has no lateral filter for a kernel of 1")

    @classmethod
    def from_context(cls, context: BuildContext) -> Self:
        network = super().from_context(context)
        if context.device.type == "cpu":
            speed_up_max_pooling(network.model)
        return network

    def frozen_layers(self, count: int) -> list[Forward]:
        return self.blocks[:count]

    @torch.no_grad()
    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> None:
        learning_layers = [layer for layer in step.layers if step.plastic and self.layer_settings[layer].learns]
        self._set_training_mode(norms=step.layers, convolutions=learning_layers)
        *lower_layers, top_layer = step.layers
        inputs = chain([self.blocks[layer] for layer in lower_layers])(views[0])
        # Nothing reads the top block's output, so its activation and pooling are left out.
        normalised = self.norms[top_layer](inputs)
        if step.plastic:
            self.convolutions[top_layer](normalised)
        for layer in learning_layers:
            self.apply_update(layer)
        self._set_training_mode(norms=(), convolutions=())

    def _set_training_mode(self, norms: Sequence[int], convolutions: Sequence[int]) -> None:
        """Put the norms and the convolutions of these layers in training mode, and all others in eval mode."""
        for layer, (norm, convolution) in enumerate(zip(self.norms, self.convolutions, strict=True)):
            norm.train(layer in norms)
            convolution.train(layer in convolutions)

    def weight_matrices(self) -> list[Tensor]:
        return [convolution.weight.detach().movedim(1, -1) for convolution in self.convolutions]

    def render_units(self) -> list[bytes]:
        return self._copy_to_builtin().render_units()

    def trainable_copy(self) -> Network:
        return self._copy_to_builtin().trainable_copy()

    def _copy_to_builtin(self) -> Layerwise:
        """Return our own layers, with the upstream's weights."""
        builtin_network = Layerwise.from_context(replace(self.context, settings=self.settings.without_learning()))
        builtin_network.load_model_state(self.model_state())
        return builtin_network

    def model_state(self) -> dict[str, Tensor]:
        """Return views of the upstream's tensors, under the names that our own layers use."""
        state = {}
        for layer, weight in enumerate(self.weight_matrices()):
            state[f"layers.{layer}.weight"] = weight
            if self.rule_name == "bcm":
                state[f"layers.{layer}.state.threshold"] = self.convolutions[layer].theta.detach()
            state.update(self.norms[layer].state_dict(prefix=f"layers.{layer}.norm."))
        return state

    def load_model_state(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.model_state().items():
            tensor.copy_(state[name])


def speed_up_max_pooling(model: nn.Module) -> None:
    """Give the model's max pooling its input with the channels last in memory. No number changes.

    On a CPU, torch pools several times as fast that way. The output returns to the layout that the upstream expects.
    """

    def to_channels_last(pool: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0].contiguous(memory_format=torch.channels_last)

    def to_channels_first(pool: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output.contiguous()

    for submodule in model.modules():
        if isinstance(submodule, nn.MaxPool2d):
            submodule.register_forward_pre_hook(to_channels_last)
            submodule.register_forward_hook(to_channels_first)
