"""The check that a user's trained learner gives features that a readout and a saved model can rely on."""

import torch
from torch import Tensor

from hpca_mode.data.loader import ImageLoader
from hpca_mode.errors import HpcaError
from hpca_mode.learners.adapter import LearnerAdapter
from hpca_mode.training.encoder import Encoder

_CHECKED_IMAGES = 8
#: The largest difference that is allowed between two computations of the features, relative to the largest feature.
_TOLERANCE = 1e-3
#: The same for a batch of another size, which may be rounded differently, and in half precision too.
_TOLERANCE_ACROSS_BATCH_SIZES = 2e-2


@torch.no_grad()
def check_features(encoder: Encoder, loader: ImageLoader) -> None:
    """Raise HpcaError unless an image's features depend only on that image and on the tensors of a saved model.

    It uses a few images of `loader`. Only a user's `Learner` is checked.
    """
    learner = encoder.learner
    if not isinstance(learner, LearnerAdapter):
        return
    unaugmented = loader.unaugmented()
    images = unaugmented.load(unaugmented.sample_for_statistics()[:_CHECKED_IMAGES])

    def extract(batch: Tensor, network: LearnerAdapter = learner) -> Tensor:
        with encoder.use_precision():
            return encoder.summary.read_features(network.frozen_features()(batch), [None])[0]

    expected = extract(images)

    def require_same(actual: Tensor, problem: str, tolerance: float = _TOLERANCE) -> None:
        """Raise HpcaError unless `actual` matches the first rows of the expected features."""
        if (actual - expected[: len(actual)]).abs().max() > tolerance * expected.abs().max():
            raise HpcaError(f"the features that the learner {learner.name} gives an image {problem}")

    if learner.module.stochastic:
        # Its random draws are seeded by the whole batch, so no other batch can be compared.
        require_same(
            extract(images),
            "differ between two calls with the same seed; "
            "draw from the global generators of torch, NumPy or Python, and reset any state between batches",
        )
    else:
        require_same(
            extract(images),
            "are random in eval mode; set `stochastic = True` if they should be, or reset any state between batches",
        )
        half = (len(images) + 1) // 2
        with_other_second_half = torch.cat([images[:half], images[: len(images) - half]])
        require_same(extract(with_other_second_half)[:half], "depend on the other images in its batch")
        require_same(extract(images[:half]), "depend on the size of its batch", _TOLERANCE_ACROSS_BATCH_SIZES)

    reloaded = learner.copy_for_inspection()
    require_same(
        extract(images, reloaded), "depend on a value that no parameter or buffer holds; register it as a buffer"
    )
