"""`LearnerAdapter`, which runs a user's `Learner` as a `Network`.

It calls the learner's methods as a plain Python loop would, with no autocast or dispatch mode around them. Whatever
traces or counts those calls does so on a copy that is then thrown away.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import torch
from torch import Tensor, nn

from hpca_mode.config.base import Shape
from hpca_mode.errors import HpcaError, catch_user_errors
from hpca_mode.layers.interface import Forward, StepInfo, StepMetrics
from hpca_mode.learners import inspection, module_state, output_checks, starting_weights
from hpca_mode.learners.base import CPU, BuildContext, Network, NotResumable, Trainable
from hpca_mode.learners.batches import Batch, Batches, Stage
from hpca_mode.learners.inspection import LearnerProperties
from hpca_mode.learners.learner import Learner, Trial
from hpca_mode.learners.summary import CostEstimate, ModelSummary
from hpca_mode.learners.synapse_controls import BlindSynapses, FixedSynapses
from hpca_mode.learners.synapses import as_rows, find_tensors, row_lengths, state_tensors, validate_synapses
from hpca_mode.learners.weight_tracing import trace_layer_kernels
from hpca_mode.migrations import learner_state
from hpca_mode.support.seeding import seed_global_generators
from hpca_mode.support.tensors import select_by_prefix

#: The key, in a checkpoint, of everything that `model_state` leaves out.
_TRAINING_STATE_KEY = "(training state)"
#: The prefix, in `model_state`, of the synapses that are neither parameters nor buffers of the module.
_UNREGISTERED_PREFIX = "(synapses)."
#: The work of one learning step on one view, in forward passes. The backward pass is taken to cost two.
_PASSES_PER_STEP = 3.0


class LearnerAdapter(Network):
    """A user's `Learner`, behind the interface that a trial uses. Build it with `from_context`.

    Args:
        context: The settings, which name the learner, and the trial.
        properties: What `inspection.inspect_learner` has found out about the learner.
        is_copy: True for a copy that the run makes for its own purposes. Its `trial.condition` is then empty.

    Attributes:
        module: The `Learner` itself.
        name: The name of its class, for messages.
    """

    wraps_learner = True
    unused_keys = "hebbian.schedule", "patches.images", "patches.count", "patches.steps"

    def __init__(self, context: BuildContext, properties: LearnerProperties, is_copy: bool = False) -> None:
        super().__init__(context)
        choice = context.settings.learner
        assert choice is not None
        learner_class = context.registry.learner_class(choice.name)
        self.name = learner_class.__name__
        self.properties = properties
        with self._user_code("build"), seed_global_generators(context.seed, "start", device=CPU), torch.enable_grad():
            module = learner_class(**choice.options)
            module.trial = replace(context.trial, condition="") if is_copy else context.trial
            module.build(context.shape, context.classes)
            module.to(context.device)
            _enter_training_mode(module)
        self.module = module
        #: While the module is in eval mode, this holds the mode that each submodule had during learning.
        self._training_modes: dict[str, bool] | None = None
        if properties.is_lazy:
            self.forward_random_images(inspection.PROBE_BATCH_SIZE)

    def defines(self, method: str) -> bool:
        """Return whether the learner's class has the optional method `synapses` or `predict`."""
        return callable(getattr(type(self.module), method, None))

    def _user_code(self, method: str) -> AbstractContextManager[None]:
        """Return a context that reports an error with the learner's name, the method, and the user's file and line."""
        return catch_user_errors(f"the learner {self.name}", f" in `{method}`")

    # Planning and building.

    @classmethod
    def check_layer_outputs(cls, context: BuildContext) -> None:
        output_checks.check_layer_outputs(cls._inspected_copy(context))

    @classmethod
    def summarize(cls, context: BuildContext) -> ModelSummary:
        _, summary = cls._cached_inspection(context)
        return summary

    @classmethod
    def estimate_cost(cls, context: BuildContext, summary: ModelSummary, images: int) -> CostEstimate:
        hebbian = context.settings.hebbian
        views = context.settings.views
        images_seen = min(images, hebbian.count or images) * hebbian.epochs
        return CostEstimate(
            step_values=2 * views * min(hebbian.batch_size, images) * summary.values_per_image,
            forward_passes=[_PASSES_PER_STEP * views * images_seen] * summary.depth,
            steps=images_seen / hebbian.batch_size,
        )

    @classmethod
    def fingerprint_starting_weights(cls, context: BuildContext) -> dict[str, str]:
        properties, _ = cls._cached_inspection(context)

        def build(seed: int) -> dict[str, Tensor]:
            return cls(replace(context, trial=Trial(seed=seed), device=CPU), properties, is_copy=True).model_state()

        return starting_weights.fingerprint_starting_weights(build)

    @classmethod
    def from_context(cls, context: BuildContext) -> Self:
        properties, _ = cls._cached_inspection(context)
        return cls(context, properties)

    def fresh_copy(self) -> Self:
        return type(self)(self.context, self.properties, is_copy=True)

    def trainable_copy(self) -> Self:
        copy = self.copy_for_inspection()
        copy.module = deepcopy(copy.module)  # `build` may have wrapped a frozen model that the user's code shares.
        storages = {tensor.untyped_storage().data_ptr() for tensor in copy.synapses().values()}
        for name, tensor in [*copy.module.named_parameters(), *copy.module.named_buffers()]:
            # Autograd forbids a forward pass to overwrite a tensor that takes a gradient.
            if not tensor.is_floating_point() or name in self.properties.changed_by_forward:
                continue
            if isinstance(tensor, nn.Parameter):
                tensor.requires_grad_()
            elif tensor.untyped_storage().data_ptr() in storages:
                owner, _, attribute = name.rpartition(".")
                setattr(copy.module.get_submodule(owner), attribute, nn.Parameter(tensor))
        return copy

    @classmethod
    def _inspected_copy(cls, context: BuildContext) -> Self:
        """Build a throwaway copy on the CPU, and find its properties."""
        cpu_context = replace(context, device=CPU)
        return inspection.inspect_learner(lambda properties: cls(cpu_context, properties, is_copy=True))

    @classmethod
    def _cached_inspection(cls, context: BuildContext) -> tuple[LearnerProperties, ModelSummary]:
        """Inspect the learner once, and share the result among all of its controls and seeds."""
        key = (context.settings.without_learning().learner, context.shape, context.classes)
        cache = context.registry.inspections
        if key not in cache:
            copy = cls._inspected_copy(context)
            cache[key] = (copy.properties, inspection.summarize_learner(copy))
        return cache[key]

    # Train and eval modes. They are saved and restored for each submodule, so one that the user froze stays frozen.

    def _enter_eval_mode(self) -> None:
        if self._training_modes is None:
            self._training_modes = module_state.get_modes(self.module)
            with self._user_code("train"):
                self.module.eval()

    def _leave_eval_mode(self) -> None:
        if self._training_modes is not None:
            with self._user_code("train"):
                module_state.set_modes(self.module, self._training_modes)
            self._training_modes = None

    # Learning.

    def training_stages(self) -> list[Stage]:
        all_matrices = range(len(self._named_matrices()))
        epochs = self.settings.hebbian.epochs
        return [Stage(all_matrices, epoch, epochs) for epoch in range(epochs)]

    def open_stage(self, batches: Batches, stage: Stage) -> AbstractContextManager[Iterator[Batch]]:
        return nullcontext(batches.image_batches(stage))

    def train_step(self, views: Sequence[Tensor], step: StepInfo) -> StepMetrics | None:
        self._leave_eval_mode()
        labels = None if step.labels is None else step.labels.clone()
        with self._user_code("learn"), torch.enable_grad():
            result = self.module.learn([_contiguous_copy(view) for view in views], labels)
        # If the run itself was started inside an autocast block, torch would keep this step's cast weights.
        torch.clear_autocast_cache()
        return _named_numbers(result, self.name)

    def divergence_message(self, layer: int, step: int) -> str:
        name = list(self._named_matrices())[layer]
        return f"the weights {name} are not finite after step {step}"

    # Controls.

    def untrained_control(self) -> Trainable:
        return FixedSynapses(self)

    def matched_control(self, learned_lengths: list[Tensor]) -> Trainable:
        return FixedSynapses(self, learned_lengths)

    def blind_control(self, batches: Batches) -> Trainable:
        return BlindSynapses(self, noise=replace(batches, loader=batches.loader.as_resampled_noise()))

    # Synapses.

    def synapses(self) -> dict[str, Tensor]:
        """Return the synapses themselves, not copies. They are looked up each time, since a step may replace one."""
        if self.defines("synapses"):
            with self._user_code("synapses"):
                synapses = validate_synapses(self.module.synapses(), self.name)  # type: ignore[operator]
        else:
            synapses = find_tensors(self.module, self.properties.default_synapses)
        return {name: tensor.detach() for name, tensor in synapses.items()}

    def overwrite_synapses(self, values: dict[str, Tensor]) -> None:
        """Copy the values into the synapses, or raise HpcaError if their names or shapes differ."""
        synapses = self.synapses()
        for name in synapses.keys() | values.keys():
            if name not in synapses or name not in values or synapses[name].shape != values[name].shape:
                raise HpcaError(
                    f"the synapse {name} of the learner {self.name} was added, was removed or changed its shape "
                    "during learning, so no control can overwrite it; define `synapses`, and list only tensors of a "
                    "fixed shape"
                )
            synapses[name].copy_(values[name])

    def _named_matrices(self) -> dict[str, Tensor]:
        """Return the synapses whose change is recorded. Biases and gains count only if there is nothing else."""
        synapses = self.synapses()
        matrices = {name: tensor for name, tensor in synapses.items() if tensor.ndim > 1}
        return matrices or synapses

    def live_weights(self) -> list[Tensor]:
        return list(self._named_matrices().values())

    def weight_matrices(self) -> list[Tensor]:
        return [as_rows(tensor) for tensor in self.live_weights()]

    def unit_lengths(self) -> list[Tensor]:
        return [row_lengths(tensor) for tensor in self.synapses().values()]

    def parameter_count(self) -> int:
        return sum(tensor.numel() for tensor in self.synapses().values())

    def layer_kernels(self, layer: int, shape: Shape) -> list[Tensor]:
        copy = self.copy_for_inspection()
        images = torch.zeros(inspection.PROBE_BATCH_SIZE, *shape, device=self.context.device)
        kernels = None
        with self.inspection_guard():
            kernels = trace_layer_kernels(copy.frozen_features(), copy.live_weights(), images)[layer]
        return [] if kernels is None else [kernels]

    # Reading features.

    def frozen_features(self) -> Callable[[Tensor], list[Tensor]]:
        return self._features

    def own_classifier(self) -> Forward | None:
        return self._class_scores if self.defines("predict") else None

    def copy_for_inspection(self) -> Self:
        copy = self.fresh_copy()
        copy.load_model_state(self.model_state())
        return copy

    def inspection_guard(self) -> AbstractContextManager[None]:
        return inspection.best_effort()

    def forward_random_images(self, count: int) -> list[Tensor]:
        """Return the features of this many random images. This also gives lazy modules their shapes and weights."""
        with seed_global_generators(self.context.seed, "first pass", device=self.context.device), torch.no_grad():
            images = torch.rand(count, *self.context.shape).to(self.context.device)
            if self.defines("predict"):
                self._class_scores(images)
            return self._features(images)

    def _features(self, images: Tensor) -> list[Tensor]:
        """Return the checked result of the learner's `features`. An output that is no map becomes N×F×1×1."""
        outputs = self._call_in_eval_mode("features", images)
        is_list = isinstance(outputs, list | tuple) and len(outputs) > 0
        if not is_list or not all(_has_row_per_image(output, images) for output in outputs):
            raise HpcaError(
                f"the learner {self.name} must return from `features` a list of tensors, "
                "one for each layer, with a row for each image"
            )
        count = images.shape[0]  # Under `torch.export`, `len` would fix the batch size.
        outputs = [_as_float_rows(output, count) for output in outputs]
        return [output if output.ndim == 4 else output.reshape(count, -1, 1, 1) for output in outputs]

    def _class_scores(self, images: Tensor) -> Tensor:
        """Return the checked result of the learner's `predict`."""
        scores = self._call_in_eval_mode("predict", images)
        if not _has_row_per_image(scores, images) or scores.shape[1:] != (self.context.classes,):
            raise HpcaError(
                f"the learner {self.name} must return from `predict` a tensor of class scores, with a row for "
                f"each image and a column for each of the {self.context.classes} classes"
            )
        return _as_float_rows(scores, len(images))

    def _call_in_eval_mode(self, method: str, images: Tensor) -> Any:
        """Call `features` or `predict`. A single image is passed twice, so the result has at least two rows."""
        self._enter_eval_mode()
        if images.shape[0] == 1:  # Much published code squeezes away a batch dimension of size 1.
            images = torch.cat([images, images])
        with (
            torch.set_grad_enabled(self.properties.needs_gradients or torch.is_grad_enabled()),
            self._undoing_side_effects(),
            self._seeded_by(images),
            self._user_code(method),
        ):
            return getattr(self.module, method)(_contiguous_copy(images))

    def _seeded_by(self, images: Tensor) -> AbstractContextManager[None]:
        """Seed a stochastic learner by the batch itself, so that every control and every later call draws the same."""
        if not self.module.stochastic:
            return nullcontext()
        pixels = images.detach().float().cpu().contiguous().numpy()
        return seed_global_generators(self.context.seed, "features", zlib.crc32(pixels.data), device=images.device)

    @contextmanager
    def _undoing_side_effects(self) -> Iterator[None]:
        """Undo what a forward pass does to the model, so that features never depend on the passes before them."""
        if not self.properties.changed_by_forward:
            yield
            return
        state = self.model_state()
        originals = {name: state[name].clone() for name in self.properties.changed_by_forward if name in state}
        try:
            yield
        finally:
            state = self.model_state()  # The pass may have replaced a tensor.
            for name, original in originals.items():
                state[name].data.copy_(original)

    # Saving.

    def model_state(self) -> dict[str, Tensor]:
        state = {}
        for name, tensor in state_tensors(self.module).items():
            if name not in self.properties.batch_dependent:
                state[name] = tensor.detach()
        if self.properties.unregistered_synapses:
            synapses = self.synapses()
            for name in self.properties.unregistered_synapses:
                state[_UNREGISTERED_PREFIX + name] = synapses[name]
        return state

    def load_model_state(self, state: dict[str, Tensor]) -> None:
        state = learner_state.upgrade_model_state(state, self.properties.batch_dependent)
        module_state.load_tensors(self.module, state, self.context.device)
        synapses = self.synapses()
        for name, tensor in select_by_prefix(_UNREGISTERED_PREFIX, state).items():
            if name in self.properties.unregistered_synapses:
                synapses[name].copy_(tensor)

    def training_state(self) -> dict[str, Tensor]:
        self._leave_eval_mode()
        state = self.model_state()
        return state | {_TRAINING_STATE_KEY: module_state.serialize_training_state(self.module, exclude=state.keys())}

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        try:
            self._load_training_state(state)
        except NotResumable:
            # The learner may make its optimizer in its first step, so load the state into one that has taken a step.
            stepped = self._build_and_step()
            stepped._load_training_state(state)
            self.module = stepped.module

    def _build_and_step(self) -> Self:
        """Return a new learner for this trial that has taken one step on random images, without a condition's name."""
        learner = type(self)(self.context, self.properties, is_copy=not self.module.trial.condition)
        trial = learner.module.trial
        learner.module.trial = replace(trial, condition="")
        with inspection.best_effort(), seed_global_generators(trial.seed, "first step", device=self.context.device):
            inspection.learn_from_random_images(learner, self.settings.hebbian.batch_size)
        learner.module.trial = trial
        return learner

    def _load_training_state(self, state: dict[str, Tensor]) -> None:
        def restore() -> None:
            module_state.restore_training_state(self.module, state[_TRAINING_STATE_KEY], self.context.device)

        self._leave_eval_mode()
        learner_state.restore_from_any_format(self.module, state, restore_current=restore)
        self.load_model_state(state)


