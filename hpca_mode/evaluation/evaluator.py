"""The `Evaluator`, which fits readouts to one encoder's frozen features and scores them on the test images.

Throughout this package, "test images" are the images that a trial is scored on. In tuning they are validation images.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor

from hpca_mode.config.builtin_names import READOUTS
from hpca_mode.config.evaluations import FINETUNE, EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.loader import ImageLoader
from hpca_mode.evaluation.accuracy import percent_correct
from hpca_mode.evaluation.feature_cache import FeatureCache
from hpca_mode.evaluation.feature_stores import StoreAllocator
from hpca_mode.evaluation.readouts.classifier import Classifier
from hpca_mode.evaluation.readouts.dropout import dropout, dropout_in_place
from hpca_mode.evaluation.readouts.head import ReadoutHead, is_memory_bound
from hpca_mode.evaluation.readouts.head_training import FeatureSource, ReadoutHistory, train_head
from hpca_mode.evaluation.readouts.probe_data import ProbeData
from hpca_mode.evaluation.robustness.gradients import UnusableGradient
from hpca_mode.evaluation.robustness.scorer import RobustnessScorer
from hpca_mode.evaluation.scored_images import ScoredImages
from hpca_mode.fastpaths.rows import LazyRows
from hpca_mode.learners.summary import PooledLayer
from hpca_mode.plugins.builtin import import_builtin
from hpca_mode.support.memory import limit_batch_size
from hpca_mode.support.precision import has_bfloat16, readout_precision, use_precision
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder, compute_feature_scaling
from hpca_mode.training.runtime import Runtime

_SCALING_BATCH_SIZE = 64
_SCORING_BATCH_SIZE = 256


class PenaltySelector(Protocol):
    """Chooses ridge's penalty for features that were trained on labels. See `HeldOutPenaltySelector`."""

    def __call__(self, evaluator: "Evaluator", spec: EvalSpec, balanced: bool, classes: Tensor | None) -> float | None:
        """Return the penalty, or None to let ridge choose it by validation on the labelled images."""


class _FitKey(NamedTuple):
    """Everything that a fitted classifier depends on, apart from the encoder and the data."""

    readout_name: str
    pooled_layer: PooledLayer | None
    labels_per_class: int | None
    neighbours: int
    epochs: int | None
    settings: ReadoutSettings


class _FittedClassifier(NamedTuple):
    """A classifier with its predictions for the clean test images."""

    classifier: Classifier
    #: The class that it gives each test image, on the CPU.
    predictions: Tensor


