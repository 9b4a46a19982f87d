"""Hinton's forward-forward algorithm in its supervised form, as a rule for one layer."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize, one_hot, softplus

from hpca_mode.fastpaths.products import DifferentiableMatmul
from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import State, View, WeightShape


class ForwardForwardRule(Rule):
    """Forward-forward: the layer's goodness should be high for an image's true label, and low for a wrong one.

    The goodness of an image is a mean over its patches x and over the units:

        goodness(label) = mean relu(W x/‖x‖ + E[label])²
        loss = softplus(θ − goodness(true label)) + softplus(goodness(wrong label) − θ)

    E is the state's entry "labels", which holds the weights from a one-hot label input (classes×O). The layer's
    features are computed without that input.
    """

    reference = "Hinton (2022), The forward-forward algorithm: some preliminary investigations, arXiv:2212.13345"
    supervised = True
    batched = True
    trained = ("labels",)

    threshold: float = Field(1.0, gt=0, description="θ, the goodness that separates true labels from wrong ones")

    def init(self, shape: WeightShape, generator: torch.Generator) -> State:
        return {"labels": torch.randn(*shape[:-2], shape.classes, shape.units, generator=generator)}

    def loss(self, views: Sequence[View], weight: Tensor, state: State) -> Tensor:
        view = views[0]
        assert view.labels is not None
        label_weight = state["labels"]
        true_labels = view.labels.view(view.images, -1)[:, 0]  # The view has a label per patch. Take one per image.
        wrong_labels = _draw_wrong_labels(true_labels, classes=label_weight.shape[-2], generator=view.generator)

        drive = DifferentiableMatmul.apply(normalize(view.patches, dim=-1), weight.mT)
        drive = drive.unflatten(-2, (view.images, -1))
        positive = _compute_goodness(drive, label_weight, true_labels)
        negative = _compute_goodness(drive, label_weight, wrong_labels)
        return (softplus(self.threshold - positive) + softplus(negative - self.threshold)).mean()


def _draw_wrong_labels(labels: Tensor, classes: int, generator: torch.Generator) -> Tensor:
    offsets = torch.randint(1, classes, labels.shape, generator=generator, device=labels.device)
    return (labels + offsets) % classes


def _compute_goodness(drive: Tensor, label_weight: Tensor, labels: Tensor) -> Tensor:
    """Return each image's goodness, from the drive by its patches (images×positions×O) and a label per image."""
    # This is a matrix product and not an indexing, whose gradient CUDA sums in no fixed order.
    one_hot_labels = one_hot(labels, label_weight.shape[-2]).to(label_weight.dtype)
    label_drive = (one_hot_labels @ label_weight).unsqueeze(-2)
    return (drive + label_drive).relu().square().mean((-2, -1))
