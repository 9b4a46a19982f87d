"""How a network takes a batch: by its local rules, blindly for a control, or end to end for the upper bound."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hpca_mode.layers.interface import Learner, Step
from hpca_mode.layers.network import Network
from hpca_mode.layers.taps import read_out
from hpca_mode.learn.checkpoint import moments_of, restore_moments, under
from hpca_mode.learn.feeds import Batch, Feed, Stage
from hpca_mode.spec.settings import Settings
from hpca_mode.support.seeding import stream


class Pupil:
    """Each layer follows its own rule. Without `plastic`, only the normalisation statistics move."""

    def __init__(self, network: Learner, feed: Feed, plastic: bool = True) -> None:
        self.network, self.feed, self.plastic = network, feed, plastic

    @contextmanager
    def batches(self, stage: Stage) -> Iterator[Iterator[Batch]]:
        with self.feed.batches(self.network, stage, self.plastic) as batches:
            yield batches

    def learn(self, views: list[Tensor], layers: range, step: Step) -> None:
        self.network.learn(views, layers, replace(step, plastic=self.plastic))

    def state(self) -> dict[str, Tensor]:
        """All that a checkpoint needs."""
        return self.network.state()

    def restore(self, state: dict[str, Tensor]) -> None:
        self.network.restore({name: value for name, value in state.items() if name.startswith("layers.")})


class Blind(Pupil):
    """A twin learns from noise, and this network takes its weights after every step.

    The normalisation statistics and the whitening of sampled patches still come from the real images, in the
    usual order. So a rule that ignores its inputs gives exactly the network that it gives on the images.
    """

    def __init__(self, network: Learner, feed: Feed, twin: Pupil) -> None:
        super().__init__(network, feed)
        self.twin = twin

    @contextmanager
    def batches(self, stage: Stage) -> Iterator[Iterator[Batch]]:
        with super().batches(stage) as real, self.twin.batches(stage) as noise:
            yield (a._replace(views=[a.views[0], *b.views]) for a, b in zip(real, noise, strict=True))

    def learn(self, views: list[Tensor], layers: range, step: Step) -> None:
        self.network.learn(views[:1], layers, replace(step, plastic=False))
        self.twin.learn(views[1:], layers, step)
        learned = self.twin.network.state()
        for name, tensor in self.network.state().items():
            if int(name.split(".")[1]) in layers and name.split(".")[2] != "norm":
                tensor.copy_(learned[name])

    def state(self) -> dict[str, Tensor]:
        return super().state() | {f"twin.{name}": value for name, value in self.twin.state().items()}

    def restore(self, state: dict[str, Tensor]) -> None:
        super().restore(state)
        self.twin.restore(under("twin.", state))


class EndToEnd(Pupil):
    """`rule: backprop`: AdamW on the cross-entropy of a linear layer, which is dropped afterwards."""

    def __init__(self, network: Learner, feed: Feed, width: int, classes: int) -> None:
        super().__init__(network, feed)
        self.settings: Settings = feed.settings
        self.parts = cast(Network, network).parts
        self.trained = [part for part in self.parts if part.settings.learns]
        self.head = torch.zeros(classes, width + 1, device=feed.inputs.device)  # The last column is the bias.
        self.last = self.trained[-1].settings
        groups = [(part.weight, part.settings) for part in self.trained] + [(self.head, self.last)]
        self.layers = [layer for _, layer in groups]
        self.optimizer = torch.optim.AdamW(
            [{"params": [weight], "weight_decay": layer.rule.options["weight_decay"]} for weight, layer in groups]
        )

    def learn(self, views: list[Tensor], layers: range, step: Step) -> None:
        assert step.labels is not None
        weights = [group["params"][0].requires_grad_() for group in self.optimizer.param_groups]
        with torch.enable_grad():
            steps = [lambda images, part=part: part(images, training=True) for part in self.parts]
            features = read_out(steps, self.settings, [None], views[0])[0]
            share, device = self.last.rule.options["dropout"], features.device
            drawn = stream(step.seed, "end to end", step.number, device=device)
            features = features * torch.rand(features.shape, generator=drawn, device=device).ge_(share) / (1 - share)
            loss = cross_entropy(features @ self.head[:, :-1].T + self.head[:, -1], step.labels)
            gradients = torch.autograd.grad(loss, weights)
        for group, layer, gradient in zip(self.optimizer.param_groups, self.layers, gradients, strict=True):
            group["params"][0].requires_grad_(False).grad = gradient
            group["lr"] = layer.rate_at(step.share)
        self.optimizer.step()
        self.optimizer.zero_grad()

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"head": self.head} | moments_of(self.optimizer)

    def restore(self, state: dict[str, Tensor]) -> None:
        super().restore(state)
        self.head.copy_(state["head"])
        restore_moments(self.optimizer, state)
