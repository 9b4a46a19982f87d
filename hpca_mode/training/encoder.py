"""`Encoder`: the preprocessing, the network and the feature scaling that together turn images into features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.data.augmentation import normalize_like_training
from hpca_mode.data.loader import ImageLoader
from hpca_mode.data.preprocessing import Preprocessing, compute_moments
from hpca_mode.data.split import Split
from hpca_mode.layers.interface import Forward
from hpca_mode.learners.base import Network
from hpca_mode.learners.summary import ModelSummary, PooledLayer
from hpca_mode.support.precision import DTYPES, readout_precision, use_precision
from hpca_mode.training.flop_counter import FlopCounter
from hpca_mode.training.runtime import DEFAULT_MEMORY_BUDGET

#: A function from N×C×H×W images to an N×F matrix of features for each of several pooled layers.
MultiExtractor = Callable[[Tensor], list[Tensor]]

#: A CPU expands about this many features at a time, so that they stay in its cache until they are finished.
_CPU_EXPANSION_VALUES = 2**20


def compute_feature_scaling(chunks: Iterable[Tensor], device: torch.device) -> dict[str, Tensor]:
    """Return the `mean` of each feature, and one `scale` for all of them: twice their pooled standard deviation.

    `chunks` are N×F matrices of features.
    """
    mean, squared_deviations, count = compute_moments(chunks)
    scale = 2 * (squared_deviations.mean() / count).sqrt() + 1e-12
    return {"mean": mean.float().to(device), "scale": scale.float().to(device)}


def _join_chunks(chunks: Iterable[list[Tensor]], num_rows: int, dtype: torch.dtype) -> list[Tensor]:
    """Concatenate the corresponding matrices of the chunks, into matrices of `num_rows` rows and of this dtype.

    Unlike `torch.cat`, it holds one chunk at a time, and keeps the layout of a chunk that is stored by columns.
    Transposing those is slow, and the fully connected model gives its features in that layout.
    """
    tables: list[Tensor] = []
    start = 0
    for chunk in chunks:
        if not tables:
            tables = [
                torch.empty_permuted((num_rows, rows.shape[1]), rows.dim_order(), dtype=dtype, device=rows.device)
                for rows in chunk
            ]
        end = start + len(chunk[0])
        for table, rows in zip(tables, chunk, strict=True):
            table[start:end] = rows
        start = end
    return tables


@dataclass
class Encoder:
    """A feature extractor: everything of a model that lies below its readout.

    Images are N×C×H×W. Raw images are uint8, or floats from 0 to 1. Preprocessed images come from `preprocess` or from
    an `ImageLoader`. A `pooled_layer` names the layer to take features from, and None stands for the default features,
    which the condition's own readout takes.

    The `make_…` methods that return a function freeze the network once, which can be costly. The function is valid
    until the network takes another training step.
    """

    settings: Settings
    #: The (C, H, W) of an image.
    shape: Shape
    preprocessing: Preprocessing
    learner: Network
    summary: ModelSummary
    device: torch.device
    precision: str = "float32"
    #: The `mean` and `scale` of the default features under `network.standardise`. Otherwise it is empty.
    scaling: dict[str, Tensor] = field(default_factory=dict)
    #: The bytes that one forward pass may use on an accelerator.
    memory_budget: int = DEFAULT_MEMORY_BUDGET

    @property
    def num_features(self) -> int:
        """The number of default features of an image."""
        return self.summary.feature_count()

    @property
    def feature_dtype(self) -> torch.dtype:
        """The dtype in which features are stored."""
        return DTYPES[self.precision]

    @property
    def chunk_size(self) -> int:
        """The number of images in one forward pass."""
        return self.summary.chunk_size(self.device, self.memory_budget)

    def use_precision(self) -> AbstractContextManager[None]:
        """Return a context in which torch uses the network's precision. A user's learner keeps its own dtypes."""
        precision = readout_precision(self.precision) if self.learner.wraps_learner else self.precision
        return use_precision(precision, self.device)

    def make_loader(self, split: Split, subset: str, seed: int, augment: bool) -> ImageLoader:
        """Return a loader of the split's preprocessed images. `subset` is an argument of `Split.find_rows`."""
        return ImageLoader(
            split,
            self.preprocessing,
            subset=subset,
            augmentation=self.settings.augmentation,
            augment=augment,
            noise_sd=self.settings.noise_sd,
            stratified=self.settings.stratified,
            seed=seed,
            device=self.device,
        )

    def preprocess(self, images: Tensor) -> Tensor:
        """Move raw images to the device and preprocess them, without augmentation."""
        return normalize_like_training(self.preprocessing(images.to(self.device)), self.settings.augmentation)

    def iter_chunks(self, images: np.ndarray) -> Iterator[tuple[slice, Tensor]]:
        """Split an array into chunks of `chunk_size` images, and yield each one's slice and its images as a tensor."""
        for start in range(0, len(images), self.chunk_size):
            rows = slice(start, start + self.chunk_size)
            yield rows, torch.from_numpy(np.array(images[rows]))  # A copy, since the array may be read-only.

    def fit_scaling(self, loader: ImageLoader) -> None:
        """Under `network.standardise`, fit `scaling` to a sample of these images."""
        if not self.settings.network.standardise:
            return
        read = self._make_unscaled_reader([None])
        unaugmented = loader.unaugmented()
        chunks = (read(unaugmented.load(items))[0] for items in loader.sample_for_statistics().split(self.chunk_size))
        with torch.no_grad(), self.use_precision():
            self.scaling = compute_feature_scaling(chunks, self.device)

    # Features as a readout takes them: scaled, and rounded to the precision in which features are stored.

    def make_extractor(self, pooled_layer: PooledLayer | None = None) -> Forward:
        """Return a function from preprocessed images to their N×F features in float32."""
        extract = self.make_multi_extractor([pooled_layer])
        return lambda images: extract(images)[0].float()

    def make_multi_extractor(
        self, pooled_layers: Sequence[PooledLayer | None], compact: bool = False
    ) -> MultiExtractor:
        """Return a function like `make_extractor`'s that gives several pooled layers' features from one pass.

        They come in `feature_dtype`. With `compact`, default features that end in pair pooling come in the small form
        that `expand` takes.
        """
        read = self._make_compact_reader(pooled_layers)

        def finish(pooled_layer: PooledLayer | None, values: Tensor) -> Tensor:
            if self.has_compact_form(pooled_layer):
                return values if compact else self.expand(values)
            return self._scale(pooled_layer, values)

        def extract_chunk(images: Tensor) -> list[Tensor]:
            return list(map(finish, pooled_layers, read(images)))

        @torch.no_grad()
        def extract(images: Tensor) -> list[Tensor]:
            with self.use_precision():
                if len(images) <= self.chunk_size:
                    return [features.to(self.feature_dtype) for features in extract_chunk(images)]
                chunks = map(extract_chunk, images.split(self.chunk_size))
                return _join_chunks(chunks, len(images), self.feature_dtype)

        return extract

    def has_compact_form(self, pooled_layer: PooledLayer | None) -> bool:
        """Return whether these features end in pair pooling, and so can be kept as the map that it reads."""
        return pooled_layer is None and self.summary.pair_map is not None

    def expand(self, compact_features: Tensor) -> Tensor:
        """Return the N×F default features, as `make_extractor` gives them, from their compact form."""
        count = len(compact_features)
        group_size = max(1, _CPU_EXPANSION_VALUES // self.num_features) if compact_features.is_cpu else count
        features = compact_features.new_empty(count, self.num_features)
        with self.use_precision():
            for start in range(0, count, group_size):
                group = slice(start, start + group_size)
                features[group] = self._scale_and_round(None, self._expand_unscaled(compact_features[group]))
        return features

    def make_differentiable_extractor(self, pooled_layer: PooledLayer | None = None) -> Forward:
        """Return a function from raw float images to their N×F features, with a gradient if the network passes one."""
        extract = self.make_trainable_extractor(pooled_layer)

        def extract_from_raw(images: Tensor) -> Tensor:
            with self.use_precision():
                return extract(self.preprocess(images))

        return extract_from_raw

    def make_trainable_extractor(self, pooled_layer: PooledLayer | None = None) -> Forward:
        """Return the same function for preprocessed images. In a `trainable_copy`, the weights get a gradient too."""
        read = self._make_unscaled_reader([pooled_layer])

        def extract(images: Tensor) -> Tensor:
            with self.use_precision():
                return self._scale_and_round(pooled_layer, read(images)[0])

        return extract

    def trainable_copy(self) -> "Encoder":
        """Return an encoder whose network is a copy, with weights that an optimizer can train."""
        return replace(self, learner=self.learner.trainable_copy())

    def embed(self, images: np.ndarray, pooled_layers: Sequence[PooledLayer | None] = (None,)) -> Tensor:
        """Return the N×F features of raw images on the CPU, with those of each pooled layer side by side."""
        extract = self.make_multi_extractor(pooled_layers)
        num_features = sum(self.summary.feature_count(pooled_layer) for pooled_layer in pooled_layers)
        features = torch.empty(len(images), num_features)
        for rows, chunk in self.iter_chunks(images):
            features[rows] = torch.cat(extract(self.preprocess(chunk)), dim=1).cpu()
        return features

    # Features as the measures of layers take them: without the scaling of `network.standardise`, and on the CPU.

    def make_layer_reader(self, pooled_layers: Sequence[PooledLayer | None]) -> MultiExtractor:
        """Return a function from raw images to the unscaled N×F features of each pooled layer, on the CPU."""
        read = self._make_unscaled_reader(pooled_layers)

        @torch.no_grad()
        def read_layers(images: Tensor) -> list[Tensor]:
            with self.use_precision():
                chunks = [read(self.preprocess(chunk)) for chunk in images.split(self.chunk_size)]
            return [torch.cat(features).float().cpu() for features in zip(*chunks, strict=True)]

        return read_layers

    def make_output_reader(self, layer: int) -> Forward:
        """Return a function from raw images to the whole N×C×H×W output of a layer, counted from 1, on the CPU."""
        forward = self._freeze_network()

        def read_chunk(images: Tensor) -> Tensor:
            outputs = forward(self.preprocess(images))
            return next(islice(outputs, layer - 1, None))  # The outputs may be lazy, so higher layers do not run.

        @torch.no_grad()
        def read_output(images: Tensor) -> Tensor:
            with self.use_precision():
                chunks = [read_chunk(chunk) for chunk in images.split(self.chunk_size)]
            return torch.cat(chunks).float().cpu()

        return read_output

    @torch.no_grad()
    def count_operations(self, layers: int) -> int | None:
        """Return the operations that the first `layers` layers need for one image, or None if counting fails.

        Only a user's learner can make it fail.
        """
        images = torch.zeros(2, *self.shape, device=self.device)
        with self.use_precision(), self.learner.inspection_guard():
            forward = self.learner.copy_for_inspection().frozen_features()
            with FlopCounter() as counter:
                list(islice(forward(images), layers))
            return counter.operations // len(images)
        return None

    @torch.no_grad()
    def _freeze_network(self, before_pairs: bool = False) -> Callable[[Tensor], Iterable[Tensor]]:
        """Return a function from preprocessed images to the output of each layer."""
        with self.use_precision():
            return self.learner.frozen_features_before_pairs() if before_pairs else self.learner.frozen_features()

    def _make_unscaled_reader(self, pooled_layers: Sequence[PooledLayer | None]) -> MultiExtractor:
        """Return a function from one chunk of preprocessed images to features. Call it inside `use_precision`."""
        read_compact = self._make_compact_reader(pooled_layers)

        def expand(pooled_layer: PooledLayer | None, values: Tensor) -> Tensor:
            return self._expand_unscaled(values) if self.has_compact_form(pooled_layer) else values

        return lambda images: list(map(expand, pooled_layers, read_compact(images)))

    def _make_compact_reader(self, pooled_layers: Sequence[PooledLayer | None]) -> MultiExtractor:
        """Return a function like `_make_unscaled_reader`'s, which leaves features in their compact form if they can."""
        compact = self.summary.pair_map is not None
        forward = self._freeze_network(before_pairs=compact)

        def join_views(pooled_layer: PooledLayer | None, *views: Tensor) -> Tensor:
            if self.has_compact_form(pooled_layer):  # Pair pooling is not linear, so it needs each view's own map.
                return self._round(torch.cat(views, dim=1))
            return views[0] if len(views) == 1 else (views[0] + views[1]).div_(2)

        def read(images: Tensor) -> list[Tensor]:
            views = [images, images.flip(3)] if self.settings.network.mirror else [images]
            features_by_view = [self.summary.read_features(forward(view), pooled_layers, compact) for view in views]
            return list(map(join_views, pooled_layers, *features_by_view))

        return read

    def _expand_unscaled(self, compact_features: Tensor) -> Tensor:
        views = 2 if self.settings.network.mirror else 1
        return self.summary.expand_features(compact_features.unflatten(1, (views, -1)))

    def _scale_and_round(self, pooled_layer: PooledLayer | None, features: Tensor) -> Tensor:
        return self._round(self._scale(pooled_layer, features))

    def _scale(self, pooled_layer: PooledLayer | None, features: Tensor) -> Tensor:
        """Apply `scaling`, which only the default features have."""
        if pooled_layer is None and self.scaling:
            return (features - self.scaling["mean"]).div_(self.scaling["scale"])
        return features

    def _round(self, features: Tensor) -> Tensor:
        """Round features as a store would, so that storing them changes nothing."""
        return features.to(self.feature_dtype).float()
