"""The tables X, Y and w of a ridge regression, and their products. The package's docstring defines the symbols."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hpca_mode.evaluation.readouts.probe_data import ProbeData
from hpca_mode.fastpaths.products import matmul
from hpca_mode.fastpaths.rows import LazyRows

#: With more classes than this, no table of all images × classes is ever held in memory.
MAX_FEW_CLASSES = 128
#: The number of images that are read at once when there are more classes than that.
MANY_CLASSES_BATCH_SIZE = 1024
#: A pass over the features costs as much for fewer directions as it does for this many.
MIN_DIRECTIONS_PER_PASS = 16
#: The number of feature values per batch that stay in a processor's cache between two products.
_CPU_BATCH_VALUES = 2**21
#: The number that keep a GPU busy.
_GPU_BATCH_VALUES = 2**25
_MIN_BATCH_SIZE = 64


def compute_sample_weights(labels: Tensor, balanced: bool) -> Tensor:
    """Return a weight for each image, with a sum of 1. If `balanced`, every class has the same total weight."""
    if balanced:
        class_sizes = labels.cpu().bincount()
        weights = 1 / class_sizes[labels.cpu()]
    else:
        weights = torch.ones(len(labels))
    return (weights / weights.sum()).to(labels.device)


class Regression:
    """The regression of the one-hot labels on the features, for some of the training images.

    The features stay in their store. They are read batch by batch, and mostly without subtracting their mean, which
    would need a copy. Each product corrects for the mean instead.

    Args:
        data: The features and labels.
        items: The indices of the N training images to fit.
        balanced: Whether every class has the same total weight.

    Attributes:
        sample_weights: The diagonal of w.
        feature_mean: The weighted mean of the D standardised features.
        label_mean: The weighted mean of the one-hot labels, which is each class's total weight.
    """

    def __init__(self, data: ProbeData, items: Tensor, balanced: bool) -> None:
        self.data = data
        self.items = items
        self.device = items.device
        self.labels = data.labels[items]
        self.sample_weights = compute_sample_weights(self.labels, balanced)
        self.has_many_classes = data.num_classes > MAX_FEW_CLASSES
        if self.has_many_classes:
            self.label_mean = self.labels.cpu().bincount(self.sample_weights.cpu(), data.num_classes).to(self.device)
            self.batch_size = MANY_CLASSES_BATCH_SIZE
        else:
            self.label_mean = self.sample_weights @ one_hot(self.labels, data.num_classes).float()
            batch_values = _CPU_BATCH_VALUES if items.is_cpu else _GPU_BATCH_VALUES
            self.batch_size = max(_MIN_BATCH_SIZE, batch_values // data.num_features)
        self.feature_mean = torch.zeros(data.num_features, device=self.device)
        # With few classes, the same pass gives the cross-covariance. With many, the solver may never need that.
        self._cross_covariance = None if self.has_many_classes else self._make_class_table()
        for features, weights, labels in self._batches():
            self.feature_mean += matmul(weights.unsqueeze(0), features)[0]
            if self._cross_covariance is not None:
                self._cross_covariance += self._sum_by_target(features, weights, labels)

    @property
    def num_images(self) -> int:
        """N, the number of images to fit."""
        return len(self.items)

    def _batches(self) -> Iterator[tuple[Tensor | LazyRows, Tensor, Tensor]]:
        """Yield each batch's standardised features, which are not centred, with its sample weights and labels."""
        for start in range(0, self.num_images, self.batch_size):
            batch = slice(start, start + self.batch_size)
            features = self.data.lazy_train_features(self.items[batch])
            yield features.prepare_for_matmul(MIN_DIRECTIONS_PER_PASS), self.sample_weights[batch], self.labels[batch]

    def centred_targets(self, labels: Tensor) -> Tensor:
        """Return the rows of Y for images with these labels."""
        return one_hot(labels, self.data.num_classes).float() - self.label_mean

    def weighted_features(self, batch: slice = slice(None)) -> Tensor:
        """Return the rows of √w X for a slice of the images, or for all of them."""
        features = self.data.train_features(self.items[batch]).sub_(self.feature_mean)
        return features.mul_(self.sample_weights[batch].sqrt().unsqueeze(1))

    def cross_covariance(self) -> Tensor:
        """Return YᵀwX, which is C×D. The features need no centring, because the weighted sum of Y is 0."""
        if self._cross_covariance is None:
            self._cross_covariance = self._make_class_table()
            for batch in self._batches():
                self._cross_covariance += self._sum_by_target(*batch)
        return self._cross_covariance

    def _make_class_table(self) -> Tensor:
        return torch.zeros(self.data.num_classes, self.data.num_features, device=self.device)

    def _sum_by_target(self, features: Tensor | LazyRows, weights: Tensor, labels: Tensor) -> Tensor:
        """Return one batch's part of the cross-covariance."""
        return matmul(self.centred_targets(labels).T * weights, features)

    def multiply_by_covariance(self, directions: Tensor) -> Tensor:
        """Return `directions` (K×D) times the covariance XᵀwX, from one pass over the features.

        Only the projections of the features need centring. Their weighted sum is then 0, as that of Y is.
        """
        total = torch.zeros_like(directions)
        mean_projection = directions @ self.feature_mean
        directions = directions.contiguous()
        for features, weights, _ in self._batches():
            projections = matmul(features, directions.T).sub_(mean_projection)
            total += matmul(projections.T * weights, features)
        return total

    def project(self, features: Tensor | LazyRows, directions: Tensor) -> Tensor:
        """Centre M×D standardised features, and return their M×K products with K×D directions."""
        return matmul(features, directions.T) - directions @ self.feature_mean
