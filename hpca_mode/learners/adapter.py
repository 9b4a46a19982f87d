"""Runs a user's `Learner` as a `Network`, and calls its methods as a plain Python loop would.

Nothing of ours surrounds those calls. Whatever traces or counts them does so on a copy that is then thrown away.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import torch
from torch import Tensor

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError, own_code
from hpca_mode.layers.interface import Forward, Reported, Step
from hpca_mode.learners import inspection, module_state, synapses
from hpca_mode.learners.base import CPU, Network, Setup
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.inspection import Traits
from hpca_mode.learners.learner import Learner
from hpca_mode.learners.lineage import last_matrices
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.migrations import checkpoints
from hpca_mode.support.seeding import global_streams

#: The key, in a checkpoint, of all that `model_state` leaves out.
_TRAINING_STATE = "(training state)"
#: The prefix, in a model's state, of the synapses that are neither parameters nor buffers of the module.
_UNREGISTERED = "(synapses)."


class LearnerAdapter(Network):
    """A user's `Learner`, which is its `module`."""

    unused_keys = "hebbian.schedule", "patches.images", "patches.count", "patches.steps"

    def __init__(self, setup: Setup, traits: Traits, is_copy: bool = False) -> None:
        """Build the module. A copy is told that it belongs to no condition."""
        super().__init__(setup)
        choice = setup.settings.learner
        assert choice is not None
        learner_class = setup.library.learner_class(choice.name)
        self.name = learner_class.__name__
        self.traits = traits
        with self._blame("build"), global_streams(setup.seed, "start", device=CPU), torch.enable_grad():
            module = learner_class(**choice.options)
            module.trial = replace(setup.trial, condition="") if is_copy else setup.trial
            module.build(setup.shape, setup.classes)
            module.to(setup.device)
            _start_training(module)
        self.module = module
        #: While the module is in eval mode: the mode that each of its parts had during learning.
        self._training_modes: dict[str, bool] | None = None
        if traits.lazy:
            self.first_pass(inspection.FIRST_BATCH)

    def _blame(self, method: str) -> AbstractContextManager[None]:
        return own_code(f"the learner {self.name}", f" in `{method}`")

    def defines(self, method: str) -> bool:
        """Return whether the learner's class has one of the optional methods."""
        return callable(getattr(type(self.module), method, None))

    @classmethod
    def _inspected(cls, setup: Setup) -> Self:
        """Build a throwaway copy on the CPU, and find its traits."""
        return inspection.inspected(lambda traits: cls(replace(setup, device=CPU), traits, is_copy=True))

    @classmethod
    def _findings(cls, setup: Setup) -> tuple[Traits, ModelSummary]:
        """Inspect the learner once for itself and all of its controls and seeds."""
        key = setup.settings.without_learning().learner, setup.shape, setup.classes
        known = setup.library.inspections
        if key not in known:
            copy = cls._inspected(setup)
            known[key] = copy.traits, inspection.outline(copy)
        return known[key]

    @classmethod
    def for_trial(cls, setup: Setup) -> Self:
        traits, _ = cls._findings(setup)
        return cls(setup, traits)

    @classmethod
    def outline_of(cls, setup: Setup) -> ModelSummary:
        _, outline = cls._findings(setup)
        return outline

    @classmethod
    def check(cls, setup: Setup) -> None:
        inspection.check_layers(cls._inspected(setup))

    @classmethod
    def effort_of(cls, setup: Setup, outline: ModelSummary, images: int) -> CostEstimate:
        hebbian = setup.settings.hebbian
        views = setup.settings.views
        seen = min(images, hebbian.count or images) * hebbian.epochs
        values = 2 * views * min(hebbian.batch_size, images) * outline.passing
        return CostEstimate(values, [3.0 * views * seen] * outline.depth, seen / hebbian.batch_size)

    def fresh_copy(self) -> Self:
        """Build the learner again as it started, for a purpose of the run's own."""
        return type(self)(self.setup, self.traits, is_copy=True)

    def for_inspection(self) -> Self:
        copy = self.fresh_copy()
        copy.load_model_state(self.model_state())
        return copy

    # Modes. They change only between learning and reading, so a part that the user froze stays frozen.

    def _enter_eval_mode(self) -> None:
        if self._training_modes is None:
            self._training_modes = {name: part.training for name, part in self.module.named_modules()}
            with self._blame("train"):
                self.module.eval()

    def _leave_eval_mode(self) -> None:
        if self._training_modes is not None:
            with self._blame("train"):
                module_state.set_modes(self.module, self._training_modes)
            self._training_modes = None

    # Learning.

    def training_stages(self, settings: Settings) -> list[Stage]:
        matrices = range(len(self._matrices()))
        epochs = settings.hebbian.epochs
        return [Stage(matrices, epoch, epochs) for epoch in range(epochs)]

    def open_stage(self, batches: Batches, stage: Stage) -> AbstractContextManager[Iterator[Batch]]:
        return nullcontext(batches.of_images(stage, None))

    def take_batch(self, views: Sequence[Tensor], step: Step) -> Reported | None:
        self._leave_eval_mode()
        labels = None if step.labels is None else step.labels.clone()
        with self._blame("learn"), torch.enable_grad():
            returned = self.module.learn([_own_copy(view) for view in views], labels)
        # If the run itself was started inside an autocast block, torch would keep this step's cast weights.
        torch.clear_autocast_cache()
        return _reported(self.name, returned)

    def advice_on_divergence(self, layer: int, step: int) -> str:
        return f"the weights {list(self._matrices())[layer]} are not finite after step {step}"

    # Synapses.

    def synapses(self) -> dict[str, Tensor]:
        """Return the live synapses. They are looked up each time, since a step may replace a tensor."""
        if self.defines("synapses"):
            with self._blame("synapses"):
                found = synapses.checked(self.module.synapses(), self.name)  # type: ignore[operator]
        else:
            tensors = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
            found = {name: tensors[name] for name in self.traits.synapses if name in tensors}
        return {name: tensor.detach() for name, tensor in found.items()}

    def overwrite_synapses(self, values: dict[str, Tensor]) -> None:
        live = self.synapses()
        for name in live.keys() | values.keys():
            if name not in live or name not in values or live[name].shape != values[name].shape:
                raise HpcaError(
                    f"the synapse {name} of the learner {self.name} came, went or changed its shape during learning, "
                    "so no control can overwrite it; define `synapses`, and list only tensors of a fixed shape"
                )
            live[name].copy_(values[name])

    def _matrices(self) -> dict[str, Tensor]:
        """Return the synapses whose movement is recorded. Biases and gains count only if there is nothing else."""
        every = self.synapses()
        return {name: tensor for name, tensor in every.items() if tensor.ndim > 1} or every

    def live_weights(self) -> list[Tensor]:
        return list(self._matrices().values())

    def weight_matrices(self) -> list[Tensor]:
        return [synapses.as_rows(tensor) for tensor in self.live_weights()]

    def unit_lengths(self) -> list[Tensor]:
        return [synapses.row_lengths(tensor) for tensor in self.synapses().values()]

    def parameter_count(self) -> int:
        return sum(tensor.numel() for tensor in self.synapses().values())

    def layer_kernels(self, layer: int, shape: Shape) -> list[Tensor]:
        copy = self.for_inspection()
        images = torch.zeros(2, *shape, device=self.setup.device)
        with inspection.optional():
            found = last_matrices(copy.frozen_features(), copy.live_weights(), images)[layer]
            return [] if found is None else [found]
        return []

    # Reading.

    def first_pass(self, images: int) -> list[Tensor]:
        """Return the features of this many random images. It also gives lazy modules their shapes and weights."""
        with global_streams(self.setup.seed, "first pass", device=self.setup.device), torch.no_grad():
            batch = torch.rand(images, *self.setup.shape).to(self.setup.device)
            if classifier := self.own_classifier():
                classifier(batch)
            return self.frozen_features()(batch)

    def _draws(self, images: Tensor) -> AbstractContextManager[None]:
        """Seed a stochastic learner by the batch itself, so that every control, and every later call, draws alike."""
        if not self.module.stochastic:
            return nullcontext()
        pixels = images.detach().float().cpu().contiguous().numpy()
        return global_streams(self.setup.seed, "features", zlib.crc32(pixels.data), device=images.device)

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        """Undo what a forward pass does to the model, so that features never depend on the passes before them."""
        if not self.traits.changed_by_reading:
            yield
            return
        state = self.model_state()
        before = {name: state[name].clone() for name in self.traits.changed_by_reading if name in state}
        try:
            yield
        finally:
            state = self.model_state()
            for name, value in before.items():
                state[name].data.copy_(value)

    def _call(self, method: str, images: Tensor) -> Any:
        self._enter_eval_mode()
        if len(images) == 1:  # Much published code squeezes the batch's dimension away.
            images = torch.cat([images, images])
        gradients = torch.set_grad_enabled(self.traits.needs_gradients or torch.is_grad_enabled())
        with gradients, self._leaving_no_trace(), self._draws(images), self._blame(method):
            return getattr(self.module, method)(_own_copy(images))

    def frozen_features(self) -> Callable[[Tensor], list[Tensor]]:
        def outputs(images: Tensor) -> list[Tensor]:
            found = self._call("features", images)
            is_list = isinstance(found, list | tuple) and len(found) > 0
            if not is_list or not all(_has_a_row_each(output, images) for output in found):
                raise HpcaError(
                    f"the learner {self.name} must return from `features` a list of tensors, "
                    "one for each layer, with a row for each image"
                )
            layers = [_rows_of(output, images) for output in found]
            return [layer if layer.ndim == 4 else layer.reshape(len(images), -1, 1, 1) for layer in layers]

        return outputs

    def own_classifier(self) -> Forward | None:
        def scores(images: Tensor) -> Tensor:
            found = self._call("predict", images)
            if not _has_a_row_each(found, images) or found.shape[1:] != (self.setup.classes,):
                raise HpcaError(
                    f"the learner {self.name} must return from `predict` a tensor of class scores, with a row for "
                    f"each image and a column for each of the {self.setup.classes} classes"
                )
            return _rows_of(found, images)

        return scores if self.defines("predict") else None

    # Saving.

    def model_state(self) -> dict[str, Tensor]:
        saved = synapses.saved_tensors(self.module)
        state = {name: tensor.detach() for name, tensor in saved.items() if name not in self.traits.batch_dependent}
        if self.traits.unregistered:
            live = self.synapses()
            state |= {_UNREGISTERED + name: live[name] for name in self.traits.unregistered}
        return state

    def load_model_state(self, state: dict[str, Tensor]) -> None:
        registered = {name: tensor for name, tensor in state.items() if name not in self.traits.batch_dependent}
        module_state.load_tensors(self.module, registered, self.setup.device)
        live = self.synapses()
        for name in self.traits.unregistered:
            if _UNREGISTERED + name in state:
                live[name].copy_(state[_UNREGISTERED + name])

    def training_state(self) -> dict[str, Tensor]:
        self._leave_eval_mode()
        state = self.model_state()
        return state | {_TRAINING_STATE: module_state.serialize(self.module, saved_apart=state.keys())}

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        self._leave_eval_mode()
        if _TRAINING_STATE in state:
            module_state.restore(self.module, state[_TRAINING_STATE], self.setup.device)
        else:
            checkpoints.restore_learner_of_format_2(self.module, state)
        self.load_model_state(state)


