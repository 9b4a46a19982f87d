"""The locality experiment on a learner: it trains for a few steps, and then again with one thing changed.

Training is exactly repeatable, so any difference between the two sets of weights shows a dependency.
"""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.evaluation.locality.dependencies import Dependencies
from hpca_mode.layers.interface import StepInfo
from hpca_mode.learners.base import CPU, Network
from hpca_mode.support.seeding import make_generator, seed_global_generators
from hpca_mode.training.runtime import Runtime

_NUM_CLASSES = 10
_BATCH_SIZE = 10
#: One step would be too few. The first steps move classifier heads away from 0 and losses out of saturation, and they
#: let Adam's update depend on more than the gradient's sign.
_NUM_STEPS = 8


class _CallRecorder(TorchFunctionMode):
    """A context manager that records the names of the torch functions that are called inside it."""

    def __init__(self) -> None:
        self.function_names: set[str] = set()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.function_names.add(func.__name__)
        return func(*args, **(kwargs or {}))


def _add_noise(matrix: Tensor) -> None:
    """Add noise that is somewhat larger than the matrix's own spread, in place. It is the same at every call."""
    noise = torch.randn(matrix.shape, generator=make_generator(0, "shake"))
    matrix += (matrix.std().nan_to_num() + 0.1) * noise


class LearnerExperiment:
    """Tests a learner on random images. Its weight matrices are identified by their index in `live_weights()`."""

    def __init__(self, settings: Settings, shape: Shape, runtime: Runtime) -> None:
        self._settings = settings
        self._shape = shape
        self._runtime = runtime
        self._batches = torch.rand(
            _NUM_STEPS, settings.views, _BATCH_SIZE, *shape, generator=make_generator(0, "locality")
        )
        self._probe_images = self._batches[0, 0]
        self._labels = torch.arange(_BATCH_SIZE) % _NUM_CLASSES

    @torch.no_grad()
    def find_dependencies(self) -> Dependencies:
        """Return whether learning depends on the labels and on higher layers. The other fields are None."""
        weights = self._train(self._labels)
        relabelled_weights = self._train(self._labels.roll(1))
        return Dependencies(
            labels=not all(map(torch.equal, weights, relabelled_weights)),
            layers_above=self._depends_on_layers_above(num_matrices=len(weights)),
        )

    @torch.no_grad()
    def uses_convolution(self) -> bool:
        """Return whether the features pass through a convolution, which shares weights between positions."""
        compute_features = self._build().frozen_features()
        with _CallRecorder() as recorder:
            list(compute_features(self._probe_images))
        return any(name.startswith("conv") for name in recorder.function_names)

    def _build(self) -> Network:
        return self._runtime.build(self._settings, self._shape, 0, _NUM_CLASSES)

    def _train(self, labels: Tensor, noisy_matrices: Collection[int] = ()) -> list[Tensor]:
        """Train a new learner, after adding noise to some of its matrices, and return all its matrices."""
        network = self._build()
        for index in noisy_matrices:
            _add_noise(network.live_weights()[index])
        visible_labels = labels if self._settings.supervised else None
        all_layers = range(len(self._settings.layers))
        for number, views in enumerate(self._batches.clone()):
            with seed_global_generators(number, device=CPU):
                network.train_step(list(views), StepInfo(number, labels=visible_labels, layers=all_layers))
        return network.weight_matrices()

    def _assign_matrices_to_layers(self) -> dict[int, int]:
        """Return for each matrix the lowest layer whose features it affects.

        Classifier heads and feedback weights affect no features, and are left out.
        """
        network = self._build()
        layer_of_matrix = {}
        for index, matrix in enumerate(network.live_weights()):
            outputs_before = list(network.frozen_features()(self._probe_images))
            _add_noise(matrix)
            outputs_after = list(network.frozen_features()(self._probe_images))
            for layer, (before, after) in enumerate(zip(outputs_before, outputs_after, strict=True)):
                if not torch.equal(before, after):
                    layer_of_matrix[index] = layer
                    break
        return layer_of_matrix

    def _depends_on_layers_above(self, num_matrices: int) -> bool | None:
        """Return whether noise in the higher layers changes what the lower ones learn, or None if that is unknown."""
        layer_of_matrix = self._assign_matrices_to_layers()
        layers = sorted(set(layer_of_matrix.values()))
        if len(layers) == 1 and len(layer_of_matrix) > 1:
            return None  # The learner returns one layer for several matrices, so their order is unknown.
        # The heads get noise in every run, because a head that is still near 0 would pass nothing down.
        heads = [index for index in range(num_matrices) if index not in layer_of_matrix]
        baseline = self._train(self._labels, noisy_matrices=heads)
        for boundary in layers[:-1]:
            lower = [index for index, layer in layer_of_matrix.items() if layer <= boundary]
            higher = [index for index, layer in layer_of_matrix.items() if layer > boundary]
            weights = self._train(self._labels, noisy_matrices=heads + higher)
            if not all(torch.equal(baseline[index], weights[index]) for index in lower):
                return True
        return False
