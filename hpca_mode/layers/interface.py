"""The types and conventions that all layers share, whichever backend computes them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

#: A forward pass, from one batch to another.
Forward = Callable[[Tensor], Tensor]
#: The numbers that a learner reports for one training step, such as its loss, by name. A value may be a tensor of one
#: element, which is then copied from the device only if it is needed.
StepMetrics = dict[str, Tensor | float]


@dataclass(frozen=True)
class StepInfo:
    """Everything that a training step needs, apart from the views of its batch."""

    #: The number of updates that the layers have had so far.
    number: int = 0
    #: That number as a fraction of all the updates that they will have.
    progress: float = 0.0
    #: The trial's seed.
    seed: int = 0
    #: The class of each image, or of each sampled patch. Only a supervised rule receives them.
    labels: Tensor | None = None
    #: The indices of the layers that learn. The views are the input of the first of them.
    layers: range = range(1)
    #: Whether the weights learn. If False, the step updates only the normalization statistics.
    plastic: bool = True
    #: Whether the views are matrices of sampled patches, and not images.
    sampled: bool = False


def chain(functions: Sequence[Forward]) -> Forward:
    """Return a function that applies the given ones in order, as `nn.Sequential` does with modules."""

    def forward(images: Tensor) -> Tensor:
        for function in functions:
            images = function(images)
        return images

    return forward


def to_channels_first(images: Tensor) -> Tensor:
    """Return a B×C×H×W view of B×H×W×C images."""
    return images.permute(0, 3, 1, 2)


def to_channels_last(images: Tensor) -> Tensor:
    """Return a B×H×W×C view of B×C×H×W images."""
    return images.permute(0, 2, 3, 1)


def flatten_features(images: Tensor) -> Tensor:
    """Flatten B×C×H×W outputs to a row per image, in the order that every backend uses: row, column, channel."""
    return to_channels_last(images).flatten(1)
