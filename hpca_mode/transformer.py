"""Hebbian features as a scikit-learn transformer."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import psutil
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.data.pixels import as_images, check_fits, resize
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.networks.plasticity import Rule
from hpca_mode.runs import capacity
from hpca_mode.runs.environment import choose_device, choose_precision
from hpca_mode.settings import Settings
from hpca_mode.study.resolve import changes, resolve
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.trial import Machine, learn_encoder

_NETWORKS: dict[str, dict[str, str]] = {
    # SoftHebb's raw features run into the thousands, which scikit-learn's linear models take badly.
    "softhebb": {"benchmark": "softhebb", "network.standardise": "true"},
    "modular": {"benchmark": "modular", "network.standardise": "true"},
    "lc": {"benchmark": "local"},
    "fc": {"benchmark": "local", "local.connectivity": "full"},
}
_FUNCTION = "python:function"


class HebbianFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns features from images without labels, and gives one float32 row an image.

    Images are N×H×W, N×H×W×C or N×C×H×W, or rows of square grey images; on 0–255 or 0–1.

    Args:
        network: `softhebb`, `modular`, `lc` or `fc`, as for CIFAR-10 but without augmentation.
            The first two centre and scale their features (`network.standardise`).
        rule: `hpca`, `hpca-sparse`, `softhebb`, `bcm`, `none`, or a function like `hpca_update`.
            `lc` and `fc` take `hpca`, `hpca-per-sample` and `none`.
        seed: Fixes the initial weights and the order of the images.
        settings: Any keys of docs/settings.md, such as `{"network.channels": [32, 128]}`.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        precision: `float32`, `bfloat16` or `auto`.

    Attributes:
        weight_change_: ‖W − W₀‖/‖W₀‖ of each layer, after `fit`.
    """

    def __init__(
        self,
        network: str = "softhebb",
        rule: str | Rule = "hpca",
        seed: int = 0,
        *,
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
        precision: str = "float32",
    ) -> None:
        self.network = network
        self.rule = rule
        self.seed = seed
        self.settings = settings
        self.device = device
        self.precision = precision

    def _resolve(self) -> Settings:
        if self.network not in _NETWORKS:
            raise HpcaError(unknown("network", self.network, _NETWORKS))
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**63:
            raise HpcaError(f"seed must be a whole number from 0, not {self.seed!r}")
        base = _NETWORKS[self.network] | {
            "augmentation": "none",
            "rule": _FUNCTION if callable(self.rule) else self.rule,
        }
        layers = [
            changes(base, "HebbianFeatures"),
            changes(dict(self.settings or {}), "HebbianFeatures settings"),
        ]
        if extra := [key for key in layers[1].values if key in ("rule", "benchmark") or key.startswith("readout.")]:
            raise HpcaError(
                f"{extra[0]} is not a setting of HebbianFeatures, which takes `network` and `rule` and has no readout"
            )
        settings = resolve(layers, "cifar10", quick=False)
        if settings.own_rule and not callable(self.rule):
            raise HpcaError(f"give the rule {self.rule!r} as a function, not by name")
        return settings

    @staticmethod
    def _images(values: ArrayLike, side: int | None) -> np.ndarray:
        images = as_images(np.asarray(values), "X")
        return resize(images, side, side) if side else images

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """`y` is ignored: no label reaches the features."""
        settings, device = self._resolve(), choose_device(self.device)
        images = self._images(X, settings.data.image_size)
        train = Split(images, np.zeros(len(images), np.int64)).sample(settings.data.train_images)
        machine = Machine(device=str(device), precision=choose_precision(self.precision, device))
        needs = capacity.estimate(settings, Dataset("X", (), train, train), machine.precision)
        capacity.check_memory("HebbianFeatures", needs, psutil.virtual_memory().available)
        own_rule = self.rule if callable(self.rule) else None
        self._encoder, learned = learn_encoder(settings, train, int(self.seed), machine, Checkpoint(), own_rule)
        self.weight_change_ = learned.weight_change
        self._n_features_out = self._encoder.width
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self)
        images = self._images(X, self._encoder.settings.data.image_size)
        if images.shape[1:] != self._encoder.shape:
            raise HpcaError(f"X has images of {images.shape[1:]}, and `fit` saw {self._encoder.shape} (C, H, W)")
        check_fits(4 * len(images) * self._encoder.width, f"the features of {len(images):,} images")
        return self._encoder.embed(torch.from_numpy(images)).numpy()
