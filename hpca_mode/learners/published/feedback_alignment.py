"""Feedback alignment (Lillicrap et al., 2016) and its direct form (Nøkland, 2016)."""

from math import prod
from typing import Literal, NamedTuple, cast

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import conv_transpose2d, cross_entropy

from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.modules import (
    FlatteningLinear,
    HiddenLayer,
    RunningStandardizer,
    build_hidden_layers,
    collect_outputs,
)
from hpca_mode.learners.published.option_types import Activation, Widths
from hpca_mode.learners.published.schedules import constant_then_linear


class _LayerPass(NamedTuple):
    """What the backward pass needs from one layer's forward pass."""

    weight: Tensor
    pre_activation: Tensor
    output: Tensor


class FeedbackAlignment(Learner):
    """Sends the classifier's error e to each layer through fixed random weights B, where backpropagation uses W.

    With a[l] for a layer's pre-activation and h[l] = f(a[l]) for its output, the option `feedback` chooses::

        plain:      δ[l] = (B[l+1]ᵀ δ[l+1]) ⊙ f′(a[l])
        direct:     δ[l] = (B[l+1]ᵀ e) ⊙ f′(a[l])
        transposed: δ[l] = (W[l+1]ᵀ δ[l+1]) ⊙ f′(a[l]), which is backpropagation in the same network

    Adam then takes δ[l] h[l−1]ᵀ as the gradient of W[l].
    """

    reference = "Lillicrap, Cownden, Tweed and Akerman (2016), Nat. Commun. 7, 13276; Nøkland (2016), NeurIPS"
    supervised = True

    widths: Widths = (256, 256, 256, 256, 256)
    convolutional: bool = False
    activation: Activation = "tanh"
    feedback: Literal["plain", "direct", "transposed"] = "plain"
    rate: PositiveFloat = 1e-3
    #: The length of the learning rate schedule. With None, the learning rate is constant.
    steps: PositiveInt | None = None

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        layers = build_hidden_layers(shape, self.widths, convolutional=self.convolutional, activation=self.activation)
        self.standardise = RunningStandardizer(shape[0])
        self.layers = nn.ModuleList(layers)
        self.head = FlatteningLinear(prod(layers[-1].shape), classes)
        weights = [*(layer.weights.weight for layer in layers), self.head.weight]
        for weight in weights:
            nn.init.xavier_uniform_(weight)
        for index, layer in enumerate(layers):
            feedback_shape = (classes, prod(layer.shape)) if self.feedback == "direct" else weights[index + 1].shape
            feedback_weight = nn.init.xavier_uniform_(torch.empty(feedback_shape))
            # It is stored flat, since a run would take a matrix for a synapse that should have learned.
            self.register_buffer(f"feedback_{index}", feedback_weight.flatten())
        self.optimiser = torch.optim.Adam(self.parameters(), self.rate, fused=True)
        self.taken = 0  # The number of steps so far.

    def features(self, images: Tensor) -> list[Tensor]:
        return collect_outputs(self.layers, self.standardise(images))

    def predict(self, images: Tensor) -> Tensor:
        return self.head(self.features(images)[-1])

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        assert labels is not None
        self.optimiser.zero_grad()
        passes = self._forward_detached(views[0])
        scores = self.head(passes[-1].output.detach())
        scores.retain_grad()
        loss = cross_entropy(scores, labels)
        loss.backward()

        error = scores.grad
        weight_above: Tensor = self.head.weight
        delta_above = error
        for index, layer_pass in reversed(list(enumerate(passes))):
            signal = self._feedback_signal(index, weight_above, delta_above, error)
            layer_pass.output.backward(signal.reshape_as(layer_pass.output))
            weight_above = layer_pass.weight
            delta_above = layer_pass.pre_activation.grad

        self.optimiser.param_groups[0]["lr"] = self.rate * constant_then_linear(self.taken, self.steps)
        self.optimiser.step()
        self.taken += 1
        return {"loss": loss.item()}

    def _forward_detached(self, images: Tensor) -> list[_LayerPass]:
        """Run each layer on a detached input, so that autograd carries nothing from one layer to the next."""
        passes = []
        output = self.standardise(images)
        for layer in cast(list[HiddenLayer], self.layers):
            pre_activation = layer.weights(output.detach())
            pre_activation.retain_grad()
            output = layer.after(pre_activation)
            passes.append(_LayerPass(layer.weights.weight, pre_activation, output))
        return passes

    def _feedback_signal(self, index: int, weight_above: Tensor, delta_above: Tensor, error: Tensor) -> Tensor:
        """Return what this layer takes in place of the gradient of the loss with respect to its output."""
        fixed_weight = self.get_buffer(f"feedback_{index}")
        if self.feedback == "direct":
            return error @ fixed_weight.view(error.shape[1], -1)
        weight = weight_above.detach() if self.feedback == "transposed" else fixed_weight.view_as(weight_above)
        if weight.ndim == 4:
            return conv_transpose2d(delta_above, weight, padding=1)
        return delta_above @ weight
