"""A scikit-learn transformer that learns image features with a Hebbian network."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hpca_mode.config.changes import ChangeSet, parse_changes, to_dotted_keys, to_plain_values
from hpca_mode.config.evaluations import DEFAULT_GRID
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.config.settings import Settings
from hpca_mode.data.allocation import check_fits_in_memory
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.load_options import parse_load_options
from hpca_mode.data.loader import STATISTICS_SAMPLE_SIZE
from hpca_mode.data.pixels import apply_scale, channels_first, resize
from hpca_mode.data.readers.python_objects import to_numpy
from hpca_mode.data.scale import PixelScale, measure_range
from hpca_mode.data.split import Split
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.layers.pair_pooling import PairPooling
from hpca_mode.learners.weight_change import measure_change
from hpca_mode.plugins.registry import Registry
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device, choose_precision
from hpca_mode.training import resources
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer

#: The settings that each value of the parameter `network` stands for.
_NETWORKS: dict[str, dict[str, str]] = {
    # The convolutional networks' raw features can run into the thousands, which suits linear models badly.
    "softhebb": {"benchmark": "softhebb", "network.standardise": "true"},
    "modular": {"benchmark": "modular", "network.standardise": "true"},
    "lc": {"benchmark": "local"},
    "fc": {"benchmark": "local", "local.connectivity": "full"},
}
#: The prefix by which `get_params` and `set_params` address a single key within the parameter `settings`.
_SETTINGS_PREFIX = "settings__"


class HebbianFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that trains a Hebbian network on images, and returns the network's features.

    The images may be an array of shape N×H×W, N×H×W×C or N×C×H×W, or a matrix whose rows are square grey images. `fit`
    infers the scale of their pixels, and `transform` uses that same scale.

    Args:
        network: The built-in network: `softhebb`, `modular`, `lc` or `fc`. It has its size for CIFAR-10, and uses no
            augmentation. The first two centre and scale their features (the setting `network.standardise`).
        rule: The learning rule. It is a name that `hpca rules` lists, a mapping with a `name` and options, a `Rule`
            class or instance, or a function like `hpca_update`. The recipe `hpca-sparse` brings its other settings too.
        seed: The seed of the initial weights and of the order of the images.
        layers: Either a list of layers as in a study file, which replaces the network's own, or a list of numbers.
            Numbers keep the network, and choose the layers whose features are returned, counting from 1.
        settings: Any other settings of a study, such as `{"network.channels": [32, 128]}`. `set_params`, and so a grid
            search, can address each one as `settings__hebbian__rate` or `settings__hebbian.rate`.
        pixel_range: The values of black and white. Pass it if they are not 0 and one of 1, 255 or 65535.
        device: `auto`, `cpu`, `cuda`, `cuda:N`, `mps`, or a `torch.device`.
        precision: `float32`, `tf32`, `bfloat16` or `auto`.

    Attributes:
        weight_change_: The relative change ‖W − W₀‖/‖W₀‖ of each layer's weights since they were initialized.
        n_features_in_: The number of values in one input image.

    Example:
        >>> from sklearn.datasets import load_digits
        >>> from sklearn.linear_model import RidgeClassifier
        >>> from sklearn.pipeline import make_pipeline
        >>> from hpca_mode import HebbianFeatures
        >>> digits = load_digits()
        >>> images = digits.images / 16
        >>> features = HebbianFeatures(settings={"network.channels": [16, 64]})
        >>> pipeline = make_pipeline(features, RidgeClassifier()).fit(images[:300], digits.target[:300])
        >>> bool(pipeline.score(images[300:400], digits.target[300:400]) > 0.7)
        True
        >>> features.transform(images[:5]).shape
        (5, 256)
        >>> [weight.shape for weight in features.weights_]
        [(16, 1, 5, 5), (64, 16, 3, 3)]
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

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Train a new network on the images.

        Args:
            X: The training images.
            y: The class of each image. It is ignored unless the rule is supervised.

        Returns:
            This transformer.

        Raises:
            HpcaError: If a parameter or the images are invalid, if a supervised rule gets no `y`, if the network does
                not fit in memory, or if its weights diverge.
        """
        self._fit_new_network(X, y, classes=None)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike | None = None, classes: ArrayLike | None = None) -> Self:
        """Continue training on more images.

        The first call acts like `fit`, and fixes the scale of the pixels and the preprocessing for all later calls.

        Args:
            X: The training images.
            y: The class of each image. It is ignored unless the rule is supervised.
            classes: All the classes that a supervised rule will ever get. Only the first call reads it. By default
                they are the classes in that call's `y`.

        Returns:
            This transformer.

        Raises:
            HpcaError: In the cases that `fit` lists, if the images differ in shape from the earlier ones, or if the
                network was trained with `hebbian.schedule=patches`.
        """
        if not hasattr(self, "n_features_in_"):
            self._fit_new_network(X, y, classes)
            return self
        encoder = self._trainer.encoder
        if encoder.learner.samples_patches:
            raise HpcaError(
                "hebbian.schedule=patches folds its whitening into the weights, so training cannot continue; use `fit`"
            )
        previous_scaling = encoder.scaling
        poolings = [module for module in encoder.learner.modules() if isinstance(module, PairPooling)]
        pair_statistics = [tensor for pooling in poolings for tensor in pooling.buffers()]
        previous_pair_statistics = [tensor.clone() for tensor in pair_statistics]
        train = self._make_training_split(self._prepare_later_images(X), y, encoder.settings)
        self._train(train)

        # Training has estimated the features' scaling, and any whitening of pairs, from the new images alone. Blend
        # them with the earlier estimates, so that a few images count only for their fraction of the usual sample.
        fraction = min(1, len(train) / STATISTICS_SAMPLE_SIZE)
        encoder.scaling = {
            name: value.lerp(encoder.scaling[name], fraction) for name, value in previous_scaling.items()
        }
        for current, previous in zip(pair_statistics, previous_pair_statistics, strict=True):
            current.copy_(previous.lerp(current, fraction))

        initial_weights = encoder.learner.fresh_copy().weight_matrices()
        pairs = zip(initial_weights, encoder.learner.weight_matrices(), strict=True)
        self.weight_change_ = [measure_change(initial, current).change for initial, current in pairs]
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float32]:
        """Compute the features of images.

        Args:
            X: Images of the same shape as those that `fit` saw.

        Returns:
            A float32 matrix with a row per image.

        Raises:
            sklearn.exceptions.NotFittedError: If the transformer has not been fitted.
            HpcaError: If the images have another shape, or if their features would not fit in memory.
        """
        check_is_fitted(self)
        images = self._prepare_later_images(X)
        check_fits_in_memory(4 * len(images) * self._n_features_out, f"the features of {len(images):,} images")
        return self._trainer.encoder.embed(images, self._pooled_layers).numpy()

    @property
    def weights_(self) -> list[NDArray[np.float32]]:
        """A copy of each layer's weights, O×C×k×k as in `torch.nn.Conv2d`.

        Those of a `local` layer have a leading axis of positions. Those of a `population` layer are units×inputs.
        """
        check_is_fitted(self)
        arrays = []
        for weight in self._trainer.encoder.learner.weight_matrices():
            if weight.ndim > 2:
                weight = weight.movedim(-1, -3)  # The layers store the channels last.
            arrays.append(np.array(weight.detach().cpu().numpy()))
        return arrays

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters.

        Args:
            deep: Whether to also list each key of `settings` separately, in the form `settings__hebbian__rate`.

        Returns:
            The value of each parameter, by name.
        """
        params = dict(super().get_params(deep=False))
        if deep:
            for key, value in self._flatten_settings().items():
                params[_SETTINGS_PREFIX + key.replace(".", "__")] = value
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters.

        Args:
            **params: The new values, by name. A name such as `settings__hebbian__rate` sets one key of `settings`.

        Returns:
            This transformer.

        Raises:
            ValueError: If a parameter or a setting is unknown.
        """
        own_params = {}
        new_settings = {}
        for name, value in params.items():
            if name.startswith(_SETTINGS_PREFIX):
                new_settings[name.removeprefix(_SETTINGS_PREFIX).replace("__", ".")] = value
            else:
                own_params[name] = value
        super().set_params(**own_params)
        if new_settings:
            self.settings = self._flatten_settings() | parse_changes(new_settings, "set_params").values
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _flatten_settings(self) -> dict[str, Any]:
        """Return the parameter `settings` with dotted keys in place of nested mappings."""
        flat_settings: dict[str, Any] = {}
        if isinstance(self.settings, Mapping):
            for key, value in self.settings.items():
                flat_settings |= to_dotted_keys(str(key), value)
        return flat_settings

    def _get_layer_numbers(self) -> list[int] | None:
        """Return the parameter `layers` if it chooses layers by number, and otherwise None."""
        layers = to_plain_values(self.layers)
        if isinstance(layers, int):
            return [layers]
        if isinstance(layers, list) and layers and all(isinstance(layer, int) for layer in layers):
            return layers
        return None

    def _parse_settings(self, registry: Registry) -> ChangeSet:
        """Parse the parameter `settings`. Raise HpcaError if it has a key that a transformer cannot use."""
        values = registry.register_all(to_plain_values(self.settings or {}))
        changes = parse_changes(values, "HebbianFeatures settings")
        for key in changes.values:
            if key in ("rule", "benchmark", "learner") or key.startswith("readout."):
                raise HpcaError(
                    f"{key} is not a setting of HebbianFeatures, which takes `network` and `rule` and has no readout"
                )
        return changes

    def _resolve_settings(self, registry: Registry) -> Settings:
        """Check the parameters, and combine them into the full settings of a network."""
        if self.network not in _NETWORKS:
            raise HpcaError(describe_unknown_name("network", self.network, _NETWORKS))
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed < 2**63:
            raise HpcaError(f"seed must be a non-negative integer, not {self.seed!r}")

        preset = ChangeSet(_NETWORKS[self.network] | {"augmentation": "none"}, "HebbianFeatures", bundled=True)
        parameters = {"rule": registry.register(self.rule)}
        layer_numbers = self._get_layer_numbers()
        if self.layers is not None and layer_numbers is None:
            parameters["layers"] = registry.register_all(to_plain_values(self.layers))
        overrides = self._parse_settings(registry)
        change_sets = [preset, parse_changes(parameters, "HebbianFeatures"), overrides]
        settings = resolve_settings(change_sets, registry).settings

        depth = len(settings.layers)
        if layer_numbers and not all(1 <= number <= depth for number in layer_numbers):
            raise HpcaError(f"layers is {layer_numbers}, but the network's layers are numbered 1 to {depth}")
        return settings

    def _fit_new_network(self, X: ArrayLike, y: ArrayLike | None, classes: ArrayLike | None) -> None:
        registry = Registry()
        device = choose_device(self.device)
        raw_images = channels_first(to_numpy(X), "X")
        settings = self._resolve_settings(registry)

        pixel_range = parse_load_options(self.pixel_range).pixel_range
        self._pixel_scale = PixelScale.infer([measure_range(raw_images, "X")], pixel_range)
        labels = y if classes is None else classes
        self._classes = np.unique(to_numpy(labels)) if settings.supervised and labels is not None else np.empty(0)
        train = self._make_training_split(self._scale_and_resize(raw_images, settings.data.image_size), y, settings)

        runtime = Runtime(device=str(device), precision=choose_precision(self.precision, device), registry=registry)
        estimate = resources.estimate_resources(settings, Dataset("X", (), train, train), runtime)
        resources.check_memory("HebbianFeatures", estimate, resources.measure_free_memory(device))
        self._trainer = Trainer(settings, train, int(self.seed), runtime, len(self._classes))

        summary = self._trainer.encoder.summary
        layer_numbers: Sequence[int | None] = self._get_layer_numbers() or [None]  # None is the default features.
        self._pooled_layers = [summary.pooled_layer(number, DEFAULT_GRID) for number in layer_numbers]
        self._train(train)
        self._n_features_out = sum(map(summary.feature_count, self._pooled_layers))
        self.n_features_in_ = prod(raw_images.shape[1:])

    def _train(self, train: Split) -> None:
        self._trainer.set_data(train)
        with console.bars():
            self.weight_change_ = self._trainer.run().weight_change
        self._trainer.release_data()  # A fitted transformer, and so its pickle, should not hold the images.

    def _scale_and_resize(self, raw_images: np.ndarray, image_size: int | None) -> np.ndarray:
        images = apply_scale(raw_images, self._pixel_scale, "X")
        return resize(images, image_size, image_size) if image_size else images

    def _prepare_later_images(self, X: ArrayLike) -> np.ndarray:
        """Convert images as the first fit did, to N×C×H×W. Raise HpcaError if their shape then differs."""
        encoder = self._trainer.encoder
        images = self._scale_and_resize(channels_first(to_numpy(X), "X"), encoder.settings.data.image_size)
        if images.shape[1:] != encoder.shape:
            raise HpcaError(f"X has images of shape {images.shape[1:]}, but `fit` saw {encoder.shape} (C, H, W)")
        return images

    def _make_training_split(self, images: np.ndarray, y: ArrayLike | None, settings: Settings) -> Split:
        class_indices = np.zeros(len(images), np.int64)
        if settings.supervised:
            labels = to_numpy([] if y is None else y).ravel()
            if len(labels) != len(images) or not np.isin(labels, self._classes).all():
                raise HpcaError("a supervised rule needs y: a label for each image, among the classes of the first fit")
            class_indices = np.searchsorted(self._classes, labels)
        return Split(images, class_indices).sample(settings.data.train_images)
