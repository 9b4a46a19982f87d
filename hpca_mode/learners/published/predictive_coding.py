"""Predictive coding (Whittington and Bogacz, 2017), and its incremental form (Salvatori et al., 2024)."""

from math import prod

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import one_hot

from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.parts import Activation, Dense, Momentum, Standardise, Widths, annealed, stack


class PredictiveCoding(Learner):
    """Each layer predicts the state x[l] of the next. States and weights descend E = ½ Σ ‖x[l] − f(W[l] x[l−1])‖².

    The first state is held at the image and the last at the label. The others start at their predictions. Incremental
    learning moves the weights at every iteration, and the classical form only once the states have moved.
    The defaults are those for MNIST of the PCX benchmark (Pinchetti et al., 2025).
    """

    supervised = True

    widths: Widths = (128, 128, 128)
    convolutional: bool = False
    activation: Activation = "leaky-relu"
    incremental: bool = True
    iterations: PositiveInt = 8
    state_rate: PositiveFloat = 0.85
    state_momentum: Momentum = 0.35
    rate: PositiveFloat = 2.5e-4
    decay: NonNegativeFloat = 0.0325
    steps: PositiveInt | None = None

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        layers = stack(shape, self.widths, self.convolutional, self.activation)
        self.standardise = Standardise(shape[0])
        self.layers = nn.ModuleList(layers)
        self.head = Dense(prod(layers[-1].shape), classes)
        self.optimiser = torch.optim.AdamW(self.parameters(), self.rate, weight_decay=self.decay, fused=True)
        self.taken = 0

    def features(self, images: Tensor) -> list[Tensor]:
        images = self.standardise(images)
        return [images := layer(images) for layer in self.layers]

    def predict(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.features(images)[-1])
        return scores

    def _energy(self, states: list[Tensor]) -> Tensor:
        """Summed over the batch."""
        links = zip([*self.layers, self.head], states, states[1:], strict=False)
        return torch.stack([(state - predict(below)).square().sum() for predict, below, state in links]).sum() / 2

    def _move_weights(self, gradients: tuple[Tensor, ...], images: int) -> None:
        for weight, gradient in zip(self.parameters(), gradients, strict=True):
            weight.grad = gradient.contiguous() / images  # The fused step takes it to be laid out as the weight is.
        self.optimiser.step()

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        assert labels is not None
        with torch.no_grad():
            hidden = self.features(views[0])
        images, weights = self.standardise.without_counting(views[0]), list(self.parameters())
        target = one_hot(labels, self.head.out_features).to(images.dtype)
        states = [images, *(state.requires_grad_() for state in hidden), target]
        velocities = [torch.zeros_like(state) for state in hidden]
        self.optimiser.param_groups[0]["lr"] = self.rate * annealed(self.taken, self.steps, 0.1, 1, 1.1, 0.1)
        for _ in range(self.iterations):
            energy = self._energy(states)
            gradients = torch.autograd.grad(energy, [*hidden, *weights] if self.incremental else hidden)
            for state, velocity, gradient in zip(hidden, velocities, gradients, strict=False):
                state.detach().sub_(velocity.mul_(self.state_momentum).add_(gradient), alpha=self.state_rate)
            if self.incremental:
                self._move_weights(gradients[len(hidden) :], len(images))
        if not self.incremental:
            self._move_weights(torch.autograd.grad(self._energy(states), weights), len(images))
        self.taken += 1
        return {"energy": energy.item() / len(images)}
