"""Raw images → features: the preprocessing, the network and the feature scaling that travel together."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from hpca_mode.augmentation import original
from hpca_mode.data.dataset import Split
from hpca_mode.networks.geometry import Shape, feature_count, response_count
from hpca_mode.networks.interface import Forward, Learner, chain
from hpca_mode.networks.local import CPU_IMAGES
from hpca_mode.networks.precision import DTYPES, arithmetic
from hpca_mode.preprocessing import Preprocessing
from hpca_mode.settings import Settings
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.hebbian import Learned, learn_features
from hpca_mode.training.inputs import Inputs

_SCALING_IMAGES = 2048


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
        return feature_count(self.settings, self.shape)

    @property
    def chunk(self) -> int:
        """Images to a frozen pass. On a CPU, few enough that the allocator reuses their buffers."""
        if self.device.type == "cpu" and self.settings.benchmark == "local":
            return CPU_IMAGES
        values = 2**27 if self.device.type == "cuda" else 3 * 2**20
        return min(4096, max(1, values // response_count(self.settings, self.shape)))

    def inputs(self, split: Split, which: str, seed: int, augment: bool) -> Inputs:
        return Inputs(split, which, self.preprocessing, self.settings, seed, augment, self.device)

    def prepare(self, images: Tensor) -> Tensor:
        """Raw images → what the network reads, without augmentation."""
        return original(self.preprocessing(images.to(self.device)), self.settings.augmentation)

    @torch.no_grad()
    def fit(self, inputs: Inputs, checkpoint: Checkpoint) -> Learned:
        with arithmetic(self.precision, self.device):
            learned = learn_features(self.network, inputs, self.settings, self.chunk, checkpoint)
            if self.settings.network.standardise:
                extract = self.network.extractor()
                rows = inputs.rows[inputs.epoch("scaling")[:_SCALING_IMAGES] % inputs.count]
                sample = torch.cat([extract(self.prepare(inputs.images[part])) for part in rows.split(self.chunk)])
                mean = sample.mean(0)
                self.scaling = {"mean": mean, "scale": 2 * sample.sub_(mean).square_().mean().sqrt() + 1e-12}
        return learned

    def extractor(self) -> Forward:
        """Preprocessed images → float32 features, rounded to the precision in which they are stored."""
        steps = [self.network.extractor()]
        if self.scaling:
            steps.append(lambda rows: (rows - self.scaling["mean"]).div_(self.scaling["scale"]))
        forward = chain([*steps, lambda rows: rows.to(DTYPES[self.precision]).float()])

        @torch.no_grad()
        def extract(images: Tensor) -> Tensor:
            with arithmetic(self.precision, self.device):
                parts = [forward(part) for part in images.split(self.chunk)]
            return parts[0] if len(parts) == 1 else torch.cat(parts)

        return extract

    def embed(self, images: Tensor) -> Tensor:
        """The features of raw images, on the CPU."""
        extract, features = self.extractor(), torch.empty(len(images), self.width)
        for part, rows in zip(images.split(self.chunk), features.split(self.chunk), strict=True):
            rows.copy_(extract(self.prepare(part)))
        return features
