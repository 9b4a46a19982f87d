"""Checks that a trained learner gives features that a readout and a saved model can rely on."""

import torch
from torch import Tensor

from hpca_mode.data.inputs import Inputs
from hpca_mode.errors import HpcaError
from hpca_mode.learners.adapter import LearnerAdapter
from hpca_mode.training.encoder import Encoder

_IMAGES = 8
#: Shares of the largest feature. A batch of another size may be rounded differently, in half precision too.
_TOLERANCE = 1e-3
_TOLERANCE_ACROSS_SIZES = 2e-2


@torch.no_grad()
def check_features(encoder: Encoder, inputs: Inputs) -> None:
    """Raise HpcaError unless an image's features follow from the model's tensors and that image alone."""
    learner = encoder.learner
    if not isinstance(learner, LearnerAdapter):
        return
    plain = inputs.unaugmented()
    images = plain.load(plain.sample()[:_IMAGES])
    half = (len(images) + 1) // 2

    def features(model: LearnerAdapter, batch: Tensor) -> Tensor:
        with encoder.arithmetic():
            return encoder.outline.read(model.frozen_features()(batch), [None])[0]

    wanted = features(learner, images)

    def require(found: Tensor, fault: str, tolerance: float = _TOLERANCE) -> None:
        if (found - wanted[: len(found)]).abs().max() > tolerance * wanted.abs().max():
            raise HpcaError(f"under the learner {learner.name}, an image's features {fault}")

    if learner.module.stochastic:  # Its draws follow the batch, so no other batch can be compared.
        remedy = "draw from the global generators of torch, NumPy or Python, and reset any state between batches"
        require(features(learner, images), f"differ between two calls with the same seed; {remedy}")
    else:
        remedy = "set `stochastic = True` if they should be, or reset any state between batches"
        require(features(learner, images), f"are random in eval mode; {remedy}")
        among_others = torch.cat([images[:half], images[: len(images) - half]])
        require(features(learner, among_others)[:half], "depend on the other images in its batch")
        require(features(learner, images[:half]), "depend on the size of its batch", _TOLERANCE_ACROSS_SIZES)
    reloaded = features(learner.for_inspection(), images)
    require(reloaded, "depend on something that is no parameter or buffer; register it as one")
