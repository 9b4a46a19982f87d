"""The fitted classifier that every readout returns."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hpca_mode.evaluation.feature_stores import FeatureStore
from hpca_mode.support.memory import limit_batch_size

_BATCH_SIZE = 1024


class Classifier(NamedTuple):
    """A readout that has been fitted."""

    #: A function from N×D features to N×classes scores. It may overwrite the features.
    scores: Callable[[Tensor], Tensor]
    #: Ridge's penalty. It is None for the other readouts.
    penalty: float | None = None

    @torch.no_grad()
    def predict(self, store: FeatureStore, items: Tensor) -> Tensor:
        """Return the class with the highest score for each of these rows of the store."""
        batches = items.split(limit_batch_size(_BATCH_SIZE, store.num_features))
        return torch.cat([self.scores(store.read(batch)).argmax(1) for batch in batches])
