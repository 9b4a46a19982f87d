"""`Model`: a trained network with its preprocessing, readout and class names, and the file that stores it.

A model is one safetensors file, with JSON metadata and a checksum. Nothing is pickled.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from safetensors import SafetensorError
from torch import Tensor, nn

from hpca_mode.config.evaluations import DEFAULT_GRID
from hpca_mode.config.settings import Settings
from hpca_mode.data.allocation import check_fits_in_memory
from hpca_mode.data.prediction import InputFormat, read_prediction_images
from hpca_mode.data.preprocessing import build_preprocessing
from hpca_mode.data.readers.python_objects import to_numpy
from hpca_mode.data.scale import PixelScale
from hpca_mode.errors import HpcaError, check_format
from hpca_mode.evaluation.readouts.head import ReadoutHead
from hpca_mode.export import export_model
from hpca_mode.learners.learner import Trial
from hpca_mode.migrations.runs import upgrade_model
from hpca_mode.plugins.model_code import describe_model_code, find_model_code
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.devices import choose_device
from hpca_mode.support.precision import use_precision
from hpca_mode.support.tensors import add_prefix, read_tensors, select_by_prefix, write_tensors
from hpca_mode.training.checkpoint import is_intact
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.runtime import Runtime

FORMAT = 5
#: What a model's public methods accept: an array, a path, or a list of paths.
Images = ArrayLike | str | os.PathLike[str] | list[str] | list[Path]


def load_model(
    path: str | os.PathLike[str],
    device: str | torch.device = "auto",
    rules: str | os.PathLike[str] | None = None,
    *,
    same_code: bool = False,
) -> "Model":
    """Load a model that `hpca run --keep-models` or `run(..., keep_models=True)` saved.

    The models are in the run folder, as `models/CONDITION.seedN.safetensors`. A model needs your own code only if that
    is a learner, or a rule that defines `respond` or `kernels`. A class whose module is already imported is taken from
    there. No other code runs unless `rules` points to it. Its file and its helper modules must then be unchanged.

    Args:
        path: The model's .safetensors file.
        device: The device to compute on. "auto" takes a CUDA GPU if there is one, and otherwise the CPU.
        rules: The folder that holds your code, if the model needs it, such as ".".
        same_code: Use your code even if it was edited after the model was saved. Set this only if the edit does not
            affect the features.

    Returns:
        The model, with `classes`, `predict`, `predict_proba`, `embed`, `module` and `export`.

    Raises:
        HpcaError: If the file is missing or damaged, is not a model or has a newer format, or if the code that the
            model needs is missing or has been edited.

    Example:
        >>> import numpy as np
        >>> import hpca_mode
        >>> images = np.random.default_rng(0).integers(256, size=(30, 8, 8), dtype=np.uint8)
        >>> labels = np.arange(30) % 3
        >>> study = {"conditions": {"small": {"network.channels": [4], "readout.epochs": 1}}}
        >>> table = hpca_mode.run(
        ...     study, data=(images, labels), only="small", seeds=1, backend="builtin", keep_models=True, out="run"
        ... )
        >>> model = hpca_mode.load_model("run/models/small.seed0.safetensors", device="cpu")
        >>> model.classes
        ('0', '1', '2')
        >>> model.predict(images).shape
        (30,)
    """
    code_folder = None if rules is None else Path(rules)
    return Model.load(Path(path).expanduser(), choose_device(device), code_folder, same_code)


@dataclass(frozen=True)
class Model:
    """A trained image classifier, as `load_model` returns it.

    Its public members are `classes`, `predict`, `predict_proba`, `embed`, `module` and `export`.

    The methods take `images` as an array (N×H×W, N×H×W×C or N×C×H×W, or a single image), as a path, or as a list of
    paths. A path may be an image file, a folder of images, an .npy or an .npz. The images are converted to the model's
    size and colour mode, and their pixel values are read on the same scale as those of the training images.

    Attributes:
        classes: The names of the classes, in the order of the columns of `predict_proba`.
    """

    encoder: Encoder
    head: ReadoutHead
    classes: tuple[str, ...]
    settings: Settings
    scale: PixelScale = field(default_factory=PixelScale)

    def predict(self, images: Images) -> np.ndarray:
        """Return the most probable class of each image.

        Args:
            images: An array, a path or a list of paths.

        Returns:
            An array of N class names, or of N integers if the labels of the training images were integers.

        Raises:
            HpcaError: If a file cannot be read, or if the array does not hold images.

        Example:
            >>> import numpy as np
            >>> import hpca_mode
            >>> images = np.random.default_rng(0).integers(256, size=(30, 8, 8), dtype=np.uint8)
            >>> labels = np.arange(30) % 3
            >>> study = {"conditions": {"small": {"network.channels": [4], "readout.epochs": 1}}}
            >>> table = hpca_mode.run(
            ...     study, data=(images, labels), only="small", seeds=1, backend="builtin", keep_models=True, out="run"
            ... )
            >>> model = hpca_mode.load_model("run/models/small.seed0.safetensors", device="cpu")
            >>> predictions = model.predict(images)
            >>> predictions.shape
            (30,)
            >>> set(predictions.tolist()) <= {0, 1, 2}
            True
        """
        indices = self.predict_proba(images).argmax(1)
        if all(_is_integer(name) for name in self.classes):
            return np.array([int(name) for name in self.classes])[indices]
        return np.array(self.classes)[indices]

    def predict_proba(self, images: Images) -> np.ndarray:
        """Return the probability of each class for each image.

        Args:
            images: An array, a path or a list of paths.

        Returns:
            A float32 array with a row for each image, and a column for each of `classes`.

        Raises:
            HpcaError: If a file cannot be read, or if the array does not hold images.

        Example:
            >>> import numpy as np
            >>> import hpca_mode
            >>> images = np.random.default_rng(0).integers(256, size=(30, 8, 8), dtype=np.uint8)
            >>> labels = np.arange(30) % 3
            >>> study = {"conditions": {"small": {"network.channels": [4], "readout.epochs": 1}}}
            >>> table = hpca_mode.run(
            ...     study, data=(images, labels), only="small", seeds=1, backend="builtin", keep_models=True, out="run"
            ... )
            >>> model = hpca_mode.load_model("run/models/small.seed0.safetensors", device="cpu")
            >>> probabilities = model.predict_proba(images)
            >>> probabilities.shape
            (30, 3)
            >>> np.allclose(probabilities.sum(axis=1), 1)
            True
        """
        return self.predict_proba_from_pixels(self._read_pixels(images))

    def embed(self, images: Images, layer: int | None = None, grid: int = DEFAULT_GRID) -> np.ndarray:
        """Return the features of each image.

        Args:
            images: An array, a path or a list of paths.
            layer: The layer to take the features from, counted from 1. They are then those that the measures take, to
                which `network.standardise` does not apply. By default, they are the features that the readout takes.
            grid: A layer before the last is average-pooled to at most `grid` × `grid` positions.

        Returns:
            A float32 array with a row for each image.

        Raises:
            HpcaError: If the images cannot be read, if `layer` or `grid` is out of range, or if the features would not
                fit in memory.

        Example:
            >>> import numpy as np
            >>> import hpca_mode
            >>> images = np.random.default_rng(0).integers(256, size=(30, 8, 8), dtype=np.uint8)
            >>> labels = np.arange(30) % 3
            >>> study = {"conditions": {"small": {"network.channels": [4, 8], "readout.epochs": 1}}}
            >>> table = hpca_mode.run(
            ...     study, data=(images, labels), only="small", seeds=1, backend="builtin", keep_models=True, out="run"
            ... )
            >>> model = hpca_mode.load_model("run/models/small.seed0.safetensors", device="cpu")
            >>> model.embed(images).shape  # 8 channels at 2 × 2 positions.
            (30, 32)
            >>> model.embed(images, layer=1, grid=1).shape  # The mean of each of the first layer's 4 channels.
            (30, 4)
        """
        if layer is None:
            return self.embed_pixels(self._read_pixels(images))
        summary = self.encoder.summary
        if isinstance(layer, bool) or not isinstance(layer, Integral) or not 1 <= layer <= summary.depth:
            raise HpcaError(f"layer is {layer!r}, but the model's layers are numbered 1 to {summary.depth}")
        if not isinstance(grid, Integral) or grid < 1:
            raise HpcaError(f"grid is {grid!r}, but must be an integer of at least 1")

        pixels = self._read_pixels(images)
        pooled_layer = summary.pooled_layer(layer, grid)
        _check_features_fit(len(pixels), summary.feature_count(pooled_layer))
        read_layers = self.encoder.make_layer_reader([pooled_layer])
        features = np.empty((len(pixels), summary.feature_count(pooled_layer)), np.float32)
        for rows, chunk in self.encoder.iter_chunks(pixels):
            features[rows] = read_layers(chunk)[0].numpy()
        return features

    @cached_property
    def module(self) -> nn.Module:
        """The whole model as a `torch.nn.Module`, through which gradients flow back to its weights and the images.

        It maps N×C×H×W float pixels from 0 to 1 to N×K class scores before the softmax, and includes the
        preprocessing. Every layer's weights are parameters, so an ordinary training loop fine-tunes them all. To train
        the readout alone, call `module.network.requires_grad_(False)`.

        Even in training mode, no rule learns, there is no dropout, and BatchNorm keeps its statistics. It is a copy, so
        moving or changing it does not affect the model's methods. It raises `HpcaError` for images of another shape, or
        of an integer dtype.

        Example:
            >>> import numpy as np
            >>> import torch
            >>> import hpca_mode
            >>> images = np.random.default_rng(0).integers(256, size=(30, 8, 8), dtype=np.uint8)
            >>> labels = np.arange(30) % 3
            >>> study = {"conditions": {"small": {"network.channels": [4], "readout.epochs": 1}}}
            >>> table = hpca_mode.run(
            ...     study, data=(images, labels), only="small", seeds=1, backend="builtin", keep_models=True, out="run"
            ... )
            >>> model = hpca_mode.load_model("run/models/small.seed0.safetensors", device="cpu")
            >>> pixels = torch.rand(5, 1, 8, 8, requires_grad=True)
            >>> scores = model.module(pixels)
            >>> scores.shape
            torch.Size([5, 3])
            >>> scores[:, 0].sum().backward()
            >>> pixels.grad.shape
            torch.Size([5, 1, 8, 8])
        """
        encoder = replace(
            self.encoder.trainable_copy(),
            preprocessing=deepcopy(self.encoder.preprocessing),
            scaling=deepcopy(self.encoder.scaling),
        )
        return ClassScores(encoder, deepcopy(self.head))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a file that maps N×C×H×W float32 pixels from 0 to 1 to N×K class scores, without this package.

        The file takes any batch size, and holds the names of the classes as JSON, under the key `classes`. It has the
        saved model's weights, and not any that you have trained in `module`.

        Args:
            path: The file to write or replace. A .pt2 file is for `torch.export.load`. An .onnx file is for ONNX
                Runtime, and writing it needs the `onnx` extra.

        Raises:
            HpcaError: If the path has another suffix, or if the model's code cannot be traced.
        """
        export_model(self.encoder, self.head, self.classes, Path(path).expanduser())

    # The remaining members are internal. `pixels` are N×C×H×W images that already have the model's `input_format`.

    @property
    def input_format(self) -> InputFormat:
        """The shape, the pixel scale and the classes that images are converted to."""
        return InputFormat(self.encoder.shape, self.scale, self.classes)

    @torch.no_grad()
    def predict_proba_from_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the N×K probabilities of the classes."""
        encoder = self.encoder
        extract = encoder.make_extractor()
        with use_precision("float32", encoder.device):
            scores = [self.head(extract(encoder.preprocess(chunk))).cpu() for _, chunk in encoder.iter_chunks(pixels)]
        return torch.cat(scores).softmax(1).numpy()

    def embed_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the N×F features that the readout takes."""
        _check_features_fit(len(pixels), self.encoder.num_features)
        return self.encoder.embed(pixels).numpy()

    def _read_pixels(self, images: Images) -> np.ndarray:
        items = images if isinstance(images, list | tuple) else [images]
        are_paths = len(items) > 0 and all(isinstance(item, str | os.PathLike) for item in items)
        if not are_paths:
            return self.input_format.convert(to_numpy(images), "images")
        inputs = read_prediction_images([Path(str(item)) for item in items], self.input_format)
        if inputs.failed:
            path, problem = next(iter(inputs.failed.items()))
            raise HpcaError(f"{path} is {problem}")
        return inputs.images

    def save(self, path: Path, registry: Registry) -> None:
        """Write the model's file. `registry` locates the user's code, which the file names but does not hold."""
        encoder = self.encoder
        tensors = {
            **add_prefix("preprocessing.", encoder.preprocessing.state_dict()),
            **add_prefix("network.", encoder.learner.model_state()),
            **add_prefix("scaling.", encoder.scaling),
            **add_prefix("readout.", self.head.state_dict()),
        }
        metadata = {
            "format": FORMAT,
            "settings": self.settings.model_dump(mode="json"),
            "shape": encoder.shape,
            "classes": self.classes,
            "precision": encoder.precision,
            "scale": self.scale.model_dump(mode="json"),
            "rules": describe_model_code(self.settings, registry),
        }
        if self.settings.learner:  # Its `build` and its features may depend on the trial.
            metadata["trial"] = asdict(encoder.learner.context.trial)
        write_tensors(path, tensors, metadata)

    @classmethod
    def load(
        cls, path: Path, device: torch.device, rules: Path | Registry | None = None, same_code: bool = False
    ) -> Self:
        """Read a model's file into the builtin backend, whichever backend trained it.

        `rules` is a registry that has the user's code, or else the folder in which to look for that code. A user's rule
        is loaded only if it shapes the network's responses. With `same_code`, edited code is accepted.
        """
        if not path.is_file():
            raise HpcaError(f"the model {path} is not a file; `hpca run --keep-models` saves models in the run folder")
        with _reporting_bad_file(path):
            tensors, metadata = _read_model_file(path)
            tensors = {name: tensor.to(device) for name, tensor in tensors.items()}
            tensors, metadata = upgrade_model(tensors, metadata)
            settings = Settings.model_validate(metadata["settings"])
            if isinstance(rules, Registry):
                registry = rules
            else:
                registry = find_model_code(path, settings, metadata["rules"], rules, same_code)

            encoder = _restore_encoder(tensors, metadata, settings, registry, device)
            classes = tuple(metadata["classes"])
            head = ReadoutHead(settings.readout, encoder.num_features, len(classes), seed=0).to(device)
            head.load_state_dict(select_by_prefix("readout.", tensors))
            return cls(encoder, head, classes, settings, PixelScale.model_validate(metadata["scale"]))


