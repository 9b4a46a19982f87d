"""`Backprop`, the network of `rule: backprop`, which the report takes as the upper bound for local rules."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hpca_mode.layers.interface import StepInfo
from hpca_mode.learners.end_to_end import EndToEnd
from hpca_mode.support.seeding import make_generator


class Backprop(EndToEnd):
    """Our own layers, trained end to end with labels, under a linear classifier."""

    def make_head(self, num_features: int) -> dict[str, Tensor]:
        """Return the classifier's weights, classes×(features + 1). The last column is the bias."""
        return {"head": torch.zeros(self.context.classes, num_features + 1)}

    def compute_loss(self, views: Sequence[Tensor], step: StepInfo) -> Tensor:
        """Return the cross-entropy of the classifier on the default features, after dropout."""
        assert step.labels is not None
        features = self.compute_features(views[0])
        dropout = self.options["dropout"]
        generator = make_generator(step.seed, "end to end", step.number, device=features.device)
        mask = torch.rand(features.shape, generator=generator, device=features.device).ge_(dropout)
        features = features * mask / (1 - dropout)
        weight = self.head["head"]
        return cross_entropy(features @ weight[:, :-1].T + weight[:, -1], step.labels)
