"""What the training loop asks of a network, whichever backend supplies it."""

from collections.abc import Callable
from typing import Protocol

from torch import Tensor

Forward = Callable[[Tensor], Tensor]


class Learner(Protocol):
    def prefix(self, layers: int) -> Forward:
        """The first `layers` layers, frozen. Valid until one of them learns."""

    def learn(self, inputs: Tensor, layers: range) -> None:
        """One update of these layers, from the input of the first. Nothing after the last is computed."""

    def extractor(self) -> Forward:
        """Preprocessed images → one row of features each, frozen. Valid until a layer learns."""

    def weights(self) -> list[Tensor]:
        """Each layer's live weights."""

    def state(self) -> dict[str, Tensor]:
        """Everything learned, under the builtin network's names."""

    def restore(self, state: dict[str, Tensor]) -> None: ...


def chain(steps: list[Forward]) -> Forward:
    def forward(images: Tensor) -> Tensor:
        for step in steps:
            images = step(images)
        return images

    return forward


def feature_rows(images: Tensor) -> Tensor:
    """Every backend orders a convolutional layer's features by row, column and then channel."""
    return images.permute(0, 2, 3, 1).flatten(1)
