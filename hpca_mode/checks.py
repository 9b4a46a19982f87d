"""What every rule and learner must do, as a check that runs in seconds."""

import re
import tempfile
from collections.abc import Callable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpca_mode import learners
from hpca_mode.config.base import Shape
from hpca_mode.config.changes import changes
from hpca_mode.config.settings import Settings
from hpca_mode.config.tree import resolve
from hpca_mode.data.dataset import Split
from hpca_mode.data.load_options import reading_from
from hpca_mode.errors import HpcaError, OwnCodeFault
from hpca_mode.layers.interface import Step
from hpca_mode.learners.learner import Learner
from hpca_mode.plugins.registry import Registry, require_rule
from hpca_mode.rules import BUILTIN
from hpca_mode.runs.execute import execute
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from hpca_mode.support import console
from hpca_mode.support.seeding import global_streams, stream
from hpca_mode.training.checkpoint import FORMAT, Checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer

_LAYERS: list[dict[str, Any]] = [
    {"kind": "conv", "channels": 6, "kernel": 3, "stride": 2},
    {"kind": "local", "channels": 6, "kernel": 3, "stride": 3},
    {"kind": "dense", "channels": 6},
    {"kind": "population", "channels": 24, "kernel": 3, "grid": 2, "group": 0, "step": "scaled"},
]
_SHAPE, _CLASSES, _IMAGES, _STEPS = (2, 6, 6), 3, 9, 4


def _learned(settings: Settings, rules: Registry, stop: int | None = None) -> tuple[dict[str, Tensor], list[Tensor]]:
    """All of a layer's tensors after a few steps, and its outputs. At `stop`, a new learner takes over from them."""
    machine = Runtime(library=rules)
    learner, labels = machine.build(settings, _SHAPE, 0, _CLASSES), torch.arange(_IMAGES) % _CLASSES
    images = torch.randn(_STEPS, settings.views, _IMAGES, *_SHAPE, generator=stream(0, "contract"))
    for step, views in enumerate(images):
        if step == stop:
            state, learner = learner.model_state(), machine.build(settings, _SHAPE, 0, _CLASSES)
            learner.load_model_state(state)
        with global_streams(step, device=torch.device("cpu")):
            learner.take_batch(list(views), Step(step, step / _STEPS, 0, labels))
    whole, *parts = (next(iter(learner.frozen_features()(probe))) for probe in (images[0, 0], *images[0, 0].split(5)))
    return learner.model_state(), [whole, torch.cat(parts)]


class _FirstStage(Checkpoint):
    """Keeps what is first offered, and gives it to whoever loads it after that."""

    kept: tuple[dict[str, Tensor], dict[str, Any]] | None = None

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        return self.kept

    def offer(self, tensors: Callable[[], dict[str, Tensor]], facts: dict[str, Any]) -> None:
        self.kept = self.kept or deepcopy((tensors(), {"format": FORMAT, **facts}))


def _small_learner(written: dict[str, Any]) -> dict[str, Any]:
    """Return the keys of a condition that trains the learner for a few steps."""
    values = {"hebbian.epochs": 2, "hebbian.batch_size": 10}
    if written["name"] == learners.BOUND:  # It is named like a rule, and trains a list of layers.
        return values | {"rule": written, "network.channels": [4, 4]}
    return values | {"learner": written}


def small_trial(written: dict[str, Any], machine: Runtime) -> tuple[Settings, Shape]:
    """Return a learner's settings, and the shape of colour images or, if it takes none, of grey ones."""
    settings = resolve([changes(_small_learner(written), "check_rule")], library=machine.library).settings
    try:
        machine.outline(settings, shape := (3, 32, 32), 10)
    except OwnCodeFault:
        machine.outline(settings, shape := (1, 28, 28), 10)
    return settings, shape


def _random_images(count: int, shape: Shape) -> Split:
    images = np.random.default_rng(count).integers(256, size=(count, *shape), dtype=np.uint8)
    return Split(images, np.arange(count) % 10)


