"""Raw images → features: the preprocessing, the learner and the feature scaling that travel together."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.data.augmentation import original
from hpca_mode.data.dataset import Split
from hpca_mode.data.inputs import Inputs
from hpca_mode.data.preprocessing import Preprocessing, moments
from hpca_mode.layers.interface import Forward
from hpca_mode.learners.base import Network
from hpca_mode.learners.inspection import optional
from hpca_mode.learners.summary import ModelSummary, Tap
from hpca_mode.support.precision import DTYPES, arithmetic, of_readout
from hpca_mode.training.flop_counter import FlopCounter
from hpca_mode.training.runtime import ROOM


def overall_scaling(chunks: Iterable[Tensor], device: torch.device) -> dict[str, Tensor]:
    """Each feature's `mean`, and one `scale`: twice the SD of them all."""
    mean, squares, count = moments(chunks)
    scale = 2 * (squares.mean() / count).sqrt() + 1e-12
    return {"mean": mean.float().to(device), "scale": scale.float().to(device)}


@dataclass
class Encoder:
    settings: Settings
    shape: Shape
    preprocessing: Preprocessing
    learner: Network
    outline: ModelSummary
    device: torch.device
    precision: str = "float32"
    #: `mean` and `scale` of the features, under `network.standardise`.
    scaling: dict[str, Tensor] = field(default_factory=dict)
    room: int = ROOM

    @property
    def width(self) -> int:
        return self.outline.width()

    @property
    def chunk(self) -> int:
        return self.outline.chunk(self.device, self.room)

    def arithmetic(self) -> AbstractContextManager[None]:
        """Set torch up for the network's precision. A user's learner keeps its own number formats."""
        return arithmetic(self.precision if self.learner.takes_layers else of_readout(self.precision), self.device)

    def inputs(self, split: Split, which: str, seed: int, augment: bool) -> Inputs:
        return Inputs(split, which, self.preprocessing, self.settings, seed, augment, self.device)

    def prepare(self, images: Tensor) -> Tensor:
        """Raw images → what the network reads, without augmentation."""
        return original(self.preprocessing(images.to(self.device)), self.settings.augmentation)

    def fit_scaling(self, inputs: Inputs) -> None:
        if self.settings.network.standardise:
            read, plain = self._reader([None]), inputs.unaugmented()
            chunks = (read(plain.load(part))[0] for part in inputs.sample().split(self.chunk))
            with torch.no_grad(), self.arithmetic():
                self.scaling = overall_scaling(chunks, self.device)

    @torch.no_grad()
    def _reader(self, taps: Sequence[Tap | None]) -> Callable[[Tensor], list[Tensor]]:
        with self.arithmetic():
            outputs = self.learner.frozen_features()

        def read(images: Tensor) -> list[Tensor]:
            found = self.outline.read(outputs(images), taps)
            if not self.settings.network.mirror:
                return found
            mirrored = self.outline.read(outputs(images.flip(3)), taps)
            return [(a + b).div_(2) for a, b in zip(found, mirrored, strict=True)]

        return read

    def _finished(self, tap: Tap | None, rows: Tensor) -> Tensor:
        if tap is None and self.scaling:
            rows = (rows - self.scaling["mean"]).div_(self.scaling["scale"])
        return rows.to(DTYPES[self.precision]).float()

    def extractors(self, taps: Sequence[Tap | None]) -> Callable[[Tensor], list[Tensor]]:
        """Preprocessed images → float32 features at each tap, rounded to the precision in which they are stored."""
        read = self._reader(taps)

        @torch.no_grad()
        def extract(images: Tensor) -> list[Tensor]:
            with self.arithmetic():
                parts = [list(map(self._finished, taps, read(part))) for part in images.split(self.chunk)]
            return parts[0] if len(parts) == 1 else [torch.cat(rows) for rows in zip(*parts, strict=True)]

        return extract

    def extractor(self, tap: Tap | None = None) -> Forward:
        extract = self.extractors([tap])
        return lambda images: extract(images)[0]

    def differentiable(self, tap: Tap | None = None) -> Forward:
        """Pixels on 0–1 → what the extractor gives, with a gradient if the learner passes one."""
        read = self._reader([tap])

        def features(images: Tensor) -> Tensor:
            with self.arithmetic():
                return self._finished(tap, read(self.prepare(images))[0])

        return features

    def layer_reader(self, taps: Sequence[Tap | None]) -> Callable[[Tensor], list[Tensor]]:
        """Raw images → the features at each tap, on the CPU, without the centring of `network.standardise`."""
        read = self._reader(taps)

        @torch.no_grad()
        def features(images: Tensor) -> list[Tensor]:
            with self.arithmetic():
                parts = [read(self.prepare(part)) for part in images.split(self.chunk)]
            return [torch.cat(rows).float().cpu() for rows in zip(*parts, strict=True)]

        return features

    @torch.no_grad()
    def layer_output(self, layer: int) -> Forward:
        """Raw images → all that a layer gives, counted from 1, as N×C×H×W on the CPU."""
        with self.arithmetic():
            outputs = self.learner.frozen_features()

        @torch.no_grad()
        def output(images: Tensor) -> Tensor:
            with self.arithmetic():
                parts = [
                    next(islice(outputs(self.prepare(part)), layer - 1, None)) for part in images.split(self.chunk)
                ]
            return torch.cat(parts).float().cpu()

        return output

    @torch.no_grad()
    def operations(self, layers: int) -> int | None:
        """Count the operations for one image in this many layers. Return None if a user's code defeats that."""
        images = torch.zeros(2, *self.shape, device=self.device)
        with self.arithmetic(), nullcontext() if self.learner.takes_layers else optional():
            outputs = self.learner.for_inspection().frozen_features()
            with FlopCounter() as tally:
                list(islice(outputs(images), layers))
            return tally.operations // len(images)
        return None

    def embed(self, images: np.ndarray, taps: Sequence[Tap | None] = (None,)) -> Tensor:
        """The features of raw images, side by side for each tap, on the CPU."""
        width = sum(map(self.outline.width, taps))
        extract, features = self.extractors(taps), torch.empty(len(images), width)
        for start in range(0, len(images), self.chunk):
            part = torch.from_numpy(np.array(images[start : start + self.chunk]))
            features[start : start + self.chunk] = torch.cat(extract(self.prepare(part)), 1).cpu()
        return features
