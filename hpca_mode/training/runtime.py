"""`Runtime`: where and how a trial computes, and the factory of the networks that compute there."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from hpca_mode.config import builtin_names
from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.learners.base import BuildContext, Network
from hpca_mode.learners.learner import Trial
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.plugins.builtin import import_builtin
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.precision import DTYPES

#: The `memory_budget` for callers that have not measured how much of the accelerator's memory is free.
DEFAULT_MEMORY_BUDGET = 2**30

#: The features that are kept in the host's memory by default. The rest of it is left to other programs.
HOST_FEATURE_BYTES = 6 * 2**30


@dataclass(frozen=True)
class Runtime:
    """The backend, device, precision and memory limits of a trial. `Settings` say what to compute, and this says how.

    In the methods, `shape` is the (C, H, W) of an image, and `classes` is the number of classes.
    """

    #: "builtin" for this package's layers, or "vendor" for the upstream repositories' code.
    backend: str = "builtin"
    device: str = "cpu"
    precision: str = "float32"
    #: The bytes of extracted features that may stay in memory. The rest go to disk.
    feature_bytes: float = HOST_FEATURE_BYTES
    #: The folder for features that go to disk. By default it is the system's temporary folder.
    scratch: Path | None = None
    #: Where rules, learners, views and measures are looked up by name.
    registry: Registry = field(default_factory=Registry)
    #: The bytes that one forward pass may use on an accelerator. It sets the number of images in a pass.
    memory_budget: int = DEFAULT_MEMORY_BUDGET

    def build(self, settings: Settings, shape: Shape, trial: Trial | int, classes: int = 0) -> Network:
        """Build the network with its initial weights, on this device. `trial` may be just a seed."""
        if not isinstance(trial, Trial):
            trial = Trial(seed=trial, control=settings.control_kind)
        context = self._build_context(settings, shape, classes, trial)
        return self._network_class(settings).from_context(context)

    def summarize(self, settings: Settings, shape: Shape, classes: int = 0) -> ModelSummary:
        """Return the network's sizes, or raise HpcaError if it cannot take images of this shape."""
        context = self._build_context(settings, shape, classes)
        return self._network_class(settings).summarize(context)

    def check_network(self, settings: Settings, shape: Shape, classes: int) -> None:
        """Raise HpcaError if a run would misread the outputs of the network's layers."""
        context = self._build_context(settings, shape, classes)
        self._network_class(settings).check_layer_outputs(context)

    def estimate_cost(self, settings: Settings, shape: Shape, summary: ModelSummary, images: int) -> CostEstimate:
        """Estimate the cost of training the network with this many images in an epoch."""
        context = self._build_context(settings, shape, classes=0)
        return self._network_class(settings).estimate_cost(context, summary, images)

    def fingerprint_given_weights(self, settings: Settings, shape: Shape) -> str:
        """Return a fingerprint of the network's pretrained weights, or an empty string if it has none."""
        context = self._build_context(settings, shape, classes=0)
        return self._network_class(settings).fingerprint_given_weights(context)

    def fingerprint_starting_weights(self, settings: Settings, shape: Shape, classes: int) -> dict[str, str]:
        """Return fingerprints of the weights that a learner's `build` gives. Other networks have none."""
        context = self._build_context(settings, shape, classes)
        return self._network_class(settings).fingerprint_starting_weights(context)

    def _network_class(self, settings: Settings) -> type[Network]:
        if self.backend == "vendor":
            return import_builtin("upstream", builtin_names.UPSTREAMS[settings.benchmark])
        return self.registry.network_class(settings)

    def _build_context(
        self, settings: Settings, shape: Shape, classes: int, trial: Trial | None = None
    ) -> BuildContext:
        return BuildContext(
            settings=settings,
            shape=shape,
            classes=classes,
            trial=trial or Trial(control=settings.control_kind),
            device=torch.device(self.device),
            dtype=DTYPES[self.precision],
            registry=self.registry,
        )