def _start_training(module: Learner) -> None:
    """Enter training mode, except in the parts that `build` put in eval mode while the rest stayed out of it."""
    frozen = {name: False for name, part in module.named_modules() if module.training and not part.training}
    module.train()
    module_state.set_modes(module, {name: part.training for name, part in module.named_modules()} | frozen)


def _own_copy(images: Tensor) -> Tensor:
    """Return a contiguous copy, as a DataLoader would give it, which the user's code may change in place."""
    return images.clone(memory_format=torch.contiguous_format)


def _has_a_row_each(output: object, images: Tensor) -> bool:
    return isinstance(output, Tensor) and output.shape[:1] == (max(2, len(images)),)


def _rows_of(output: Tensor, images: Tensor) -> Tensor:
    """Return the images' rows in float32, with no graph unless the caller is recording one."""
    if not torch.is_grad_enabled():
        output = output.detach()
    return output[: len(images)].float()


def _reported(learner: str, returned: Any) -> Reported | None:
    """Return what `learn` gave as numbers by name. A lone number is the loss."""
    if returned is None:
        return None
    reported: Reported = {}
    for name, value in returned.items() if isinstance(returned, Mapping) else [("loss", returned)]:
        if isinstance(value, Tensor) and value.numel() == 1:
            reported[str(name)] = value.detach().clone()
        elif isinstance(value, Real):
            reported[str(name)] = float(value)
        else:
            raise HpcaError(
                f"the learner {learner} must return from `learn` nothing, or single numbers by name; "
                f"its {name} is a {type(value).__name__}"
            )
    return reported
