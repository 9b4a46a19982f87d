"""A trial is a plain function of settings, data and seed. Trials that differ only in their readout share the rest."""

import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from hpca_mode.backends.build import build_network
from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.networks.geometry import check_shape
from hpca_mode.networks.interface import Forward
from hpca_mode.networks.plasticity import Rule
from hpca_mode.networks.precision import DTYPES
from hpca_mode.preprocessing import Preprocessing, make_preprocessing
from hpca_mode.settings import Readout, Settings
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.features import FeatureStores, InMemory, OnDisk
from hpca_mode.training.hebbian import Learned
from hpca_mode.training.inputs import Inputs
from hpca_mode.training.readout import Head, History, Source, dropout_mask, train_readout


@dataclass(frozen=True)
class Machine:
    """Where and how a trial computes."""

    backend: str = "builtin"
    device: str = "cpu"
    precision: str = "float32"
    feature_bytes: float = 6 * 2**30
    scratch: Path | None = None


_last_fitted: dict[tuple[object, ...], Preprocessing] = {}


def fit_preprocessing(settings: Settings, train: Split) -> Preprocessing:
    """On the training images that the trial uses. Consecutive trials on the same images share one fit."""
    used = train.labelled() if settings.hebbian.images == "labelled" else train
    key = used.digest, settings.preprocessing, settings.zca_epsilon
    if key not in _last_fitted:
        if any(digest != used.digest for digest, *_ in _last_fitted):
            _last_fitted.clear()
        preprocessing = make_preprocessing(settings.preprocessing, used.images[0].size, settings.zca_epsilon)
        preprocessing.fit(torch.from_numpy(used.images))
        _last_fitted[key] = preprocessing
    return _last_fitted[key]


def learn_encoder(
    settings: Settings,
    train: Split,
    seed: int,
    machine: Machine,
    checkpoint: Checkpoint,
    own_rule: Rule | None = None,
) -> tuple[Encoder, Learned]:
    """The whole unsupervised part."""
    check_shape(settings, train.shape)
    device = torch.device(machine.device)
    network = build_network(machine.backend, settings, train.shape, seed, device, machine.precision, own_rule)
    preprocessing = fit_preprocessing(settings, train).to(device)
    encoder = Encoder(settings, train.shape, preprocessing, network, device, machine.precision)
    inputs = encoder.inputs(train, settings.hebbian.images, seed, settings.hebbian.augment)
    return encoder, encoder.fit(inputs, checkpoint)


class Readouts:
    """Trains any number of readouts on one encoder's features, which are computed when first needed."""

    def __init__(self, encoder: Encoder, data: Dataset, seed: int, machine: Machine) -> None:
        self.encoder, self.classes, self.seed = encoder, len(data.classes), seed
        self.train = encoder.inputs(data.train, "labelled", seed, augment=True)
        self.held_out = encoder.inputs(data.test, "labelled", seed, augment=False)
        self.stores = FeatureStores(machine.feature_bytes, DTYPES[encoder.precision], machine.scratch)
        self.feature_seconds = 0.0

    @cached_property
    def _extract(self) -> Forward:
        return self.encoder.extractor()

    def _compute(self, inputs: Inputs) -> InMemory | OnDisk:
        began = time.perf_counter()
        store = self.stores.compute(self._extract, inputs, self.encoder.width, self.encoder.chunk)
        self.feature_seconds += time.perf_counter() - began
        return store

    @cached_property
    def _train_features(self) -> InMemory | OnDisk:
        return self._compute(self.train)

    @cached_property
    def _held_out_features(self) -> InMemory | OnDisk:
        return self._compute(self.held_out)

    def source(self, settings: Readout) -> Source:
        if self.train.fixed and not settings.input_dropout:
            store = self._train_features
            return lambda items, generator: store.take(items)

        def recompute(items: Tensor, generator: torch.Generator) -> Tensor:
            images = self.train.load(items, generator)
            if settings.input_dropout:
                images = images * dropout_mask(images, settings.input_dropout, generator)
            return self._extract(images)

        return recompute

    def fit(self, settings: Readout, checkpoint: Checkpoint) -> tuple[Head, History]:
        head = Head(settings, self.encoder.width, self.classes, self.seed).to(self.encoder.device)
        source, store = self.source(settings), self._held_out_features
        items = torch.arange(self.held_out.items, device=self.encoder.device)

        @torch.no_grad()
        def score() -> float:
            predicted = torch.empty_like(items)  # Filled in place, for the reason given in `train_epoch`.
            for part in items.split(256):
                predicted[part] = head(store.take(part)).argmax(1)
            return 100 * int((predicted.cpu() == self.held_out.labels).sum()) / len(items)

        return head, train_readout(head, source, self.train, score, settings, checkpoint)
