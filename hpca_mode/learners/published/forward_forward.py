"""The supervised forward-forward algorithm (Hinton, 2022), with the values of its author's script for MNIST."""

from math import prod
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot, softplus

from hpca_mode.learners.learner import Learner
from hpca_mode.learners.published.parts import Widths, cooled


def _direction(rows: Tensor) -> Tensor:
    """With a mean square of 1, so that the next layer cannot see the goodness."""
    return rows / (rows.square().mean(1, keepdim=True).sqrt() + 1e-8)


class ForwardForward(Learner):
    """Each layer learns to tell an image with its label from the same image with a wrong one.

    It says "right" with probability σ(Σ y² − θ), where θ is `threshold` times its number of units, and descends the
    logistic loss of that. `peer` draws each unit's running mean activity towards its layer's. A softmax learns
    beside the layers, at ten times their rate and three times their decay, and the wrong label is drawn from it.
    """

    supervised = True

    widths: Widths = (1000, 1000, 1000)
    label_strength: PositiveFloat = 0.11
    threshold: PositiveFloat = 1.0
    peer: NonNegativeFloat = 0.03
    rate: PositiveFloat = 1e-3
    decay: NonNegativeFloat = 1e-3
    steps: PositiveInt | None = None

    def build(self, shape: tuple[int, int, int], classes: int) -> None:
        sizes = [classes + prod(shape), *self.widths]
        layers = [nn.Linear(below, width) for below, width in zip(sizes, self.widths, strict=False)]
        for layer in layers:
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
            nn.init.zeros_(layer.bias)
        self.layers = nn.ModuleList(layers)
        self.head = nn.Linear(sum(self.widths[1:] or self.widths), classes, bias=False)
        nn.init.zeros_(self.head.weight)
        groups: list[dict[str, Any]] = [
            {"params": [layer.weight for layer in layers], "weight_decay": self.decay},
            {"params": [layer.bias for layer in layers]},
            {"params": [self.head.weight], "weight_decay": 3 * self.decay},
        ]
        self.optimiser = torch.optim.SGD(groups, self.rate, momentum=0.9, fused=True)
        self.register_buffer("activities", torch.full((sum(self.widths),), 0.5))
        self.classes, self.taken = classes, 0

    def _labelled(self, images: Tensor, codes: Tensor) -> Tensor:
        """The label's units are as strong beside any image, however that was scaled."""
        pixels = images.flatten(1)
        return torch.cat([self.label_strength * pixels.norm(dim=1, keepdim=True) * codes, pixels], 1)

    def features(self, images: Tensor) -> list[Tensor]:
        """Under a neutral label. The last entry is what the softmax reads: all layers but the first."""
        rows = _direction(self._labelled(images, images.new_full((1, self.classes), 1 / self.classes)))
        outputs = [rows := _direction(layer(rows).relu()) for layer in self.layers]
        return [*outputs, torch.cat(outputs[1:], 1)] if len(outputs) > 2 else outputs

    def predict(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.features(images)[-1])
        return scores

    def wrong_labels(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Draws from the softmax over the other classes, as the largest score after Gumbel noise."""
        noisy = scores - torch.empty_like(scores).exponential_().log()
        return noisy.scatter(1, labels[:, None], -torch.inf).argmax(1)

    def learn(self, views: list[Tensor], labels: Tensor | None) -> dict[str, float]:
        assert labels is not None
        images, count = views[0], len(labels)
        with torch.no_grad():
            neutral = self.features(images)[-1]
        scores = self.head(neutral)
        codes = one_hot(torch.cat([labels, self.wrong_labels(scores.detach(), labels)]), self.classes)
        rows, losses, pulls = self._labelled(torch.cat([images, images]), codes), [], []
        for layer, activity in zip(self.layers, self.get_buffer("activities").split(self.widths), strict=True):
            drive = layer(_direction(rows.detach()))
            rows = drive.relu()
            margins = rows.square().sum(1) - self.threshold * rows.shape[1]
            losses.append(softplus(torch.cat([-margins[:count], margins[count:]])).mean())
            activity.lerp_(rows[:count].detach().mean(0), 0.1)
            pulls.append((activity - activity.mean()) @ drive[:count].mean(0))  # It reaches silent units too.
        loss = torch.stack(losses).sum()
        self.optimiser.zero_grad()
        (loss + self.peer * torch.stack(pulls).sum() + cross_entropy(scores, labels)).backward()
        for group, factor in zip(self.optimiser.param_groups, (1, 1, 10), strict=True):
            group["lr"] = factor * self.rate * cooled(self.taken, self.steps)
        self.optimiser.step()
        self.taken += 1
        return {"loss": loss.item()}
