"""`SimClr`, the network of `simclr`, which is the upper bound for rules that use no labels."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import batch_norm, cross_entropy, normalize

from hpca_mode.layers.interface import StepInfo
from hpca_mode.learners.end_to_end import EndToEnd
from hpca_mode.support.seeding import make_generator


def contrastive_loss(projections: Tensor, contrast: float) -> Tensor:
    """Return the cross-entropy of finding each view's partner among all the other views (NT-Xent).

    Args:
        projections: A row for each first view, followed by a row for each second view, in the same order.
        contrast: The factor by which the cosines between the rows are multiplied, which is 1/τ.
    """
    count = len(projections)
    directions = normalize(projections, dim=1)
    is_itself = torch.eye(count, dtype=torch.bool, device=projections.device)
    scores = (contrast * directions @ directions.T).masked_fill(is_itself, -torch.inf)
    partners = torch.arange(count, device=projections.device).roll(count // 2)
    return cross_entropy(scores, partners)


class SimClr(EndToEnd):
    """Our own layers, trained end to end without labels, so that two views of an image get similar projections."""

    def make_head(self, num_features: int) -> dict[str, Tensor]:
        """Return the two matrices of the projection head, which has one hidden layer."""
        generator = make_generator(self.context.seed, "projection")
        hidden = self.options["hidden"]
        return {
            "head.hidden": torch.randn(hidden, num_features, generator=generator) * num_features**-0.5,
            "head.output": torch.randn(self.options["projection"], hidden, generator=generator) * hidden**-0.5,
        }

    def compute_loss(self, views: Sequence[Tensor], step: StepInfo) -> Tensor:
        """Return the contrastive loss of the two transformed views. The first view is the unchanged image."""
        features = self.compute_features(torch.cat([views[1], views[2]]))
        hidden = batch_norm(features @ self.head["head.hidden"].T, running_mean=None, running_var=None, training=True)
        return contrastive_loss(hidden.relu() @ self.head["head.output"].T, self.options["contrast"])
