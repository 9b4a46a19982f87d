"""The features of the training and test images, each computed when it is first needed and then reused.

A `PooledLayer` says where in the network the features are read. None in its place stands for the default features,
which the condition's own readout takes.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from hpca_mode.data.loader import ImageLoader
from hpca_mode.evaluation.feature_stores import ExpandingStore, FeatureStore, StoreAllocator
from hpca_mode.learners.summary import PooledLayer
from hpca_mode.training.encoder import Encoder


class ImageSetFeatures:
    """The features of one set of images, with a store for each layer.

    The first pass over the images also computes all of `expected_layers`, so that they need no passes of their own.
    """

    def __init__(
        self,
        encoder: Encoder,
        loader: ImageLoader,
        allocator: StoreAllocator,
        expected_layers: Sequence[PooledLayer | None],
    ) -> None:
        self.loader = loader
        #: The time spent on computing features so far.
        self.seconds = 0.0
        self._encoder = encoder
        self._allocator = allocator
        self._expected_layers = expected_layers
        self._stores: dict[PooledLayer | None, FeatureStore] = {}

    def is_computed(self, pooled_layer: PooledLayer | None) -> bool:
        """Return whether the features of this layer are already stored."""
        return pooled_layer in self._stores

    def store(self, pooled_layer: PooledLayer | None) -> FeatureStore:
        """Return the store of this layer's features, and compute them first if necessary."""
        if pooled_layer not in self._stores:
            candidates = dict.fromkeys([pooled_layer, *self._expected_layers])
            self._compute([candidate for candidate in candidates if candidate not in self._stores])
        return self._stores[pooled_layer]

    def _compute(self, pooled_layers: list[PooledLayer | None]) -> None:
        start_time = time.perf_counter()
        encoder = self._encoder
        widths = {pooled_layer: encoder.summary.feature_count(pooled_layer) for pooled_layer in pooled_layers}
        compact = None in widths and self._prefers_compact_form(total_width=sum(widths.values()))
        if compact:
            widths[None] = encoder.summary.compact_feature_count(encoder.settings.network.mirror)
        extract = encoder.make_multi_extractor(pooled_layers, compact)
        stores = self._allocator.compute(extract, self.loader, list(widths.values()), encoder.chunk_size)
        self._stores.update(zip(pooled_layers, stores, strict=True))
        if compact:
            self._stores[None] = ExpandingStore(stores[pooled_layers.index(None)], encoder.expand, encoder.num_features)
        self.seconds += time.perf_counter() - start_time

    def _prefers_compact_form(self, total_width: int) -> bool:
        """Return whether to keep the map of pair pooling, and not its features. Either gives the same results.

        Pooling again at every reading is slower, so the features are kept if they fit in memory, or are the smaller.
        """
        encoder = self._encoder
        if not encoder.has_compact_form(None) or self._allocator.fits_in_memory(self.loader.num_items * total_width):
            return False
        return encoder.summary.compact_feature_count(encoder.settings.network.mirror) < encoder.num_features


class _TrainSubset(NamedTuple):
    """The training items that a readout learns from."""

    #: None means all the labelled images.
    labels_per_class: int | None
    #: Whether the augmentation's fixed views, such as mirror images, are included.
    with_views: bool


class FeatureCache:
    """One encoder's features of the test images, and of the subsets of the training images that readouts ask for.

    Of the subsets with few labels per class, only the latest is kept. Memory therefore does not grow with the number
    of label counts that a study lists.

    Args:
        encoder: The frozen network.
        train_loader: The labelled training images, with the condition's augmentation.
        test_loader: The test images.
        allocator: Creates the stores. Close it to release their files.
        expected_layers: The layers that will be asked for. One pass over a set of images computes them all.
    """

    def __init__(
        self,
        encoder: Encoder,
        train_loader: ImageLoader,
        test_loader: ImageLoader,
        allocator: StoreAllocator,
        expected_layers: Sequence[PooledLayer | None],
    ) -> None:
        self.allocator = allocator
        self.test = ImageSetFeatures(encoder, test_loader, allocator, expected_layers)
        self._encoder = encoder
        self._train_loader = train_loader
        self._expected_layers = expected_layers
        self._few_label_allocator = allocator.enter_context(StoreAllocator(0, allocator.dtype, allocator.folder))
        self._train: dict[_TrainSubset, ImageSetFeatures] = {}

    @property
    def seconds(self) -> float:
        """The time spent on computing the features that are now in the cache."""
        return self.test.seconds + sum(features.seconds for features in self._train.values())

    def labelled(
        self, labels_per_class: int | None, pooled_layer: PooledLayer | None, with_views: bool = False
    ) -> ImageSetFeatures:
        """Return the features of the labelled training images.

        Args:
            labels_per_class: The number of images of each class, or None for all of them.
            pooled_layer: The layer that the caller is going to read.
            with_views: Whether the caller needs the augmentation's fixed views too. The result may include them
                anyway. That does no harm, because the unaugmented images come first in every store.
        """
        augmented = self._train.get(_TrainSubset(labels_per_class, with_views=True))
        if augmented is not None and augmented.is_computed(pooled_layer):
            return augmented
        # Without augmentation the two subsets are the same images, so they share one entry.
        with_views = self._train_loader.has_fixed_views and (with_views or self._train_loader.augmentation == "none")
        subset = _TrainSubset(labels_per_class, with_views)
        if subset not in self._train:
            self._add(subset)
        return self._train[subset]

    def _add(self, subset: _TrainSubset) -> None:
        allocator = self.allocator
        if subset.labels_per_class is not None:
            allocator = self._few_label_allocator
            if all(cached.labels_per_class != subset.labels_per_class for cached in self._train):
                self._drop_few_label_subsets()
        loader = self._train_loader if subset.with_views else self._train_loader.unaugmented()
        loader = loader.limit_per_class(subset.labels_per_class)
        self._train[subset] = ImageSetFeatures(self._encoder, loader, allocator, self._expected_layers)

    def _drop_few_label_subsets(self) -> None:
        self._few_label_allocator.close()
        self._few_label_allocator.budget = self.allocator.budget / 2
        self._train = {subset: features for subset, features in self._train.items() if subset.labels_per_class is None}
