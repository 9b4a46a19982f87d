"""A trained model as one safetensors file: preprocessing, network, readout and class names. Nothing is pickled."""

import hashlib
import json
import os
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

from hpca_mode.config.evaluations import GRID
from hpca_mode.config.settings import Settings
from hpca_mode.data.preprocessing import make_preprocessing
from hpca_mode.data.readers.objects import as_array
from hpca_mode.data.scale import Scale
from hpca_mode.data.store import check_fits
from hpca_mode.data.to_predict import Intake, read_to_predict
from hpca_mode.errors import HpcaError, check_format
from hpca_mode.evaluation.readouts.head import Head
from hpca_mode.learners.learner import Trial
from hpca_mode.migrations.runs import upgraded_model
from hpca_mode.plugins import needed_code
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.devices import choose_device
from hpca_mode.support.precision import arithmetic
from hpca_mode.support.tensors import read_tensors, under, write_tensors
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.runtime import Runtime

FORMAT = 4
Images = ArrayLike | str | os.PathLike[str] | list[str] | list[Path]


def _checksum(tensors: dict[str, Tensor], facts: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps({k: v for k, v in facts.items() if k != "checksum"}, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


class ClassScores(nn.Module):
    """Pixels on 0–1, N×C×H×W → a score for each class, before the softmax. It is the same in training mode."""

    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self._encoder = encoder
        self.preprocessing, self.network, self.readout = encoder.preprocessing, encoder.learner, head
        for name, tensor in encoder.scaling.items():
            self.register_buffer(name, tensor)
        self.eval()

    def train(self, mode: bool = True) -> Self:
        """In training mode, its parts would learn from whatever they are shown."""
        super().train(False)
        self.training = mode
        return self

    def forward(self, images: Tensor) -> Tensor:
        if not images.is_floating_point() or images.shape[1:] != self._encoder.shape:
            raise HpcaError(
                f"the module takes floats on 0–1 of the shape N×{'×'.join(map(str, self._encoder.shape))}, "
                f"not {images.dtype} of {'×'.join(map(str, images.shape))}"
            )
        device, scaling = self.readout.output.weight.device, dict(self.named_buffers(recurse=False))
        return self.readout(replace(self._encoder, device=device, scaling=scaling).differentiable()(images))


@dataclass(frozen=True)
class Model:
    """What `load_model` gives. `classes`, `predict`, `predict_proba`, `embed` and `module` are public."""

    encoder: Encoder
    head: Head
    classes: tuple[str, ...]
    settings: Settings
    scale: Scale = field(default_factory=Scale)

    def save(self, path: Path, rules: Registry) -> None:
        encoder = self.encoder
        parts = {
            "preprocessing": encoder.preprocessing.state_dict(),
            "network": encoder.learner.model_state(),
            "scaling": encoder.scaling,
            "readout": self.head.state_dict(),
        }
        tensors = {f"{part}.{name}": parts[part][name] for part in parts for name in parts[part]}
        facts = {
            "format": FORMAT,
            "settings": self.settings.model_dump(mode="json"),
            "shape": encoder.shape,
            "classes": self.classes,
            "precision": encoder.precision,
            "scale": self.scale.model_dump(mode="json"),
            "rules": needed_code.described(self.settings, rules),
        }
        if self.settings.learner:  # Its `build` and its features may depend on the trial.
            facts["trial"] = asdict(encoder.learner.setup.trial)
        write_tensors(path, tensors, facts | {"checksum": _checksum(tensors, facts)})

    @classmethod
    def load(cls, path: Path, device: torch.device, rules: Path | Registry | None = None) -> Self:
        """Into our own layers, whichever backend trained them. A rule is loaded only if it shapes the response."""
        if not path.is_file():
            raise HpcaError(
                f"the model {path} is not a file; `hpca run --keep-models` writes models into the run folder"
            )
        try:
            tensors, facts = read_tensors(path)
            check_format(path, facts["format"], FORMAT)
            if facts["format"] < 3 and not all(tensor.isfinite().all() for tensor in tensors.values()):
                raise HpcaError(f"{path} is damaged: it holds values that are not finite; copy it again")
            if facts["format"] >= 3 and facts["checksum"] != _checksum(tensors, facts):
                raise HpcaError(f"{path} is damaged: its checksum does not match; copy it again")
            tensors, facts = upgraded_model({name: tensor.to(device) for name, tensor in tensors.items()}, facts)
            settings, (channels, height, width) = Settings.model_validate(facts["settings"]), facts["shape"]
            shape, precision, classes = (channels, height, width), facts["precision"], tuple(facts["classes"])
            preprocessing = make_preprocessing(settings, channels * height * width).to(device)
            preprocessing.load_state_dict(under("preprocessing.", tensors))
            if not isinstance(rules, Registry):
                rules = needed_code.found_again(path, settings, facts["rules"], rules)
            machine = Runtime(device=str(device), precision=precision, library=rules)
            outline = machine.outline(settings.without_learning(), shape, len(classes))
            trial = replace(Trial(**facts.get("trial", {})), condition="")
            learner = machine.build(settings.without_learning(), shape, trial, len(classes))
            learner.load_model_state(under("network.", tensors))
            scaling = under("scaling.", tensors)
            encoder = Encoder(settings, shape, preprocessing, learner, outline, device, precision, scaling)
            head = Head(settings.readout, encoder.width, len(classes), 0).to(device)
            head.load_state_dict(under("readout.", tensors))
            return cls(encoder, head, classes, settings, Scale.model_validate(facts["scale"]))
        except HpcaError:
            raise
        except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise HpcaError(f"{path} is cut off, or is not a model of hpca-mode; copy it again") from error

    @property
    def intake(self) -> Intake:
        return Intake(self.encoder.shape, self.scale, self.classes)

    def _read(self, images: Images) -> np.ndarray:
        paths = images if isinstance(images, list | tuple) else [images]
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            return self.intake.array(as_array(images), "images")
        inputs = read_to_predict([Path(str(path)) for path in paths], self.intake)
        for path, why in inputs.failed.items():
            raise HpcaError(f"{path} is {why}")
        return inputs.images

    @torch.no_grad()
    def probabilities(self, pixels: np.ndarray) -> np.ndarray:
        extract, encoder = self.encoder.extractor(), self.encoder
        parts = (np.array(pixels[start : start + encoder.chunk]) for start in range(0, len(pixels), encoder.chunk))
        with arithmetic("float32", encoder.device):
            scores = [self.head(extract(encoder.prepare(torch.from_numpy(part)))).cpu() for part in parts]
        return torch.cat(scores).softmax(1).numpy()

    def features(self, pixels: np.ndarray) -> np.ndarray:
        check_fits(8 * len(pixels) * self.encoder.width, f"the features of {len(pixels):,} images")
        return self.encoder.embed(pixels).numpy()

    def predict_proba(self, images: Images) -> np.ndarray:
        """A row for each image, and a column for each of `classes`."""
        return self.probabilities(self._read(images))

    def predict(self, images: Images) -> np.ndarray:
        """Each image's class: its name, or its number where the classes were whole numbers."""
        numbers = [int(name) for name in self.classes if name.isdecimal() and str(int(name)) == name]
        return np.array(numbers if len(numbers) == len(self.classes) else self.classes)[
            self.predict_proba(images).argmax(1)
        ]

    def embed(self, images: Images, layer: int | None = None, grid: int = GRID) -> np.ndarray:
        """A float32 row for each image: the features that the readout takes, or a layer's as the measures take them.

        Args:
            images: An array, a path or a list of paths.
            layer: Counted from 1.
            grid: A layer before the last is averaged to at most this many positions a side.
        """
        if layer is None:
            return self.features(self._read(images))
        outline = self.encoder.outline
        if isinstance(layer, bool) or not isinstance(layer, Integral) or not 1 <= layer <= outline.depth:
            raise HpcaError(f"layer is {layer!r}, and the model's layers are numbered 1 to {outline.depth}")
        if not isinstance(grid, Integral) or grid < 1:
            raise HpcaError(f"grid is {grid!r}, and should be a whole number of at least 1")
        pixels, tap = self._read(images), outline.tap(layer, grid)
        check_fits(8 * len(pixels) * outline.width(tap), f"the features of {len(pixels):,} images")
        read, chunk = self.encoder.layer_reader([tap]), self.encoder.chunk
        features = np.empty((len(pixels), outline.width(tap)), np.float32)
        for start in range(0, len(pixels), chunk):
            features[start : start + chunk] = read(torch.from_numpy(np.array(pixels[start : start + chunk])))[0].numpy()
        return features

    @cached_property
    def module(self) -> nn.Module:
        """From pixels on 0–1 (N×C×H×W) to class scores, with gradients. It is a copy, free to be moved or changed."""
        return ClassScores(deepcopy(self.encoder), deepcopy(self.head))


def load_model(
    path: str | os.PathLike[str], device: str | torch.device = "auto", rules: str | os.PathLike[str] | None = None
) -> Model:
    """Open a model that `keep_models` saved.

    Args:
        path: Its .safetensors file.
        device: Where it computes.
        rules: The folder of your learner, or of your rule that defines `respond` or `kernels`. By default it is
            the working one.
    """
    return Model.load(Path(path).expanduser(), choose_device(device), None if rules is None else Path(rules))