def _enter_training_mode(module: Learner) -> None:
    """Call `train()`, but keep in eval mode the submodules that `build` put there.

    If `build` left the whole module in eval mode, it has singled out no submodule, so all of them train.
    """
    frozen_modes = {}
    if module.training:
        frozen_modes = {name: False for name, training in module_state.get_modes(module).items() if not training}
    module.train()
    module_state.set_modes(module, module_state.get_modes(module) | frozen_modes)


def _contiguous_copy(images: Tensor) -> Tensor:
    """Return a contiguous copy, as a DataLoader would give it, which the user's code may change in place."""
    return images.clone(memory_format=torch.contiguous_format)


def _has_row_per_image(output: object, images: Tensor) -> bool:
    rows = 2 if images.shape[0] == 1 else images.shape[0]  # A single image is passed twice.
    return isinstance(output, Tensor) and output.shape[:1] == (rows,)


def _as_float_rows(output: Tensor, count: int) -> Tensor:
    """Return the first `count` rows in float32, with no autograd graph unless the caller is recording one."""
    if not torch.is_grad_enabled():
        output = output.detach()
    return output[:count].float()


def _named_numbers(result: Any, learner_name: str) -> StepMetrics | None:
    """Convert the result of `learn` to numbers by name, or raise HpcaError. A number by itself is the loss."""
    if result is None:
        return None
    if not isinstance(result, Mapping):
        result = {"loss": result}
    numbers: StepMetrics = {}
    for name, value in result.items():
        if isinstance(value, Tensor) and value.numel() == 1:
            numbers[str(name)] = value.detach().clone()
        elif isinstance(value, Real):
            numbers[str(name)] = float(value)
        else:
            raise HpcaError(
                f"the learner {learner_name} must return from `learn` nothing, or single numbers by name; "
                f"its {name} is a {type(value).__name__}"
            )
    return numbers
