"""The work that is timed in each stage of a convolutional protocol: all of ours, and a few steps of the peer's.

The peer is the upstream's own model or, where the upstream is not checked out, the literal equations.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hpca_mode.bench.inputs import CLASSES, SHAPE, TEST_IMAGES, TRAIN_IMAGES, make_dataset, make_images
from hpca_mode.bench.literal import build_literal_network
from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.data.loader import FIXED_VIEW_COUNTS
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.learners.layer_list import layer_groups
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from hpca_mode.upstream import modular, softhebb
from hpca_mode.upstream.network import StockModel


class Workload(NamedTuple):
    """A part of one stage's work, from whose time that of the whole stage is projected."""

    run: Callable[[], object]
    #: The number of images that one call of `run` processes.
    images: int
    #: The number of images that this stage processes in the whole protocol, counting every epoch.
    protocol_images: int


def count_features(settings: Settings) -> int:
    """Return the number of features that the readout gets for one image."""
    return Runtime().summarize(settings, SHAPE).feature_count()


def make_our_workloads(settings: Settings, device: torch.device, precision: str, images: int) -> dict[str, Workload]:
    """Return the stages of a real trial on this many images. Each must be run once, in order."""
    data = make_dataset(images, math.ceil(images * TEST_IMAGES / TRAIN_IMAGES))
    runtime = Runtime(device=str(device), precision=precision)
    # The budget shrinks with the data, so that the features go to disk if the whole protocol's would.
    runtime = replace(runtime, feature_bytes=runtime.feature_bytes * images / TRAIN_IMAGES)
    trainer = Trainer(settings, data.train, 0, runtime)
    evaluator = Evaluator(trainer.encoder, data, 0, runtime)

    def compute_features() -> None:
        evaluator.feature_source(settings.readout)
        evaluator.probe_data(EvalSpec(evaluation="bench"))

    def train_readout() -> None:
        with evaluator:
            evaluator.fit_head(settings.readout, Checkpoint())

    views = FIXED_VIEW_COUNTS[settings.augmentation]
    epochs = settings.readout.epochs
    return {
        "hebbian": Workload(trainer.run, images, TRAIN_IMAGES),
        "features": Workload(compute_features, images * views + len(data.test), TRAIN_IMAGES * views + TEST_IMAGES),
        "readout": Workload(train_readout, images * epochs, TRAIN_IMAGES * epochs),
    }


def _build_literal_model(settings: Settings, device: torch.device) -> StockModel:
    blocks = build_literal_network(settings, SHAPE, seed=0)
    head = nn.Linear(count_features(settings), len(CLASSES))
    model = nn.Sequential(blocks, nn.Flatten(), nn.Dropout(0.5), head).to(device)

    def learn(images: Tensor, layers: range) -> None:
        for index, block in enumerate(blocks):
            block.train(index in layers)
        model(images)

    def start_readout() -> nn.Module:
        blocks.eval()
        return head

    return StockModel(model, learn, start_readout)


def _count_peer_images(batch_size: int, device: torch.device) -> int:
    """Return enough images for a steady timing of the peer's Hebbian steps."""
    batches = 6 if batch_size < 32 else 2
    if device.type == "cuda":
        batches *= 16
    return batches * batch_size


def make_peer_workloads(settings: Settings, device: torch.device, use_upstream: bool) -> dict[str, Workload]:
    """Return a few steps of each of the peer's stages. Like the upstream's loop, each step runs the whole network."""
    if use_upstream:
        upstream = softhebb if settings.benchmark == "softhebb" else modular
        model, learn, start_readout = upstream.build_stock_model(device)
    else:
        model, learn, start_readout = _build_literal_model(settings, device)
    optimizer = torch.optim.Adam(start_readout().parameters(), settings.readout.rate)

    batch_size = settings.readout.batch_size
    hebbian_images = _count_peer_images(settings.hebbian.batch_size, device)
    readout_images = max(1, hebbian_images // batch_size) * batch_size
    data = make_images(max(hebbian_images, readout_images))
    images = torch.from_numpy(data.images).to(device) / 255
    labels = torch.from_numpy(data.labels).to(device)

    @torch.no_grad()
    def learn_features() -> None:
        for layers in layer_groups(settings):
            for batch in images[:hebbian_images].split(settings.hebbian.batch_size):
                learn(batch, layers)

    def train_readout() -> None:
        start_readout()
        for start in range(0, readout_images, batch_size):
            rows = slice(start, start + batch_size)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
            optimizer.step()

    return {
        "hebbian": Workload(learn_features, hebbian_images, TRAIN_IMAGES),
        "readout": Workload(train_readout, readout_images, TRAIN_IMAGES * settings.readout.epochs + TEST_IMAGES),
    }
