"""Any number of readouts on one encoder's features, each of which is computed once, when it is first needed."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod
from typing import Any

import torch
from torch import Tensor

from hpca_mode import evaluation as measures
from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.inputs import Inputs
from hpca_mode.evaluation.accuracy import Scoring
from hpca_mode.evaluation.features import FeatureStores, Store
from hpca_mode.evaluation.readouts.dropout import dropped, dropped_in_place
from hpca_mode.evaluation.readouts.head import Head, History, Source, in_parts, train_readout
from hpca_mode.evaluation.readouts.probe_data import Classifier, ProbeData
from hpca_mode.evaluation.scored import ScoredImages
from hpca_mode.fastpaths.rows import Rows
from hpca_mode.learners.summary import Tap
from hpca_mode.plugins.registry import builtin
from hpca_mode.support.precision import DTYPES, arithmetic, of_readout
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder, overall_scaling
from hpca_mode.training.runtime import Runtime

#: (the features, the point, whether classes weigh the same, the classes to fit) → ridge's penalty, or None if ridge
#: may choose it on the labelled images.
FairPenalty = Callable[["Readouts", EvalSpec, bool, Tensor | None], float | None]


def no_penalty(*_: object) -> None:
    """Leave the choice to ridge, as is right for features that have seen no labels."""


class _Features:
    """Those of one set of images, by tap."""

    def __init__(self, owner: "Readouts", inputs: Inputs, stores: FeatureStores) -> None:
        self.encoder, self.inputs, self.stores, self.taps = owner.encoder, inputs, stores, owner.taps
        self.kept: dict[Tap | None, Store] = {}
        self.seconds = 0.0

    def keep(self, tap: Tap | None) -> None:
        if tap not in self.kept:
            encoder, began = self.encoder, time.perf_counter()
            taps = [one for one in dict.fromkeys([tap, *self.taps]) if one not in self.kept]
            widths = list(map(encoder.outline.width, taps))
            made = self.stores.compute(encoder.extractors(taps), self.inputs, widths, encoder.chunk)
            self.kept |= zip(taps, made, strict=True)
            self.seconds += time.perf_counter() - began

    def __getitem__(self, tap: Tap | None) -> Store:
        self.keep(tap)
        return self.kept[tap]


class Readouts:
    """Close `stores` when done. `points` are those that will be asked for, so that one pass serves all their layers."""

    def __init__(
        self,
        encoder: Encoder,
        data: Dataset,
        seed: int,
        machine: Runtime,
        points: Sequence[EvalSpec] = (),
        fair_penalty: FairPenalty = no_penalty,
    ) -> None:
        self.fair_penalty = fair_penalty
        self.encoder, self.classes, self.seed = encoder, len(data.classes), seed
        self.taps = list(map(self.tap, points))
        self.train = encoder.inputs(data.train, "labelled", seed, augment=True)
        self.held_out = encoder.inputs(data.test, "labelled", seed, augment=False)
        self.stores = FeatureStores(machine.feature_bytes, DTYPES[encoder.precision], machine.scratch)
        self._few_stores = self.stores.enter_context(FeatureStores(0, self.stores.dtype, machine.scratch))
        self._scored = _Features(self, self.held_out, self.stores)
        #: By the labels of each class, and by whether the augmentation's fixed views are included.
        self._labelled_features: dict[tuple[int | None, bool], _Features] = {}
        #: The latest classifier and its predictions, under all that they depend on.
        self._fitted: dict[object, tuple[Classifier, Tensor]] = {}

    @property
    def feature_seconds(self) -> float:
        return self._scored.seconds + sum(features.seconds for features in self._labelled_features.values())

    def _labelled(self, per_class: int | None, tap: Tap | None, views: bool = False) -> _Features:
        """The images as they are come first in the store, so one with `views` serves where none are asked for.

        Only the latest label count keeps its features, so that memory does not grow with their number.
        """
        kept = self._labelled_features
        if (with_views := kept.get((per_class, True))) and tap in with_views.kept:
            return with_views
        views = self.train.fixed and (views or self.train.augmentation == "none")
        if (per_class, views) not in kept:
            if per_class is not None and (per_class, not views) not in kept:
                self._few_stores.close()
                self._few_stores.budget = self.stores.budget / 2
                self._labelled_features = kept = {key: one for key, one in kept.items() if key[0] is None}
            inputs = (self.train if views else self.train.unaugmented()).few(per_class)
            kept[per_class, views] = _Features(self, inputs, self.stores if per_class is None else self._few_stores)
        return kept[per_class, views]

    def scaled(self, tap: Tap | None, per_class: int | None) -> Callable[[Rows], Rows]:
        """`network.standardise` for a tap. The encoder has done it for the usual features."""
        if tap is None or not self.encoder.settings.network.standardise:
            return lambda rows: rows
        labelled = self._labelled(per_class, tap)
        scaling = overall_scaling(map(labelled[tap].take, labelled.inputs.sample().split(64)), self.encoder.device)
        return lambda rows: rows._replace(scaling=(scaling["mean"], 1 / scaling["scale"]))

    def _images(self, inputs: Inputs, tap: Tap | None) -> Callable[[Tensor, torch.Generator], Tensor]:
        """Fixed views are prepared once for all epochs, if they fit in the memory that the scored features leave."""
        self._scored.keep(tap)
        shape = inputs.items, *self.encoder.shape
        if not inputs.fixed or 4 * prod(shape) > self.stores.budget:
            return inputs.load
        views = torch.empty(shape, device=inputs.device)
        for items in torch.arange(inputs.items, device=inputs.device).split(self.encoder.chunk):
            views[items] = inputs.load(items)
        return lambda items, generator: views.index_select(0, items)

    def source(self, settings: ReadoutSettings, tap: Tap | None = None) -> tuple[Source, Inputs]:
        inputs = self.train.few(settings.labels_per_class)
        if inputs.fixed and not settings.input_dropout:
            store = self._labelled(settings.labels_per_class, tap, views=True)[tap]
            return lambda items, generator: store.rows(items), inputs
        extract, width = self.encoder.extractor(tap), self.encoder.outline.width(tap)
        drop = dropped_in_place if in_parts(settings, width, inputs.device) else dropped
        load = self._images(inputs, tap)

        def recompute(items: Tensor, generator: torch.Generator) -> Rows:
            images = load(items, generator)
            return Rows(extract(drop(images, settings.input_dropout, generator) if settings.input_dropout else images))

        return recompute, inputs

    @cached_property
    def _scored_items(self) -> Tensor:
        return torch.arange(self.held_out.items, device=self.encoder.device)

    def accuracy(self, predicted: Tensor) -> float:
        return 100 * int((predicted.cpu() == self.held_out.labels).sum()) / len(predicted)

    def fit(self, settings: ReadoutSettings, checkpoint: Checkpoint, tap: Tap | None = None) -> tuple[Head, History]:
        encoder, items = self.encoder, self._scored_items
        width = encoder.outline.width(tap)
        head = Head(settings, width, self.classes, self.seed).to(encoder.device)
        # Stored training features are read in every epoch, so they have the first claim on memory.
        source, inputs = self.source(settings, tap)
        scaled, store = self.scaled(tap, settings.labels_per_class), self._scored[tap]

        @torch.no_grad()
        def score() -> float:
            predicted = torch.empty_like(items)  # Filled in place, for the reason given in `train_epoch`.
            for part in items.split(256):
                predicted[part] = head(scaled(store.rows(part))).argmax(1)
            return self.accuracy(predicted)

        with arithmetic(of_readout(encoder.precision), encoder.device), torch.enable_grad():
            history = train_readout(head, lambda *batch: scaled(source(*batch)), inputs, score, settings, checkpoint)
        return head, history

    def tap(self, point: EvalSpec) -> Tap | None:
        return self.encoder.outline.tap(point.layer, point.grid)

    def problem(self, point: EvalSpec) -> ProbeData:
        """The labelled and the scored features at the point's layer, with its number of labels."""
        tap = self.tap(point)
        labelled = self._labelled(point.labels_per_class, tap)
        inputs, store = labelled.inputs, labelled[tap]
        split, rows = inputs.split, inputs.rows.cpu()
        groups = torch.from_numpy(split.groups)[rows]
        clusters = None if split.subjects is None else torch.from_numpy(split.clusters)[rows]
        labels = inputs.labels.to(self.encoder.device)
        return ProbeData(
            store, labels, self._scored[tap], self.held_out.count, self.classes, self.seed, groups, clusters
        )

    def measure(self, point: EvalSpec, readout: ReadoutSettings) -> dict[str, Any]:
        """`readout` is the condition's own. It learns from clean images, whatever is done to the scored ones."""
        tap, images = self.tap(point), ScoredImages(self.held_out.split, point.images)
        key = point.readout, tap, point.labels_per_class, point.neighbours, readout
        with arithmetic("float32", self.encoder.device):
            if key not in self._fitted:
                self._fitted.clear()
                classifier = builtin("evaluation", measures.READOUTS[point.readout])(self, point, readout)
                self._fitted[key] = classifier, classifier.predict(self._scored[tap], self._scored_items).cpu()
            classifier, predicted = self._fitted[key]
            scoring = Scoring(self.encoder, tap, classifier, images, self.seed)
            return scoring.measure(point, clean_hits=predicted[images.items] == images.labels)
