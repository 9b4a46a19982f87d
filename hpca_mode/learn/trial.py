"""From settings, training images and a seed to an encoder. It is a plain function of the three."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor

from hpca_mode.data.dataset import Split
from hpca_mode.learn.build import Machine
from hpca_mode.learn.checkpoint import Checkpoint
from hpca_mode.learn.encoder import Encoder
from hpca_mode.learn.feeds import Feed
from hpca_mode.learn.hebbian import Learned, learn_features, learn_stage, stages
from hpca_mode.learn.preprocessing import Preprocessing, make_preprocessing
from hpca_mode.learn.pupils import Blind, EndToEnd, Pupil
from hpca_mode.spec.settings import Settings
from hpca_mode.support.precision import arithmetic

_last_fitted: dict[tuple[object, ...], Preprocessing] = {}


def fit_preprocessing(settings: Settings, train: Split) -> Preprocessing:
    """On the training images that the trial uses. Consecutive trials on the same images get copies of one fit."""
    if settings.preprocessing == "none":
        return Preprocessing()
    used = train.labelled() if settings.learning_images == "labelled" else train
    key = used.digest, settings.preprocessing, settings.zca_epsilon
    if key not in _last_fitted:
        if any(digest != used.digest for digest, *_ in _last_fitted):
            _last_fitted.clear()
        preprocessing = make_preprocessing(settings.preprocessing, used.pixels, settings.zca_epsilon)
        preprocessing.fit(used)
        _last_fitted[key] = preprocessing
    fitted = _last_fitted[key]
    # The copy shares the tensors, which nothing changes, until it is moved to another device.
    return deepcopy(fitted, {id(tensor): tensor for tensor in fitted.buffers()})


class Learning:
    """One network on its way from its start to an encoder."""

    def __init__(self, settings: Settings, train: Split, seed: int, machine: Machine, classes: int = 0) -> None:
        settings.check_shape(train.shape)
        self.settings, self.seed, self.machine = settings, seed, machine
        self.classes, device = classes or int(train.labels.max()) + 1, torch.device(machine.device)
        network = machine.build(settings, train.shape, seed, self.classes)
        preprocessing = fit_preprocessing(settings, train).to(device)
        self.encoder = Encoder(settings, train.shape, preprocessing, network, device, machine.precision)
        self.steps = 0
        self.use(train)

    def use(self, train: Split) -> None:
        """The images that `run` will learn from."""
        settings = self.settings
        inputs = self.encoder.inputs(train, settings.learning_images, self.seed, settings.hebbian.augment)
        self.feed = Feed(inputs, settings, self.encoder.chunk)

    def release(self) -> None:
        """Let go of the images, until the next `use`."""
        del self.feed

    def fresh(self) -> Encoder:
        """As it was at the start."""
        network = self.machine.build(self.settings, self.encoder.shape, self.seed, self.classes)
        return replace(self.encoder, network=network, scaling={})

    def _pupil(self) -> Pupil:
        settings, network = self.settings, self.encoder.network
        if not settings.plastic:
            return Pupil(network, self.feed, plastic=False)
        feed = self.feed
        if settings.control == "blind":
            network, feed = self.fresh().network, replace(feed, inputs=feed.inputs.as_noise())
        pupil = (
            EndToEnd(network, feed, self.encoder.width, self.classes) if settings.end_to_end else Pupil(network, feed)
        )
        return Blind(self.encoder.network, self.feed, pupil) if settings.control == "blind" else pupil

    def _snapshot(self, stage: int) -> Encoder:
        """The network as it is now, with the statistics and the whitening of the remaining stages taken."""
        encoder = self.fresh()
        encoder.network.restore(self.encoder.network.state())
        for remaining in stages(self.settings)[stage:]:
            learn_stage(Pupil(encoder.network, self.feed, plastic=False), remaining)
        encoder.fit_scaling(self.feed.inputs)
        return encoder

    @torch.no_grad()
    def run(
        self,
        checkpoint: Checkpoint | None = None,
        matched: list[Tensor] | None = None,
        shares: Sequence[float] = (),
        show: Callable[[float, Encoder], None] = lambda share, encoder: None,
    ) -> Learned:
        """A matched control needs its condition's kernel lengths. `show` gets a snapshot at each of `shares`."""
        waiting, plastic = sorted(shares), self.settings.plastic

        def watch(stage: int, done: float) -> None:
            while plastic and waiting and waiting[0] <= done and waiting[0] < 1:
                show(waiting.pop(0), self._snapshot(stage))

        with arithmetic(self.encoder.precision, self.encoder.device):
            watch(0, 0)
            learned = learn_features(self._pupil(), checkpoint or Checkpoint(), matched, watch, self.steps)
        self.steps += self.feed.steps * self.settings.hebbian.epochs
        self.encoder.fit_scaling(self.feed.inputs)
        for share in waiting:
            show(share, self.encoder)
        return learned


def learn_encoder(
    settings: Settings, train: Split, seed: int, machine: Machine, checkpoint: Checkpoint | None = None
) -> tuple[Encoder, Learned]:
    learning = Learning(settings, train, seed, machine)
    return learning.encoder, learning.run(checkpoint)
