"""Raw images → features: the preprocessing, the network and the feature scaling that travel together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from hpca_mode.data.dataset import Split
from hpca_mode.layers.interface import Forward, Learner
from hpca_mode.layers.population import CPU_IMAGES
from hpca_mode.layers.taps import read_out
from hpca_mode.learn.augmentation import original
from hpca_mode.learn.inputs import Inputs
from hpca_mode.learn.preprocessing import Preprocessing, moments
from hpca_mode.spec.base import Shape
from hpca_mode.spec.settings import Settings, Tap
from hpca_mode.support.precision import DTYPES, arithmetic


def chunk_size(settings: Settings, shape: Shape, on_cpu: bool) -> int:
    """Images to a frozen pass. On a CPU, few enough that the allocator reuses their buffers."""
    if on_cpu and all(layer.kind == "population" for layer in settings.layers):
        return CPU_IMAGES
    return min(4096, max(1, (3 * 2**20 if on_cpu else 2**27) // max(cost.responses for cost in settings.costs(shape))))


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
    network: Learner
    device: torch.device
    precision: str = "float32"
    #: `mean` and `scale` of the features, under `network.standardise`.
    scaling: dict[str, Tensor] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return self.settings.feature_count(self.shape)

    @property
    def chunk(self) -> int:
        return chunk_size(self.settings, self.shape, self.device.type == "cpu")

    def inputs(self, split: Split, which: str, seed: int, augment: bool) -> Inputs:
        return Inputs(split, which, self.preprocessing, self.settings, seed, augment, self.device)

    def prepare(self, images: Tensor) -> Tensor:
        """Raw images → what the network reads, without augmentation."""
        return original(self.preprocessing(images.to(self.device)), self.settings.augmentation)

    def fit_scaling(self, inputs: Inputs) -> None:
        if self.settings.network.standardise:
            read, plain = self._reader([None]), inputs.unaugmented()
            chunks = (read(plain.load(part))[0] for part in inputs.sample().split(self.chunk))
            with torch.no_grad(), arithmetic(self.precision, self.device):
                self.scaling = overall_scaling(chunks, self.device)

    @torch.no_grad()
    def _reader(self, taps: Sequence[Tap | None]) -> Callable[[Tensor], list[Tensor]]:
        with arithmetic(self.precision, self.device):
            steps = self.network.frozen(self.settings.depth)

        def read(images: Tensor) -> list[Tensor]:
            found = read_out(steps, self.settings, taps, images)
            if not self.settings.network.mirror:
                return found
            return [
                (a + b).div_(2)
                for a, b in zip(found, read_out(steps, self.settings, taps, images.flip(3)), strict=True)
            ]

        return read

    def extractors(self, taps: Sequence[Tap | None]) -> Callable[[Tensor], list[Tensor]]:
        """Preprocessed images → float32 features at each tap, rounded to the precision in which they are stored."""
        read = self._reader(taps)

        def finish(tap: Tap | None, rows: Tensor) -> Tensor:
            if tap is None and self.scaling:
                rows = (rows - self.scaling["mean"]).div_(self.scaling["scale"])
            return rows.to(DTYPES[self.precision]).float()

        @torch.no_grad()
        def extract(images: Tensor) -> list[Tensor]:
            with arithmetic(self.precision, self.device):
                parts = [list(map(finish, taps, read(part))) for part in images.split(self.chunk)]
            return parts[0] if len(parts) == 1 else [torch.cat(rows) for rows in zip(*parts, strict=True)]

        return extract

    def extractor(self, tap: Tap | None = None) -> Forward:
        extract = self.extractors([tap])
        return lambda images: extract(images)[0]

    def embed(self, images: np.ndarray, taps: Sequence[Tap | None] = (None,)) -> Tensor:
        """The features of raw images, side by side for each tap, on the CPU."""
        width = sum(self.settings.feature_count(self.shape, tap) for tap in taps)
        extract, features = self.extractors(taps), torch.empty(len(images), width)
        for start in range(0, len(images), self.chunk):
            part = torch.from_numpy(np.array(images[start : start + self.chunk]))
            features[start : start + self.chunk] = torch.cat(extract(self.prepare(part)), 1).cpu()
        return features
