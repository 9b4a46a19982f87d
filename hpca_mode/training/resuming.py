"""`Resumer`, which saves a `Trainer`'s state during and after each stage, and restores it after an interruption."""

from typing import Any

from hpca_mode.layers.interface import StepMetrics
from hpca_mode.learners.base import NotResumable, Trainable
from hpca_mode.learners.batches import Stage
from hpca_mode.migrations.checkpoints import upgrade_checkpoint
from hpca_mode.migrations.work_folder import add_missing_history
from hpca_mode.support.seeding import get_generator_states, set_generator_states
from hpca_mode.training.callbacks import Callback
from hpca_mode.training.checkpoint import Checkpoint, TensorsAndMetadata
from hpca_mode.training.results import TrainingResult


class Resumer(Callback):
    """The callback that keeps the checkpoint. It comes last, so that it saves what the others have just recorded.

    A stage resumes by running its setup again, and passing over the images that it has learned from. That restores
    the random streams of the data. Everything else is in the checkpoint.

    Args:
        checkpoint: The file.
        driver: What takes the training steps.
        other_callbacks: The callbacks whose state is saved too.
    """

    def __init__(self, checkpoint: Checkpoint, driver: Trainable, other_callbacks: Callback) -> None:
        self.checkpoint = checkpoint
        self.driver = driver
        self.other_callbacks = other_callbacks
        #: The tensors and the metadata of an interrupted stage, until that stage has been set up again.
        self._interrupted: TensorsAndMetadata | None = None

    def resume(self) -> list[Stage]:
        """Load the checkpoint into the driver and the trainer's result, and return the stages that are left."""
        trainer = self.trainer
        saved = self.checkpoint.load()
        if saved is None:
            return trainer.stages
        tensors, metadata = upgrade_checkpoint(*saved, [rule.name for rule in trainer.settings.rules])
        stages_done = metadata["stages"] + metadata.get("steps", 0) / max(1, trainer.steps_per_stage)
        if not self.other_callbacks.can_resume_at(stages_done):
            return trainer.stages
        try:
            self.driver.load_training_state(tensors)
        except NotResumable:
            return trainer.stages
        trainer.result = TrainingResult.from_metadata(add_missing_history(metadata))
        stages = trainer.stages[metadata["stages"] :]
        if "steps" in metadata:
            stages[0] = stages[0]._replace(steps_done=metadata["steps"])
            self._interrupted = tensors, metadata
        return stages

    def on_stage_setup_end(self, stage: Stage) -> None:
        if self._interrupted is None:
            return
        tensors, metadata = self._interrupted
        self._interrupted = None
        self.driver.load_training_state(tensors)  # The setup may have rescaled the weights.
        self.other_callbacks.load_state_dict(metadata["callbacks"])
        set_generator_states(metadata["generators"], self.trainer.device)

    def on_batch_end(self, stage: Stage, steps_done: int, metrics: StepMetrics) -> None:
        trainer = self.trainer
        is_between_chunks = steps_done % trainer.batches.batches_per_chunk == 0
        if is_between_chunks and steps_done < trainer.steps_per_stage and self.checkpoint.is_due():
            position = {
                "stages": trainer.stage_index,
                "steps": steps_done,
                "callbacks": self.other_callbacks.state_dict(),
                "generators": get_generator_states(trainer.device),
            }
            with trainer.pause_timer():
                self._save(position)

    def on_stage_end(self, stage: Stage) -> None:
        self._save({"stages": self.trainer.stage_index + 1})

    def _save(self, position: dict[str, Any]) -> None:
        self.checkpoint.save_if_due(self.driver.training_state, position | self.trainer.result.to_metadata())
