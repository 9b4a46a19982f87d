"""Feedback alignment (Lillicrap et al., 2016) and its direct form (Nøkland, 2016)."""

from math import prod
from typing import Literal, cast

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import conv_transpose2d, cross_entropy

from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.parts import Activation, Dense, Layer, Standardise, Widths, cooled, stack


class FeedbackAlignment(Learner):
    """The classifier's error e reaches each layer through fixed random weights B, where backpropagation uses W.

    plain:  δ[l] = (B[l+1]ᵀ δ[l+1]) ⊙ f′(a[l])
    direct: δ[l] = (B[l+1]ᵀ e) ⊙ f′(a[l])
    Adam then takes δ[l] h[l−1]ᵀ for the gradient of W[l]. `transposed` is backpropagation, in the same network.
    """

    supervised = True

    widths: Widths = (256, 256, 256, 256, 256)
    convolutional: bool = False
    activation: Activation = "tanh"
    feedback: Literal["plain", "direct", "transposed"] = "plain"
    rate: PositiveFloat = 1e-3
    steps: PositiveInt | None = None

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        layers = stack(shape, self.widths, self.convolutional, self.activation)
        self.standardise = Standardise(shape[0])
        self.layers = nn.ModuleList(layers)
        self.head = Dense(prod(layers[-1].shape), classes)
        forward = [*(layer.weights for layer in layers), self.head]
        for weights in forward:
            nn.init.xavier_uniform_(weights.weight)
        for number, (layer, above) in enumerate(zip(layers, forward[1:], strict=True)):
            size = (classes, prod(layer.shape)) if self.feedback == "direct" else above.weight.shape
            # Flat, or a run would take it for a matrix that should have learned.
            self.register_buffer(f"feedback_{number}", nn.init.xavier_uniform_(torch.empty(size)).flatten())
        self.optimiser = torch.optim.Adam(self.parameters(), self.rate, fused=True)
        self.taken = 0

    def features(self, images: Tensor) -> list[Tensor]:
        images = self.standardise(images)
        return [images := layer(images) for layer in self.layers]

    def predict(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.features(images)[-1])
        return scores

    def _sent_down(self, number: int, above: Tensor, delta: Tensor, error: Tensor) -> Tensor:
        """To this layer's output, given the weights and the δ of the layer above."""
        fixed = self.get_buffer(f"feedback_{number}")
        if self.feedback == "direct":
            return error @ fixed.view(error.shape[1], -1)
        backward = above.detach() if self.feedback == "transposed" else fixed.view_as(above)
        return conv_transpose2d(delta, backward, padding=1) if backward.ndim == 4 else delta @ backward

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        assert labels is not None
        self.optimiser.zero_grad()
        output, passes = self.standardise(views[0]), []
        for layer in cast(list[Layer], self.layers):
            drive = layer.weights(output.detach())
            drive.retain_grad()
            output = layer.after(drive)
            passes.append((layer.weights.weight, drive, output))
        scores = self.head(output.detach())
        scores.retain_grad()
        loss = cross_entropy(scores, labels)
        loss.backward()
        above, delta = self.head.weight, scores.grad
        for number, (weight, drive, output) in reversed(list(enumerate(passes))):
            output.backward(self._sent_down(number, above, delta, scores.grad).reshape_as(output))
            above, delta = weight, drive.grad
        self.optimiser.param_groups[0]["lr"] = self.rate * cooled(self.taken, self.steps)
        self.optimiser.step()
        self.taken += 1
        return {"loss": loss.item()}
