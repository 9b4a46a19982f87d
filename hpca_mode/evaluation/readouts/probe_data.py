"""The data of the ridge, k-NN and perturbation readouts: standardised features with their labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Self

import numpy as np
import torch
from torch import Tensor

from hpca_mode.data.preprocessing import compute_moments
from hpca_mode.evaluation.feature_stores import FeatureStore
from hpca_mode.evaluation.readouts.classifier import Classifier
from hpca_mode.fastpaths.rows import LazyRows

#: The number of images that are read at once to estimate the features' means and variances.
_CPU_BATCH_SIZE = 64
_GPU_BATCH_SIZE = 1024
#: For features that are costly to read, those estimates come from about this many images.
_MAX_COSTLY_IMAGES = 4096


@dataclass
class ProbeData:
    """The stored features of the labelled training images and of the test images.

    Each feature is standardised as it is read, so that its scale cannot affect a readout. The mean and the variance
    come from the training images alone. An item is the index of a training image in `labels`.
    """

    train_store: FeatureStore
    #: The class of each training image, on the features' device.
    labels: Tensor
    test_store: FeatureStore
    num_test_images: int
    num_classes: int
    seed: int
    #: A number for each training image, which it shares with its duplicates. It is on the CPU.
    duplicate_ids: Tensor
    #: A number that it also shares with the other images of its subject, such as one patient or one video. It is on
    #: the CPU, and is None if the data has no subjects.
    subject_ids: Tensor | None = None
    #: The row of `train_store` that holds each training image. None means the first rows, in order.
    store_rows: Tensor | None = None
    #: Whether the features end in pair pooling, so that a pass over them may have to compute them again. It does not
    #: depend on how they are really stored, since that must not affect a result.
    is_costly_to_read: bool = False

    @property
    def num_features(self) -> int:
        """The number of features per image."""
        mean, _ = self._mean_and_gain
        return len(mean)

    @cached_property
    def all_items(self) -> Tensor:
        """The indices of all the training images."""
        return torch.arange(len(self.labels), device=self.labels.device)

    @cached_property
    def distinct_items(self) -> Tensor:
        """The indices of the training images, without any duplicate that repeats an earlier image and its label.

        Validating on a duplicate of a fitted image would reward memorising.
        """
        image_and_label = (self.duplicate_ids * self.num_classes + self.labels.cpu()).numpy()
        _, first_occurrences = np.unique(image_and_label, return_index=True)
        return torch.from_numpy(np.sort(first_occurrences)).to(self.labels.device)

    @cached_property
    def validation_subjects(self) -> Tensor | None:
        """The subject of each of `distinct_items`, numbered from 0, for validation that leaves out whole subjects.

        It is None unless there are more subjects than classes, since too few would remain to learn from.
        """
        if self.subject_ids is None:
            return None
        _, subjects = self.subject_ids[self.distinct_items.cpu()].unique(return_inverse=True)
        num_subjects = int(subjects.max()) + 1
        return subjects if num_subjects > self.num_classes else None

    @property
    def can_validate(self) -> bool:
        """Whether some class has a second distinct image, which can be held out."""
        return len(self.distinct_items) > len(self.labels.unique())

    def select_classes(self, classes: Tensor) -> Self:
        """Return the data without the training images of all other classes. No features are copied.

        Args:
            classes: Sorted and distinct class numbers. The result numbers them from 0, in that order.

        Raises:
            ValueError: If no training image belongs to these classes.
        """
        items = torch.isin(self.labels, classes).nonzero().flatten()
        if not len(items):
            raise ValueError(f"no labelled image belongs to the classes {classes.tolist()}")
        return replace(
            self,
            labels=torch.searchsorted(classes, self.labels[items]),
            num_classes=len(classes),
            duplicate_ids=self.duplicate_ids[items.cpu()],
            subject_ids=None if self.subject_ids is None else self.subject_ids[items.cpu()],
            store_rows=self._to_store_rows(items),
        )

    def standardise_(self, features: Tensor) -> Tensor:
        """Standardise N×D features in place, and return them."""
        mean, gain = self._mean_and_gain
        return features.sub_(mean).mul_(gain)

    def train_features(self, items: Tensor) -> Tensor:
        """Return a new tensor with the standardised features of these training images."""
        return self.standardise_(self.train_store.read(self._to_store_rows(items)))

    def lazy_train_features(self, items: Tensor) -> LazyRows:
        """Return the same values as `train_features`, in a form that a fast path can read without copying them."""
        return self.train_store.lazy_rows(self._to_store_rows(items))._replace(scaling=self._mean_and_gain)

    def test_features(self, indices: Tensor) -> Tensor:
        """Return a new tensor with the standardised features of these test images."""
        return self.standardise_(self.test_store.read(indices))

    def predict_test_images(self, classifier: Classifier) -> Tensor:
        """Return the class that the classifier gives each test image."""
        return classifier.predict(self.test_store, torch.arange(self.num_test_images, device=self.labels.device))

    def _to_store_rows(self, items: Tensor) -> Tensor:
        return items if self.store_rows is None else self.store_rows[items]

    @cached_property
    def _mean_and_gain(self) -> tuple[Tensor, Tensor]:
        """Each feature's mean, and the reciprocal of its standard deviation. A constant feature has the gain 0."""
        batch_size = _CPU_BATCH_SIZE if self.labels.is_cpu else _GPU_BATCH_SIZE
        stride = ceil(len(self.labels) / _MAX_COSTLY_IMAGES) if self.is_costly_to_read else 1
        # Sorting by class first keeps a regular order of the classes from falling into step with the stride.
        items = self.all_items if stride == 1 else self.labels.argsort(stable=True)[::stride]
        batches = self._to_store_rows(items).split(batch_size)
        mean, squared_deviations, count = compute_moments(self.train_store.read(rows) for rows in batches)
        variance = squared_deviations / count
        # The added terms keep a feature that is nearly constant from being amplified into noise.
        gain = (variance + 1e-4 * variance.mean() + 1e-60).rsqrt() * (variance > 0)
        return mean.float().to(self.labels.device), gain.float().to(self.labels.device)
