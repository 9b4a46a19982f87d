"""The stages of a convolutional protocol on the same images: ours whole, and a few steps of the peer's."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from hpca_mode.bench.literal import literal_network
from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.data.inputs import VIEWS
from hpca_mode.data.pixels import resize
from hpca_mode.data.readers.named import embedded
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.learners.layer_list import layer_groups
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from hpca_mode.upstream import modular, softhebb
from hpca_mode.upstream.network import WholeModel

SHAPE, TRAIN, TEST = (3, 32, 32), 50_000, 10_000


class Step(NamedTuple):
    run: Callable[[], object]
    #: Images that one call handles, and that the whole protocol does in this stage.
    images: int
    in_protocol: int


def pictures(count: int) -> Split:
    """CIFAR-sized images that need no download: an embedded digit in each colour channel."""
    digits = embedded().train
    chosen = np.random.RandomState(0).randint(len(digits), size=(count, 3))
    return Split(resize(digits.images, *SHAPE[1:])[chosen, 0], digits.labels[chosen[:, 0]])


def _hebbian_images(settings: Settings, device: torch.device) -> int:
    return (
        (6 if settings.hebbian.batch_size < 32 else 2)
        * settings.hebbian.batch_size
        * (16 if device.type == "cuda" else 1)
    )


def width(settings: Settings) -> int:
    return Runtime().outline(settings, SHAPE).width()


def ours(settings: Settings, device: torch.device, precision: str, images: int) -> dict[str, Step]:
    """A real trial on this many images. Each stage runs once, in order."""
    data = Dataset("bench", tuple("0123456789"), pictures(images), pictures(-(-images * TEST // TRAIN)))
    # The features go to disk if the whole protocol's would.
    machine = Runtime(device=str(device), precision=precision)
    machine = replace(machine, feature_bytes=machine.feature_bytes * images / TRAIN)
    trainer = Trainer(settings, data.train, 0, machine)
    readouts, views = Readouts(trainer.encoder, data, 0, machine), VIEWS[settings.augmentation]

    def features() -> None:
        readouts.source(settings.readout)
        readouts.problem(EvalSpec(evaluation="bench"))

    def readout() -> None:
        with readouts.stores:
            readouts.fit(settings.readout, Checkpoint())

    return {
        "hebbian": Step(trainer.run, images, TRAIN),
        "features": Step(features, images * views + len(data.test), TRAIN * views + TEST),
        "readout": Step(readout, images * settings.readout.epochs, TRAIN * settings.readout.epochs),
    }


def _literal(settings: Settings, device: torch.device) -> WholeModel:
    blocks = literal_network(settings, SHAPE, 0)
    head = nn.Linear(width(settings), 10)
    model = nn.Sequential(blocks, nn.Flatten(), nn.Dropout(0.5), head).to(device)

    def learn(images: Tensor, layers: range) -> None:
        for layer, block in enumerate(blocks):
            block.train(layer in layers)
        model(images)

    def start_readout() -> nn.Module:
        blocks.eval()
        return head

    return WholeModel(model, learn, start_readout)


def peer(settings: Settings, device: torch.device, upstream: bool) -> dict[str, Step]:
    """As upstream's loop drives its model: the whole network at every step of every stage."""
    whole = {"softhebb": softhebb.whole_model, "modular": modular.whole_model}[settings.benchmark]
    model, learn, start_readout = whole(device) if upstream else _literal(settings, device)
    count, size = _hebbian_images(settings, device), settings.readout.batch_size
    data = pictures(max(count, size))
    images, labels = torch.from_numpy(data.images).to(device) / 255, torch.from_numpy(data.labels).to(device)
    batches = count // size or 1
    optimizer = torch.optim.Adam(start_readout().parameters(), settings.readout.rate)

    @torch.no_grad()
    def hebbian() -> None:
        for layers in layer_groups(settings):
            for batch in images[:count].split(settings.hebbian.batch_size):
                learn(batch, layers)

    def readout() -> None:
        start_readout()
        for batch, targets in zip(images.split(size)[:batches], labels.split(size), strict=False):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch), targets).backward()
            optimizer.step()

    return {
        "hebbian": Step(hebbian, count, TRAIN),
        "readout": Step(readout, batches * size, TRAIN * settings.readout.epochs + TEST),
    }
