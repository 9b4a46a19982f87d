"""What the two upstream learners share: a contained import, and our interface over their layers."""

import io
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, NamedTuple, Self, cast
from unittest.mock import patch

import torch
from torch import Tensor, nn

from hpca_mode.config.display import as_keys, as_text
from hpca_mode.config.layers import BlockSettings
from hpca_mode.config.settings import Settings
from hpca_mode.layers.interface import Forward, Step, chain
from hpca_mode.learners.base import Setup
from hpca_mode.learners.layer_list import LayerList
from hpca_mode.learners.layerwise import Layerwise

#: The settings that both upstreams fix, with the values that they have.
_IN_BOTH: dict[str, tuple[object, ...]] = {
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


@cache
def import_upstream(folder: Path, *names: str) -> dict[str, Any]:
    """Import upstream's modules and leave no trace: their names (`utils`, `model`) may be the user's too.

    wandb is an empty stand-in, so nothing can log in or upload.
    """
    tops = {path.stem for path in folder.iterdir() if path.suffix == ".py" or path.is_dir()} | {"wandb"}

    def take() -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in tops}

    hidden = take()
    sys.modules["wandb"] = ModuleType("wandb")
    for path in folder.iterdir():
        if path.is_dir() and path.name.isidentifier():  # Without __init__.py, a user's package would outrank it.
            sys.modules[path.name] = ModuleType(path.name)
            sys.modules[path.name].__path__ = [str(path)]
    try:
        with (
            patch.object(sys, "path", [str(folder), *sys.path]),
            patch.object(sys, "dont_write_bytecode", True),
        ):
            return {name: import_module(name) for name in names}
    finally:
        take()
        sys.modules.update(hidden)


@contextmanager
def building(folder: Path, seed: int) -> Iterator[None]:
    """Upstream reads the working directory, prints, and draws from the global generator; all are put back."""
    with chdir(folder), redirect_stdout(io.StringIO()), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def speed_up_max_pooling(model: nn.Module) -> None:
    """Give the model's max pooling its input with the channels last in memory. No number changes.

    On a CPU, torch pools several times as fast that way. The output returns to the layout that upstream expects.
    """

    def channels_last(pool: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return inputs[0].contiguous(memory_format=torch.channels_last)

    def channels_first(pool: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output.contiguous()

    for part in model.modules():
        if isinstance(part, nn.MaxPool2d):
            part.register_forward_pre_hook(channels_last)
            part.register_forward_hook(channels_first)


class WholeModel(NamedTuple):
    """An upstream model with its classifier, and the calls that its own loop makes."""

    model: Any
    learn: Callable[[Tensor, range], None]
    #: Freezes the features, and gives the classifier.
    start_readout: Callable[[], Any]


class UpstreamLearner(LayerList):
    """`build` fills in, for each layer, upstream's BatchNorm, convolution and whole block."""

    #: The settings that this upstream fixes, with the values that it has.
    has_only: ClassVar[dict[str, tuple[object, ...]]]
    is_linear = True
    model: Any
    norms: list[nn.Module]
    convolutions: list[Any]
    blocks: list[Forward]

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        #: `fault_in` has let only convolutions through, all under one rule and one activity.
        self.layers = cast(tuple[BlockSettings, ...], self.settings.layers)
        self.rule = self.layers[0].rule.name
        #: The ending of upstream's names for HPCA's presets.
        self.ending = "_competitive" if self.layers[0].rule.options.get("activity") == "competitive" else ""

    @classmethod
    def for_trial(cls, setup: Setup) -> Self:
        learner = super().for_trial(setup)
        if setup.device.type == "cpu":
            speed_up_max_pooling(learner.model)
        return learner

    @classmethod
    def fault_in(cls, settings: Settings) -> str | None:
        values = as_keys(settings)
        if kinds := set(values["layers"]) - {"conv"}:
            return f"upstream has no {min(kinds)} layers"
        for key, allowed in (_IN_BOTH | cls.has_only).items():
            unused = key not in values or (key == "hebbian.step" and values["rule"] == "none")
            if not unused and values[key] not in allowed:  # A list, where the layers differ, is never allowed.
                return f"upstream has no {key}={as_text(values[key])}"
        for layer in cast(tuple[BlockSettings, ...], settings.layers):
            if layer.pool not in ("max4", "avg4", "avg2"):
                return f"upstream has no network.pool={layer.pool}"
            if layer.lateral and layer.kernel == 1:
                return "upstream has no lateral filter for a kernel of 1"
        return None

    def update(self, layer: int) -> None:
        raise NotImplementedError

    def _train(self, layers: range, plastic: bool = False) -> None:
        for layer, (norm, convolution) in enumerate(zip(self.norms, self.convolutions, strict=True)):
            norm.train(layer in layers)
            convolution.train(layer in layers and plastic and self.layers[layer].learns)

    def frozen_layers(self, count: int) -> list[Forward]:
        return self.blocks[:count]

    @torch.no_grad()
    def take_batch(self, views: Sequence[Tensor], step: Step) -> None:
        self._train(step.layers, step.plastic)
        *lower, top = step.layers
        # Nothing reads the top block's output, so its activation and pooling are left out.
        normalised = self.norms[top](chain([self.blocks[layer] for layer in lower])(views[0]))
        if step.plastic:
            self.convolutions[top](normalised)
        for layer in step.layers:
            if step.plastic and self.layers[layer].learns:
                self.update(layer)
        self._train(range(0))

    def weight_matrices(self) -> list[Tensor]:
        return [convolution.weight.detach().movedim(1, -1) for convolution in self.convolutions]

    def unit_pictures(self) -> list[bytes]:
        twin = Layerwise.for_trial(replace(self.setup, settings=self.settings.without_learning()))
        twin.load_model_state(self.model_state())
        return twin.unit_pictures()

    def model_state(self) -> dict[str, Tensor]:
        """Views of upstream's own tensors, under the names that our layers give theirs."""
        state = {}
        for layer, (norm, convolution) in enumerate(zip(self.norms, self.convolutions, strict=True)):
            state[f"layers.{layer}.weight"] = self.weight_matrices()[layer]
            if self.rule == "bcm":
                state[f"layers.{layer}.state.threshold"] = convolution.theta.detach()
            state.update(norm.state_dict(prefix=f"layers.{layer}.norm."))
        return state

    def load_model_state(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.model_state().items():
            tensor.copy_(state[name])