class ClassScores(nn.Module):
    """The module behind `Model.module`: N×C×H×W pixels from 0 to 1 in, and N×K class scores before the softmax out."""

    def __init__(self, encoder: Encoder, head: ReadoutHead) -> None:
        super().__init__()
        self._encoder = encoder
        # An encoder is not a module, so its parts are registered here for `to`, `parameters` and `state_dict`.
        self.preprocessing = encoder.preprocessing
        self.network = encoder.learner
        self.readout = head
        for name, tensor in encoder.scaling.items():
            self.register_buffer(name, tensor)
        self.eval()

    def train(self, mode: bool = True) -> Self:
        """Set the flag, but keep the submodules in eval mode. Otherwise they would learn from every input."""
        super().train(False)
        self.training = mode
        return self

    def forward(self, images: Tensor) -> Tensor:
        if not images.is_floating_point() or images.shape[1:] != self._encoder.shape:
            expected_shape = "×".join(map(str, self._encoder.shape))
            actual_shape = "×".join(map(str, images.shape))
            raise HpcaError(
                f"the module takes floats from 0 to 1 of shape N×{expected_shape}, "
                f"but got {images.dtype} of shape {actual_shape}"
            )
        # `to` may have moved the module and replaced its buffers, which the encoder does not notice.
        device = self.readout.output.weight.device
        encoder = replace(self._encoder, device=device, scaling=dict(self.named_buffers(recurse=False)))
        extract = encoder.make_differentiable_extractor()
        return self.readout(extract(images))


