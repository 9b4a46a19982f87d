"""What training produces besides the weights. It is plain data, so that a checkpoint can store it as JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from hpca_mode.learners.weight_change import WeightChange

#: The recall of each class in percent, or None for a class without test images.
ClassRecalls = list[float | None]
#: Pairs of the number of images seen and a value. The value is None where it was not finite.
LearningCurve = list[tuple[int, float | None]]


@dataclass
class TrainingHistory:
    """What the callbacks record during training. The names of the fields are keys of a checkpoint."""

    #: The images seen. An image counts again in every epoch, and for every group of layers.
    images: int = 0
    #: The floating-point operations of training, or None if a step could not be counted.
    operations: int | None = 0
    #: The peak size of the tensors that a stage allocates up to the end of its first step, in the largest stage.
    peak_bytes: int = 0
    #: A curve for each value that the network reports, such as its loss.
    curves: dict[str, LearningCurve] = field(default_factory=dict)
    #: Under `hebbian.order: by-class`, pairs of the class that has just been presented and the recalls at that time.
    by_class: list[tuple[int, ClassRecalls]] = field(default_factory=list)


@dataclass
class TrainingResult:
    """What `Trainer.run` returns."""

    #: How far each weight matrix moved from its initial value.
    matrix_changes: list[WeightChange] = field(default_factory=list)
    #: The time that training took, without the time of probes and snapshots.
    seconds: float = 0.0
    #: None if training resumed from a checkpoint that has no history.
    history: TrainingHistory | None = field(default_factory=TrainingHistory)

    @property
    def weight_change(self) -> list[float]:
        """The relative change ‖W − W₀‖/‖W₀‖ of each weight matrix."""
        return [matrix.change for matrix in self.matrix_changes]

    def to_metadata(self) -> dict[str, Any]:
        """Return the entries that a checkpoint's metadata stores for this result."""
        return {
            "seconds": self.seconds,
            "moved": self.matrix_changes,
            "progress": asdict(self.history) if self.history else None,
        }

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> Self:
        """Rebuild the result from a checkpoint's metadata."""
        return cls(
            matrix_changes=[WeightChange(*values) for values in metadata["moved"]],
            seconds=metadata["seconds"],
            history=TrainingHistory(**metadata["progress"]) if metadata["progress"] else None,
        )
