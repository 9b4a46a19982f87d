"""Checks that a trained learner gives features that a readout and a saved model can rely on."""

import torch
from torch import Tensor

from hpca_mode.data.inputs import Inputs
from hpca_mode.errors import HpcaError
from hpca_mode.learners.adapter import LearnerAdapter
from hpca_mode.training.encoder import Encoder

_IMAGES = 8


@torch.no_grad()
def check_features(encoder: Encoder, inputs: Inputs) -> None:
    """Raise HpcaError unless an image's features follow from the model's tensors and that image alone."""
    learner = encoder.learner
    if not isinstance(learner, LearnerAdapter):
        return
    plain = inputs.unaugmented()
    images = plain.load(plain.sample()[:_IMAGES])

    def features(model: LearnerAdapter, batches: int) -> Tensor:
        outputs = model.frozen_features()
        parts = images.tensor_split(min(batches, len(images)))
        return torch.cat([encoder.outline.read(outputs(part), [None])[0] for part in parts])

    with encoder.arithmetic():
        wanted = features(learner, 1)
        if learner.module.stochastic:  # Its draws follow the batch, so no other batch can be compared.
            remedy = "draw from the global generators of torch, NumPy or Python, and reset any state between batches"
            faults = {f"differ between two calls with the same seed; {remedy}": features(learner, 1)}
        else:
            remedy = "set `stochastic = True` if they should be, or reset any state between batches"
            faults = {
                f"are random in eval mode; {remedy}": features(learner, 1),
                "depend on the other images in its batch": features(learner, 2),
            }
        reloaded = features(learner.for_inspection(), 1)
        faults["depend on something that is no parameter or buffer; register it as one"] = reloaded
    for fault, found in faults.items():
        if (found - wanted).abs().max() > 1e-3 * wanted.abs().max():
            raise HpcaError(f"under the learner {learner.name}, an image's features {fault}")
