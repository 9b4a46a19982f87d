"""A trained model as one safetensors file: preprocessing, network, readout and class names. Nothing is pickled."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import Tensor

from hpca_mode.backends.build import build_network
from hpca_mode.errors import HpcaError, check_format
from hpca_mode.preprocessing import make_preprocessing
from hpca_mode.settings import Settings
from hpca_mode.training.checkpoint import read_tensors, write_tensors
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.readout import Head

FORMAT = 2


@dataclass(frozen=True)
class Model:
    encoder: Encoder
    head: Head
    classes: tuple[str, ...]
    settings: Settings

    def save(self, path: Path) -> None:
        encoder = self.encoder
        parts = {
            "preprocessing": encoder.preprocessing.state_dict(),
            "network": encoder.network.state(),
            "scaling": encoder.scaling,
            "readout": self.head.state_dict(),
        }
        facts = {
            "format": FORMAT,
            "settings": self.settings.model_dump(mode="json"),
            "shape": encoder.shape,
            "classes": self.classes,
            "precision": encoder.precision,
        }
        write_tensors(path, {f"{part}.{name}": parts[part][name] for part in parts for name in parts[part]}, facts)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        """Into the builtin network, whichever backend trained it. The rule is not needed, and is not imported."""
        if not path.is_file():
            raise HpcaError(
                f"the model {path} is not a file; `hpca run --keep-models` writes models into the run folder"
            )
        try:
            tensors, facts = read_tensors(path)
            check_format(path, facts["format"], FORMAT)

            def part(prefix: str) -> dict[str, Tensor]:
                return {
                    name.removeprefix(prefix): value.to(device)
                    for name, value in tensors.items()
                    if name.startswith(prefix)
                }

            settings, (channels, height, width) = Settings.model_validate(facts["settings"]), facts["shape"]
            shape, precision = (channels, height, width), facts["precision"]
            preprocessing = make_preprocessing(settings.preprocessing, channels * height * width).to(device)
            preprocessing.load_state_dict(part("preprocessing."))
            network = build_network("builtin", settings.control(), shape, 0, device, precision)
            network.restore(part("network."))
            encoder = Encoder(settings, shape, preprocessing, network, device, precision, part("scaling."))
            head = Head(settings.readout, encoder.width, len(facts["classes"]), 0).to(device)
            head.load_state_dict(part("readout."))
        except HpcaError:
            raise
        except (SafetensorError, ValidationError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise HpcaError(f"{path} is cut off, or is not a model of hpca-mode; copy it again") from error
        return cls(encoder, head, tuple(facts["classes"]), settings)

    @torch.no_grad()
    def probabilities(self, images: np.ndarray) -> np.ndarray:
        extract, encoder = self.encoder.extractor(), self.encoder
        parts = torch.from_numpy(images).split(encoder.chunk)
        return torch.cat([self.head(extract(encoder.prepare(part))).softmax(1).cpu() for part in parts]).numpy()
