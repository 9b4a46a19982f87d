"""Checks that a rule or a learner behaves as a study needs it to, by training it for a few steps on random images.

These checks need no run folder. `hpca_mode.checks` combines them with a tiny real run. Here a rule or a learner is
given as a `choice`: the mapping of its `name` and its options that a study file would hold.
"""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpca_mode.config.base import Shape
from hpca_mode.config.builtin_names import END_TO_END
from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.config.settings import Settings
from hpca_mode.data.split import Split
from hpca_mode.errors import HpcaError, UserCodeError
from hpca_mode.layers.interface import StepInfo
from hpca_mode.learners.base import Network
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.seeding import make_generator, seed_global_generators
from hpca_mode.training.checkpoint import FORMAT, Checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer

#: A rule is checked in a one-layer network of each of these types.
SMALL_LAYERS: dict[str, dict[str, Any]] = {
    "conv": {"channels": 6, "kernel": 3, "stride": 2},
    "local": {"channels": 6, "kernel": 3, "stride": 3},
    "dense": {"channels": 6},
    "population": {"channels": 24, "kernel": 3, "grid": 2, "group": 0, "step": "scaled"},
}
_RULE_IMAGE_SHAPE = (2, 6, 6)
_RULE_NUM_CLASSES = 3
_RULE_BATCH_SIZE = 9
_RULE_NUM_STEPS = 4

_COLOUR_SHAPE = (3, 32, 32)
_GREY_SHAPE = (1, 28, 28)
_LEARNER_NUM_CLASSES = 10


class FirstStateCheckpoint(Checkpoint):
    """A checkpoint in memory that keeps only the first state it is offered, as if training had stopped there."""

    kept: tuple[dict[str, Tensor], dict[str, Any]] | None = None

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        """Return the first state that was offered, or None if there has been none."""
        return self.kept

    def save_if_due(self, get_tensors: Callable[[], dict[str, Tensor]], metadata: dict[str, Any]) -> None:
        """Keep a copy of this state, unless one is kept already."""
        if self.kept is None:
            self.kept = deepcopy((get_tensors(), {"format": FORMAT, **metadata}))


def make_random_images(count: int, shape: Shape) -> Split:
    """Return images of uniform noise, with labels that cycle through ten classes."""
    images = np.random.default_rng(count).integers(256, size=(count, *shape), dtype=np.uint8)
    return Split(images, np.arange(count) % _LEARNER_NUM_CLASSES)


def small_rule_condition(choice: dict[str, Any], layer_type: str) -> dict[str, Any]:
    """Return a study's condition for a network of one small layer that learns by this rule."""
    return {"layers": [{"kind": layer_type, **SMALL_LAYERS[layer_type], "rule": choice}]}


def small_learner_condition(choice: dict[str, Any]) -> dict[str, Any]:
    """Return a study's condition that trains this learner for a few steps."""
    condition = {"hebbian.epochs": 2, "hebbian.batch_size": 10}
    if choice["name"] in END_TO_END:  # A study names these as rules, and gives them layers to train.
        return condition | {"rule": choice, "network.channels": [4, 4]}
    return condition | {"learner": choice}


def resolve_small_trial(choice: dict[str, Any], runtime: Runtime) -> tuple[Settings, Shape]:
    """Return the settings of a short trial of this learner, and an image shape that the learner accepts.

    The shape is that of CIFAR-10 or, if the learner's code fails on such images, that of MNIST.
    """
    settings = _resolve_condition(small_learner_condition(choice), runtime.registry)
    try:
        runtime.summarize(settings, _COLOUR_SHAPE, _LEARNER_NUM_CLASSES)
    except UserCodeError:
        runtime.summarize(settings, _GREY_SHAPE, _LEARNER_NUM_CLASSES)
        return settings, _GREY_SHAPE
    return settings, _COLOUR_SHAPE


def _resolve_condition(condition: dict[str, Any], registry: Registry) -> Settings:
    return resolve_settings([parse_changes(condition, origin="check_rule")], registry).settings


