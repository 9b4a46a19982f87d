"""The fitted classifier that every readout returns."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hpca_mode.data.loader import ImageLoader
from hpca_mode.evaluation.feature_stores import FeatureStore
from hpca_mode.learners.summary import PooledLayer
from hpca_mode.support.memory import limit_batch_size
from hpca_mode.training.encoder import Encoder

_BATCH_SIZE = 1024


class Classifier(NamedTuple):
    """A readout that has been fitted."""

    #: A function from N×D features to N×classes scores. It may overwrite the features.
    scores: Callable[[Tensor], Tensor]
    #: Ridge's penalty. It is None for the other readouts.
    penalty: float | None = None
    #: After fine-tuning, the trained copy whose features `scores` takes, and the learning rate that was chosen.
    encoder: Encoder | None = None
    rate: float | None = None

    @torch.no_grad()
    def predict(self, store: FeatureStore, items: Tensor) -> Tensor:
        """Return the class with the highest score for each of these rows of the store."""
        batches = items.split(limit_batch_size(_BATCH_SIZE, store.num_features))
        return torch.cat([self.scores(store.read(batch)).argmax(1) for batch in batches])

    @torch.no_grad()
    def score_images(self, loader: ImageLoader, pooled_layer: PooledLayer | None) -> Tensor:
        """Return the class scores of all the loader's images, from the features of the classifier's own encoder."""
        assert self.encoder is not None
        extract = self.encoder.make_extractor(pooled_layer)
        batches = torch.arange(loader.num_items, device=loader.device).split(self.encoder.chunk_size)
        return torch.cat([self.scores(extract(loader.load(items))) for items in batches])
