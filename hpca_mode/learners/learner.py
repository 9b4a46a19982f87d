"""`Learner`, the class that users subclass to run a whole model of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from hpca_mode.config.base import Shape
from hpca_mode.learners.options import checked_options


@dataclass(frozen=True)
class Trial:
    """What a learner may know about the trial that it runs in.

    Attributes:
        condition: The name under which its result is recorded, such as `mine` or `mine-matched`. It is empty in the
            copies that a run makes for its own purposes and then throws away, which should therefore log nothing.
        seed: The trial's seed.
        control: `none`, `matched` or `blind` in a control, and otherwise None.
        steps: The number of calls that `learn` will get. A copy that is made before the data is known gets the default.
    """

    condition: str = ""
    seed: int = 0
    control: str | None = None
    steps: int = 1000


class Learner(nn.Module):
    """A whole model with its own way to learn. Subclass it, and write `build`, `features` and `learn`.

    Annotated class attributes with a default are its options: a study sets them, and their types are checked.

    A subclass may define two more methods. This class does not, so that both names stay free for attributes.

    `synapses(self)`
        Return the tensors that learning changes, in a dictionary by name, each with a row for each unit. The controls
        overwrite these, and nothing else, after every step. By default they are the parameters, and the persistent
        floating buffers that are matrices and whose shape does not depend on the batch.
    `predict(self, images)`
        Return the method's own class scores, N×classes. Their accuracy is reported as the evaluation `own`.

    Attributes:
        supervised: Whether `learn` reads the labels. The results are then marked as supervised.
        views: The number of views of each batch that `learn` takes.
        stochastic: Whether `features` draws random numbers. The run then seeds the global generators for each batch,
            in the same way for the learner and its controls.
        trial: The condition, seed, control and number of steps. It is set before `build` is called.
    """

    supervised: ClassVar[bool] = False
    views: ClassVar[int] = 1
    stochastic: ClassVar[bool] = False
    trial: Trial = Trial()

    def __init__(self, **options: Any) -> None:
        super().__init__()
        vars(self).update(checked_options(type(self), options))

    def build(self, shape: Shape, classes: int) -> None:
        """Make the modules and their optimisers, for images of this (C, H, W). The trial has seeded torch."""
        raise NotImplementedError

    def features(self, images: Tensor) -> Sequence[Tensor]:
        """Return one tensor for each layer, lowest first, each N×C×H×W or N×F. The readout takes the last."""
        raise NotImplementedError

    def learn(self, views: list[Tensor], labels: Tensor | None) -> Any:
        """Take one step, on a list of image batches. `labels` is None unless the learner is supervised.

        It may return named numbers, such as `{"loss": loss}`, which the report plots against the images seen.
        """
        raise NotImplementedError