def _states_are_equal(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return all(torch.equal(first[name], second[name]) for name in first)


@torch.no_grad()
def check_learner_training(name: str, settings: Settings, shape: Shape, runtime: Runtime) -> None:
    """Raise HpcaError unless the learner changes its weights, and resumes exactly from a checkpoint."""
    images = make_random_images(20, shape)
    uninterrupted = Trainer(settings, images, 0, runtime)
    resumed = Trainer(settings, images, 0, runtime)
    checkpoint = FirstStateCheckpoint()
    weight_changes = uninterrupted.run(checkpoint).weight_change
    if not max(weight_changes):
        raise HpcaError(f"the learner {name} leaves its weights as they were")
    resumed.run(checkpoint)
    if not _states_are_equal(uninterrupted.encoder.learner.model_state(), resumed.encoder.learner.model_state()):
        raise HpcaError(
            f"the learner {name} does not resume exactly from a checkpoint: keep all that it remembers in parameters, "
            "buffers, generators, objects with a `state_dict`, or attributes made of numbers, arrays and tensors"
        )


@torch.no_grad()
def check_rule_in_layers(choice: dict[str, Any], registry: Registry) -> None:
    """Raise HpcaError unless the rule works in every type of layer.

    Its values must stay finite, it must change the weights, it must resume exactly from its saved state, and its
    response to an image must not depend on the rest of the batch.
    """
    runtime = Runtime(registry=registry)
    for layer_type in SMALL_LAYERS:
        settings = _resolve_condition(small_rule_condition(choice, layer_type), registry)
        problem = _find_rule_problem(settings, runtime)
        if problem is not None:
            raise HpcaError(f"in a {layer_type} layer, the rule {settings.rules[0].name} {problem}")


def _find_rule_problem(settings: Settings, runtime: Runtime) -> str | None:
    """Return the first check that a one-layer network fails, as the end of a sentence about its rule, or None."""
    size = (_RULE_NUM_STEPS, settings.views, _RULE_BATCH_SIZE, *_RULE_IMAGE_SHAPE)
    batches = torch.randn(size, generator=make_generator(0, "contract"))
    initial_weight = _build_small_network(settings, runtime).weight_matrices()[0]

    # Each run gets its own copy of the images, since a rule may change them in place.
    network = _train_small_network(settings, runtime, batches.clone())
    probe_images = batches[0, 0]
    output = _first_layer_output(network, probe_images)
    output_in_parts = torch.cat([_first_layer_output(network, part) for part in probe_images.split(5)])
    state = network.model_state()
    resumed = _train_small_network(settings, runtime, batches.clone(), restart_at=_RULE_NUM_STEPS // 2)

    if not all(tensor.isfinite().all() for tensor in (*state.values(), output)):
        return "gives values that are not finite"
    if torch.equal(state["layers.0.weight"], initial_weight):
        return "leaves the weights as they were"
    if not _states_are_equal(state, resumed.model_state()):
        return "does not resume exactly from a checkpoint: keep all that it remembers in its state"
    if not torch.allclose(output, output_in_parts, rtol=1e-3, atol=1e-4):
        return "responds to an image differently according to the others in its batch"
    return None


def _build_small_network(settings: Settings, runtime: Runtime) -> Network:
    return runtime.build(settings, _RULE_IMAGE_SHAPE, 0, _RULE_NUM_CLASSES)


def _train_small_network(
    settings: Settings, runtime: Runtime, batches: Tensor, restart_at: int | None = None
) -> Network:
    """Train a new network on each batch in turn. At the step `restart_at`, another resumes from its saved state."""
    network = _build_small_network(settings, runtime)
    labels = torch.arange(_RULE_BATCH_SIZE) % _RULE_NUM_CLASSES
    for number, views in enumerate(batches):
        if number == restart_at:
            state = network.model_state()
            network = _build_small_network(settings, runtime)
            network.load_model_state(state)
        with seed_global_generators(number, device=torch.device("cpu")):
            network.train_step(list(views), StepInfo(number, progress=number / len(batches), seed=0, labels=labels))
    return network


def _first_layer_output(network: Network, images: Tensor) -> Tensor:
    layer_outputs = network.frozen_features()(images)
    return next(iter(layer_outputs))
