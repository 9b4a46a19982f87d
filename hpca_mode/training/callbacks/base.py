"""`Callback`, the base class with the hooks of training, and `CallbackList`, which combines several callbacks."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from hpca_mode.layers.interface import StepMetrics
from hpca_mode.learners.batches import Stage

if TYPE_CHECKING:
    from hpca_mode.training.trainer import Trainer


class Callback:
    """An observer of one call of `Trainer.run`. Override the hooks that you need.

    A stage is one epoch of the layers that learn together. The hooks are called in this order::

        on_train_begin
        for each stage:
            on_stage_begin
            with around_stage:
                with around_stage_setup:
                    ...  # The network prepares the stage. For example, it fits a whitening matrix.
                on_stage_setup_end
                for each batch:
                    with around_step:
                        ...  # The network updates its weights.
                    on_batch_end
                    ...  # The checkpoint is saved, if that is due.
                on_last_batch_end
                ...  # The network closes the stage.
            on_stage_end
            ...  # The checkpoint is saved, if that is due.
        on_train_end

    The `around_…` hooks return context managers, so that they clean up after an error too. A resumed run skips the
    steps that are finished. So whatever must survive an interruption belongs in `trainer.history` or, if it lasts for
    one stage, in `state_dict`. A callback must not change the network or draw from a global random generator, since
    that would change the results.
    """

    trainer: "Trainer"

    def set_trainer(self, trainer: "Trainer") -> None:
        """Make the trainer available to the hooks as `self.trainer`."""
        self.trainer = trainer

    def on_train_begin(self) -> None:
        """Run before a checkpoint is loaded, and before a control has changed any weight."""

    def on_stage_begin(self, stage: Stage) -> None:
        """Run before a stage, and before its timer starts."""

    def around_stage(self, stage: Stage) -> AbstractContextManager[object]:
        """Return a context manager to enter for the whole of a stage."""
        return nullcontext()

    def around_stage_setup(self) -> AbstractContextManager[object]:
        """Return a context manager to enter while the network prepares a stage."""
        return nullcontext()

    def on_stage_setup_end(self, stage: Stage) -> None:
        """Run once the network has prepared a stage, and before its first step."""

    def around_step(self, batch_size: int) -> AbstractContextManager[object]:
        """Return a context manager to enter while the network takes one step."""
        return nullcontext()

    def on_batch_end(self, stage: Stage, steps_done: int, metrics: StepMetrics) -> None:
        """Run after each step. `steps_done` counts within the stage, and `metrics` holds values such as the loss."""

    def on_last_batch_end(self, stage: Stage) -> None:
        """Run after a stage's steps, but before closing the stage can fold a whitening matrix into the weights."""

    def on_stage_end(self, stage: Stage) -> None:
        """Run after a stage is closed, and before the checkpoint is saved."""

    def on_train_end(self) -> None:
        """Run once the encoder is complete, with its feature scaling."""

    def can_resume_at(self, stages_done: float) -> bool:
        """Return whether training may skip this many stages. If not, it ignores its checkpoint and starts again."""
        return True

    def state_dict(self) -> dict[str, Any]:
        """Return, as JSON, what the callback has gathered in the current stage. No two callbacks may share a key."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore that state, after the setup of a resumed stage. It has the keys of the other callbacks too."""


class CallbackList(Callback):
    """A callback that passes each hook on to several callbacks, in their order."""

    def __init__(self, callbacks: Sequence[Callback]) -> None:
        self.callbacks = callbacks

    def set_trainer(self, trainer: "Trainer") -> None:
        for callback in self.callbacks:
            callback.set_trainer(trainer)

    def on_train_begin(self) -> None:
        for callback in self.callbacks:
            callback.on_train_begin()

    def on_stage_begin(self, stage: Stage) -> None:
        for callback in self.callbacks:
            callback.on_stage_begin(stage)

    def around_stage(self, stage: Stage) -> AbstractContextManager[object]:
        return _enter_all(callback.around_stage(stage) for callback in self.callbacks)

    def around_stage_setup(self) -> AbstractContextManager[object]:
        return _enter_all(callback.around_stage_setup() for callback in self.callbacks)

    def on_stage_setup_end(self, stage: Stage) -> None:
        for callback in self.callbacks:
            callback.on_stage_setup_end(stage)

    def around_step(self, batch_size: int) -> AbstractContextManager[object]:
        return _enter_all(callback.around_step(batch_size) for callback in self.callbacks)

    def on_batch_end(self, stage: Stage, steps_done: int, metrics: StepMetrics) -> None:
        for callback in self.callbacks:
            callback.on_batch_end(stage, steps_done, metrics)

    def on_last_batch_end(self, stage: Stage) -> None:
        for callback in self.callbacks:
            callback.on_last_batch_end(stage)

    def on_stage_end(self, stage: Stage) -> None:
        for callback in self.callbacks:
            callback.on_stage_end(stage)

    def on_train_end(self) -> None:
        for callback in self.callbacks:
            callback.on_train_end()

    def can_resume_at(self, stages_done: float) -> bool:
        return all(callback.can_resume_at(stages_done) for callback in self.callbacks)

    def state_dict(self) -> dict[str, Any]:
        return {key: value for callback in self.callbacks for key, value in callback.state_dict().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for callback in self.callbacks:
            callback.load_state_dict(state)


@contextmanager
def _enter_all(contexts: Iterable[AbstractContextManager[object]]) -> Iterator[None]:
    with ExitStack() as stack:
        for context in contexts:
            stack.enter_context(context)
        yield
