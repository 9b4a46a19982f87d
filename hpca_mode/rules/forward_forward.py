"""Hinton's forward-forward algorithm, in its supervised form."""

from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize, one_hot, softplus

from hpca_mode.fastpaths.products import TrainedProduct
from hpca_mode.rules.base import Rule, Shape, State, View


class ForwardForward(Rule):
    """The layer's goodness should be high for an image with its own label, and low with a wrong one.

    goodness = mean of relu(W x/‖x‖ + E[label])², over an image's positions and units
    loss = softplus(θ − goodness(right label)) + softplus(goodness(wrong label) − θ)

    E holds the weights from the label's inputs. Features are computed with those inputs silent.
    """

    reference = "Hinton (2022), The forward-forward algorithm: some preliminary investigations, arXiv:2212.13345"
    supervised = True
    batched = True
    trained = ("labels",)

    threshold: float = Field(1.0, gt=0, description="θ, the goodness that separates right from wrong")

    def init(self, shape: Shape, generator: torch.Generator) -> State:
        return {"labels": torch.randn(*shape[:-2], shape.classes, shape.units, generator=generator)}

    def goodness(self, view: View, weight: Tensor, state: State, *labellings: Tensor) -> list[Tensor]:
        """Of each image, under each labelling of the images."""
        drive = TrainedProduct.apply(normalize(view.patches, dim=-1), weight.mT).unflatten(-2, (view.images, -1))
        # A product, because the gradient of a selection is summed in no fixed order on CUDA.
        codes = (one_hot(labels, state["labels"].shape[-2]).to(weight.dtype) for labels in labellings)
        cues = ((code @ state["labels"]).unsqueeze(-2) for code in codes)
        return [(drive + cue).relu().square().mean((-2, -1)) for cue in cues]

    def loss(self, views: Sequence[View], weight: Tensor, state: State) -> Tensor:
        view, classes = views[0], state["labels"].shape[-2]
        assert view.labels is not None
        right = view.labels.view(view.images, -1)[:, 0]
        wrong = (
            right + torch.randint(1, classes, right.shape, generator=view.generator, device=right.device)
        ) % classes
        positive, negative = self.goodness(view, weight, state, right, wrong)
        return (softplus(self.threshold - positive) + softplus(negative - self.threshold)).mean()
