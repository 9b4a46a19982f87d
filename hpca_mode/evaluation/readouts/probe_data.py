"""A classifier's task on standardised features, so that the features' scale cannot matter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hpca_mode.data.preprocessing import moments
from hpca_mode.evaluation.features import Store
from hpca_mode.fastpaths.rows import Rows
from hpca_mode.layers.interface import Forward

#: Images whose features are read at once.
_BLOCK = 1024


class Classifier(NamedTuple):
    #: Rows of features, which it may overwrite → a score for each class.
    scores: Forward
    penalty: float | None = None

    @torch.no_grad()
    def predict(self, store: Store, items: Tensor) -> Tensor:
        return torch.cat([self.scores(store.take(part)).argmax(1) for part in items.split(_BLOCK)])


@dataclass
class ProbeData:
    """Stored features of labelled images, and of the images to classify. Only the first are ever standardised on."""

    train: Store
    labels: Tensor
    scored: Store
    scored_count: int
    classes: int
    seed: int
    #: A number for each labelled image, which its copies share.
    groups: Tensor
    #: The same, but shared with its subject's images too. None where the data has no subjects.
    clusters: Tensor | None = None
    #: The row of `train` that holds each labelled image. None means the first rows, in order.
    train_rows: Tensor | None = None

    def with_classes(self, classes: Tensor) -> "ProbeData":
        """Return the problem without the labelled images of all other classes. No features are copied.

        `classes` must be sorted and distinct. The new problem numbers them from 0, in that order.
        """
        kept = torch.isin(self.labels, classes).nonzero().flatten()
        if not len(kept):
            raise ValueError(f"no labelled image belongs to the classes {classes.tolist()}")
        return replace(
            self,
            labels=torch.searchsorted(classes, self.labels[kept]),
            classes=len(classes),
            groups=self.groups[kept.cpu()],
            clusters=None if self.clusters is None else self.clusters[kept.cpu()],
            train_rows=self._stored(kept),
        )

    def _stored(self, items: Tensor) -> Tensor:
        return items if self.train_rows is None else self.train_rows[items]

    @cached_property
    def items(self) -> Tensor:
        return torch.arange(len(self.labels), device=self.labels.device)

    @cached_property
    def distinct(self) -> Tensor:
        """The first of each image's copies under each label. A copy that validated its twin would reward memorising."""
        keys = (self.groups * self.classes + self.labels.cpu()).numpy()
        return torch.from_numpy(np.sort(np.unique(keys, return_index=True)[1])).to(self.labels.device)

    @cached_property
    def subjects(self) -> Tensor | None:
        """Of the distinct images, numbered from 0. None where there are too few to leave one out and learn from."""
        if self.clusters is None:
            return None
        numbers = self.clusters[self.distinct.cpu()].unique(return_inverse=True)[1]
        return numbers if numbers.max() >= self.classes else None

    @property
    def can_validate(self) -> bool:
        """Whether some class has a second image."""
        return len(self.distinct) > len(self.labels.unique())

    @cached_property
    def _scaling(self) -> tuple[Tensor, Tensor]:
        parts = self._stored(self.items).split(64 if self.items.is_cpu else _BLOCK)
        mean, squares, count = moments(map(self.train.take, parts))
        variance = squares / count
        # The floor keeps a feature that is all but constant from being blown up into noise.
        gain = (variance + 1e-4 * variance.mean() + 1e-60).rsqrt() * (variance > 0)
        return mean.float().to(self.labels.device), gain.float().to(self.labels.device)

    def standard(self, rows: Tensor) -> Tensor:
        return rows.sub_(self._scaling[0]).mul_(self._scaling[1])

    def rows(self, items: Tensor) -> list[Tensor]:
        return list(items.split(_BLOCK))

    def take(self, items: Tensor) -> Tensor:
        return self.standard(self.train.take(self._stored(items)))

    def take_scored(self, items: Tensor) -> Tensor:
        return self.standard(self.scored.take(items))

    def unwritten(self, items: Tensor) -> Rows:
        """What `take` gives, for `product` to read where it lies."""
        return self.train.rows(self._stored(items))._replace(scaling=self._scaling)

    @property
    def width(self) -> int:
        return len(self._scaling[0])

    @cached_property
    def targets(self) -> tuple[Tensor, Tensor]:
        """Centred one-hot labels, and their mean."""
        targets = one_hot(self.labels, self.classes).float()
        return targets - targets.mean(0), targets.mean(0)

    def predict(self, classifier: Classifier) -> Tensor:
        return classifier.predict(self.scored, torch.arange(self.scored_count, device=self.labels.device))
