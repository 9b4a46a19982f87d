"""The supervised forward-forward algorithm (Hinton, 2022), with the values of its author's script for MNIST."""

from itertools import pairwise
from math import prod
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot, softplus

from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.option_types import Widths
from hpca_mode.learners.published.schedules import constant_then_linear

#: The factors of the learning rate for the optimiser's groups: the layers' weights, their biases, and the head.
_GROUP_RATE_FACTORS = (1, 1, 10)


def _rms_normalize(rows: Tensor) -> Tensor:
    """Scale each row to a mean square of 1, so that the next layer cannot read the goodness from its length."""
    return rows / (rows.square().mean(1, keepdim=True).sqrt() + 1e-8)


class ForwardForward(Learner):
    """Trains each layer to tell an image with its label (positive) from the same image with a wrong one (negative).

    A layer's goodness is Σ y² over its outputs y. It calls an input positive with probability σ(Σ y² − θ), and descends
    the logistic loss of that. A softmax head learns beside the layers, at ten times their learning rate and three times
    their weight decay. The wrong labels are drawn from it.
    """

    reference = "Hinton (2022), The forward-forward algorithm: some preliminary investigations, arXiv:2212.13345"
    supervised = True

    widths: Widths = (1000, 1000, 1000)
    #: The size of the label's input, as a share of the image's length.
    label_strength: PositiveFloat = 0.11
    #: θ is this times the layer's number of units.
    threshold: PositiveFloat = 1.0
    #: The weight of peer normalisation, which draws each unit's running mean activity towards that of its layer.
    peer: NonNegativeFloat = 0.03
    rate: PositiveFloat = 1e-3
    decay: NonNegativeFloat = 1e-3
    #: The length of the learning rate schedule. With None, the learning rate is constant.
    steps: PositiveInt | None = None

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        sizes = [classes + prod(shape), *self.widths]
        layers = [nn.Linear(inputs, outputs) for inputs, outputs in pairwise(sizes)]
        for layer in layers:
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
            nn.init.zeros_(layer.bias)
        self.layers = nn.ModuleList(layers)
        head_inputs = sum(self.widths[1:]) if len(self.widths) > 1 else self.widths[0]
        self.head = nn.Linear(head_inputs, classes, bias=False)
        nn.init.zeros_(self.head.weight)
        groups: list[dict[str, Any]] = [
            {"params": [layer.weight for layer in layers], "weight_decay": self.decay},
            {"params": [layer.bias for layer in layers]},
            {"params": [self.head.weight], "weight_decay": 3 * self.decay},
        ]
        self.optimiser = torch.optim.SGD(groups, self.rate, momentum=0.9, fused=True)
        # The running mean activity of every unit, layer after layer.
        self.register_buffer("activities", torch.full((sum(self.widths),), 0.5))
        self.classes = classes
        self.taken = 0  # The number of steps so far.

    def features(self, images: Tensor) -> list[Tensor]:
        """Return the outputs under a neutral label. The last is the head's input: all layers but the first, joined."""
        neutral_label = images.new_full((1, self.classes), 1 / self.classes)
        rows = _rms_normalize(self._attach_labels(images, neutral_label))
        outputs = []
        for layer in self.layers:
            rows = _rms_normalize(layer(rows).relu())
            outputs.append(rows)
        if len(outputs) > 2:
            outputs.append(torch.cat(outputs[1:], dim=1))
        return outputs

    def predict(self, images: Tensor) -> Tensor:
        return self.head(self.features(images)[-1])

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        assert labels is not None
        images = views[0]
        with torch.no_grad():
            head_input = self.features(images)[-1]
        scores = self.head(head_input)
        wrong_labels = self.draw_wrong_labels(scores.detach(), labels)
        label_codes = one_hot(torch.cat([labels, wrong_labels]), self.classes)
        goodness_loss, peer_loss = self._layer_losses(self._attach_labels(torch.cat([images, images]), label_codes))

        self.optimiser.zero_grad()
        (goodness_loss + self.peer * peer_loss + cross_entropy(scores, labels)).backward()
        for group, factor in zip(self.optimiser.param_groups, _GROUP_RATE_FACTORS, strict=True):
            group["lr"] = factor * self.rate * constant_then_linear(self.taken, self.steps)
        self.optimiser.step()
        self.taken += 1
        return {"loss": goodness_loss.item()}

    def draw_wrong_labels(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Draw a label for each image from the softmax over its other classes, by the Gumbel-max trick."""
        noisy_scores = scores - torch.empty_like(scores).exponential_().log()
        return noisy_scores.scatter(1, labels[:, None], -torch.inf).argmax(1)

    def _attach_labels(self, images: Tensor, label_codes: Tensor) -> Tensor:
        """Return N×(classes + pixels) inputs. A label is scaled by its image's length, so it is never drowned out."""
        pixels = images.flatten(1)
        return torch.cat([self.label_strength * pixels.norm(dim=1, keepdim=True) * label_codes, pixels], dim=1)

    def _layer_losses(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the goodness loss and the peer loss, each summed over the layers, and update the mean activities.

        The first half of the rows is positive, and the second half is negative.
        """
        half = len(rows) // 2
        goodness_losses = []
        peer_losses = []
        for layer, activity in zip(self.layers, self.get_buffer("activities").split(self.widths), strict=True):
            pre_activation = layer(_rms_normalize(rows.detach()))
            rows = pre_activation.relu()
            margins = rows.square().sum(1) - self.threshold * rows.shape[1]
            goodness_losses.append(softplus(torch.cat([-margins[:half], margins[half:]])).mean())
            activity.lerp_(rows[:half].detach().mean(0), 0.1)
            # It acts on the pre-activation, so that it reaches silent units too.
            peer_losses.append((activity - activity.mean()) @ pre_activation[:half].mean(0))
        return torch.stack(goodness_losses).sum(), torch.stack(peer_losses).sum()
