"""Hebbian features as a scikit-learn transformer."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hpca_mode.config.changes import Changes, changes, dotted, plain
from hpca_mode.config.evaluations import Evaluation
from hpca_mode.config.settings import Settings
from hpca_mode.config.tree import resolve
from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.data.inputs import SAMPLE
from hpca_mode.data.load_options import reading_from
from hpca_mode.data.pixels import channels_first, on_scale, resize
from hpca_mode.data.readers.objects import as_array
from hpca_mode.data.scale import Scale, extent_of
from hpca_mode.data.store import check_fits
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.learners.weight_change import movement
from hpca_mode.plugins.registry import Registry
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device, choose_precision
from hpca_mode.training import capacity
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer

_NETWORKS: dict[str, dict[str, str]] = {
    # SoftHebb's raw features run into the thousands, which scikit-learn's linear models take badly.
    "softhebb": {"benchmark": "softhebb", "network.standardise": "true"},
    "modular": {"benchmark": "modular", "network.standardise": "true"},
    "lc": {"benchmark": "local"},
    "fc": {"benchmark": "local", "local.connectivity": "full"},
}
_NESTED = "settings__"


class HebbianFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns features from images, and gives one float32 row an image.

    Images are N×H×W, N×H×W×C or N×C×H×W, or rows of square grey images. `fit` settles the scale of their pixels.

    Args:
        network: `softhebb`, `modular`, `lc` or `fc`, as for CIFAR-10 but without augmentation.
            The first two centre and scale their features (`network.standardise`).
        rule: A name from `hpca rules`, `{"name": …}` with options, a `Rule`, or a function like `hpca_update`.
        seed: Fixes the initial weights and the order of the images.
        layers: A list of layers as in a study file, in place of the network's own. A list of numbers keeps the
            network, and takes the features from those of its layers, counted from 1.
        settings: Any keys of docs/settings.md, such as `{"network.channels": [32, 128]}`.
            `set_params` reaches each one as `settings__hebbian__rate` or `settings__hebbian.rate`.
        pixel_range: The values of black and white, where they are not 0 and 1, 255 or 65535.
        device: `auto`, `cpu`, `cuda`, `cuda:N`, `mps`, or a `torch.device`.
        precision: `float32`, `tf32`, `bfloat16` or `auto`.

    Attributes:
        weights_: Each layer's weights: O×C×k×k, with a first axis of positions in a `local` layer.
        weight_change_: ‖W − W₀‖/‖W₀‖ of each layer.
        n_features_in_: The values in one image.
    """

    def __init__(
        self,
        network: str = "softhebb",
        rule: Any = "hpca",
        seed: int = 0,
        *,
        layers: Sequence[Mapping[str, Any]] | Sequence[int] | None = None,
        settings: Mapping[str, Any] | None = None,
        pixel_range: tuple[float, float] | None = None,
        device: str | torch.device = "auto",
        precision: str = "float32",
    ) -> None:
        self.network = network
        self.rule = rule
        self.seed = seed
        self.layers = layers
        self.settings = settings
        self.pixel_range = pixel_range
        self.device = device
        self.precision = precision

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array, tags.transformer_tags.preserves_dtype = True, ["float32"]
        return tags

    def _flat_settings(self) -> dict[str, Any]:
        given = self.settings if isinstance(self.settings, Mapping) else {}
        return {key: item for outer, value in given.items() for key, item in dotted(str(outer), value).items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        nested = {_NESTED + key.replace(".", "__"): value for key, value in self._flat_settings().items()}
        return dict(super().get_params(deep=False)) | (nested if deep else {})

    def set_params(self, **params: Any) -> Self:
        nested = {
            key.removeprefix(_NESTED).replace("__", "."): params.pop(key)
            for key in list(params)
            if key.startswith(_NESTED)
        }
        super().set_params(**params)
        if nested:
            self.settings = self._flat_settings() | changes(nested, "set_params").values
        return self

    def _resolve(self, rules: Registry) -> tuple[Settings, list[int | None]]:
        """With the layers to read."""
        if self.network not in _NETWORKS:
            raise HpcaError(unknown("network", self.network, _NETWORKS))
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**63:
            raise HpcaError(f"seed must be a whole number from 0, not {self.seed!r}")
        base, layers = {"rule": rules.enter(self.rule)}, plain(self.layers)
        network = Changes(_NETWORKS[self.network] | {"augmentation": "none"}, "HebbianFeatures", bundled=True)
        layers = [layers] if isinstance(layers, int) else layers
        numbers = isinstance(layers, list) and len(layers) > 0 and all(isinstance(layer, int) for layer in layers)
        if layers is not None and not numbers:
            base["layers"] = rules.enter_all(layers)
        given = changes(rules.enter_all(plain(self.settings or {})), "HebbianFeatures settings")
        if extra := [
            key for key in given.values if key in ("rule", "benchmark", "learner") or key.startswith("readout.")
        ]:
            raise HpcaError(
                f"{extra[0]} is not a setting of HebbianFeatures, which takes `network` and `rule` and has no readout"
            )
        settings = resolve([network, changes(base, "HebbianFeatures"), given], library=rules).settings
        if numbers and not all(1 <= layer <= len(settings.layers) for layer in layers):
            raise HpcaError(f"layers is {layers}, and the network's layers are numbered 1 to {len(settings.layers)}")
        return settings, layers if numbers else [None]

    def _images(self, values: ArrayLike, settings: Settings) -> np.ndarray:
        images, side = on_scale(channels_first(as_array(values), "X"), self._scale, "X"), settings.data.image_size
        return resize(images, side, side) if side else images

    def _new_images(self, values: ArrayLike) -> np.ndarray:
        encoder = self._trainer.encoder
        images = self._images(values, encoder.settings)
        if images.shape[1:] != encoder.shape:
            raise HpcaError(f"X has images of {images.shape[1:]}, and `fit` saw {encoder.shape} (C, H, W)")
        return images

    def _training(self, images: np.ndarray, y: ArrayLike | None, settings: Settings) -> Split:
        labels = np.zeros(len(images), np.int64)
        if settings.supervised:
            given = as_array([] if y is None else y).ravel()
            if len(given) != len(images) or not np.isin(given, self._classes).all():
                raise HpcaError("a supervised rule needs y: a label for each image, among the classes of the first fit")
            labels = np.searchsorted(self._classes, given)
        return Split(images, labels).sample(settings.data.train_images)

    def _learn(self, train: Split) -> Self:
        self._trainer.use(train)
        with console.bars():
            self.weight_change_ = self._trainer.run().weight_change
        self._trainer.release()
        return self

    def _begin(self, X: ArrayLike, y: ArrayLike | None, classes: ArrayLike | None) -> Self:
        rules, device, values = Registry(), choose_device(self.device), channels_first(as_array(X), "X")
        settings, layers = self._resolve(rules)
        self._scale = Scale.settle([extent_of(values, "X")], reading_from(self.pixel_range).pixel_range)
        known = y if classes is None else classes
        self._classes = np.unique(as_array(known)) if settings.supervised and known is not None else np.empty(0)
        train = self._training(self._images(X, settings), y, settings)
        machine = Runtime(device=str(device), precision=choose_precision(self.precision, device), library=rules)
        needs = capacity.estimate(settings, Dataset("X", (), train, train), machine)
        capacity.check_memory("HebbianFeatures", needs, capacity.free_on(device))
        self._trainer = Trainer(settings, train, int(self.seed), machine, len(self._classes))
        outline = self._trainer.encoder.outline
        self._taps = [outline.tap(layer, Evaluation().grid) for layer in layers]
        self._learn(train)
        self._n_features_out = sum(map(outline.width, self._taps))
        self.n_features_in_ = prod(values.shape[1:])
        return self

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from the start. Only a supervised rule is shown `y`."""
        return self._begin(X, y, None)

    def partial_fit(self, X: ArrayLike, y: ArrayLike | None = None, classes: ArrayLike | None = None) -> Self:
        """Go on learning, from these images. The first call settles the pixels' scale and the preprocessing."""
        if not hasattr(self, "n_features_in_"):
            return self._begin(X, y, classes)
        encoder, before = self._trainer.encoder, self._trainer.encoder.scaling
        if encoder.learner.folds_at_stage_end:
            raise HpcaError(
                "hebbian.schedule=patches folds its whitening into the weights, and cannot go on; use `fit`"
            )
        self._learn(train := self._training(self._new_images(X), y, encoder.settings))
        # A few images move the features' scaling only by their share of the usual sample.
        encoder.scaling = {
            key: old.lerp(encoder.scaling[key], min(1, len(train) / SAMPLE)) for key, old in before.items()
        }
        pairs = zip(self._trainer.fresh().weight_matrices(), encoder.learner.weight_matrices(), strict=True)
        self.weight_change_ = [movement(*pair).change for pair in pairs]
        return self

    @property
    def weights_(self) -> list[NDArray[np.float32]]:
        check_is_fitted(self)
        weights = (weight.detach().cpu() for weight in self._trainer.encoder.learner.weight_matrices())
        return [np.array((weight if weight.ndim == 2 else weight.movedim(-1, -3)).numpy()) for weight in weights]

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self)
        images = self._new_images(X)
        check_fits(4 * len(images) * self._n_features_out, f"the features of {len(images):,} images")
        return self._trainer.encoder.embed(images, self._taps).numpy()