def _run_with_controls(values: dict[str, Any], shape: Shape, library: Registry) -> None:
    """Run one seed of a condition and its controls as `hpca run` does, and raise the error of any trial that fails."""
    with tempfile.TemporaryDirectory() as temporary, console.silenced():
        folder = Path(temporary)
        arrays: dict[str, Any] = {}
        for role, split in (("train", _random_images(40, shape)), ("test", _random_images(11, shape))):
            arrays[f"x_{role}"] = split.images
            arrays[f"y_{role}"] = split.labels
        np.savez(folder / "random.npz", **arrays)
        request = Request(
            study={"conditions": {"checked": values | {"readout.epochs": 1}}},
            data=str(folder / "random.npz"),
            reading=reading_from(channels="first"),
            backend="builtin",
            device="cpu",
            out=folder / "run",
            keep_models=True,
            exact_seeds=(1,),  # Seed 0 would draw pictures too.
            objects=library.given,
        )
        run, _ = execute(make_plan(request))
        for record in run.records():
            if record.error:
                kind = record.condition.partition("-")[2]
                cause = re.sub(r" \(work/\S+\)$", "", record.error)  # That log is deleted with the folder.
                raise HpcaError(f"in its {kind} control, {cause}" if kind else cause)


@torch.no_grad()
def check_learner(written: dict[str, Any], library: Registry) -> None:
    """Raise HpcaError unless the learner runs with its controls, moves its weights and resumes exactly."""
    machine = Runtime(library=library)
    settings, shape = small_trial(written, machine)
    _run_with_controls(_small_learner(written), shape, library)
    images = _random_images(20, shape)
    whole = Trainer(settings, images, 0, machine)
    resumed = Trainer(settings, images, 0, machine)
    checkpoint = _FirstStage()
    moved = max(whole.run(checkpoint).weight_change)
    if not moved:
        raise HpcaError(f"the learner {written['name']} leaves its weights as they were")
    resumed.run(checkpoint)
    wanted, found = (trainer.encoder.learner.model_state() for trainer in (whole, resumed))
    if not all(torch.equal(wanted[name], found[name]) for name in wanted):
        raise HpcaError(
            f"the learner {written['name']} does not go on the same way from a checkpoint: keep all that it "
            "remembers in parameters, buffers, generators, objects with a `state_dict`, or attributes made of "
            "numbers, arrays and tensors"
        )


def is_learner(name: str, library: Registry) -> bool:
    """Where a builtin rule and a builtin learner share a name, it means the rule."""
    if ":" not in name:
        return name == learners.BOUND or (name in learners.BUILTIN and name not in BUILTIN)
    found = library.find(name)
    return isinstance(found, type) and issubclass(found, Learner)


@torch.no_grad()
def check_rule(rule: Any, **options: Any) -> None:
    """Raise `HpcaError` unless the rule keeps the contract in every kind of layer.

    It must give finite tensors of the right shapes, move the weights, keep all of its memory in its state,
    and respond to an image alike in any batch. A learner must do the same, as a whole. Either must also
    get through a tiny real run, with its controls.

    Args:
        rule: A `Rule`, its class, a function of three arguments, a `Learner`'s class, or a study's name for one.
        options: The rule's options.
    """
    rules = Registry()
    written = rules.enter(rule)
    if not isinstance(written, str | Mapping):
        require_rule("the argument of check_rule", written)
    written = ({"name": written} if isinstance(written, str) else written) | options
    if is_learner(str(written.get("name")), rules):
        return check_learner(written, rules)
    for layer in _LAYERS:
        settings = resolve([changes({"layers": [layer | {"rule": written}]}, "check_rule")], library=rules).settings
        start = Runtime(library=rules).build(settings, _SHAPE, 0, _CLASSES).weight_matrices()[0]
        (state, (whole, parts)), (resumed, _) = _learned(settings, rules), _learned(settings, rules, _STEPS // 2)
        faults = {
            "gives values that are not finite": not all(one.isfinite().all() for one in (*state.values(), whole)),
            "leaves the weights as they were": torch.equal(state["layers.0.weight"], start),
            "does not go on the same way from a checkpoint: keep all that it remembers in its state": not all(
                torch.equal(state[name], resumed[name]) for name in state
            ),
            "responds to an image according to the others in its batch": not torch.allclose(whole, parts, 1e-3, 1e-4),
        }
        for fault in (fault for fault, found in faults.items() if found):
            raise HpcaError(f"in a {layer['kind']} layer, the rule {settings.rules[0].name} {fault}")
    _run_with_controls({"layers": [_LAYERS[0] | {"rule": written}]}, (3, 6, 6), rules)