class Evaluator:
    """Fits any number of readouts to one encoder's features, which it computes only once.

    Use it in a `with` statement, which closes the temporary files of features that did not fit in memory.

    Args:
        encoder: The frozen network.
        data: The readouts learn from its labelled training images, and are scored on its test images.
        seed: The trial's seed.
        runtime: Gives the memory budget for features, and the folder for those that exceed it.
        specs: The measurements that will be asked for. One pass over the images computes all their layers.
        select_penalty: Chooses ridge's penalty. Leave it out if the features were learned without labels.
    """

    def __init__(
        self,
        encoder: Encoder,
        data: Dataset,
        seed: int,
        runtime: Runtime,
        specs: Sequence[EvalSpec] = (),
        select_penalty: PenaltySelector | None = None,
    ) -> None:
        self.encoder = encoder
        self.num_classes = len(data.classes)
        self.seed = seed
        self.select_penalty = select_penalty
        self.scratch = runtime.scratch
        self.train_loader = encoder.make_loader(data.train, "labelled", seed, augment=True)
        self.test_loader = encoder.make_loader(data.test, "labelled", seed, augment=False)
        allocator = StoreAllocator(runtime.feature_bytes, encoder.feature_dtype, runtime.scratch)
        expected_layers = [self.pooled_layer(spec) for spec in specs if spec.readout != FINETUNE]
        self.features = FeatureCache(encoder, self.train_loader, self.test_loader, allocator, expected_layers)
        #: It holds only the latest classifier, which serves all the corruptions and attacks that follow it.
        self._fitted: dict[_FitKey, _FittedClassifier] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.features.allocator.close()

    @property
    def feature_seconds(self) -> float:
        """The time spent on computing features, as opposed to fitting readouts."""
        return self.features.seconds

    @cached_property
    def _test_items(self) -> Tensor:
        return torch.arange(self.test_loader.num_items, device=self.encoder.device)

    def pooled_layer(self, spec: EvalSpec) -> PooledLayer | None:
        """Return where in the network a measurement reads its features, or None for the default features."""
        return self.encoder.summary.pooled_layer(spec.layer, spec.grid)

    def test_accuracy(self, predictions: Tensor) -> float:
        """Return the accuracy, in percent, of a predicted class for each test image."""
        return percent_correct(predictions.cpu() == self.test_loader.labels)

    def measure_accuracy(self, spec: EvalSpec, settings: ReadoutSettings) -> dict[str, Any]:
        """Fit the readout that `spec` names, score it, and return the results as the fields of a `Measurement`.

        The readout always learns from clean images. A corruption or an attack changes only the test images.

        Args:
            spec: The measurement.
            settings: The settings of the condition's own readout.
        """
        images = ScoredImages(self.test_loader.split, spec.images)
        with use_precision("float32", self.encoder.device):
            try:
                classifier, predictions = self._fit_classifier(spec, settings)
            except UnusableGradient as error:
                return {"refused": str(error)}
            is_correct = predictions[images.indices] == images.labels
            clean_accuracy = percent_correct(is_correct)
            chosen = {"penalty": classifier.penalty, "rate": classifier.rate}
            if spec.strength is None:
                return chosen | {"accuracy": clean_accuracy}
            encoder = classifier.encoder or self.encoder
            scorer = RobustnessScorer(encoder, self.pooled_layer(spec), classifier, images, self.seed)
            return chosen | {"clean": clean_accuracy} | scorer.measure(spec, is_correct)

    def _fit_classifier(self, spec: EvalSpec, settings: ReadoutSettings) -> _FittedClassifier:
        pooled_layer = self.pooled_layer(spec)
        key = _FitKey(spec.readout, pooled_layer, spec.labels_per_class, spec.neighbours, spec.epochs, settings)
        if key not in self._fitted:
            self._fitted.clear()  # Free the previous classifier before the next one is fitted.
            fit = import_builtin("evaluation", READOUTS[spec.readout])
            classifier = fit(self, spec, settings)
            if classifier.encoder is None:
                predictions = classifier.predict(self.features.test.store(pooled_layer), self._test_items)
            else:
                predictions = classifier.score_images(self.test_loader, pooled_layer).argmax(1)
            self._fitted[key] = _FittedClassifier(classifier, predictions.cpu())
        return self._fitted[key]

    def probe_data(self, spec: EvalSpec) -> ProbeData:
        """Return the training and test features at the measurement's layer, with its number of labels per class."""
        pooled_layer = self.pooled_layer(spec)
        labelled = self.features.labelled(spec.labels_per_class, pooled_layer)
        split = labelled.loader.split
        rows = labelled.loader.rows.cpu()
        return ProbeData(
            train_store=labelled.store(pooled_layer),
            labels=labelled.loader.labels.to(self.encoder.device),
            test_store=self.features.test.store(pooled_layer),
            num_test_images=self.test_loader.num_images,
            num_classes=self.num_classes,
            seed=self.seed,
            duplicate_ids=torch.from_numpy(split.duplicate_groups)[rows],
            subject_ids=None if split.subjects is None else torch.from_numpy(split.clusters)[rows],
            is_costly_to_read=self.encoder.has_compact_form(pooled_layer),
        )

    def fit_head(
        self,
        settings: ReadoutSettings,
        checkpoint: Checkpoint,
        pooled_layer: PooledLayer | None = None,
        on_epoch: Callable[[ReadoutHistory], None] | None = None,
    ) -> tuple[ReadoutHead, ReadoutHistory]:
        """Train the condition's own readout on the features of a layer, and return it with its learning curves."""
        encoder = self.encoder
        num_features = encoder.summary.feature_count(pooled_layer)
        training_dtype = encoder.feature_dtype if has_bfloat16(encoder.device) else torch.float32
        head = ReadoutHead(settings, num_features, self.num_classes, self.seed, training_dtype).to(encoder.device)
        # Stored training features are read in every epoch, so they get the memory budget before the test features.
        source, loader = self.feature_source(settings, pooled_layer)
        scale = self.make_feature_scaler(pooled_layer, settings.labels_per_class)
        test_store = self.features.test.store(pooled_layer)

        def scaled_source(items: Tensor, generator: torch.Generator) -> LazyRows:
            return scale(source(items, generator))

        @torch.no_grad()
        def score_on_test_images() -> float:
            predictions = torch.empty_like(self._test_items)  # Filled in place, for the reason given in `train_epoch`.
            for items in self._test_items.split(limit_batch_size(_SCORING_BATCH_SIZE, num_features)):
                predictions[items] = head(scale(test_store.lazy_rows(items))).argmax(1)
            return self.test_accuracy(predictions)

        with use_precision(readout_precision(encoder.precision), encoder.device), torch.enable_grad():
            history = train_head(head, scaled_source, loader, score_on_test_images, settings, checkpoint, on_epoch)
        return head, history

    def make_feature_scaler(
        self, pooled_layer: PooledLayer | None, labels_per_class: int | None
    ) -> Callable[[LazyRows], LazyRows]:
        """Return a function that applies the setting `network.standardise` to the features of a layer.

        It changes nothing for the default features (None), because the encoder standardises those itself.
        """
        if pooled_layer is None or not self.encoder.settings.network.standardise:
            return lambda rows: rows
        labelled = self.features.labelled(labels_per_class, pooled_layer)
        store = labelled.store(pooled_layer)
        batches = (store.read(items) for items in labelled.loader.sample_for_statistics().split(_SCALING_BATCH_SIZE))
        scaling = compute_feature_scaling(batches, self.encoder.device)
        return lambda rows: rows._replace(scaling=(scaling["mean"], 1 / scaling["scale"]))

    def feature_source(
        self, settings: ReadoutSettings, pooled_layer: PooledLayer | None = None
    ) -> tuple[FeatureSource, ImageLoader]:
        """Return a function that gives the features of training items, and the loader that those items index.

        The features come from a store, unless random augmentation or input dropout changes them in every epoch.
        """
        loader = self.train_loader.limit_per_class(settings.labels_per_class)
        if loader.has_fixed_views and not settings.input_dropout:
            labelled = self.features.labelled(settings.labels_per_class, pooled_layer, with_views=True)
            store = labelled.store(pooled_layer)
            return (lambda items, generator: store.lazy_rows(items)), loader

        extract = self.encoder.make_multi_extractor([pooled_layer])
        in_place = is_memory_bound(settings, self.encoder.summary.feature_count(pooled_layer), loader.device)
        apply_dropout = dropout_in_place if in_place else dropout
        # Compute the test features now, so that they get the memory budget before the preprocessed images do.
        self.features.test.store(pooled_layer)
        load_images = self._make_image_source(loader)

        def recompute(items: Tensor, generator: torch.Generator) -> LazyRows:
            images = load_images(items, generator)
            if settings.input_dropout:
                images = apply_dropout(images, settings.input_dropout, generator)
            (features,) = extract(images)
            # A hidden layer may multiply bfloat16 as it is, but a linear readout's fast paths need float32.
            return LazyRows(features if settings.hidden else features.float())

        return recompute, loader

    def _make_image_source(self, loader: ImageLoader) -> Callable[[Tensor, torch.Generator], Tensor]:
        """Return a function that loads items. Fixed views are preprocessed once for all epochs, if they fit."""
        shape = (loader.num_items, *self.encoder.shape)
        num_bytes = torch.float32.itemsize * prod(shape)
        if not loader.has_fixed_views or num_bytes > self.features.allocator.budget:
            return loader.load
        images = torch.empty(shape, device=loader.device)
        for items in torch.arange(loader.num_items, device=loader.device).split(self.encoder.chunk_size):
            images[items] = loader.load(items)
        return lambda items, generator: images.index_select(0, items)
