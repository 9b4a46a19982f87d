"""Predictive coding (Whittington and Bogacz, 2017), and its incremental form (Salvatori et al., 2024)."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import one_hot

from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.modules import (
    FlatteningLinear,
    RunningStandardizer,
    build_hidden_layers,
    collect_outputs,
)
from hpca_mode.learners.published.option_types import Activation, Widths
from hpca_mode.learners.published.schedules import warmup_then_cosine


class PredictiveCoding(Learner):
    """Trains each layer to predict the state of the next, after the states have relaxed towards those predictions.

    The states x[l] and the weights W[l] both descend the energy E = ½ Σ ‖x[l] − f(W[l] x[l−1])‖². The first state is
    clamped to the image and the last to the label. The hidden states start at their predictions.

    The defaults are those of the PCX benchmark for MNIST (Pinchetti et al., 2025).
    """

    reference = "Whittington and Bogacz (2017), Neural Comput. 29, 1229–1262; Salvatori et al. (2024), ICLR"
    supervised = True

    widths: Widths = (128, 128, 128)
    convolutional: bool = False
    activation: Activation = "leaky-relu"
    #: Whether the weights move in every iteration. In the classical form, they move once, after the last.
    incremental: bool = True
    #: The number of gradient steps that the states take for each batch, with their learning rate and momentum.
    iterations: PositiveInt = 8
    state_rate: PositiveFloat = 0.85
    state_momentum: Annotated[float, Field(ge=0, lt=1)] = 0.35
    rate: PositiveFloat = 2.5e-4
    decay: NonNegativeFloat = 0.0325
    #: The length of the learning rate schedule. With None, the learning rate is constant.
    steps: PositiveInt | None = None

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        layers = build_hidden_layers(shape, self.widths, convolutional=self.convolutional, activation=self.activation)
        self.standardise = RunningStandardizer(shape[0])
        self.layers = nn.ModuleList(layers)
        self.head = FlatteningLinear(prod(layers[-1].shape), classes)
        self.optimiser = torch.optim.AdamW(self.parameters(), self.rate, weight_decay=self.decay, fused=True)
        self.taken = 0  # The number of batches so far.

    def features(self, images: Tensor) -> list[Tensor]:
        return collect_outputs(self.layers, self.standardise(images))

    def predict(self, images: Tensor) -> Tensor:
        return self.head(self.features(images)[-1])

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        assert labels is not None
        with torch.no_grad():
            hidden_states = [output.requires_grad_() for output in self.features(views[0])]
        images = self.standardise.apply_statistics(views[0])
        targets = one_hot(labels, self.head.out_features).to(images.dtype)
        states = [images, *hidden_states, targets]
        velocities = [torch.zeros_like(state) for state in hidden_states]
        parameters = list(self.parameters())
        factor = warmup_then_cosine(self.taken, self.steps, warmup_share=0.1, initial=1, peak=1.1, final=0.1)
        self.optimiser.param_groups[0]["lr"] = self.rate * factor

        for _ in range(self.iterations):
            energy = self._energy(states)
            gradients = torch.autograd.grad(
                energy, [*hidden_states, *parameters] if self.incremental else hidden_states
            )
            self._update_states(hidden_states, velocities, gradients[: len(hidden_states)])
            if self.incremental:
                self._update_weights(gradients[len(hidden_states) :], batch_size=len(images))
        if not self.incremental:
            self._update_weights(torch.autograd.grad(self._energy(states), parameters), batch_size=len(images))
        self.taken += 1
        return {"energy": energy.item() / len(images)}

    def _energy(self, states: list[Tensor]) -> Tensor:
        """Return E, summed over the batch."""
        squared_errors = []
        for layer, (below, above) in zip([*self.layers, self.head], pairwise(states), strict=True):
            squared_errors.append((above - layer(below)).square().sum())
        return torch.stack(squared_errors).sum() / 2

    def _update_states(self, states: list[Tensor], velocities: list[Tensor], gradients: Sequence[Tensor]) -> None:
        """Take one step of gradient descent with momentum, in place."""
        for state, velocity, gradient in zip(states, velocities, gradients, strict=True):
            velocity.mul_(self.state_momentum).add_(gradient)
            state.detach().sub_(velocity, alpha=self.state_rate)

    def _update_weights(self, gradients: Sequence[Tensor], batch_size: int) -> None:
        for parameter, gradient in zip(self.parameters(), gradients, strict=True):
            # The fused optimiser assumes that a gradient has the same memory layout as its parameter.
            parameter.grad = gradient.contiguous() / batch_size
        self.optimiser.step()