def _is_integer(name: str) -> bool:
    """Return whether a class name is an integer that converts back to the same name, as "7" does and "07" does not."""
    return name.isdecimal() and str(int(name)) == name


def _check_features_fit(images: int, features: int) -> None:
    check_fits_in_memory(8 * images * features, f"the features of {images:,} images")  # Two copies in float32.


# The file.


def _read_model_file(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return the tensors and the metadata as they are stored, or raise HpcaError if the file is damaged or too new."""
    tensors, metadata = read_tensors(path)
    check_format(path, metadata["format"], FORMAT)
    if not is_intact(tensors, metadata):
        raise HpcaError(f"{path} is damaged: its values are not those that were saved; copy it again")
    return tensors, metadata


@contextmanager
def _reporting_bad_file(path: Path) -> Iterator[None]:
    """Turn the errors that a truncated or foreign file causes into an HpcaError."""
    try:
        yield
    except HpcaError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise HpcaError(f"{path} is truncated, or is not a model of hpca-mode; copy it again") from error


def _restore_encoder(
    tensors: dict[str, Tensor], metadata: dict[str, Any], settings: Settings, registry: Registry, device: torch.device
) -> Encoder:
    channels, height, width = metadata["shape"]
    shape = (channels, height, width)
    classes = len(metadata["classes"])

    preprocessing = build_preprocessing(
        settings.preprocessing,
        channels * height * width,
        zca_epsilon=settings.zca_epsilon,
        zca_images=settings.zca_images,
    ).to(device)
    preprocessing.load_state_dict(select_by_prefix("preprocessing.", tensors))

    runtime = Runtime(device=str(device), precision=metadata["precision"], registry=registry)
    frozen_settings = settings.without_learning()  # These do not name the rules that only change weights.
    summary = runtime.summarize(frozen_settings, shape, classes)
    trial = replace(Trial(**metadata.get("trial", {})), condition="")
    learner = runtime.build(frozen_settings, shape, trial, classes)
    learner.load_model_state(select_by_prefix("network.", tensors))

    return Encoder(
        settings=settings,
        shape=shape,
        preprocessing=preprocessing,
        learner=learner,
        summary=summary,
        device=device,
        precision=runtime.precision,
        scaling=select_by_prefix("scaling.", tensors),
    )
